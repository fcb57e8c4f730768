"""Reads what Slurm will allow a job: by its partition, its QOS and the user's association.

Slurm accepts many a job that breaks these, and then lets it wait for ever.
"""

import os
import pwd
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from ari_scheduler import accounting, commands, output
from ari_scheduler.contract import QueueFull, Refused, Resources, SchedulerError

Quantity = Literal[
    "seconds", "cpus", "gpus", "mem", "machines", "cpu_seconds", "gpu_seconds", "running", "queued"
]

_OF_TRES: dict[str, Quantity] = {
    "cpu": "cpus",
    "gres/gpu": "gpus",
    "mem": "mem",
    "node": "machines",
}
_OF_TRES_MINUTES: dict[str, Quantity] = {"cpu": "cpu_seconds", "gres/gpu": "gpu_seconds"}
_WAIVERS = {"PartitionTimeLimit": "MaxTime", "PartitionMaxNodes": "MaxNodes"}  # flags of a QOS
_COMMON = "MaxWall MaxTRESPerJob MaxTRESMinsPerJob GrpTRES GrpTRESMins GrpJobs GrpSubmitJobs"
_ASSOCIATION_LIMITS = f"{_COMMON} MaxJobs MaxSubmitJobs".split()
_QOS_LIMITS = (
    f"{_COMMON} MaxTRESPerUser MaxTRESPerAccount MaxJobsPerUser MaxJobsPerAccount "
    "MaxSubmitJobsPerUser MaxSubmitJobsPerAccount"
).split()


@dataclass(frozen=True)
class Limit:
    quantity: Quantity
    value: float
    name: str
    set_by: str
    shared: bool = False  # whether it limits all of the user's jobs together, not each one
    partition: str | None = None  # the only one in which it holds


@dataclass(frozen=True)
class Allowed:
    partition: str
    limits: list[Limit]
    max_array_size: int | None = None


def partitions() -> dict[str, dict[str, str]]:
    return output.parse_partitions(commands.run("scontrol", "--all", "show", "partition"))


def read_limits(resources: Resources) -> Allowed:
    """With several partitions named, a job must fit them all."""
    known = partitions()
    defaults = [name for name, fields in known.items() if fields.get("Default") == "YES"]
    names = resources.partition.split(",") if resources.partition else defaults
    if unknown := [name for name in names if name not in known]:
        raise Refused(f"there is no partition `{unknown[0]}`, only {', '.join(known)}")
    site = configuration()
    limits = [limit for name in names for limit in _of_partition(name, known[name])]
    if are_enforced(site):
        with suppress(SchedulerError):  # a site may keep sacctmgr from its users
            for name in names:
                found, flags = _of_accounting(resources, known[name], site["ClusterName"])
                waived = [(limit, name) for flag, limit in _WAIVERS.items() if flag in flags]
                limits = [x for x in limits if (x.name, x.partition) not in waived] + found
    size = site.get("MaxArraySize", "")
    return Allowed(",".join(names), limits, int(size) if size.isdigit() else None)


def configuration() -> dict[str, str]:
    return dict(re.findall(r"^(\w+) *= *(.*)$", commands.run("scontrol", "show", "config"), re.M))


def are_enforced(configuration: dict[str, str]) -> bool:
    return bool(re.search("limits|safe|all", configuration.get("AccountingStorageEnforce", "")))


def partition_limits(fields: dict[str, str]) -> list[Limit]:
    """Returns the limits of the partition and of its QOS, which hold for every user."""
    name, qos = fields["PartitionName"], fields.get("QoS", "N/A")
    rows = [] if qos == "N/A" else accounting.show("qos", _QOS_LIMITS, qos)
    of_qos = (limit for row in rows for limit in _in_row(row, f"Slurm's QOS {qos}", name))
    return [*of_qos, *_of_partition(name, fields)]


def cpus_granted(resources: Resources) -> int | None:
    """Returns the CPUs granted, often more than asked. Raises Refused for an impossible job."""
    from ari_scheduler.batch import as_words, sbatch_options

    words = ["--test-only", *as_words(sbatch_options(resources)), "--wrap=:"]
    try:
        forecast = re.search(
            r"using (\d+) processors", commands.run("sbatch", *words, with_stderr=True)
        )
    except QueueFull:
        return None
    except Refused as refusal:
        if "configuration is not available" in str(refusal) and _is_out_of_service(resources):
            return None  # a real job would be accepted, and wait
        raise
    return int(forecast[1]) if forecast else None


def _is_out_of_service(resources: Resources) -> bool:
    listing = commands.run(
        "sinfo", "--noheader", "--Node", "--format=%t", f"--partition={resources.partition}"
    )
    working = re.findall(r"^(?:idle|mix|alloc|comp|plnd)[-~#]?$", listing, re.MULTILINE)
    return len(working) < resources.machines


def _of_partition(name: str, fields: dict[str, str]) -> Iterator[Limit]:
    set_by = f"Slurm's partition {name}"
    if seconds := output.parse_time(fields.get("MaxTime", "")):
        yield Limit("seconds", seconds, "MaxTime", set_by, partition=name)
    counts: dict[str, Quantity] = {
        "MaxNodes": "machines",
        "TotalNodes": "machines",
        "TotalCPUs": "cpus",
    }
    for key, quantity in counts.items():
        if fields.get(key, "").isdigit():
            yield Limit(quantity, int(fields[key]), key, set_by, partition=name)


def _of_accounting(
    resources: Resources, partition: dict[str, str], cluster: str
) -> tuple[list[Limit], str]:
    """Returns the limits of the QOSes and the association, and the flags of the job's QOS."""
    user = pwd.getpwuid(os.getuid()).pw_name
    association = _association(user, resources, partition["PartitionName"], cluster)
    by_name = {row["Name"]: row for row in accounting.show("qos", ["Name", "Flags", *_QOS_LIMITS])}
    usable = association.get("QOS", "")
    own = resources.qos or os.environ.get("SBATCH_QOS") or association.get("DefaultQOS")
    own_qos = by_name.get(own or (usable if usable in by_name else "normal"), {})
    sources = [
        (by_name.get(partition.get("QoS", ""), {}), partition["PartitionName"]),
        (own_qos, None),
    ]
    if "OverPartQOS" in own_qos.get("Flags", ""):
        sources.reverse()
    found = [
        limit
        for row, only in sources
        for limit in _in_row(row, f"Slurm's QOS {row.get('Name')}", only)
    ]
    found += _in_row(association, f"Slurm's account {association.get('Account')}", None)
    # The first source to set a limit is the one that Slurm goes by.
    first = {(x.name.removesuffix("PerUser"), x.quantity): x for x in reversed(found)}
    return list(first.values()), own_qos.get("Flags", "")


def _association(user: str, resources: Resources, partition: str, cluster: str) -> dict[str, str]:
    defaults = (row["DefaultAccount"] for row in accounting.show("user", ["DefaultAccount"], user))
    account = resources.account or os.environ.get("SBATCH_ACCOUNT") or next(defaults, "")
    columns = ["Account", "Partition", "QOS", "DefaultQOS", *_ASSOCIATION_LIMITS]
    rows = accounting.show("assoc", columns, f"user={user}", f"cluster={cluster}")
    fitting = [
        row for row in rows if row["Account"] == account and row["Partition"] in ("", partition)
    ]
    return max(fitting, key=lambda row: row["Partition"], default={})


def _in_row(row: dict[str, str], set_by: str, partition: str | None) -> Iterator[Limit]:
    for name in filter(row.get, {*_QOS_LIMITS, *_ASSOCIATION_LIMITS}):
        is_shared = not name.endswith(("PerJob", "Wall"))
        for quantity, value in _amounts(name, row[name]):
            yield Limit(quantity, value, name, set_by, is_shared, partition)


def _amounts(name: str, text: str) -> Iterator[tuple[Quantity, float]]:
    if "TRES" in name:
        known, factor = (_OF_TRES_MINUTES, 60) if "Mins" in name else (_OF_TRES, 1)
        tres = output.parse_tres(text)
        yield from ((known[key], factor * tres[key]) for key in known if key in tres)
    elif seconds := output.parse_time(text):
        yield "seconds", seconds
    elif text.isdigit():
        yield "queued" if "Submit" in name else "running", int(text)
