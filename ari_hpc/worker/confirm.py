"""Measures the best candidates and the baseline again: interleaved, here, with fresh seeds."""

import random
import socket
import time

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.confirmation import Contender
from ari_hpc.checkpoint.paths import NodeFolder
from ari_hpc.checkpoint.tickets import ConfirmationTicket
from ari_hpc.harness.readings import MeasurementFailed
from ari_hpc.search import estimates
from ari_hpc.worker.station import Station

MIN_ROUNDS = 2
FRESH_SEEDS = range(1000, 2**31)


async def confirm(station: Station, ticket: ConfirmationTicket, folder: NodeFolder) -> None:
    experiment = station.record.experiment
    contenders = [Contender(node_id=node_id) for node_id in ticket.ancestors]
    files = {node_id: await station.files_of(node_id) for node_id in ticket.ancestors}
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
    confirmation = estimates.conclude(contenders, ticket.baseline, experiment, socket.gethostname())
    atomic.write_model(folder.confirmation, confirmation)
