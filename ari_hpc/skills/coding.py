"""The `coding` skill: a node's tools. The docstrings are what the model reads."""

from ari_hpc.public import Workbench
from ari_hpc.skills.skill import Skill


def server(bench: Workbench) -> Skill:
    skill = Skill("coding")

    @skill.offer
    async def bash(command: str, timeout_seconds: float = 0) -> str:
        """Run a command in a new shell in /work. Background processes may be ended afterwards."""
        return await bench.bash(command, timeout_seconds)

    @skill.offer
    async def read_file(path: str, first_line: int = 1) -> str:
        """Read a text file."""
        return await bench.read_file(path, first_line)

    @skill.offer
    async def write_file(path: str, content: str) -> str:
        """Create or replace a file."""
        return await bench.write_file(path, content)

    @skill.offer
    async def edit_file(path: str, old: str, new: str) -> str:
        """Replace the text `old`, which must be in the file exactly once, with `new`."""
        return await bench.edit_file(path, old, new)

    @skill.offer
    async def measure() -> str:
        """Measure the files as they are now, in the way that they will be measured at the end."""
        return await bench.measure()

    @skill.offer
    async def finish(summary: str) -> str:
        """End your work. Say in a few sentences what you changed and what you learnt."""
        return bench.finish(summary)

    return skill
