"""The command line. Heavy modules are imported inside commands, so that `status` stays quick."""

import errno
import os
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Annotated

import typer

from ari_hpc.cli import (
    admin,
    images,
    inspecting,
    managing,
    memory,
    models,
    ors,
    papers,
    running,
    setting_up,
    skills,
)
from ari_hpc.cli.terminal import complain, say
from ari_hpc.errors import AriError, full_disk

_OF_A_BAD_PATH = (errno.EACCES, errno.EPERM, errno.ENOTDIR, errno.ENAMETOOLONG)

app = typer.Typer(
    help="Autonomous research on a Slurm cluster.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (
    *(running, inspecting, managing, setting_up),
    *(papers, ors, memory, skills, images, models, admin),
):
    app.add_typer(module.commands)


def _say_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        say(f"ari-hpc {version('ari-hpc')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_say_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="ari-hpc")
    except AriError as error:
        complain(str(error))
        sys.exit(error.exit_code)
    except OSError as error:
        if full := error.filename and full_disk(error, Path()):
            complain(str(full))
        else:
            complain(f"{error.strerror}: {error.filename}" if error.filename else str(error))
        sys.exit(2 if error.errno in _OF_A_BAD_PATH else 1)
    except Exception as error:
        descriptor, file = tempfile.mkstemp(prefix="ari-hpc-fault-", suffix=".txt")
        os.write(descriptor, traceback.format_exc().encode(errors="replace"))
        complain(f"ari-hpc failed with {error!r}.\nPlease report this, with the details in {file}.")
        sys.exit(1)
