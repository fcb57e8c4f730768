"""Installs conda-forge's Apptainer for one user, without root."""

import asyncio
import tempfile
from pathlib import Path

from ari_hpc.sandbox.runtimes import own_apptainer
from ari_hpc.sandbox.view import SandboxError


async def install_apptainer() -> None:
    import rattler

    link = own_apptainer()
    # A conda prefix cannot be moved, so it is a link that appears when the install is whole.
    prefix = Path(tempfile.mkdtemp(dir=link.parent, prefix="apptainer-"))
    try:
        async with asyncio.timeout(900):
            packages = await rattler.solve(
                ["conda-forge"],
                ["apptainer>=1.4,<2"],
                virtual_packages=rattler.VirtualPackage.detect(),
            )
            await rattler.install(packages, prefix, show_progress=False)
    except Exception as error:  # rattler's errors share no base class
        raise SandboxError(
            f"Apptainer could not be installed from conda-forge: {error}",
            "Load your site's Apptainer module, or install bubblewrap.",
        ) from None
    draft = prefix / "link"
    draft.symlink_to(prefix.name)
    draft.replace(link)
