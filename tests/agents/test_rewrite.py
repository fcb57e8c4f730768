import pytest

from ari_hpc.agents.rewrite import files_in

KNOWN = ["solve.py", "run.sh"]


@pytest.mark.parametrize(
    "answer",
    [
        "solve.py\n```python\nCODE\n```",
        "**File: `/work/solve.py`**\n\n```\nCODE\n```",
        "### solve.py:\n~~~\nCODE\n~~~",
        "```python solve.py\nCODE\n```",
        '```python title="solve.py"\nCODE\n```',
        "Here it is:\n```python\nCODE\n```\nRun it with\n```bash\nls\n```",
        "1. The new solve.py, e.g.\n   ```\n   CODE\n   ```",
        "```py\nCODE\n```\nand then\n```python\nnever closed, though it is longer",
    ],
)
def test_the_file_is_found_however_it_is_named(answer):
    assert files_in(answer, KNOWN) == {"solve.py": "CODE\n"}


def test_several_files_and_fences_within_them():
    answer = "a/new.md\n````\n```\nx\n```\n````\n```sh\n# run.sh\ntrue\n```"
    assert files_in(answer, KNOWN) == {"a/new.md": "```\nx\n```\n", "run.sh": "# run.sh\ntrue\n"}


@pytest.mark.parametrize(
    "answer", ["No code.", "```\nwhich file?\n```", "solve.py\n```python\ncut o"]
)
def test_nothing_is_guessed(answer):
    assert files_in(answer, KNOWN) == {}


def test_files_that_are_only_mentioned_above_their_blocks():
    answer = "Here is the new `a.py`:\n```python\nA\n```\n### 2. b.py\n```python\nB\n```"
    assert files_in(answer, ["a.py", "b.py"]) == {"a.py": "A\n", "b.py": "B\n"}
