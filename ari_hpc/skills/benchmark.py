"""The `benchmark` skill: statistics of repeated measurements."""

from ari_hpc import public
from ari_hpc.skills.skill import Skill


def server() -> Skill:
    skill = Skill("benchmark")

    @skill.offer
    def summarize(values: list[float]) -> object:
        """The mean with its 95% interval, the spread and the range."""
        return public.summarize(values)

    @skill.offer
    def compare(first: list[float], second: list[float], test: public.Test = "welch") -> object:
        """Whether two samples differ by more than their noise."""
        return public.compare(first, second, test)

    return skill
