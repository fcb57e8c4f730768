"""Reads an experiment's folder, and refuses one that is wrong or reaches outside itself."""

import os
import re
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ari_hpc.errors import BadInput
from ari_hpc.filetypes import is_code_name
from ari_hpc.settings.documents import is_blank, normal_key, read_text
from ari_hpc.settings.experiment import (
    FRONT_MATTER_KEYS,
    Experiment,
    comment_value,
    provided_files,
    split,
    wanted_metrics,
)
from ari_hpc.settings.fields import absolute, validate
from ari_hpc.settings.layers import Layer
from ari_hpc.settings.schema import Settings
from ari_hpc.text import listing

_OWN_FOLDERS = ("data", "evaluator", "checkpoints", "images")
_DESCRIBED = re.compile(r"(/(work|data|evaluator|ancestors)|(\./)?start)(/|$)")
_PAPERWORK = re.compile(
    r"(?i)(licen[cs]e|readme).*|.*\.(md|bib|pdf|html|log|out|err|sbatch|ya?ml|tar\.gz)|.*~"
)


@dataclass(frozen=True)
class ExperimentFolder:
    file: Path
    experiment: Experiment
    settings: Layer

    @property
    def path(self) -> Path:
        return self.file.parent

    @property
    def name(self) -> str:
        return self.path.name if self.file.name.lower() == "experiment.md" else self.file.stem

    def part(self, name: str, settings: Settings) -> Path | None:
        """Returns the folder `start`, `data` or `evaluator`, if the experiment has it."""
        folder = _child(self.path, name)
        return self.admit(folder, settings) if folder.is_dir() else None

    def bibliography(self, settings: Settings) -> Path | None:
        files = (_child(self.path, name) for name in ("references.bib", "refs.bib"))
        return next((self.admit(file, settings) for file in files if file.is_file()), None)

    def provided_files(self, settings: Settings) -> list[Path]:
        """Returns the files that the text lists, less those that a sandbox has anyway."""
        files = []
        for entry, is_sure in provided_files(self.experiment.text):
            path = self.path / (absolute(entry) if entry.startswith("~/") else entry)
            if not is_sure and _DESCRIBED.match(entry) and not _is_hosts_file(entry):
                continue
            if path.exists():
                if not self._is_given_otherwise(self.admit(path, settings)):
                    files.append(path)
            # A bare name under Files may be that of a file yet to be written.
            elif (is_sure or "/" in entry) and not (self.path / "start" / entry).exists():
                raise BadInput(
                    f"{self.file.name} provides {entry}, which does not exist.",
                    f"Put it in {self.path}, or take it off the list.",
                )
        return files

    def refuse_sources_outside_start(self, settings: Settings) -> None:
        """Without start/ a search begins from nothing, which a user with sources does not mean."""
        if self.part("start", settings):
            return
        strays = sorted(path.name for path in self.path.iterdir() if self._looks_like_source(path))
        if strays:
            raise BadInput(
                f"There is no start/, so the search would not see {listing(strays)}.",
                f"Move your files to {self.path / 'start'}, or make that folder empty "
                "to start from nothing.",
            )

    def _is_given_otherwise(self, real: Path) -> bool:
        within = (real.is_relative_to(_child(self.path, name)) for name in ("data", "evaluator"))
        return real in (self.file, _child(self.path, "start")) or any(within)

    def _looks_like_source(self, path: Path) -> bool:
        if path == self.file or path.name.startswith(".") or path.name.lower() in _OWN_FOLDERS:
            return False
        if path.is_dir():
            if not os.access(path, os.R_OK | os.X_OK):
                return False
            is_experiment = _child(path, "experiment.md").exists()
            return not is_experiment and any(is_code_name(each.name) for each in path.iterdir())
        experiment = self.experiment
        if path.name in f"{experiment.run} {experiment.evaluate}" or is_code_name(path.name):
            return True
        is_wanted = experiment.evaluate or experiment.run or path.name in experiment.text
        return bool(is_wanted) and not _PAPERWORK.fullmatch(path.name)

    def admit(self, path: Path, settings: Settings) -> Path:
        """Resolves `path`, and raises if the experiment may not reach there."""
        real = path.resolve()
        if not (settings.files.allow_outside or real.is_relative_to(self.path)):
            raise BadInput(
                f"{path} leads out of the experiment's folder, to {real}.",
                "Copy it in, or pass `--set files.allow_outside=true` if you trust its author.",
            )
        return real


def read_experiment(path: Path) -> ExperimentFolder:
    file = _child(path, "experiment.md") if path.is_dir() else path
    if not file.is_file():
        raise BadInput(
            f"There is no {file}.", "Name an experiment's folder; `ari-hpc init DIR` writes one."
        )
    file = file.parent.resolve() / file.name
    if file.resolve().parent != file.parent:
        raise BadInput(f"{file} is a link to another folder.", "Name the file that it leads to.")
    keys, text = split(read_text(file), file)
    own, settings = _sort_keys(keys, file)
    experiment = _describe(own, text, file)
    source = f"the front matter of {file.name}"
    return ExperimentFolder(file, experiment, Layer(source, settings, trusted=False))


def _is_hosts_file(entry: str) -> bool:
    """A cluster may have a /work or a /data of its own."""
    return entry.startswith("/") and Path(entry).is_file()


def _child(folder: Path, name: str) -> Path:
    """Returns `folder/name` in any letter case, since it may come from a Mac or Windows."""
    if (folder / name).exists():
        return folder / name
    return next((path for path in folder.iterdir() if path.name.lower() == name), folder / name)


def _sort_keys(keys: dict[str, Any], file: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Splits the front matter into the experiment's own keys and settings."""
    own, settings = {}, {}
    for written, value in keys.items():
        key = normal_key(written)
        nearest = get_close_matches(key, FRONT_MATTER_KEYS, n=1, cutoff=0.7)
        if key in FRONT_MATTER_KEYS:
            own[key] = value
        elif nearest and not (key in Settings.model_fields and isinstance(value, dict)):
            raise BadInput(f"`{written}` in {file} is not a key.", f"Did you mean `{nearest[0]}`?")
        else:
            settings[written] = value
    return {key: value for key, value in own.items() if not is_blank(value)}, settings


def _describe(keys: dict[str, Any], text: str, file: Path) -> Experiment:
    if not text.strip():
        raise BadInput(f"{file} states no goal.", "Say in it what the search should achieve.")
    keyword = comment_value(text, "metric_keyword")
    found = {
        "text": text.strip(),
        "metric": keyword if "goal" in keys else None,
        "metric_keyword": keyword,
        "min_expected_metric": comment_value(text, "min_expected_metric"),
        "wanted_metrics": wanted_metrics(text),
    }
    experiment = validate(Experiment, found | keys, lambda _: str(file))
    if experiment.metric and not experiment.goal:
        raise BadInput(
            f"{file} has the metric `{experiment.metric}` but no goal.",
            "Add `goal: maximize` or `goal: minimize`.",
        )
    if experiment.goal and not experiment.metric:
        raise BadInput(
            f"{file} has a goal but no metric.", f"Add `metric: NAME`: what to {experiment.goal}."
        )
    return experiment
