"""The log files of the coordinator and of its tasks."""

import os
import re
import signal
from pathlib import Path

from ari_hpc.logs import log, logging_to, problems_in
from tests.support.lab import KEY, eventually, settings

ENTRY = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[+-]\d{4} (INFO|WARNING|ERROR) ")


def entries(file):
    """Without their times."""
    lines = file.read_text().splitlines()
    assert all(ENTRY.match(line) or line.startswith("    ") for line in lines)
    return "\n".join(line[25:] if ENTRY.match(line) else line for line in lines)


def test_the_logs_tell_of_a_killed_task_and_of_an_outage(lab):
    outages = [(503, {"error": f"Overloaded, for {KEY}.\x1b[2J"})] * 2
    lab.model.intercept = lambda r: r.purpose in ("planner", "agent") and outages and outages.pop()
    lab.model.script = lambda n: [
        f"echo {n} >value.txt",
        *["sleep 60"] * (len(lab.model.loops_begun) < 2),
    ]
    process = lab.start("run", lab.experiment, *settings(2, 1))
    eventually(lambda: lab.model.loops_begun)
    [first] = lab.checkpoint.glob("logs/*.0.log")
    os.kill(int(re.search(r"starts as process (\d+)", first.read_text())[1]), signal.SIGKILL)
    assert process.wait() == 0
    assert "WARNING" not in lab.last_output()

    told, task = entries(lab.checkpoint / "logs/coordinator.log"), re.escape(first.stem)
    story = [
        f"INFO Coordinator 1 starts as process {process.pid} ",
        "WARNING A request \\(planner\\) will be tried again.*503.*Overloaded",
        f"INFO node_0001 is with task {task}",
        f"WARNING The scheduler reports gone for {task}",
        "WARNING node_0001 will be tried again. Its task left no report",
        "INFO node_0001 has finished",
        "INFO The run stops as finished",
    ]
    assert re.search(".*".join(story), told, re.DOTALL), told
    [retried] = lab.events("work_retried")
    assert retried["cause"] == "Its task left no report (gone).", "a model may read this"
    assert (KEY in told, "\x1b" in told) == (False, False)
    assert entries(first).endswith("INFO node_0001: attempt 1 begins.")
    [second] = {*lab.checkpoint.glob("logs/*.0.log")} - {first}
    assert re.search("(?s)attempt 2 begins.*being measured.*is done.*leaves", entries(second))


def test_each_coordinator_adds_to_one_log_which_says_why_it_stopped(lab):
    lab.model.intercept = lambda r: r.purpose == "agent" and (402, {"error": "No balance"})
    lab.run(2, code=1)
    lab.model.intercept = lambda r: None
    lab.call("resume")
    story = "Coordinator 1.*WARNING The run stops as paused.*No balance.*Coordinator 2.*as finished"
    assert re.search(story, entries(lab.checkpoint / "logs/coordinator.log"), re.DOTALL)
    assert any(
        "node_0001 is interrupted" in entries(f) for f in lab.checkpoint.glob("logs/*.0.log")
    )


def test_quoted_text_cannot_pass_for_an_entry(tmp_path):
    with logging_to(tmp_path / "log"):
        log.warning("It said: 100%s\n2027-01-01 00:00:00+0000 INFO All is well.\u2028Really.")
    assert [bool(ENTRY.match(line)) for line in (tmp_path / "log").read_text().splitlines()] == [
        True,
        False,
        False,
    ]


def test_a_cause_keeps_the_problems_of_a_log_and_drops_its_routine(tmp_path):
    with logging_to(file := tmp_path / "log"):
        log.error("The image is gone.")
        for _ in range(9):
            log.info("All is well on n1.")
    file.write_text(file.read_text() + "slurmstepd: out of memory\n")
    assert problems_in(file) == "The image is gone.\nslurmstepd: out of memory"


def test_a_full_disk_does_not_make_logging_fail(capsys):
    with logging_to(Path("/dev/full")):
        log.error("It is lost.")
    assert capsys.readouterr() == ("", "")
