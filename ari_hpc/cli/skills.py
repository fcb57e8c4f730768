"""`skills list` and `skills serve`."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from ari_hpc.cli import terminal
from ari_hpc.cli.options import AsJson, Assignments, Config, Workspace
from ari_hpc.errors import BadInput, suggest
from ari_hpc.settings.documents import normal_key
from ari_hpc.settings.experiment_folder import ExperimentFolder, read_experiment
from ari_hpc.settings.layers import Layer
from ari_hpc.settings.schema import Settings
from ari_hpc.settings.sources import given_layers, resolve_settings, workspace_path

if TYPE_CHECKING:
    from ari_hpc.public import NodeMemory, Run, Workbench
    from ari_hpc.skills.skill import Skill

commands = typer.Typer()
skills = typer.Typer(help="The MCP servers.", no_args_is_help=True)
commands.add_typer(skills, name="skills")


@dataclass(frozen=True)
class SkillContext:
    """What the skills act on. A run is looked for only when a tool needs it."""

    given: list[Layer]
    settings: Settings
    workspace: Path
    run_name: str | None = None

    def run(self) -> "Run":
        from ari_hpc.public import open_run

        return open_run(self.run_name, self.workspace)

    def memory(self) -> "NodeMemory":
        if not (node := os.environ.get("ARI_CURRENT_NODE_ID")):
            raise BadInput("No node is the current one.", "Set ARI_CURRENT_NODE_ID for the server.")
        return self.run().memory_of(node)

    def skills(self, bench: "Workbench | Any") -> dict[str, "Skill"]:
        from ari_hpc.harness.allocation import describe_hardware
        from ari_hpc.ors.grading import Reviewer
        from ari_hpc.ors.rollout import rollout
        from ari_hpc.runs.tools import open_library
        from ari_hpc.skills.node import (
            benchmark_skill,
            coding_skill,
            hpc_skill,
            memory_skill,
            web_skill,
        )
        from ari_hpc.skills.publishing import (
            paper_re_skill,
            paper_skill,
            plot_skill,
            replicate_skill,
            transform_skill,
            vlm_skill,
        )
        from ari_hpc.skills.research import evaluator_skill, idea_skill, orchestrator_skill
        from ari_scheduler.processes import Identity

        library = open_library(self.settings)
        reviewer = Reviewer(self.given, terminal.note)
        made = [
            coding_skill(bench),
            hpc_skill(bench, describe_hardware(self.settings, Identity(0)), None),
            memory_skill(self.memory, self.run),
            idea_skill(self.settings, library),
            evaluator_skill(self.run),
            benchmark_skill(),
            web_skill(library),
            transform_skill(self.run),
            plot_skill(self.run),
            vlm_skill(self.settings),
            paper_skill(self.run, self.settings),
            replicate_skill(reviewer),
            paper_re_skill(
                self.run,
                reviewer,
                partial(
                    rollout, settings=self.settings, coding_skill=coding_skill, say=terminal.note
                ),
            ),
            orchestrator_skill(self.workspace),
        ]
        return {skill.name: skill for skill in made}


@skills.command("list")
def list_(config: Config = None, assignments: Assignments = None, as_json: AsJson = False) -> None:
    """Each skill and each of your own servers, with its tools."""
    from ari_hpc.llm.toolbox import Source, connected, users_servers

    given = given_layers(config, assignments)
    settings = resolve_settings(None, given).settings
    subject = SkillContext(given, settings, workspace_path(None))
    own = users_servers(settings.skills, subject.workspace)

    async def entry(name: str, source: Source) -> dict[str, Any]:
        async with connected({name: source}, settings.agent.command_timeout) as toolbox:
            return {"name": name, "tools": [each["function"]["name"] for each in toolbox.functions]}

    entries = [asyncio.run(entry(*each)) for each in (*subject.skills(None).items(), *own.items())]
    if as_json:
        terminal.say_json(entries)
    else:
        terminal.say_table([[each["name"], ", ".join(each["tools"])] for each in entries])


@skills.command()
def serve(
    name: str,
    run: Annotated[
        str | None, Option(metavar="RUN", envvar="ARI_RUN", help="Default: the newest.")
    ] = None,
    experiment: Annotated[
        Path | None, Option(metavar="DIR", help="For `coding`: what `measure` goes by.")
    ] = None,
    work: Annotated[
        Path | None, Option(metavar="DIR", help="For `coding`: its /work. Default: a new folder.")
    ] = None,
    workspace: Workspace = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Serve a skill to an MCP client, over stdio."""
    folder = read_experiment(experiment) if experiment else None
    given = given_layers(config, assignments)
    subject = SkillContext(
        given, resolve_settings(folder, given).settings, workspace_path(workspace), run
    )
    known = {normal_key(each): each for each in subject.skills(None)}
    if normal_key(name) not in known:
        advice = suggest(name, known.values(), "`ari-hpc skills list` shows them.")
        raise BadInput(f"There is no skill `{name}`.", advice)

    async def main(name: str) -> None:
        async with _bench_for(name, subject, folder, work) as bench:
            await subject.skills(bench)[name].run_stdio_async()

    asyncio.run(main(known[normal_key(name)]))


@asynccontextmanager
async def _bench_for(
    name: str, subject: SkillContext, folder: ExperimentFolder | None, work: Path | None
) -> AsyncIterator["Workbench | None"]:
    if name not in ("coding", "hpc"):
        yield None
        return
    from ari_hpc.harness.workbench import local_workbench

    work = (work or Path(tempfile.mkdtemp(prefix="ari-hpc-work-"))).resolve()
    terminal.note(f"/work is {work}.")
    async with local_workbench(
        subject.settings, folder, work, subject.workspace, terminal.note
    ) as bench:
        yield bench
