"""Finds a runtime and an image that work on this machine, and installs Apptainer if need be."""

import asyncio
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.record import ResolvedEnvironment
from ari_hpc.errors import BadInput
from ari_hpc.resources import user_cache
from ari_hpc.sandbox import images
from ari_hpc.sandbox.runtimes import Runtime, own_apptainer
from ari_hpc.sandbox.sandbox import Sandbox
from ari_hpc.sandbox.scratch import scratch_folder
from ari_hpc.sandbox.software import load_modules, view_for
from ari_hpc.sandbox.view import SandboxError, View
from ari_hpc.settings.schema import SandboxSettings, Settings

Say = Callable[[str], None]


@dataclass(frozen=True)
class Provided:
    runtime: Runtime
    image: Path | None
    digest: str


@dataclass
class SandboxPlan:
    """The sandbox that the settings ask for. Making it checks them, and `resolve` tries it out."""

    settings: Settings
    data: Path | None = None
    hidden: list[Path] = field(default_factory=list)
    data_links: dict[str, Path] = field(default_factory=dict)
    provision: ResolvedEnvironment = field(init=False)

    def __post_init__(self) -> None:
        self._modules = load_modules(self.settings.sandbox.modules)
        self.view = view_for(
            self.settings, None, self._modules, self.data, self.hidden, self.data_links
        )

    async def resolve(self, workspace: Path, say: Say, *, in_docker: bool = False) -> None:
        """Sets `provision`. This may take minutes, to install Apptainer or to pull an image."""
        wanted = self.settings.sandbox
        if in_docker:  # Docker pulls the image itself
            name = Path(wanted.image.removeprefix("docker://"))
            found = Provided(Runtime.require("docker"), name, wanted.image)
        else:
            found = await provide(wanted, self.view, PathManager.images(workspace), say)
        self.view = replace(self.view, image=found.image)
        self.provision = ResolvedEnvironment(
            runtime=found.runtime.name,
            image=found.image,
            image_digest=found.digest,
            modules=self._modules,
            context_tokens=0,
        )


async def find_apptainer(say: Say) -> Runtime:
    """Returns the site's Apptainer, or else the user's own, which is installed if need be."""
    if runtime := Runtime.find("apptainer") or Runtime.find("singularity"):
        return runtime
    say(f"Installing Apptainer in {own_apptainer()}, this once.")
    await install_apptainer()
    return Runtime.require("apptainer")


async def provide(settings: SandboxSettings, view: View, store: Path, say: Say) -> Provided:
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


async def _try(
    runtime: Runtime, settings: SandboxSettings, view: View, folder: Path, say: Say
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


async def install_apptainer() -> None:
    link = own_apptainer()
    # A conda prefix cannot be moved, so it is a link that appears when the install is whole.
    prefix = Path(tempfile.mkdtemp(dir=link.parent, prefix="apptainer-"))
    fix = "Load your site's Apptainer module, or install bubblewrap."
    await install_from_conda_forge("apptainer>=1.4,<2", prefix, "Apptainer", fix)
    draft = prefix / "link"
    draft.symlink_to(prefix.name)
    draft.replace(link)


async def install_from_conda_forge(package: str, prefix: Path, name: str, fix: str) -> None:
    import rattler

    try:
        async with asyncio.timeout(900):
            virtual = rattler.VirtualPackage.detect()
            packages = await rattler.solve(["conda-forge"], [package], virtual_packages=virtual)
            await rattler.install(packages, prefix, show_progress=False)
    except Exception as error:  # rattler's errors share no base class
        raise SandboxError(
            f"{name} could not be installed from conda-forge: {error}", fix
        ) from None
