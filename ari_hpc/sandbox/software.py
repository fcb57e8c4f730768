"""Brings the user's own software and data into the view, read-only."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from ari_hpc.checkpoint.record import Software
from ari_hpc.errors import BadInput
from ari_hpc.sandbox.view import Mount, View
from ari_hpc.settings.schema import Settings

MAX_LINK_HOPS = 16
_OURS = ("/work", "/evaluator", "/ancestors", "/jobs", "/run/ari", "/proc", "/dev")


def view_for(
    settings: Settings,
    image: Path | None,
    modules: Software,
    data: Path | None,
    hidden: list[Path],
    data_links: Mapping[str, Path] = {},
) -> View:
    """The same for every sandbox of a run."""
    sandbox = settings.sandbox
    mounts = [_bind(text) for text in sandbox.binds]
    mounts += [Mount(folder, str(folder)) for folder in modules.folders]
    variables, path = {**modules.variables, **sandbox.variables}, list(modules.path)
    if data := sandbox.data or data:
        mounts.append(Mount(_existing(data, "sandbox.data"), "/data"))
        mounts += [_link_target(source, place) for place, source in data_links.items()]
    if environment := sandbox.environment:
        _existing(environment / "bin", "sandbox.environment")
        folders = dict.fromkeys([environment, environment.resolve(), *_interpreter(environment)])
        mounts += [Mount(folder.resolve(), str(folder)) for folder in folders]
        is_conda = (environment / "conda-meta").is_dir()
        variables["CONDA_PREFIX" if is_conda else "VIRTUAL_ENV"] = str(environment)
        path.insert(0, str(environment / "bin"))
    return View(
        image=image,
        mounts=mounts,
        hidden=hidden,
        variables=variables,
        path=path,
        network=sandbox.network,
        gpus=settings.slurm.gpus > 0,
    )


def _existing(path: Path, key: str) -> Path:
    if not path.exists():
        raise BadInput(f"`{key}` needs {path}, which does not exist.", "Check the path.")
    return path


def _bind(text: str) -> Mount:
    source, _, target = text.partition(":")
    inside = Path(target or source)
    if not _is_free(inside):
        raise BadInput(
            f"`sandbox.binds` cannot put {source} at {inside}.",
            f"Write `{source}:/mnt/NAME`. Binds are read-only, and {', '.join(_OURS)} are taken.",
        )
    return Mount(_existing(Path(source), "sandbox.binds"), str(inside))


def _link_target(source: Path, place: str) -> Mount:
    if not _is_free(Path(place)):
        raise BadInput(
            f"The data's link to {source} would lead to {place}, which the sandbox needs itself.",
            "Put a copy in its place.",
        )
    return Mount(source, place)


def _is_free(place: Path) -> bool:
    covers_ours = any(Path(ours).is_relative_to(place) for ours in (*_OURS, "/tmp"))
    within_ours = any(place.is_relative_to(ours) for ours in _OURS)
    return place.is_absolute() and ".." not in place.parts and not (covers_ours or within_ours)


def _interpreter(environment: Path) -> Iterator[Path]:
    """A venv's python is a chain of links, which pyenv and uv end in the user's home."""
    link = environment / "bin" / "python"
    for _ in range(MAX_LINK_HOPS):
        if not link.is_symlink():
            return
        link = link.parent / link.readlink()
        prefix = link.parent.parent
        if link.is_relative_to(environment) or prefix.resolve() in (Path("/usr"), Path("/")):
            continue
        if not any(prefix.glob("lib*/python*/os.py")):
            yield link
        elif prefix in (Path.home(), Path.home() / ".local"):  # these hold much more than Python
            yield from (link, *prefix.glob("lib*/python*"), *prefix.glob("lib*/libpython*"))
        else:
            yield prefix
