"""`paper`, `gate`, `review` and `ear …`."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ari_hpc.cli import options, terminal
from ari_hpc.cli.inspecting import renew_report
from ari_hpc.cli.options import AsJson, Assignments, Config, RunOrNewest, Workspace
from ari_hpc.domain.events import PaperStage
from ari_hpc.settings.layers import export_keys, read_environment
from ari_hpc.settings.sources import given_layers, resolve_settings, workspace_path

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
    from ari_hpc.cli.live import Progress
    from ari_hpc.paper.release import typeset_edited
    from ari_hpc.paper.study import study_of
    from ari_hpc.runs import publishing

    paths = options.run_paths(run, workspace)
    layers = given_layers(config, options.with_setting(assignments, "evaluator.venue", venue))
    if typeset:
        report = asyncio.run(typeset_edited(study_of(paths, layers), terminal.note))
        _say_findings(report)
        if report.blocks:
            raise typer.Exit(1)
    else:
        asyncio.run(publishing.write_paper(paths, layers, Progress(), stage))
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
    from ari_hpc.paper.release import check_paper
    from ari_hpc.paper.study import study_of

    study = study_of(options.run_paths(run, workspace), given_layers(config, assignments))
    report = check_paper(study, paper)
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
    from ari_hpc.paper.review import review_file

    given = options.with_setting(assignments, "evaluator.venue", venue)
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


ear = typer.Typer(help="A run's artifact bundle.", no_args_is_help=True)
commands.add_typer(ear, name="ear")

RunOrFolder = Annotated[str | None, Argument(metavar="RUN", help="Or a bundle's folder.")]
_DIGEST = Option("--expect-sha256", metavar="DIGEST", help="As the paper gives it.")


@ear.command()
def build(
    run: RunOrNewest = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Default: ear/ in the checkpoint.")
    ] = None,
    workspace: Workspace = None,
    assignments: Assignments = None,
) -> None:
    """Bundle the best node's code with its inputs, and print the digest."""
    from ari_hpc.cli.live import Progress
    from ari_hpc.runs.publishing import build_bundle

    paths, layers = options.run_paths(run, workspace), given_layers(None, assignments)
    terminal.say(asyncio.run(build_bundle(paths, layers, out, Progress(events=False))))


@ear.command()
def verify(
    run: RunOrFolder = None,
    expected: Annotated[str | None, _DIGEST] = None,
    workspace: Workspace = None,
) -> None:
    """Check every file against the manifest, and print the digest."""
    from ari_hpc.ear.transfer import Bundle

    terminal.say(Bundle(run, workspace_path(workspace), expected).digest)


@ear.command()
def publish(
    run: RunOrFolder = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .tar.gz to write; the default.")
    ] = None,
    git: Annotated[str | None, Option(metavar="REMOTE", help="Push a new branch there.")] = None,
    zenodo: Annotated[
        bool, Option("--zenodo", help="Upload to a draft, with $ZENODO_TOKEN.")
    ] = False,
    zenodo_url: Annotated[
        str | None, Option(metavar="URL", help="Another site, such as its sandbox.")
    ] = None,
    author: Annotated[
        list[str] | None, Option(metavar="NAME", help="For Zenodo; repeatable.")
    ] = None,
    workspace: Workspace = None,
) -> None:
    """Write the bundle as a tarball, push it to a git remote, or put it in a Zenodo draft."""
    from ari_hpc.ear.transfer import ZENODO, Bundle

    bundle = Bundle(run, workspace_path(workspace))
    if out or not (git or zenodo or zenodo_url):
        terminal.say(bundle.to_tarball(out))
    if git:
        terminal.say(bundle.to_git(git))
    if zenodo or zenodo_url:
        export_keys(read_environment())
        terminal.say(bundle.to_zenodo(zenodo_url or ZENODO, author or []))
    terminal.say(f"Its digest is {bundle.digest}. It includes the evaluator and data/.")
    if bundle.outdates_paper:
        terminal.note("The run's paper is of an earlier result. `ari-hpc paper` writes it again.")


@ear.command()
def clone(
    reference: Annotated[
        str, Argument(metavar="REF", help="A tarball, its address, or a git remote.")
    ],
    expected: Annotated[str, _DIGEST],
    folder: Annotated[Path, Argument(metavar="DIR")] = Path("ear"),
) -> None:
    """Fetch a bundle, verify it, and only then unpack it."""
    from ari_hpc.ear import transfer

    transfer.clone(reference, folder, expected)
    terminal.say(f"Verified, and unpacked in {folder}.")
