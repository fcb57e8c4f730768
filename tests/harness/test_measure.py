import asyncio
import json

import pytest

pytestmark = pytest.mark.anyio

PRINT = 'echo "{\\"v\\": %s}"'


async def test_run_sees_no_evaluator_and_evaluate_sees_what_it_left_and_its_time(bench):
    node = bench(
        run="ls /evaluator 2>/dev/null | wc -l >seen; touch /tmp/smuggled; sleep 0.3",
        evaluate=PRINT
        % "[$(cat seen), $(cat /evaluator/answers), $(ls /tmp | wc -l), $ARI_RUN_SECONDS]",
    )
    seen, answers, smuggled, seconds = json.loads(await node.measure())["v"]
    assert (seen, answers, smuggled) == (0, 42, 0)
    assert seconds >= 0.3
    assert await node.bash("ls") == "file", "measuring leaves nothing in the node's folder"
    assert (node.series.kept / "seen").exists()


async def test_only_the_last_line_of_stdout_counts(bench):
    node = bench(evaluate=f"{PRINT % 1}; {PRINT % 2}; echo; {PRINT % 3} >&2")
    assert await node.measure() == '{"v": 2.0}'


async def test_an_inherited_results_file_is_no_measurement(bench):
    node = bench({"run.sh": "true", "results.json": '{"v": 99}'})
    assert "wrote no results.json" in await node.measure()


async def test_nor_is_a_link_followed_to_a_file_of_the_host(bench, tmp_path):
    (tmp_path / "private.json").write_text('{"v": 99}')
    node = bench({"run.sh": f"ln -s {tmp_path}/private.json results.json"})
    assert "wrote no results.json" in await node.measure()


@pytest.mark.parametrize(
    "link",
    [
        "ln -s /evaluator/answers out",
        "ln -s ../evaluator/answers out",
        "ln -s /proc/self/root/evaluator/answers out",
        "ln -s //evaluator/answers out",
        "ln -s . here; ln -s here/../evaluator/answers out",
        "mkdir .cache; ln -s /evaluator .cache/e; ln -s .cache/e/answers out",
    ],
)
async def test_a_link_to_the_reference_answers_earns_nothing(bench, link):
    assert "could lead to" in await bench(run=link, evaluate=PRINT % "$(cat out)").measure()


async def test_other_links_are_fine(bench):
    node = bench(run="mkdir d; echo 5 >v; ln -s ../v d/out", evaluate=PRINT % "$(cat d/out)")
    assert await node.measure() == '{"v": 5.0}'


@pytest.mark.parametrize(
    ("evaluate", "cause"),
    [
        ("echo broken >&2; exit 4", "exited with code 4.\nbroken"),
        ("sleep 60", "ran out of time, after 2s"),
        ("kill -9 $$", "out of memory"),
        (PRINT % 9, "`v < 5` is broken: v = 9.0"),
    ],
)
async def test_a_failure_has_its_cause(bench, evaluate, cause):
    assert cause in await bench(evaluate=evaluate, seconds=2, constraints=["v < 5"]).measure()


async def test_repeats_add_up_until_a_source_changes(bench):
    node = bench(evaluate=PRINT % "$ARI_SEED")
    await node.measure()
    await node.bash("touch train.log; mkdir __pycache__; touch __pycache__/a")
    await node.measure()
    assert [repeat.values["v"] for repeat in node.series.repeats] == [1, 2]
    await node.bash("echo new >file")
    await node.measure()
    assert [repeat.values["v"] for repeat in node.series.repeats] == [1]


async def test_files_that_failed_once_cannot_be_measured_until_they_pass(bench):
    node = bench(evaluate=PRINT % "$ARI_SEED", constraints=["v != 2"])
    results = [await node.measure() for _ in range(3)]
    assert ["broken" in result for result in results] == [False, True, True]


@pytest.mark.parametrize(
    ("outputs", "left"),
    [
        (None, "a.bin build file given.o"),
        (["*.bin", "build/"], "a.o build file given.o model.pt program"),
    ],
)
async def test_outputs_are_removed_before_measuring(bench, outputs, left):
    start = {"file": "", "given.o": "", "build/script": ""}
    node = bench(start, outputs=outputs, evaluate="ls >&2; exit 1")
    await node.bash("touch a.o a.bin model.pt; cp /bin/true program")
    assert (await node.measure()).split("code 1.")[1].split() == left.split()


async def test_a_measurement_has_the_allocation_to_itself(bench):
    other, node = bench(), bench(evaluate=PRINT % "[$(date +%s%N), $(sleep 0.5; date +%s%N)]")
    await other.bash("while :; do date +%s%N >>ticks; sleep 0.02; done &")
    measured, _ = await asyncio.gather(node.measure(), other.bash("date +%s%N >>ticks"))
    began, ended = json.loads(measured)["v"]
    ticks = [int(line) for line in (other.series.work / "ticks").read_text().split()]
    assert ticks
    assert not [tick for tick in ticks if began < tick < ended]
