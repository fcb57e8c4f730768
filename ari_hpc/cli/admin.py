"""`admin check`, `apply` and `usage`."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ari_hpc.cli import terminal
from ari_hpc.cli.options import AsJson
from ari_hpc.cluster.admin import (
    apply_commands,
    carry_out,
    differences,
    hours_since,
    partition_line,
)
from ari_hpc.errors import AriError, BadInput
from ari_hpc.settings.policy import SITE_POLICY, Policy, policies_in_force, read_policy
from ari_scheduler.contract import SchedulerError

commands = typer.Typer()
admin = typer.Typer(help="For a cluster's admins.", no_args_is_help=True)
commands.add_typer(admin, name="admin")

PolicyFile = Annotated[
    Path | None, typer.Argument(metavar="POLICY", help="Default: what is in force.")
]


def _policies(file: Path | None) -> list[Policy]:
    policies = [read_policy(file)] if file else policies_in_force()
    if not policies:
        raise BadInput("There is no policy.", f"Write {SITE_POLICY}, or name a file.")
    return policies


@contextmanager
def _asking_slurm() -> Iterator[None]:
    try:
        yield
    except SchedulerError as error:
        raise AriError(f"Slurm: {error}", "This needs slurmdbd, and an admin's rights.") from None


@admin.command()
def check(file: PolicyFile = None) -> None:
    """Validate a policy, and show where the live cluster differs from it."""
    for policy in _policies(file):
        terminal.say(f"{policy.source} is valid.")
        try:
            lines = list(differences(policy))
        except SchedulerError as error:
            lines = [f"It could not be compared with Slurm: {error}"]
        terminal.say("\n".join(lines) or "Slurm enforces the same limits on jobs.")
        terminal.say("Slurm does not enforce the rest of a policy, such as a run's hours.")


@admin.command()
def apply(
    file: PolicyFile = None,
    yes: Annotated[bool, typer.Option("--yes", help="Run the commands too.")] = False,
) -> None:
    """Print the commands that make a policy's limits a QOS on each of its partitions."""
    policy, *others = _policies(file)
    if others:
        raise BadInput(f"Both {policy.source} and {others[0].source} are in force.", "Name one.")
    if not policy.partitions:
        raise BadInput(f"{policy.source} has no partitions.", "Only their limits can be a QOS.")
    terminal.say(
        "# These limits will bind every job in the partitions, in place of any partition QOS."
    )
    for command in apply_commands(policy):
        terminal.say(shlex.join(command))
        if yes:
            with _asking_slurm():
                carry_out(command)
    terminal.say("# To outlast a restart of slurmctld, add to the partitions' lines in slurm.conf:")
    for name, section in policy.partitions.items():
        terminal.say(f"#   {' '.join(partition_line(name, section))}")


@admin.command()
def usage(
    since: Annotated[str, typer.Option(metavar="TIME", help="As sacct takes it.")] = "now-30days",
    as_json: AsJson = False,
) -> None:
    """The hours that searches have used, by user, run and partition."""
    with _asking_slurm():
        totals = hours_since(since)
    keys = ("user", "run", "partition")
    if as_json:
        terminal.say_json(
            [dict(zip(keys, key, strict=True)) | asdict(h) for key, h in totals.items()]
        )
        return
    rows = [
        [*key, str(h.jobs), f"{h.core_hours:.2f}", f"{h.gpu_hours:.2f}"]
        for key, h in totals.items()
    ]
    terminal.say_table([["USER", "RUN", "PARTITION", "JOBS", "CORE-HOURS", "GPU-HOURS"], *rows])
