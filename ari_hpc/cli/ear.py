"""`ear build`, `verify`, `publish` and `clone`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ari_hpc.cli import options, terminal
from ari_hpc.cli.options import Assignments, RunOrNewest, Workspace
from ari_hpc.settings.environment import export_keys, read_environment
from ari_hpc.settings.sources import given_layers, workspace_path

commands = typer.Typer()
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
    from ari_hpc.cli.progress import Progress
    from ari_hpc.operations.papers import build_bundle

    paths, layers = options.run_paths(run, workspace), given_layers(None, assignments)
    terminal.say(asyncio.run(build_bundle(paths, layers, out, Progress(events=False))))


@ear.command()
def verify(
    run: RunOrFolder = None,
    expected: Annotated[str | None, _DIGEST] = None,
    workspace: Workspace = None,
) -> None:
    """Check every file against the manifest, and print the digest."""
    from ari_hpc.operations.bundles import Bundle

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
    from ari_hpc.operations.bundles import ZENODO, Bundle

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
