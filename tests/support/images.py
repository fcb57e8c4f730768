"""A tiny image from this machine's own programs, since no registry can be relied on."""

import re
import shutil
import subprocess
from pathlib import Path

PROGRAMS = "sh cat ls env sleep mkdir touch head tail yes setsid mount ln rm stat grep chmod"


def make_folder_image(folder):
    for name in ("bin", "proc", "sys", "dev", "etc", "tmp"):
        (folder / name).mkdir(parents=True)
    (folder / "etc/tiny-image").touch()
    for name in PROGRAMS.split():
        program = shutil.which(name)
        shutil.copy(program, folder / "bin" / name)
        for library in re.findall(
            r"(/\S+) \(", subprocess.check_output(["ldd", program], text=True)
        ):
            copied = folder / Path(library).relative_to("/")
            copied.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, copied)
    return folder
