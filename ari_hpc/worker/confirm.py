"""Measures the best candidates and the baseline again: interleaved, here, with fresh seeds."""

import random
import socket

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.paths import NodeFolder
from ari_hpc.checkpoint.pool import ConfirmationTicket
from ari_hpc.domain.report import Contender, NodeReport
from ari_hpc.harness.readings import MeasurementFailed
from ari_hpc.harness.snapshot import Snapshot
from ari_hpc.search import estimates
from ari_hpc.worker.context import WorkerContext

MIN_ROUNDS = 2
FRESH_SEEDS = range(1000, 2**31)


async def confirm(context: WorkerContext, ticket: ConfirmationTicket, folder: NodeFolder) -> None:
    experiment = context.experiment
    contenders = [Contender(node_id=node_id) for node_id in ticket.ancestors]
    reports = {node_id: await context.report_of(node_id) for node_id in ticket.ancestors}
    files = {node_id: await context.files_of(report) for node_id, report in reports.items()}
    await context.check_conditions(now=True)
    seeds = random.sample(FRESH_SEEDS, context.settings.measure.confirm_repeats)
    async with context.allocation.alone():
        for rounds, seed in enumerate(seeds, start=1):
            began = context.clock.monotonic()
            standing = [contender for contender in contenders if not contender.cause]
            # In a new order each round, so that none always runs on a cold or a warm machine.
            for contender in random.sample(standing, len(standing)):
                name = contender.node_id
                runner = context.measurement_runner(name, ticket.ancestors[name])
                try:
                    repeat = await runner.measure(files[name], seed, ticket.measure_seconds)
                    contender.repeats.append(repeat)
                except MeasurementFailed as failed:
                    contender.cause = failed.cause
            another_fits = context.clock.monotonic() - began < context.seconds_left
            if rounds >= MIN_ROUNDS and not another_fits:
                break
        host = socket.gethostname()
        confirmation = estimates.conclude(contenders, ticket.baseline, experiment, host)
        if (winner := confirmation.winner) and another_fits:
            await _remake_dropped_outputs(context, ticket, reports[winner], files[winner], folder)
    await context.check_conditions(now=True)
    atomic.write_model(folder.confirmation, confirmation)


async def _remake_dropped_outputs(
    context: WorkerContext,
    ticket: ConfirmationTicket,
    report: NodeReport,
    files: Snapshot,
    folder: NodeFolder,
) -> None:
    """A winner from far down the ranking has lost its large outputs to the clean-up."""
    node = context.paths.node(report.node_id)
    listed = (node.path / each.filename for each in report.artifacts)
    gone = [file for file in listed if file.is_relative_to(node.measured) and not file.exists()]
    if not gone or not context.settings.files.keep_outputs:
        return
    names = {file.relative_to(node.measured).as_posix() for file in gone}
    runner = context.measurement_runner(report.node_id, ticket.ancestors[report.node_id])
    async with context.allocation.folder() as left:
        await runner.run_trial(files, report.repeats[0].seed, ticket.measure_seconds, left)
        remade = [entry for entry in folders.walk(left) if entry.path in names]
        folders.store(remade, left, folder.measured)
