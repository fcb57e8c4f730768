"""What a job is asked to reproduce, and what came of it."""

from pathlib import Path

from pydantic import BaseModel

from ari_hpc.checkpoint.record import Provision
from ari_hpc.checkpoint.report import CpuInfo, Text
from ari_hpc.settings.schema import Place, Settings


class Order(BaseModel):
    inputs: str  # a hash of the submission and of how it is to run
    source: Path
    place: Place
    seconds: float
    settings: Settings
    provision: Provision
    data: Path | None = None
    data_links: dict[str, Path] = {}
    hidden: list[Path] = []


class Comparison(BaseModel):
    what: Text
    in_paper: float
    reproduced: float | None
    agrees: bool


class Reproduction(BaseModel):
    """`reproduction.json`."""

    inputs: str
    place: Place
    runtime: str
    exit_code: int | None  # None if it was stopped
    problem: Text = ""  # empty if it ran through
    seconds: float = 0
    outputs: list[Text] = []  # the files that it wrote
    hostname: str = ""
    slurm_job_id: str | None = None
    cpu_info: CpuInfo = CpuInfo()
    comparisons: list[Comparison] = []

    @property
    def summary(self) -> str:
        where = f"Slurm job {self.slurm_job_id}" if self.slurm_job_id else self.hostname
        ran = self.problem or f"reproduce.sh ran through in {self.seconds:.1f} s."
        agreeing = sum(each.agrees for each in self.comparisons)
        numbers = f" {agreeing} of {len(self.comparisons)} of the paper's numbers were reproduced."
        return f"{ran} ({where}, {self.runtime}){numbers * bool(self.comparisons)}"
