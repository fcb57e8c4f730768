"""Finds a runtime and an image that work on this machine, by trying them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from ari_hpc.errors import BadInput
from ari_hpc.resources import user_cache
from ari_hpc.sandbox import images
from ari_hpc.sandbox.install import install_apptainer
from ari_hpc.sandbox.runtimes import Runtime, own_apptainer
from ari_hpc.sandbox.sandbox import Sandbox
from ari_hpc.sandbox.scratch import scratch_folder
from ari_hpc.sandbox.view import SandboxError, View
from ari_hpc.settings import schema

Say = Callable[[str], None]


@dataclass(frozen=True)
class Provided:
    runtime: Runtime
    image: Path | None
    digest: str


async def find_apptainer(say: Say) -> Runtime:
    """The site's, else the user's own, which is installed if need be."""
    if runtime := Runtime.find("apptainer") or Runtime.find("singularity"):
        return runtime
    say(f"Installing Apptainer in {own_apptainer()}, this once.")
    await install_apptainer()
    return Runtime.require("apptainer")


async def provide(settings: schema.Sandbox, view: View, store: Path, say: Say) -> Provided:
    name = settings.runtime
    if name == "none" and settings.image != "host":
        raise BadInput("An image needs a runtime.", "Unset `sandbox.runtime` or `sandbox.image`.")
    if name != "auto" and name != "apptainer":
        return await _try(Runtime.require(name), settings, view, store, say)
    try:
        return await _try(await find_apptainer(say), settings, view, store, say)
    except SandboxError as error:
        bubblewrap = Runtime.find("bubblewrap")
        if name != "auto" or not bubblewrap or settings.image != "host":
            raise
        say(f"Using bubblewrap. {error}")
        return await _try(bubblewrap, settings, view, store, say)


def provide_docker(settings: schema.Sandbox) -> Provided:
    """Docker pulls the image itself."""
    name = settings.image.removeprefix("docker://")
    return Provided(Runtime.require("docker"), Path(name), settings.image)


async def _try(
    runtime: Runtime, settings: schema.Sandbox, view: View, folder: Path, say: Say
) -> Provided:
    store = images.ImageStore(folder, runtime)
    image = store.locate(settings.image)
    digest = images.digest(image)
    if image and image.is_file() and not runtime.can_mount_sif():
        say(f"This machine cannot mount {image.name}, so it is unpacked in {folder}.")
        image = store.unpack(image, digest)
    with scratch_folder(None, user_cache() / "scratch") as scratch:
        work = scratch / "work"
        work.mkdir()
        # A login node has no GPU to show.
        async with Sandbox(runtime, replace(view, image=image, gpus=False), work, scratch) as box:
            await box.start()
    return Provided(runtime, image, digest)
