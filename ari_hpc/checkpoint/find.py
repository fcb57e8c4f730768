"""Finds the run that a user means."""

from pathlib import Path

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.errors import BadInput


def all_runs(workspace: Path) -> list[PathManager]:
    """Oldest first."""
    parent = PathManager.checkpoints(workspace)
    names = sorted(atomic.names_in(parent)) if parent.is_dir() else []
    runs = [PathManager((parent / name).resolve()) for name in names]
    return [run for run in runs if run.run_record.is_file()]


def find_run(workspace: Path, run: str | None) -> PathManager:
    """`run` is a checkpoint's path, a run's id, a unique part of one, or None for the newest."""
    if run and PathManager(Path(run)).run_record.is_file():
        return PathManager(Path(run).resolve())
    runs = all_runs(workspace)
    if not runs:
        raise BadInput(
            f"There is no run in {PathManager.checkpoints(workspace)}.",
            "Start one with `ari-hpc run`, or name its folder with --workspace or ARI_WORKSPACE.",
        )
    if run is None:
        return runs[-1]
    matches = [each for each in runs if run == each.run_id] or [
        each for each in runs if run and run in each.run_id
    ]
    if not matches:
        raise BadInput(f"No run matches `{run}`.", "`ari-hpc list` shows them.")
    if len(matches) > 1:
        names = ", ".join(each.run_id for each in matches[-5:])
        raise BadInput(f"`{run}` matches {len(matches)} runs: {names}.", "Give more of the id.")
    return matches[0]
