"""`paper`, `gate` and `review`."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ari_hpc.checkpoint.events import PaperStage
from ari_hpc.cli import options, terminal
from ari_hpc.cli.options import AsJson, Assignments, Config, RunOrNewest, Workspace
from ari_hpc.cli.viewing import renew_report
from ari_hpc.settings.sources import given_layers, resolve_settings

if TYPE_CHECKING:
    from ari_hpc.gate.findings import GateReport

commands = typer.Typer()

VenueName = Annotated[str | None, Option(metavar="NAME", help="A shipped venue, or a YAML file.")]


@commands.command()
def paper(
    run: RunOrNewest = None,
    stage: Annotated[
        PaperStage, Option(help="Stop after this one. Earlier ones are not done twice.")
    ] = "paper",
    typeset: Annotated[
        bool, Option("--typeset", help="Only check and typeset your edited paper.md.")
    ] = False,
    venue: VenueName = None,
    workspace: Workspace = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Write the paper of a run's best result so far, with its artifact."""
    from ari_hpc.cli.progress import Progress
    from ari_hpc.operations import papers

    paths = options.run_paths(run, workspace)
    layers = given_layers(
        config, [*(assignments or ()), *[f"evaluator.venue={venue}"] * bool(venue)]
    )
    if typeset:
        report = asyncio.run(papers.typeset_edited(papers.study_of(paths, layers), terminal.note))
        _say_findings(report)
        if report.blocks:
            raise typer.Exit(1)
    else:
        asyncio.run(papers.write_paper(paths, layers, Progress(), stage))
    renew_report(paths)
    terminal.say(str(paths.paper.pdf if stage == "paper" else paths.paper.path))


@commands.command()
def gate(
    run: RunOrNewest = None,
    paper: Annotated[
        Path | None, Option(metavar="FILE", help="LaTeX or Markdown. Default: its paper.md.")
    ] = None,
    as_json: AsJson = False,
    workspace: Workspace = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Derive a paper's numbers again from a run's reports. No model is asked."""
    from ari_hpc.operations import papers

    study = papers.study_of(options.run_paths(run, workspace), given_layers(config, assignments))
    report = papers.check_paper(study, paper)
    if as_json:
        terminal.say_json(report.model_dump(mode="json"))
    else:
        _say_findings(report)
    raise typer.Exit(report.blocks)


def _say_findings(report: "GateReport") -> None:
    for each in report.findings:
        place = f" in {each.section}" if each.section else ""
        terminal.say(f"{each.severity}: {each.kind}{place}: {each.message}")
        if each.sentence:
            terminal.say(f"    {each.sentence}")
    errors = sum(each.severity == "error" for each in report.findings)
    warnings = len(report.findings) - errors
    counts = f"numbers verified: {len(report.numbers)}, errors: {errors}, warnings: {warnings}"
    terminal.say(f"The gate {'passes' if report.passed else 'fails'} ({counts}).")


@commands.command()
def review(
    file: Annotated[Path, Argument(metavar="FILE", help="PDF, LaTeX or Markdown.")],
    venue: VenueName = None,
    as_json: AsJson = False,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Have several model reviewers and a chair judge any paper by a venue's rubric."""
    from ari_hpc.operations.advice import review_file

    given = [*(assignments or ()), *[f"evaluator.venue={venue}"] * bool(venue)]
    found = asyncio.run(
        review_file(file, resolve_settings(None, given_layers(config, given)).settings)
    )
    if as_json:
        terminal.say_json(found.model_dump(mode="json"))
        return
    for number, each in enumerate(found.reviews, start=1):
        terminal.say(
            "\n".join([f"Reviewer {number}", *(f"  {k}: {v}" for k, v in each.texts.items()), ""])
        )
    terminal.say_table([[name, f"{score:.1f}"] for name, score in found.scores.items()])
    wishes = (f"- {wish.part}: {wish.change}" for wish in found.revisions)
    terminal.say(
        "\n".join(
            [
                "",
                found.summary,
                *wishes,
                *found.notes,
                f"Decision for {found.venue}: {found.decision or 'none'}",
            ]
        )
    )
