import re
import runpy

from ari_hpc.settings.schema import FIELDS, Settings
from tests.support.lab import REPOSITORY


def test_the_generated_pages_are_current():
    for file, text in runpy.run_path(REPOSITORY / "docs/generate.py")["pages"]():
        assert file.read_text() == text, "run `make docs`"


def test_every_setting_that_is_named_exists():
    files = [
        REPOSITORY / "README.md",
        *REPOSITORY.glob("docs/*.md"),
        *REPOSITORY.glob("ari_hpc/**/*.py"),
    ]
    key = rf"`((?:{'|'.join(Settings.model_fields)})\.[a-z_]+)[`:=]"
    named = {name for file in files for name in re.findall(key, file.read_text())}
    assert len(named) > 20
    assert named - {"slurm.conf", "memory.jsonl", "paper.md"} <= FIELDS.keys()
