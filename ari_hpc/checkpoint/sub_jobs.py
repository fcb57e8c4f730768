"""The files through which a node asks for a job of its own, and learns what came of it."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.pool import Claim
from ari_hpc.checkpoint.report import Text


class Wish(BaseModel):
    command: Text
    seconds: float


@dataclass(frozen=True)
class SubJob:
    paths: PathManager
    claim: Claim
    number: int

    @classmethod
    def named(cls, paths: PathManager, name: str) -> "SubJob":
        claim, _, number = name.rpartition("@")
        return cls(paths, Claim.named(claim), int(number))

    @property
    def name(self) -> str:
        return f"{self.claim.name}@{self.number}"

    @property
    def request(self) -> Path:
        """A Wish. The node removes it to cancel the job."""
        return self.paths.requests / self.name

    @property
    def folder(self) -> Path:
        return self.paths.sub_jobs / self.claim.name / str(self.number)

    @property
    def given(self) -> Path:
        return self.folder / "given"

    @property
    def work(self) -> Path:
        return self.folder / "work"

    @property
    def result(self) -> Path:
        """The job's own account."""
        return self.folder / "result.txt"

    @property
    def answer(self) -> Path:
        """The coordinator's, for a job that it refused or that died."""
        return self.folder / "answer.txt"
