"""Measures the best candidates and the baseline again: interleaved, here, with fresh seeds."""

import random
import socket
import time

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.confirmation import Contender
from ari_hpc.checkpoint.paths import NodeFolder
from ari_hpc.checkpoint.report import NodeReport
from ari_hpc.checkpoint.tickets import ConfirmationTicket
from ari_hpc.harness.readings import MeasurementFailed
from ari_hpc.harness.snapshot import Snapshot
from ari_hpc.search import estimates
from ari_hpc.worker.station import Station

MIN_ROUNDS = 2
FRESH_SEEDS = range(1000, 2**31)


async def confirm(station: Station, ticket: ConfirmationTicket, folder: NodeFolder) -> None:
    experiment = station.record.experiment
    contenders = [Contender(node_id=node_id) for node_id in ticket.ancestors]
    reports = {node_id: await station.report_of(node_id) for node_id in ticket.ancestors}
    files = {node_id: await station.files_of(report) for node_id, report in reports.items()}
    await station.check_conditions(now=True)
    seeds = random.sample(FRESH_SEEDS, station.record.settings.measure.confirm_repeats)
    async with station.allocation.alone():
        for rounds, seed in enumerate(seeds, start=1):
            began = time.monotonic()
            standing = [contender for contender in contenders if not contender.cause]
            # In a new order each round, so that none always runs on a cold or a warm machine.
            for contender in random.sample(standing, len(standing)):
                name = contender.node_id
                instrument = station.instrument(name, ticket.ancestors[name])
                try:
                    repeat = await instrument.measure(files[name], seed, ticket.measure_seconds)
                    contender.repeats.append(repeat)
                except MeasurementFailed as failed:
                    contender.cause = failed.cause
            another_fits = 2 * time.monotonic() - began < station.deadline
            if rounds >= MIN_ROUNDS and not another_fits:
                break
        host = socket.gethostname()
        confirmation = estimates.conclude(contenders, ticket.baseline, experiment, host)
        if (winner := confirmation.winner) and another_fits:
            await _remake_dropped_outputs(station, ticket, reports[winner], files[winner], folder)
    await station.check_conditions(now=True)
    atomic.write_model(folder.confirmation, confirmation)


async def _remake_dropped_outputs(
    station: Station,
    ticket: ConfirmationTicket,
    report: NodeReport,
    files: Snapshot,
    folder: NodeFolder,
) -> None:
    """A winner from far down the ranking has lost its large outputs to the clean-up."""
    node = station.paths.node(report.node_id)
    listed = (node.path / each.filename for each in report.artifacts)
    gone = [file for file in listed if file.is_relative_to(node.measured) and not file.exists()]
    if not gone or not station.record.settings.files.keep_outputs:
        return
    names = {file.relative_to(node.measured).as_posix() for file in gone}
    instrument = station.instrument(report.node_id, ticket.ancestors[report.node_id])
    async with station.allocation.folder() as left:
        await instrument.try_out(files, report.repeats[0].seed, ticket.measure_seconds, left)
        remade = [entry for entry in folders.walk(left) if entry.path in names]
        folders.store(remade, left, folder.measured)
