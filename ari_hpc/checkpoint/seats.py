"""One file for each task that may run at once. A task works only while it holds one.

Replacements are queued before they are needed and may start early; seats keep the width.
"""

import math

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.paths import PathManager


class Seats:
    def __init__(self, paths: PathManager) -> None:
        self._folder = paths.seats
        self._provided = 0
        self._left = paths.left
        self._knocks = paths.knocks

    def holders(self) -> dict[str, str]:
        """The number of each seated task's seat."""
        names = (name.partition("@") for name in atomic.names_in(self._folder))
        return {task: number for number, _, task in names if task}

    def provide(self, count: int) -> None:
        """Seats are made only when their count changes: a listing may miss one being renamed."""
        present = {int(name.partition("@")[0]) for name in atomic.names_in(self._folder)}
        for number in set(range(self._provided, count)) - present:
            (self._folder / str(number)).touch()
        for number in present:
            if number >= count:  # a task that sits there keeps it until its node is done
                (self._folder / str(number)).unlink(missing_ok=True)
        self._provided = count

    def take(self, task: str) -> str | None:
        names = atomic.names_in(self._folder)
        for name in names:
            if name.endswith(f"@{task}"):  # it was requeued
                return name.partition("@")[0]
        for number in filter(str.isdigit, names):
            if atomic.take(self._folder / number, self._folder / f"{number}@{task}"):
                return number
        return None

    def is_held(self, number: str, task: str) -> bool:
        return (self._folder / f"{number}@{task}").exists()

    def free(self, number: str, task: str) -> None:
        atomic.take(self._folder / f"{number}@{task}", self._folder / number)

    def knock(self, task: str) -> None:
        """Asks for a seat, where none is free."""
        (self._knocks / task).touch()

    def stop_knocking(self, task: str) -> None:
        (self._knocks / task).unlink(missing_ok=True)

    def answer_a_knock(self, task: str) -> bool:
        """True for one seated task for each that has knocked."""
        answered = self._knocks / f".{task}"
        is_ours = any(
            atomic.take(self._knocks / name, answered) for name in atomic.names_in(self._knocks)
        )
        answered.unlink(missing_ok=True)
        return is_ours

    def say_goodbye(self, task: str, seconds: float) -> None:
        """So that the coordinator need not ask Slurm that a task has ended, or after how long."""
        (self._left / f"{task}@{math.ceil(seconds)}").touch()

    def goodbyes(self) -> dict[str, int]:
        names = (name.partition("@") for name in atomic.names_in(self._left))
        return {task: int(seconds) for task, _, seconds in names}

    def forget_goodbye(self, task: str, seconds: int) -> None:
        (self._left / f"{task}@{seconds}").unlink(missing_ok=True)
