"""The `plot` skill: figures from a run's measurements."""

from collections.abc import Callable

from ari_hpc import public
from ari_hpc.public import Look, Run
from ari_hpc.skills.skill import Skill


def server(run: Callable[[], Run]) -> Skill:
    skill = Skill("plot")

    @skill.offer
    async def plot_measurement(
        name: str, nodes: list[str] | None = None, look: Look | None = None
    ) -> list[str]:
        """Draw a measurement for these nodes or, with none, over the search. Returns files."""
        return [*map(str, await public.plot_measurement(run(), name, nodes or [], look or Look()))]

    return skill
