"""The command line with which each runtime starts a view."""

import csv
import io
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ari_hpc.resources import user_cache
from ari_hpc.sandbox.view import Mount, SandboxError, View
from ari_hpc.settings.schema import AnyRuntime

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def own_apptainer() -> Path:
    return user_cache() / "apptainer"


@dataclass(frozen=True)
class Runtime:
    name: AnyRuntime
    program: Path

    @classmethod
    def find(cls, name: AnyRuntime) -> "Runtime | None":
        program = shutil.which({"bubblewrap": "bwrap", "none": "env"}.get(name, name))
        if name == "apptainer" and not program:
            program = shutil.which(name, path=own_apptainer() / "bin")
        return cls(name, Path(program).absolute()) if program else None

    @classmethod
    def require(cls, name: AnyRuntime) -> "Runtime":
        if runtime := cls.find(name):
            return runtime
        raise SandboxError(
            f"{name} is not installed on {os.uname().nodename}.",
            "Load its module (for jobs, in `slurm.setup`), or set `sandbox.runtime: auto`.",
        )

    @property
    def is_apptainer(self) -> bool:
        return self.name in ("apptainer", "singularity")

    def can_mount_sif(self) -> bool:
        """Says whether Apptainer can mount a SIF. If not, it unpacks it at every start."""
        prefix = self.program.resolve().parent.parent
        is_setuid = any(prefix.glob(f"libexec/{self.name}/bin/starter-suid"))
        return self.is_apptainer and (is_setuid or os.access("/dev/fuse", os.R_OK | os.W_OK))

    def environment(self, scratch: Path) -> dict[str, str]:
        """Starts from nothing, so that no key and no APPTAINER_BIND can reach the runtime."""
        kept = {name: os.environ[name] for name in ("HOME", "USER") if name in os.environ}
        if self.name == "none":
            return {**kept, "PATH": os.environ.get("PATH", SYSTEM_PATH)}
        if self.name == "docker":  # these say where its daemon is, and stay outside
            own = {name: value for name, value in os.environ.items() if name.startswith("DOCKER_")}
            return {**kept, **own, "PATH": SYSTEM_PATH}
        if not self.is_apptainer:
            return {"PATH": SYSTEM_PATH}
        path = f"{self.program.parent}:{SYSTEM_PATH}"
        return {**kept, "PATH": path, f"{self.name.upper()}_TMPDIR": str(scratch)}

    def command(self, view: View, image: Path, mounts: Sequence[Mount]) -> list[str]:
        """Returns the command line, to be followed by the program that runs inside."""
        if self.is_apptainer:
            return [str(self.program), *_apptainer(view, image, mounts)]
        if self.name == "bubblewrap":
            return [str(self.program), *_bubblewrap(view, image, mounts)]
        if self.name == "docker":
            return [str(self.program), *_docker(view, image, mounts)]
        return []


def _apptainer(view: View, image: Path, mounts: Sequence[Mount]) -> list[str]:
    words = ["--quiet", "--nocolor", "exec", "--containall", "--cleanenv", "--no-home", "--no-eval"]
    words += ["--no-mount", "bind-paths,hostfs,cwd,home,tmp", "--pwd", "/work"]
    if os.geteuid() == 0:
        words += ["--userns", "--no-privs"]  # with root's powers, read-only could be remounted
    if not view.network:
        words += ["--net", "--network", "none"]
    if view.gpus:
        # A machine with NVIDIA cards may also have AMD graphics in its processor.
        is_amd = Path("/dev/kfd").exists() and not Path("/dev/nvidiactl").exists()
        words.append("--rocm" if is_amd else "--nv")
    for mount in mounts:
        fields = ["type=bind", f"src={mount.source}", f"dst={mount.target}"]
        words += ["--mount", _csv_row(fields if mount.writable else [*fields, "ro"])]
    return [*words, str(image)]


def _docker(view: View, image: Path, mounts: Sequence[Mount]) -> list[str]:
    words = ["run", "--rm", "--interactive", "--init", "--read-only", "--entrypoint", ""]
    words += ["--user", f"{os.getuid()}:{os.getgid()}", "--workdir", "/work"]
    words += ["--cap-drop", "ALL", "--security-opt", "no-new-privileges"]
    words += ["--network", "bridge" if view.network else "none"]
    if view.gpus:
        words += ["--gpus", "all"]
    if view.limits:  # its processes are the daemon's children, which the supervisor cannot see
        words += [f"--memory={view.limits.memory}", f"--pids-limit={view.limits.threads}"]
    for mount in mounts:
        fields = ["type=bind", f"src={mount.source}", f"dst={mount.target}"]
        words += ["--mount", _csv_row(fields if mount.writable else [*fields, "readonly"])]
    return [*words, "--", str(image)]


def _csv_row(fields: list[str]) -> str:
    row = io.StringIO()
    csv.writer(row, lineterminator="").writerow(fields)
    return row.getvalue()


def _bubblewrap(view: View, image: Path, mounts: Sequence[Mount]) -> list[str]:
    words = ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    # The image is bound entry by entry onto a fresh root, in which mount points can be made.
    for entry in image.iterdir():
        if entry.is_symlink():
            words += ["--symlink", str(entry.readlink()), f"/{entry.name}"]
        elif entry.name not in ("proc", "dev", "sys", "run", "tmp", "var", "home", "mnt"):
            words += ["--ro-bind", str(entry), f"/{entry.name}"]
    words += ["--proc", "/proc", "--dev", "/dev", "--ro-bind", "/sys", "/sys"]
    if view.network:
        words.append("--share-net")
        if (image / "etc/resolv.conf").is_file():
            words += ["--ro-bind-try", "/etc/resolv.conf", "/etc/resolv.conf"]
    if view.gpus:
        devices = [*Path("/dev").glob("nvidia*"), Path("/dev/kfd"), Path("/dev/dri")]
        words += [word for path in devices for word in ("--dev-bind-try", str(path), str(path))]
    for mount in mounts:
        words += ["--bind" if mount.writable else "--ro-bind", str(mount.source), mount.target]
    return [*words, "--remount-ro", "/", "--chdir", "/work"]
