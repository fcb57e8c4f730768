"""`init`, `config`, `template` and `doctor`."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from ari_hpc.checkpoint import folders
from ari_hpc.cli import terminal
from ari_hpc.cli.options import AsJson, Assignments, Config, Workspace
from ari_hpc.cluster.jobs import head_script
from ari_hpc.errors import BadInput
from ari_hpc.resources import CONFIG
from ari_hpc.settings.experiment_folder import read_experiment
from ari_hpc.settings.policy import policies_in_force
from ari_hpc.settings.sources import given_layers, resolve_settings, workspace_path
from ari_scheduler import Backend
from ari_scheduler.commands import knows_a_cluster

commands = typer.Typer()


@commands.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")] = Path()) -> None:
    """Write a commented experiment that runs as it is."""
    template = CONFIG / "new_experiment"
    entries = folders.walk(template)
    for entry in entries:
        if entry.kind == "file" and (folder / entry.path).exists():
            raise BadInput(f"{folder / entry.path} exists already.", "Name another folder.")
    folders.copy(entries, template, folder)
    command = shlex.join(["ari-hpc", "run", str(folder)])
    terminal.say(f"Wrote {folder / 'experiment.md'}. Try it with `{command}`.")


@commands.command()
def config(
    experiment: Annotated[Path | None, typer.Argument(metavar="EXPERIMENT")] = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Each setting's value, and where it came from."""
    folder = read_experiment(experiment) if experiment else None
    resolved = resolve_settings(folder, given_layers(config, assignments))
    sections = resolved.settings.model_dump(mode="json")
    values = {f"{name}.{key}": v for name, keys in sections.items() for key, v in keys.items()}
    if folder:
        own = folder.experiment.model_dump(mode="json", exclude={"text"})
        values = {key: value for key, value in own.items() if value} | values
    sources = {key: "default" if "." in key else "the experiment" for key in values}
    sources |= resolved.sources
    if as_json:
        terminal.say_json({key: {"value": values[key], "source": sources[key]} for key in values})
    else:
        terminal.say_table([[key, _shown(value), sources[key]] for key, value in values.items()])


def _shown(value: object) -> str:
    if value is None:
        return "-"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@commands.command()
def template(
    name: Annotated[Literal["head"], typer.Argument(metavar="head")],
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Print ari_head.sbatch, ready for this install."""
    from ari_hpc.cluster.admission import longest_head

    settings = resolve_settings(None, given_layers(config, assignments)).settings
    print(head_script(settings, longest_head(settings, policies_in_force())), end="")


@commands.command()
def doctor(
    experiment: Annotated[Path | None, typer.Argument(metavar="EXPERIMENT")] = None,
    backend: Annotated[Backend | None, typer.Option(help="Default: slurm, if it is here.")] = None,
    wait: Annotated[float, typer.Option(metavar="SECONDS", help="For the job in the queue.")] = 300,
    workspace: Workspace = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Try the model, Slurm, the sandbox and the shared folder, from a compute node too."""
    from ari_hpc.cluster.doctor import run_checks

    folder = read_experiment(experiment) if experiment else None
    settings = resolve_settings(folder, given_layers(config, assignments)).settings
    backend = backend or ("slurm" if knows_a_cluster() else "local")
    findings = []
    for finding in run_checks(settings, workspace_path(workspace), backend, wait, terminal.note):
        findings.append(finding)
        if not as_json:
            mark = "ok  " if finding.ok else "FAIL"
            terminal.say(f"{mark}  {finding.subject}, from {finding.machine}: {finding.detail}")
            if finding.fix:
                terminal.say(f"      {finding.fix}")
    if as_json:
        terminal.say_json([finding.model_dump() for finding in findings])
    raise typer.Exit(0 if all(finding.ok for finding in findings) else 1)
