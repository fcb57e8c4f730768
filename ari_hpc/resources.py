"""The product's data folders, and the user's cache."""

import os
from pathlib import Path

# In a checkout this holds links to the top-level folders, in a wheel their copies.
_DATA = Path(__file__).parent / "data"

CONFIG = _DATA / "config"
CONTAINERS = _DATA / "containers"
SITE = _DATA / "site"
SBATCH_TEMPLATES = _DATA / "sbatch_templates"


def user_cache() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ari-hpc")
    folder.mkdir(parents=True, exist_ok=True)
    return folder
