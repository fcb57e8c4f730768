"""Names a machine's kind. Timings from one kind can be compared as they are."""

import re
from pathlib import Path

from ari_hpc.settings.schema import Slurm
from ari_hpc.worker import hardware
from ari_scheduler.identity import Identity

_NVIDIA_CARDS = Path("/proc/driver/nvidia/gpus")
_AMD_CARDS = Path("/sys/class/drm")


def machine_kind(slurm: Slurm, identity: Identity) -> str:
    cpu = hardware.cpu_info()
    threads = f"{hardware.threads(slurm, identity)} of {cpu.threads} threads"
    return ", ".join([cpu.model or cpu.arch, threads, *(_gpu_models() if slurm.gpus else ())])


def _gpu_models() -> list[str]:
    nvidia = "".join(file.read_text() for file in _NVIDIA_CARDS.glob("*/information"))
    amd = (file.read_text().strip() for file in _AMD_CARDS.glob("card*/device/product_name"))
    return sorted({*re.findall(r"^Model:\s*(.+)$", nvidia, re.MULTILINE), *filter(None, amd)})
