"""`model local`, `serve`, `stop` and `relay`."""

import asyncio
import os
import shlex
import signal
import subprocess
from pathlib import Path
from typing import Annotated, Literal

import typer

from ari_hpc.checkpoint.record import read_record
from ari_hpc.cli import options, terminal
from ari_hpc.cli.options import Assignments, Config, RunOrNewest, Workspace
from ari_hpc.errors import BadInput
from ari_hpc.settings.layers import export_keys, read_environment
from ari_hpc.settings.policy import policies_in_force
from ari_hpc.settings.sources import given_layers, resolve_settings

commands = typer.Typer()
model = typer.Typer(help="Model servers.", no_args_is_help=True)
commands.add_typer(model, name="model")


@model.command()
def local(
    command: Annotated[list[str] | None, typer.Argument(metavar="[-- COMMAND]")] = None,
    gguf: Annotated[Path | None, typer.Option(metavar="FILE", help="Another ChatML model.")] = None,
) -> None:
    """Serve a small open model on this machine: for one command, or until Ctrl-C."""
    from ari_hpc.cluster.admission import permit_work_here
    from ari_hpc.llm.embedded.launch import serving

    permit_work_here(policies_in_force())
    with serving(gguf, terminal.note) as variables:
        if not command:
            for name, value in variables.items():
                terminal.say(f"export {name}={shlex.quote(value)}")
            signal.pause()
            return
        with subprocess.Popen(command, env={**os.environ, **variables}) as process:
            # Ctrl-C reaches the command too, which needs the model until it has ended.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            signal.signal(signal.SIGTERM, lambda *_: process.terminate())
    raise typer.Exit(process.returncode)


@model.command()
def serve(
    name: Annotated[str, typer.Argument(help="What runs will give as `llm.server`.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[-- ENGINE OPTIONS]")] = None,
    weights: Annotated[
        str | None,
        typer.Option(help="A GGUF file, or what vLLM loads. Default: the embedded model."),
    ] = None,
    engine: Annotated[
        Literal["vllm", "llama.cpp", "embedded"] | None,
        typer.Option(help="Default: by the weights."),
    ] = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Run an open model as a Slurm job, of the size that the `slurm` settings give."""
    from ari_hpc.cluster import model_server

    settings = resolve_settings(
        None, given_layers(config, [*(assignments or ()), f"llm.server={name}"])
    ).settings
    command = model_server.engine_arguments(engine, weights, arguments or [], terminal.note)
    job = asyncio.run(model_server.submit_server(settings, policies_in_force(), command))
    terminal.say(f"Queued as Slurm job {job.id}. Once it is up, use `--set llm.server={name}`.")


@model.command()
def stop(name: str) -> None:
    """End the job of `model serve`."""
    from ari_hpc.cluster import model_server

    model_server.stop_server(name)


@model.command()
def relay(run: RunOrNewest = None, workspace: Workspace = None) -> None:
    """Start a run's relay anew, on this machine. Its jobs find it by themselves."""
    from ari_hpc.runs.launch import start_relay

    paths = options.run_paths(run, workspace)
    if not read_record(paths).settings.llm.relay:
        raise BadInput(f"{paths.run_id} uses no relay.", "Resume it with `--set llm.relay=true`.")
    export_keys(read_environment())
    start_relay(paths)
