"""A reproduction: what is run, what came of it, and how that compares with the paper."""

import hashlib
import json
import re
from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from ari_hpc.checkpoint import folders
from ari_hpc.checkpoint.folders import Entry
from ari_hpc.checkpoint.record import ResolvedEnvironment
from ari_hpc.checkpoint.science_data import Reading, ScienceData
from ari_hpc.checkpoint.secret_files import Secrets
from ari_hpc.domain.report import CpuInfo, Text
from ari_hpc.ear.manifest import MANIFEST, OUTPUT_FOLDER
from ari_hpc.errors import BadInput
from ari_hpc.gate.findings import GateReport
from ari_hpc.gate.numbers import NUMBER, Number, normalised
from ari_hpc.harness.readings import MeasurementFailed, read_values
from ari_hpc.ors.exhibits import LOG, SCRIPT, Exhibit
from ari_hpc.search.estimates import as_number
from ari_hpc.search.node import ROOT
from ari_hpc.settings.schema import Place, Settings

FEWEST_DIGITS = 3  # or a number would be found by chance


class ReproductionRequest(BaseModel):
    inputs: str  # a hash of the submission and of how it is to run
    source: Path
    place: Place
    seconds: float
    settings: Settings
    provision: ResolvedEnvironment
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
        return f"{ran} ({where}, {self.runtime}){numbers if self.comparisons else ''}"


def submitted_files(source: Path, settings: Settings) -> list[Entry]:
    """Leaves out secrets, and an earlier run's log and results, which could pass for new ones."""
    if not (source / SCRIPT).is_file():
        raise BadInput(f"There is no {source / SCRIPT}.", "A submission has it at its top.")
    stale = {LOG, OUTPUT_FOLDER} if (source / MANIFEST).exists() else {LOG}
    try:
        entries = folders.walk(source, settings.files.max_size)
    except folders.TooLarge as excess:
        raise BadInput(f"{source} holds {excess}.", "Show its data by `sandbox.data`.") from None
    secrets = Secrets(settings.files.not_secret)
    entries = [entry for entry in entries if entry.path.partition("/")[0] not in stale]
    return [entry for entry in entries if not secrets.is_secret(entry.path, source / entry.path)]


def fingerprint(source: Path, settings: Settings) -> str:
    """Returns a hash of the files, a dash, and a hash of how they are to run."""
    entries = submitted_files(source, settings)
    files = [(each.path, folders.sha256(source, each)) for each in entries if each.kind != "folder"]
    shape = {
        "sandbox": True,
        "slurm": {"nodes", "ranks", "cpus", "gpus", "mem"},
        "ors": {"place", "timeout"},
    }
    parts = json.dumps(files), settings.model_dump_json(include=shape)  # type: ignore[arg-type]
    return "-".join(hashlib.sha256(part.encode()).hexdigest()[:32] for part in parts)


def compare_with_own_paper(
    files: Path, data: ScienceData, gate: GateReport
) -> Iterator[Comparison]:
    """Holds each value of the best node or the baseline to the tolerance, or to the noise."""
    cited = dict.fromkeys((n.nodes[0], n.metric) for n in gate.numbers if n.formula == "value")
    for node_id, name in (each for each in cited if each[0] in (data.best_id, ROOT)):
        who = "best" if node_id == data.best_id else "baseline"
        values = [
            each[name]
            for each in _repeats(files / OUTPUT_FOLDER / f"{who}.jsonl", data)
            if name in each
        ]
        paper, what = data.nodes[node_id].readings[name], f"{name} of the {who}"
        if not values:
            yield Comparison(what=what, in_paper=paper.mean, reproduced=None, agrees=False)
            continue
        again = Reading(value=[*map(as_number, values)], repeats=values)
        # The paper's own spread decides: an erratic second run must not excuse itself.
        expected = paper.spreads[0] * (1 + len(paper.repeats) / len(values)) ** 0.5
        agrees = (
            data.contract.tolerance.allows(again.mean, paper.mean)
            or abs(again.mean - paper.mean) <= expected
        )
        yield Comparison(what=what, in_paper=paper.mean, reproduced=again.mean, agrees=agrees)


def _repeats(file: Path, data: ScienceData) -> Iterator[dict[str, float | list[float]]]:
    is_plain = file.is_file() and not (file.is_symlink() or file.parent.is_symlink())
    for line in file.read_text("utf-8-sig", errors="replace").splitlines() if is_plain else ():
        try:
            yield read_values(line, file.name, data.experiment)
        except MeasurementFailed:
            continue


def compare_with_any_paper(paper: str, written: list[Exhibit]) -> Iterator[Comparison]:
    """Looks for each of the paper's decimals, as rounded, among those that the run wrote."""
    values = {
        Number.of(m).value for each in written for m in re.finditer(NUMBER, normalised(each.text))
    }
    found = sorted(values | {100 * value for value in values if abs(value) <= 1})
    text = re.sub(r"(?:doi|arxiv|https?):\S+|\d+(?:\.\d+){2,}", " ", normalised(paper))
    for number in dict.fromkeys(map(Number.of, re.finditer(NUMBER, text))):
        if "." in number.text and abs(number.value) >= 10 ** (FEWEST_DIGITS - 1) * number.step:
            at = bisect_left(found, number.value)
            match = next(filter(number.rounds, found[max(at - 1, 0) : at + 1]), None)
            yield Comparison(
                what=number.text, in_paper=number.value, reproduced=match, agrees=match is not None
            )
