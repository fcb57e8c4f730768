"""The `transform` skill: a run's tree as science data, and its artifact bundle."""

from collections.abc import Callable
from pathlib import Path

from ari_hpc import public
from ari_hpc.public import Run
from ari_hpc.skills.skill import Skill


def server(run: Callable[[], Run]) -> Skill:
    skill = Skill("transform")

    @skill.offer
    def get_science_data() -> object:
        """Every node's measurements, the best node, the verdict and the claims."""
        return run().science_data()

    @skill.offer
    async def build_ear() -> str:
        """Bundle the best node's code with its inputs. Returns the digest."""
        return await run().build_ear()

    @skill.offer
    def publish_ear(file: str) -> str:
        """Write the verified bundle as a new .tar.gz. Sending it anywhere is left to a person."""
        return public.Bundle(str(run().checkpoint), Path()).to_tarball(Path(file))

    return skill
