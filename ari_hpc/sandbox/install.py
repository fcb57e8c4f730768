"""Installs conda-forge's Apptainer for one user, without root."""

import asyncio
import tempfile
from pathlib import Path

from ari_hpc.sandbox.runtimes import own_apptainer
from ari_hpc.sandbox.view import SandboxError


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
