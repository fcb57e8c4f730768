"""`ors …` and `audit`."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ari_hpc.cli import options, terminal
from ari_hpc.cli.inspecting import renew_report
from ari_hpc.cli.options import AsJson, Assignments, Config, RunOrNewest, Workspace
from ari_hpc.settings.sources import given_layers, resolve_settings
from ari_hpc.text import one_line

if TYPE_CHECKING:
    from ari_hpc.ors.grade import Grade
    from ari_hpc.ors.grading import Reviewer
    from ari_hpc.ors.rubric import TaskNode
    from ari_hpc.ors.rubric_audit import RubricAudit

commands = typer.Typer()
ors = typer.Typer(help="Whether a paper reproduces.", no_args_is_help=True)
commands.add_typer(ors, name="ors")

PaperFile = Annotated[Path, Argument(metavar="PAPER", help="PDF, LaTeX or Markdown.")]
ItsPaper = Annotated[Path | None, Option(metavar="FILE", help="The paper that it is about.")]
Submission = Annotated[Path, Argument(metavar="DIR", help="The submission, with its reproduce.sh.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="For the results. Default: DIR.ors.")]


def _reviewer(config: Path | None, assignments: list[str] | None) -> "Reviewer":
    from ari_hpc.ors.grading import Reviewer

    return Reviewer(given_layers(config, assignments), terminal.note)


@ors.command()
def run(
    run: RunOrNewest = None,
    as_json: AsJson = False,
    workspace: Workspace = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Reproduce a run's artifact, and grade it by a rubric made from its paper."""
    from ari_hpc.cli.live import Progress
    from ari_hpc.ors.rubric import read_rubric
    from ari_hpc.runs.publishing import grade_run

    paths = options.run_paths(run, workspace)
    found = asyncio.run(grade_run(paths, given_layers(config, assignments), Progress(events=False)))
    renew_report(paths)
    _say_grade(found, read_rubric(paths.ors.graded), as_json)


@ors.command()
def rubric(
    paper: PaperFile,
    out: Annotated[Path, Option(metavar="FILE")] = Path("rubric.json"),
    as_json: AsJson = False,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Have a rubric written for a paper, audited and frozen."""
    audit = asyncio.run(_reviewer(config, assignments).generate_rubric(paper, out))
    _say_audit(audit, as_json)
    terminal.note(f"Wrote {out}, without the flagged leaves unless all were.")


@ors.command()
def check(
    rubric: Annotated[Path, Argument(metavar="RUBRIC")],
    paper: ItsPaper = None,
    as_json: AsJson = False,
) -> None:
    """Read a rubric, and flag leaves that are vague, unquoted, repeated or cannot be verified."""
    from ari_hpc.ors.grading import check_rubric

    _say_audit(audit := check_rubric(rubric, paper), as_json)
    raise typer.Exit(not audit.passed)


@ors.command()
def rollout(
    paper: PaperFile, folder: Submission, config: Config = None, assignments: Assignments = None
) -> None:
    """Have an agent write a submission from the paper alone, in a sandbox on this machine."""
    from ari_hpc.ors.rollout import rollout
    from ari_hpc.skills.node import coding_skill

    settings = resolve_settings(None, given_layers(config, assignments)).settings
    account = asyncio.run(rollout(paper, folder, settings, coding_skill, terminal.note))
    terminal.say(f"The submission is in {folder}. The agent says, unchecked: {account}")


@ors.command()
def reproduce(
    folder: Submission,
    rubric: Annotated[
        Path | None, Option(metavar="FILE", help="For its execution_profile.")
    ] = None,
    paper: ItsPaper = None,
    out: Out = None,
    as_json: AsJson = False,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Run a submission's reproduce.sh on a clean copy, in a sandbox."""
    found = asyncio.run(_reviewer(config, assignments).reproduce(folder, rubric, paper, out))
    if as_json:
        terminal.say_json(found.model_dump(mode="json"))
    (terminal.complain if found.problem else terminal.note if as_json else terminal.say)(
        found.summary
    )
    raise typer.Exit(bool(found.problem))


@ors.command()
def judge(
    folder: Submission,
    rubric: Annotated[Path, Option(metavar="FILE")],
    paper: ItsPaper = None,
    out: Out = None,
    as_json: AsJson = False,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Grade a submission by a rubric. Begun again, it grades no leaf twice."""
    _say_grade(
        *asyncio.run(_reviewer(config, assignments).judge(folder, rubric, paper, out)), as_json
    )


@ors.command()
def score(graded: Annotated[Path, Argument(metavar="GRADED")], as_json: AsJson = False) -> None:
    """Work out a graded rubric's score again, from its leaves."""
    from ari_hpc.ors.rubric import read_rubric

    total = read_rubric(graded).add_up()
    if as_json:
        terminal.say_json({"score": total})
    else:
        terminal.say(str(total))


@commands.command()
def audit(
    paper: PaperFile,
    venue: Annotated[str, Option(metavar="NAME", help="sc, neurips or nature.")] = "sc",
    as_json: AsJson = False,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Judge whether a paper itself says enough to be reproduced."""
    _say_grade(*asyncio.run(_reviewer(config, assignments).audit(paper, venue)), as_json)


def _say_grade(found: "Grade", graded: "TaskNode", as_json: bool) -> None:
    from ari_hpc.ors.grade import in_words

    if as_json:
        terminal.say_json({**found.model_dump(), "tree": graded.model_dump(exclude_none=True)})
    else:
        terminal.say(in_words(found, graded).rstrip())
    raise typer.Exit(not found.valid)


def _say_audit(audit: "RubricAudit", as_json: bool) -> None:
    if as_json:
        terminal.say_json(audit.model_dump())
        return
    terminal.say_table(
        [[flag.id, flag.kind, one_line(flag.requirements, 100)] for flag in audit.flags]
    )
    terminal.say(audit.summary)
