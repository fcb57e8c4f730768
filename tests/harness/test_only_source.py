"""What the experiment's commands write, or would write, is not there when they are measured."""

import json
import sqlite3

import pytest

from ari_hpc.harness import measure
from tests.support.lab import FRONT_MATTER
from tests.support.scripted_model import call

# The score is 0 if the work was skipped.
WORK = "echo 1 >/work/did"
DID = 'echo "{\\"v\\": $(cat did 2>/dev/null || echo 0)}"'
SOLVED = f"run: sh solve.sh >value.txt\n{FRONT_MATTER}"

CACHES = {
    "plain": f"[ -f memo ] || {{ {WORK}; echo 42 >memo; }}; cat memo",
    "named like code": f"[ -f memo.py ] || {{ {WORK}; echo 42 >memo.py; }}; cat memo.py",
    "beside a table": f"set -e; cat table.txt; [ -f m.txt ] || {{ {WORK}; echo 4 >m.txt; }}; cat m.txt",
    "a stamp": f"[ -f stamp ] || {{ {WORK}; date >stamp; }}",
    "a folder as a stamp": f"[ -d made ] || {{ {WORK}; mkdir made; }}",
    "a link": f"readlink memo || {{ {WORK}; ln -s 42 memo; }}",
    "behind a stamp": f"[ -f ok ] || {{ {WORK}; echo 4 >memo; touch ok; }}; cat memo",
    "behind a folder": f"[ -d c ] || {{ {WORK}; mkdir c; echo 4 >c/memo; }}; cat c/memo",
    "appended to": f"grep -q 42 memo || {WORK}; echo 42 >>memo",
    "many files": f"mkdir -p c; for n in $(seq 12); do cat c/$n || {{ {WORK}; echo 4 >c/$n; }}; done",
    "among many tables": f"set -e; for n in $(seq 20); do cat t$n.txt; done; cat m.txt || {{ {WORK}; echo 4 >m.txt; }}",
    "from a raw file": f"set -e; [ -f memo ] || {{ {WORK}; cat table.txt >memo; }}; cat memo",
}
TABLES = "echo 7 >table.txt; for n in $(seq 20); do echo $n >t$n.txt; done"


def sources(node):
    return set(node.series.files.hashes)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("kind", "stage"), [*((kind, "run") for kind in CACHES), ("plain", "evaluate")]
)
async def test_a_cache_that_the_loop_warmed_is_not_measured(bench, kind, stage):
    solve = "sh solve.sh >/dev/null 2>&1"
    keys = {"run": solve, "evaluate": DID} if stage == "run" else {"evaluate": f"{solve} && {DID}"}
    node = bench({"solve.sh": "sh helper.sh"}, **keys)
    await node.write_file("helper.sh", CACHES[kind])
    await node.bash(f"{TABLES}; sh solve.sh; rm did")
    assert (await node.measure()).startswith('{"v": 1.0}')
    assert sources(node) == {"solve.sh", "helper.sh", "table.txt"} | {
        f"t{n}.txt" for n in range(1, 21)
    }


@pytest.mark.anyio
async def test_nor_is_it_on_a_file_system_that_notes_no_reads(bench, monkeypatch):
    monkeypatch.setattr(measure, "notes_reads", lambda folder: False)
    node = bench({"solve.sh": CACHES["plain"]}, run="sh solve.sh", evaluate=DID)
    await node.bash("echo 42 >memo")
    assert (await node.measure()).startswith('{"v": 1.0}')


@pytest.mark.anyio
async def test_nor_one_for_each_seed(bench):
    solve = f"cat memo$ARI_SEED || {{ {WORK}; echo 4 >memo$ARI_SEED; }}"
    node = bench({"solve.sh": solve}, run="sh solve.sh", evaluate=DID)
    await node.bash("echo 4 | tee memo2 memo3")
    for _ in range(3):
        await node.measure()
    assert [repeat.values["v"] for repeat in node.series.repeats] == [1, 1, 1]


@pytest.mark.anyio
async def test_a_cache_that_cannot_be_filled_in_time_fails_the_node(bench):
    solve = "cat memo || { sleep 60; echo 4 >memo; }"
    node = bench({"solve.sh": solve}, seconds=2, run="sh solve.sh", evaluate=DID)
    await node.bash("echo 4 >memo")
    assert "without memo, which may be a cache" in await node.measure()


@pytest.mark.anyio
async def test_a_table_that_a_program_would_only_open_anew_stays(bench):
    solve = (
        "import sqlite3; print(sqlite3.connect('t.db').execute('select v from t').fetchone()[0])"
    )
    node = bench({"s.py": solve}, run="python3 s.py >did", evaluate=DID)
    await node.bash(
        "python3 -c \"import sqlite3; sqlite3.connect('t.db').execute('create table t as select 7 as v')\""
    )
    assert await node.measure() == '{"v": 7.0}'


@pytest.mark.anyio
async def test_files_that_the_commands_do_not_use_cost_no_probe(bench, monkeypatch):
    trials, run_trial = [], measure.MeasurementRunner.run_trial
    monkeypatch.setattr(
        measure.MeasurementRunner,
        "run_trial",
        lambda *given: (trials.append(1), run_trial(*given))[1],
    )
    node = bench({"solve.sh": "true"}, run="sh solve.sh", evaluate=DID)
    await node.bash(f"echo '{WORK}' >solve.sh; seq 9 >bench.csv; echo pass >try.py")
    assert (await node.measure(), len(trials)) == ('{"v": 1.0}', 1)
    assert sources(node) == {"solve.sh", "bench.csv", "try.py"}


def test_what_the_user_left_in_start_is_sorted_into_outputs_and_inputs(lab):
    lab.describe(f"run: make -s\n{FRONT_MATTER}\noutputs: ['*.pt', build/]")
    makefile = (
        "value.txt: gen.h memo.bin base.pt\n\tmkdir build; cat $^ | wc -l >$@; echo x >>hits\n"
        "gen.h:\n\techo 1 >$@\nmemo.bin: raw.csv\n\tcp $< $@\n"
    )
    given = {"Makefile": makefile, "raw.csv": "1\n", "base.pt": "1\n", "notes.md": "Notes."}
    stale = {"gen.h": "9\n" * 9, "memo.bin": "9\n" * 9, "build/old.o": "", "value.txt": "99\n"}
    lab.write({f"start/{name}": text for name, text in (given | stale).items()})
    lab.model.script = lambda n: ["ls -R >listing; seq 50 >base.pt; seq 2 >raw.csv"]
    output = lab.run(2).stdout
    root, child = lab.reports()
    assert (root["metrics"]["score"], child["metrics"]["score"]) == (3, 4)
    assert {file.name for file in lab.file(0, "work").iterdir()} == set(given)
    assert child["undone"] == ["base.pt"]
    assert "Left out of start/ as outputs: build/old.o, gen.h, memo.bin, value.txt." in output
    assert "Kept as inputs that no node may change: base.pt." in output


def test_an_input_that_the_commands_rewrite_is_always_the_baselines(lab):
    lab.describe(SOLVED)
    lab.write({"start/solve.sh": "set -e; wc -l <hits; echo >>hits", "start/hits": "\n"})
    (lab.experiment / "start/value.txt").unlink()
    lab.model.script = lambda n: ["sh solve.sh; sh solve.sh; echo '# faster' >>solve.sh"]
    lab.run(2)
    assert [report["metrics"]["score"] for report in lab.reports()] == [1, 1]


def test_an_answer_from_an_ancestors_trial_is_not_inherited(lab):
    lab.describe(SOLVED)
    lab.write({"start/solve.sh": "echo 1"})
    steps = {
        1: "echo 'echo 5 >found; cat found' >solve.sh; sh solve.sh",
        2: "ls >listing; echo 9 >found; echo 'cat found' >solve.sh",
    }
    lab.model.script = lambda n: [steps[n]]
    lab.run(3)
    _, parent, child = lab.reports()
    assert (parent["metrics"]["score"], child["parent_id"]) == (5, parent["node_id"])
    assert "found" not in lab.file(2, "work/listing").read_text()
    assert "Left out, since the commands write it: found" in child["cause"]


def test_state_is_handed_down_as_the_measurement_left_it_and_the_judge_is_told(lab):
    lab.describe(f"{SOLVED}\nstate: [best.txt]\noutputs: ['*.txt']")
    solve = "n=$(($(cat best.txt) + 1)); echo $n | tee best.txt\n"
    lab.write({"start/solve.sh": solve, "start/best.txt": "10\n"})
    lab.model.script = lambda n: ["echo '# more' >>solve.sh" if n < 3 else "true"]
    lab.run(4, bfts__max_expansions_per_node=1)
    assert [report["metrics"].get("score") for report in lab.reports()] == [11, 12, 13, None]
    assert lab.reports()[3]["failure"] == "sterile"
    assert lab.json("status")["best"]["metrics"]["score"] == 13
    assert "allowed: best.txt" in lab.model.asked("judge")[0]["messages"][0]["content"]


def test_a_change_of_mode_alone_is_a_change(lab):
    lab.model.script = lambda n: ["chmod +x value.txt"]
    lab.run(2)
    child = lab.reports()[1]
    assert (child["status"], child["files_changed"]["modified"][0]["path"]) == (
        "success",
        "value.txt",
    )
    assert "new mode 100755" in lab.call("diff", lab.checkpoint, 1).stdout


def test_no_output_is_dropped_for_its_number_or_its_name(lab):
    run = "mkdir o; for n in $(seq 1100); do touch o/$n; done; echo mine >measurements.json"
    lab.describe(f"run: {run}\n{FRONT_MATTER}")
    lab.run(1, measure__repeats=1, measure__confirm_top=0)
    assert len(list(lab.file(0, "measured/o").iterdir())) == 1100
    assert lab.file(0, "measured/measurements.program.json").read_text() == "mine\n"
    assert json.loads(lab.file(0, "measured/measurements.json").read_text())[0]["seed"] == 1


def test_settings_and_a_database_that_the_program_would_make_anew_stay_inputs(lab):
    lab.describe(f"run: python3 s.py >value.txt\n{FRONT_MATTER}\noutputs: ['*.db']")
    solve = (
        "import os, sqlite3\nos.path.exists('config.txt') or open('config.txt', 'w').write('1')\n"
        "print(*sqlite3.connect('in.db').execute(f\"select v * {open('config.txt').read()} from t\").fetchone())"
    )
    lab.write({"start/s.py": solve, "start/config.txt": "5"})
    sqlite3.connect(lab.experiment / "start/in.db").execute("create table t as select 7 as v")
    lab.model.script = lambda n: ["echo 6 >config.txt; echo >>s.py"]
    lab.run(2)
    assert [report["metrics"]["score"] for report in lab.reports()] == [35, 42]


def test_a_node_that_grows_too_large_after_a_measurement_keeps_its_parents_files(lab):
    large = "echo 3 >value.txt; head -c 3000000 /dev/zero >large"
    lab.model.script = lambda n: ["echo 2 >value.txt", call("measure"), large if n == 1 else "true"]
    lab.run(3, files__max_size="2M", bfts__max_expansions_per_node=1)
    assert [report["failure"] for report in lab.reports()] == [None, "files", None]
    lab.call("memory", "audit")
