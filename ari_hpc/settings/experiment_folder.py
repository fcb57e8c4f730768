"""Reads an experiment's folder, and refuses one that is wrong or reaches outside itself."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ari_hpc.errors import BadInput
from ari_hpc.settings import prose
from ari_hpc.settings.documents import is_blank, normal_key, parse_mapping, read_text
from ari_hpc.settings.experiment import FRONT_MATTER_KEYS, Experiment
from ari_hpc.settings.fields import absolute, validate
from ari_hpc.settings.layers import Layer
from ari_hpc.settings.schema import Settings

_OPENING = re.compile(r"\A\s*---[ \t]*\n")
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*$", re.MULTILINE)
_STRAY_KEY = re.compile(r"^evaluate:.*/evaluator/", re.MULTILINE)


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
        """The folder `start`, `data` or `evaluator`, if the experiment has it."""
        folder = _child(self.path, name)
        return self.admit(folder, settings) if folder.is_dir() else None

    def bibliography(self, settings: Settings) -> Path | None:
        files = (_child(self.path, name) for name in ("references.bib", "refs.bib"))
        return next((self.admit(file, settings) for file in files if file.is_file()), None)

    def provided_files(self, settings: Settings) -> list[Path]:
        files = []
        for entry in prose.provided_files(self.experiment.text):
            path = self.path / (absolute(entry) if entry.startswith("~/") else entry)
            if not path.exists() and (self.path / "start" / entry).exists():
                continue
            if not self.admit(path, settings).exists():
                raise BadInput(
                    f"{self.file.name} provides {entry}, which does not exist.",
                    f"Put it in {self.path}, or take it off the list.",
                )
            files.append(path)
        return files

    def admit(self, path: Path, settings: Settings) -> Path:
        """Where `path` really is, if the experiment may reach there."""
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
    front_matter, text = _split(read_text(file), file)
    own, settings = _sort_keys(front_matter, file)
    experiment = _describe(own, text, file)
    source = f"the front matter of {file.name}"
    return ExperimentFolder(file, experiment, Layer(source, settings, trusted=False))


def _child(folder: Path, name: str) -> Path:
    """`folder/name`, or its twin in other letter case from a Mac or Windows."""
    if (folder / name).exists():
        return folder / name
    return next((path for path in folder.iterdir() if path.name.lower() == name), folder / name)


def _split(text: str, file: Path) -> tuple[dict[str, Any], str]:
    opening = _OPENING.match(text)
    if not opening:
        if _STRAY_KEY.search(text):
            raise BadInput(
                f"{file} has `evaluate:` outside its front matter.",
                "Start the file with a `---` line, the keys, and another `---` line.",
            )
        return {}, text
    closing = _CLOSING.search(text, opening.end())
    if not closing:
        raise BadInput(f"The front matter of {file} never ends.", "Close it with a `---` line.")
    # Blank lines in place of the opening keep YAML's line numbers those of the file.
    block = "\n" * opening[0].count("\n") + text[opening.end() : closing.start()]
    return parse_mapping(block, str(file)), text[closing.end() :]


def _sort_keys(front_matter: dict[str, Any], file: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The experiment's own keys, and the rest, which are settings."""
    own, settings = {}, {}
    for written, value in front_matter.items():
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
    keyword = prose.comment_value(text, "metric_keyword")
    found = {
        "text": text.strip(),
        "metric": keyword if "goal" in keys else None,
        "metric_keyword": keyword,
        "min_expected_metric": prose.comment_value(text, "min_expected_metric"),
        "wanted_metrics": prose.wanted_metrics(text),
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
