"""`image build`, `pull` and `list`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.cli import terminal
from ari_hpc.cli.options import AsJson, Workspace
from ari_hpc.errors import BadInput
from ari_hpc.resources import CONTAINERS
from ari_hpc.settings.sources import workspace_path

if TYPE_CHECKING:
    from ari_hpc.sandbox.images import ImageStore

commands = typer.Typer()
image = typer.Typer(help="Sandbox images, kept in the workspace's images/.", no_args_is_help=True)
commands.add_typer(image, name="image")


def _definitions() -> dict[str, Path]:
    return {file.stem: file for file in sorted(CONTAINERS.glob("*.def"))}


def _store(workspace: Path | None) -> "ImageStore":
    import asyncio

    from ari_hpc.sandbox.images import ImageStore
    from ari_hpc.sandbox.provide import find_apptainer

    folder = PathManager.images(workspace_path(workspace))
    return ImageStore(folder, asyncio.run(find_apptainer(terminal.note)))


@image.command()
def build(
    source: Annotated[
        str, typer.Argument(help="A name from `image list`, a .def file or a folder.")
    ],
    as_folder: Annotated[bool, typer.Option("--folder", help="A folder, not a SIF.")] = False,
    workspace: Workspace = None,
) -> None:
    """Build an image, and print its path."""
    file = Path(source) if Path(source).exists() else _definitions().get(source)
    if file is None:
        raise BadInput(
            f"There is no {source}.", f"Give a path, or one of {', '.join(_definitions())}."
        )
    store = _store(workspace)
    target = store.folder / (file.resolve().stem + ("" if as_folder else ".sif"))
    if target.exists():
        raise BadInput(f"{target} exists, and a run may be using it.", "Remove it first.")
    terminal.say(str(store.build(str(file.resolve()), target, as_folder=as_folder)))


@image.command()
def pull(
    name: Annotated[str, typer.Argument(help="Such as docker://python:3.12.")],
    workspace: Workspace = None,
) -> None:
    """Fetch an image from a registry, unless it is here, and print its path."""
    terminal.say(str(_store(workspace).pull(name)))


@image.command("list")
def list_images(as_json: AsJson = False, workspace: Workspace = None) -> None:
    """The images at hand, and the definitions that can be built."""
    folder = PathManager.images(workspace_path(workspace))
    built = [folder / name for name in sorted(atomic.names_in(folder))] if folder.is_dir() else []
    rows = [
        ["host", "this machine's own system"],
        *([str(path), "folder" if path.is_dir() else "SIF"] for path in built),
        *([name, "definition"] for name in _definitions()),
    ]
    if as_json:
        terminal.say_json([{"image": name, "kind": kind} for name, kind in rows])
    else:
        terminal.say_table(rows)
