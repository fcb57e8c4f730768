import pytest

from ari_scheduler.commands import failure
from ari_scheduler.contract import NoAnswer, QueueFull, Refused
from ari_scheduler.output import (
    parse_partitions,
    parse_queue,
    parse_submission,
    parse_table,
    parse_time,
    rows_by_task,
)


def test_a_folded_row_is_so_many_tasks():
    tasks = parse_queue("812_[2-5,9%2]|PENDING|JobArrayTaskLimit|cpu|1|0:00|1:00:00|N/A|a|\n")
    assert [task.id for task in tasks] == ["812_2", "812_3", "812_4", "812_5", "812_9"]
    assert {(task.phase, task.reason) for task in tasks} == {("queued", "JobArrayTaskLimit")}


def test_banners_are_passed_over_and_a_new_state_is_unknown():
    rest = "None|cpu|4|1-02:03:04|UNLIMITED|N/A|a|b|"
    listing = f"Welcome | all\nCLUSTER: alpha\n7|CANCELLED by 1000|{rest}\n8_1|NAPPING|{rest}\n"
    first = parse_queue(listing)[0]
    assert (first.job_name, first.cpus, first.elapsed, first.time_limit) == ("a|b", 4, 93784, None)
    found = [(task.id, task.phase, task.state) for task in parse_queue(listing)]
    assert found == [("7", "ended", "CANCELLED"), ("8_1", "unknown", "NAPPING")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("812\n", ("812", None)),
        ("812;alpha", ("812", "alpha")),
        ("sbatch: 4000 hours left in 2027\n812", ("812", None)),
        ("Submitted batch job 812 on cluster alpha", ("812", "alpha")),
        ("Have a nice day", None),
    ],
)
def test_sbatchs_answer(text, expected):
    assert parse_submission(text) == expected


@pytest.mark.parametrize(
    ("code", "message", "kind"),
    [
        (1, "Batch job submission failed: Socket timed out on send/recv operation", NoAnswer),
        (124, "", NoAnswer),
        (1, "QOSMaxSubmitJobPerUserLimit\nJob violates accounting/QOS policy", QueueFull),
        (1, "AssocMaxSubmitJobLimit", QueueFull),
        (1, "Invalid account or account/partition combination specified", Refused),
    ],
)
def test_what_an_error_means(code, message, kind):
    assert type(failure(code, message)) is kind


def test_partitions_of_production_clusters(shared_data):
    one_line = (shared_data / "slurm/ood_core/scontrol-show-partition-oneline.txt").read_text()
    many_lines = (shared_data / "slurm/reportseff/scontrol-show-partition.txt").read_text()
    assert len(parse_partitions(one_line)) == len(one_line.splitlines())
    for text in (one_line, many_lines):
        limits = [partition["MaxTime"] for partition in parse_partitions(text).values()]
        assert limits
        assert all(limit == "UNLIMITED" or parse_time(limit) for limit in limits)
    assert parse_time("7-01:00:30") == 7 * 86400 + 3630


def test_running_out_of_memory_is_found_in_a_step():
    listing = "5_1|FAILED\n5_1.batch|OUT_OF_MEMORY\n5_1.extern|COMPLETED\n5_2|CANCELLED by 1000"
    rows = rows_by_task(parse_table(listing, ["JobID", "State"]))
    assert {name: row["State"] for name, row in rows.items()} == {
        "5_1": "OUT_OF_MEMORY",
        "5_2": "CANCELLED",
    }


def test_accounts_of_production_clusters(shared_data):
    def states(name, columns=None, delimiter="|"):
        text = (shared_data / "slurm" / name).read_text()
        table = parse_table(text.replace(delimiter, "|"), columns or text.split("\n")[0].split("|"))
        return {task: row["State"] for task, row in rows_by_task(table).items()}

    assert list(states("vcell/sacct-terminal-states.txt").values()) == [
        "TIMEOUT",
        "OUT_OF_MEMORY",
        "NODE_FAIL",
        "FAILED",
    ]
    assert list(states("vcell/sacct-cancelled-by-user.txt").values()) == ["CANCELLED"]
    assert states("vcell/sacct-no-matching-jobs.txt") == {}
    columns = [*"abc", "JobID", *"defgh", "State", *"ijkl"]
    array = states("reportseff/sacct-array.txt", columns, "^|^")
    assert array == {f"37403870_{index}": "COMPLETED" for index in (1, 2, 3, 4)}
