"""Takes an experiment's files into a run, and holds a resumed run to the same conditions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ari_hpc.checkpoint import atomic, folders
from ari_hpc.checkpoint.conditions import (
    Conditions,
    NotAsMeasured,
    read_conditions,
    take_conditions,
)
from ari_hpc.checkpoint.data_folder import DataFolder, list_data
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import RunRecord, RunRequest
from ari_hpc.checkpoint.secret_files import Secrets
from ari_hpc.errors import BadInput
from ari_hpc.settings.schema import Settings
from ari_hpc.text import encodable, listing

MOST_NAMED = 20


@dataclass(frozen=True)
class AdmittedData:
    folder: DataFolder
    secrets: list[str]  # the names of its files that are covered

    @classmethod
    def of(
        cls, own: Path | None, settings: Settings, known: Conditions | None = None
    ) -> "AdmittedData":
        """Files whose conditions are `known` are not read again."""
        folder, rule = list_data(own, settings), Secrets(settings.files.not_secret)
        if known:
            shown = known.shown_of(folder)
            return cls(folder, [name for name in folder.files if name not in shown])
        return cls(folder, [n for n, file in folder.files.items() if rule.is_secret(n, file)])

    @property
    def private(self) -> list[Path]:
        return [*(self.folder.files[name] for name in self.secrets), *self.folder.checkpoints]

    def added_to(self, request: RunRequest, also_hidden: Sequence[Path] = ()) -> RunRequest:
        hidden = dict.fromkeys([*request.hidden, *also_hidden, *self.private])
        return request.model_copy(update={"hidden": [*hidden], "data_links": self.folder.links})


def tell_what_is_left_out(
    private: Sequence[Path], data: AdmittedData, base: Path, say: Callable[[str], None]
) -> list[str]:
    """Returns their names."""
    paths = dict.fromkeys([*private, *data.private])
    names = [encodable(str(p.relative_to(base) if p.is_relative_to(base) else p)) for p in paths]
    if names:
        say(
            f"Left out as secrets or as earlier runs: {listing(names, MOST_NAMED)}.\n"
            "If one of these files is no secret, name it in `files.not_secret`."
        )
    if not data.folder.is_whole:
        say(
            f"The data has more than {folders.MAX_ENTRIES:,} files. "
            "Only that many are checked for secrets and for changes, the shallowest first."
        )
    return names


def conditions_to_keep(paths: PathManager, before: RunRecord) -> Conditions | None:
    """None while nothing has been measured, so that anything may still be mended."""
    kept = (paths.nodes, paths.node), (paths.attempts, paths.attempt)
    nodes = (node(name) for folder, node in kept for name in atomic.names_in(folder))
    if not any(node.measurements.exists() for node in nodes):
        return None
    # Format 1 did not record its files, so they are taken as they are now.
    return read_conditions(paths) or conditions_of(
        paths, before, AdmittedData.of(before.data, before.settings)
    )


def conditions_of(paths: PathManager, record: RunRecord, data: AdmittedData) -> Conditions:
    return take_conditions(paths, record, data.folder, data.secrets)


def refuse_other_conditions(
    kept: Conditions, paths: PathManager, record: RunRecord, data: AdmittedData
) -> None:
    try:
        kept.require_same_setup(record)
        kept.require_same_data(data.folder)
        kept.require_same_evaluator(paths)
    except NotAsMeasured as change:
        raise BadInput(change.cause, change.fix) from None
