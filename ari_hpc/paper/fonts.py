"""Finds a font for Japanese, without which Typst draws empty boxes and says nothing."""

import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from ari_hpc.resources import user_cache
from ari_hpc.sandbox.provide import install_from_conda_forge

CJK = "\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"

_FAMILIES = (
    "Noto Serif CJK JP",
    "Noto Sans CJK JP",
    "Noto Sans JP",
    "IPAexMincho",
    "IPAexGothic",
    "IPAGothic",
)
_OWN = "NotoSansCJKjp-VF.ttf"


def has_cjk(text: str) -> bool:
    return bool(re.search(f"[{CJK}]", text))


async def fonts_for(text: str, say: Callable[[str], None]) -> dict[str, Path]:
    """By family: what it needs beyond the fonts that Typst has built in."""
    if not has_cjk(text):
        return {}
    import typst

    own = user_cache() / "fonts" / _OWN
    found = {font.family: font.path for font in typst.Fonts().fonts() if font.path}
    if family := next((name for name in _FAMILIES if name in found), None):
        return {family: Path(found[family])}
    if not own.exists():
        say(f"Fetching a Japanese font into {own.parent}, this once.")
        own.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=own.parent) as prefix:
            fix = "Install a font such as Noto Sans CJK JP in ~/.local/share/fonts."
            await install_from_conda_forge(
                "font-ttf-noto-cjk", Path(prefix), "A Japanese font", fix
            )
            Path(shutil.copy(Path(prefix, "fonts", _OWN), prefix)).replace(own)
    return {"Noto Sans CJK JP": own}
