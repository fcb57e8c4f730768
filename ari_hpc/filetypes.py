"""Tells code, settings and compiled programs from other files."""

import re
from pathlib import Path

_CODE = re.compile(
    r"((^|/)(gnu)?makefile|(^|/)cmakelists\.txt|\.(py|pyx|sh|bash|r|jl|pl|rb|lua|m|js|ts|go|rs|zig"
    r"|java|scala|c|cc|cpp|cxx|cu|cuh|cl|hip|s|asm|h|hh|hpp|hxx|inc|f|for|f\d\d|hs|ml|mk|cmake"
    r"|awk|sql|tcl|v|sv|vhd))$",
    re.IGNORECASE,
)
_SETTINGS = re.compile(
    r"(\.(ya?ml|toml|ini|cfg|conf|nml)|(config|param|setting|option)\w*\.\w+)$", re.IGNORECASE
)
_SCRIPT_MARK, _PROGRAM_MARK = b"#!", b"\x7fELF"


def is_code_name(path: str) -> bool:
    return bool(_CODE.search(path))


def is_settings_name(path: str) -> bool:
    return bool(_SETTINGS.search(path))


def is_code(file: Path) -> bool:
    """Says whether a file is source code, by its name or by its `#!` line."""
    return is_code_name(file.name) or _first_bytes(file).startswith(_SCRIPT_MARK)


def is_compiled(file: Path) -> bool:
    return _first_bytes(file) == _PROGRAM_MARK


def _first_bytes(file: Path) -> bytes:
    if file.is_symlink() or not file.is_file():
        return b""
    with file.open("rb") as stream:
        return stream.read(len(_PROGRAM_MARK))
