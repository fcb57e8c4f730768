"""Learns from the disk which tasks have started and left, which spares Slurm the question."""

from ari_hpc.checkpoint.events import TaskStarted
from ari_hpc.coordinator import pacing
from ari_hpc.coordinator.dispatch.fleet import Fleet
from ari_hpc.coordinator.tasks import DISMISSED


async def keep_seating(fleet: Fleet) -> None:
    while True:
        fleet.seats.provide(pacing.seats(fleet.run.settings))
        read_seats(fleet)
        await fleet.run.pause()


def read_seats(fleet: Fleet) -> None:
    tasks, seats = fleet.run.tasks, fleet.seats
    for name, number in seats.holders().items():
        task = tasks.all.get(name)
        if task and task.started_at is None and task.end_state != DISMISSED:
            fleet.run.log(TaskStarted(task=name))
        elif name not in tasks.live:
            seats.free(number, name)
    fleet.hear_goodbyes()
