"""Real runtimes with each kind of image, and a look at the processes that they leave."""

import secrets
from contextlib import suppress
from unittest.mock import patch

import psutil

from ari_hpc.sandbox.images import ImageStore
from ari_hpc.sandbox.runtimes import Runtime
from ari_hpc.sandbox.view import View
from tests.conftest import need
from tests.support import images


def runtime_and_view(kind, folder):
    """`kind` is like `apptainer sif`."""
    name, image_kind = kind.split()
    runtime = Runtime.find(name)
    need(runtime, name)
    with patch.object(images, "PROGRAMS", f"{images.PROGRAMS} od tr sed"):  # for `mpirun`
        image = None if image_kind == "host" else images.make_folder_image(folder / "tiny")
    if image_kind == "sif":
        need(runtime.can_mount_sif(), "the right to mount a SIF")
        image = ImageStore(folder, runtime).build(str(image), folder / "tiny.sif")
    return runtime, View(image)


def long_sleep():
    """A command that no other test runs."""
    return f"sleep 300.{secrets.randbelow(10**9)}"


def running(command):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == command.split()]


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found
