import os
import subprocess
import sys

import pytest

from ari_hpc.checkpoint.record import LoadedModules
from ari_hpc.errors import BadInput
from ari_hpc.sandbox.provide import provide
from ari_hpc.sandbox.runtimes import Runtime
from ari_hpc.sandbox.sandbox import Sandbox
from ari_hpc.sandbox.software import view_for
from ari_hpc.sandbox.view import SandboxError, View
from ari_hpc.settings.schema import Settings
from tests.conftest import need
from tests.support.images import make_folder_image
from tests.support.lab import write_files

pytestmark = pytest.mark.anyio


def settings(**sandbox):
    return Settings(sandbox=sandbox)


async def output_of(command, view, folder, runtime="apptainer"):
    work = write_files(folder / "work", {"file": "here"})
    async with Sandbox(Runtime.require(runtime), view, work, folder) as sandbox:
        return (await sandbox.run(command, 60)).text.strip()


async def test_a_venv_comes_in_with_its_interpreter_and_the_users_site_does_not(tmp_path):
    venv = tmp_path / "home/my venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    write_files(next(venv.glob("lib/*/site-packages")), {"mine.py": "print('mine')"})
    write_files(tmp_path, {"home/private": ""})
    view = view_for(settings(environment=venv), None, LoadedModules(), None, [])
    command = (
        f"python -c 'import mine'; ls {tmp_path}/home; touch '{venv}/x' 2>/dev/null || echo ro"
    )
    assert (await output_of(command, view, tmp_path)).splitlines() == ["mine", "my venv", "ro"]


async def test_the_hosts_compiler_works(tmp_path):
    command = "echo 'int main(){return 7;}' >a.c && cc -fopenmp a.c && ./a.out; echo $?"
    assert await output_of(command, View(None), tmp_path) == "7"


async def test_with_no_runtime_work_is_named_where_it_is(tmp_path):
    assert await output_of("cat /work/file", View(None), tmp_path, "none") == "here"


@pytest.mark.parametrize(
    "bind", ["/usr:/work", "/usr:/", "/usr:relative", "/usr:/x/../work", "/tmp"]
)
def test_a_bind_cannot_cover_what_is_ours(bind):
    with pytest.raises(BadInput, match="cannot put"):
        view_for(settings(binds=[bind]), None, LoadedModules(), None, [])


async def test_auto_falls_back_to_bubblewrap_and_never_to_none(tmp_path, monkeypatch):
    need(Runtime.find("bubblewrap"), "bubblewrap")
    write_files(tmp_path, {"bin/apptainer": "#!/bin/sh\necho no user namespaces >&2; exit 1"})
    (tmp_path / "bin/apptainer").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    provided = await provide(settings().sandbox, View(None), tmp_path, print)
    assert provided.runtime.name == "bubblewrap"
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(SandboxError, match="no user namespaces"):
        await provide(settings().sandbox, View(None), tmp_path, print)


async def test_what_the_sites_configuration_binds_stays_unseen(tmp_path, monkeypatch):
    need(os.geteuid() == 0, "root, to give Apptainer another configuration")
    real = Runtime.require("apptainer").program
    write_files(
        tmp_path, {"site/journal": "seen", "site.conf": f"bind path = {tmp_path}/site:/mnt\n"}
    )
    write_files(tmp_path, {"bin/apptainer": f'#!/bin/sh\nexec {real} -c {tmp_path}/site.conf "$@"'})
    (tmp_path / "bin/apptainer").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    image = make_folder_image(tmp_path / "tiny")
    plain = ["apptainer", "exec", "--userns", image, "cat", "/mnt/journal"]
    assert subprocess.run(plain, capture_output=True, text=True).stdout == "seen"
    assert "No such file" in await output_of("cat /mnt/journal", View(image), tmp_path)


def test_a_site_without_network_namespaces_is_told_its_choices(lab):
    limited = 'echo 0 >/proc/sys/user/max_net_namespaces; exec "$@"'  # of the new namespace only
    lab.program = ["unshare", "--map-root-user", "sh", "-c", limited, "sh", *lab.program]
    assert "sandbox.network: true" in lab.run(1, code=2).stderr
    lab.run(1, sandbox__network=True)
