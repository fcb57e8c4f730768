"""`doctor`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ari_hpc.checkpoint.record import Backend
from ari_hpc.cli import terminal
from ari_hpc.cli.options import AsJson, Assignments, Config, Workspace
from ari_hpc.settings.experiment_folder import read_experiment
from ari_hpc.settings.policy import policies_in_force
from ari_hpc.settings.schema import Settings
from ari_hpc.settings.sources import given_layers, resolve_settings, workspace_path
from ari_scheduler.commands import knows_a_cluster

if TYPE_CHECKING:
    from ari_hpc.operations.checkup import Finding

commands = typer.Typer()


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
    folder = read_experiment(experiment) if experiment else None
    settings = resolve_settings(folder, given_layers(config, assignments)).settings
    backend = backend or ("slurm" if knows_a_cluster() else "local")
    findings = []
    for finding in _findings(settings, workspace_path(workspace), backend, wait):
        findings.append(finding)
        if not as_json:
            mark = "ok  " if finding.ok else "FAIL"
            terminal.say(f"{mark}  {finding.subject}, from {finding.machine}: {finding.detail}")
            if finding.fix:
                terminal.say(f"      {finding.fix}")
    if as_json:
        terminal.say_json([finding.model_dump() for finding in findings])
    raise typer.Exit(0 if all(finding.ok for finding in findings) else 1)


def _findings(
    settings: Settings, workspace: Path, backend: Backend, wait: float
) -> Iterator["Finding"]:
    from ari_hpc.coordinator import admission
    from ari_hpc.operations.checkup import Checkup, attempt

    policies = policies_in_force()

    def permitted() -> str:
        admission.permit(settings, policies, backend, "job")
        return " and ".join(f"{p.source} allows this" for p in policies) or "there is none"

    yield (policy := attempt("policy", permitted))
    if not policy.ok:
        return  # trying the model or the image could be the very thing that it forbids
    checkup = Checkup(
        admission.permit(settings, policies, backend, "job"), workspace, terminal.note, policies
    )
    yield attempt("model", checkup.model)
    yield attempt("sandbox", checkup.sandbox)
    yield (folder := attempt("shared folder", checkup.folder))
    if backend == "slurm":
        yield (slurm := attempt("Slurm", checkup.slurm))
        if folder.ok and slurm.ok:
            yield from checkup.compute_node(wait)
