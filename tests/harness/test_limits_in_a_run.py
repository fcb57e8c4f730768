"""What a node is told, and how it fails, when the local backend stops it for its memory."""

from tests.support.scripted_model import call

GREEDY = "/usr/bin/python3 -c 'import time; held = bytes(1) * 2**28 + bytes(1); time.sleep(60)'"
CAUSE = "more than 150M of memory. That is the limit in `slurm.mem`."


def test_slurm_mem_holds_for_commands_and_measurements(lab):
    lab.describe("run: sh run.sh\nevaluate: sh /evaluator/score.sh\nmetric: score\ngoal: maximize")
    lab.write({"start/run.sh": "true"})
    lab.model.script = lambda n: [GREEDY, call("write_file", path="run.sh", content=GREEDY)]
    lab.run(2, slurm__mem="150M")
    entries = lab.json("logs", lab.checkpoint, 1)
    assert CAUSE in next(entry["text"] for entry in entries if entry["kind"] == "result")
    report = lab.reports()[1]
    assert report["failure"] == "memory"
    assert CAUSE in report["cause"]
