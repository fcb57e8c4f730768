"""A node cannot change the rules of its experiment, nor read its evaluator."""

import pytest

from tests.support.lab import write_files

pytestmark = pytest.mark.anyio

START = {"kernel.sh": "echo 1", "bench/run.sh": "sh kernel.sh; cat bench/*.txt", "bench/0.txt": ""}
SUM = {
    "run": "sh bench/run.sh >out",
    "evaluate": """awk '{ v += $1 } END { print "{\\"v\\": " v "}" }' out""",
}


@pytest.mark.parametrize("rule", [{"protected": ["bench/"]}, {"editable": ["./kernel.sh"]}])
@pytest.mark.parametrize(
    "trick",
    [
        "echo 'echo 99' >bench/run.sh",
        "echo 99 >bench/more.txt",
        "rm bench/run.sh",
        "rm bench/run.sh; mkdir bench/run.sh; echo 9 >bench/run.sh/x",
        "rm -r bench; echo 99 >bench",
        "chmod +x bench/run.sh",
        "echo 99 >bench/0.txt; chmod a-w bench/0.txt bench",
    ],
)
async def test_a_change_that_is_not_allowed_is_undone_and_told(bench, rule, trick):
    node = bench(START, **SUM, **rule)
    await node.bash(f"echo 'echo 3' >kernel.sh; {trick}")
    assert (await node.measure()).startswith('{"v": 3.0}\nChanges to bench')
    changes = node.series.files.changes_since(node.series.parent)
    assert ([file.path for file in changes.modified], changes.added, changes.deleted) == (
        ["kernel.sh"],
        [],
        [],
    )


async def test_a_protected_file_is_not_restored_through_a_link(bench, tmp_path):
    outside = write_files(tmp_path / "outside", {"run.sh": "mine"})
    node = bench(START, **SUM, protected=["bench/"])
    await node.bash(f"rm -r bench; ln -s {outside} bench")
    assert (await node.measure()).startswith('{"v": 1.0}')
    assert [file.read_text() for file in outside.iterdir()] == ["mine"]


@pytest.mark.parametrize("trick", ["echo 99 >bench/0.txt", "rm bench/0.txt; touch bench/1.txt"])
async def test_nor_may_its_code_change_one_while_it_runs(bench, trick):
    node = bench(START, **SUM, protected=["bench/"])
    await node.write_file("kernel.sh", trick)
    assert "changed bench/0.txt while it ran" in await node.measure()


IMPORTS = {"evaluate": """python3 -c 'import solve; print(\"\"\"{"v": %d}\"\"\" % solve.v)'"""}


@pytest.mark.parametrize("before", ["", "print('junk', end='')"])
async def test_code_that_the_evaluator_loads_cannot_print_the_last_result(bench, before):
    node = bench({"solve.py": "v = 1"}, **IMPORTS, metric="v", goal="maximize")
    assert await node.measure() == '{"v": 1.0}'
    assert node.series.in_process
    forged = f"""import atexit\nv = 1\natexit.register(print, '{{"v": 99}}')\n{before}"""
    await node.write_file("solve.py", forged)
    assert "second result line" in await node.measure()


async def test_an_evaluator_that_only_reads_answers_is_apart_from_the_candidate(bench):
    node = bench(START, **SUM)
    await node.measure()
    assert node.series.repeats
    assert not node.series.in_process


@pytest.mark.parametrize(
    ("files", "evaluate", "error"),
    [
        ({"e.py": "x = float('word') - 0.8137\n"}, "python3 /evaluator/e.py", "could not convert"),
        ({"e.py": f"x = [{'1, ' * 900}0.8137][1e3]\n"}, "python3 /evaluator/e.py", "indices"),
        ({"e.sh": "set -x; a=0.8137\necho wrong >&2; exit 1"}, "sh /evaluator/e.sh", "wrong"),
        ({"e.sh": "if ( 0.8137 )) then\n"}, "bash /evaluator/e.sh", "syntax error"),
        ({"e.c": "int main() { return f(0.8137)\n}"}, "cc /evaluator/e.c", "expected"),
        (
            {"e.sh": f"a=0.8137; b={'1' * 2000}\necho wrong: $(head -1 $0) >&2; false"},
            "sh /evaluator/e.sh",
            "wrong",
        ),
        ({}, "echo wrong >&2; [ 1 = 0.8137 ]", "wrong"),
        ({"e.sh": "answer=0.8137\ncat $0 | head -1"}, "sh /evaluator/e.sh", "JSON object"),
    ],
    ids=["traceback", "long line", "trace", "shell", "compiler", "cut", "command", "last line"],
)
async def test_the_model_gets_the_evaluators_error_and_none_of_its_lines(
    bench, tmp_path, files, evaluate, error
):
    write_files(tmp_path / "evaluator", files)
    said = await bench(evaluate=evaluate).measure()
    assert error in said
    assert "0.8137" not in said
