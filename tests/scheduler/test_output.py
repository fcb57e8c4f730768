import pytest

from ari_scheduler.commands import failure
from ari_scheduler.contract import NoAnswer, QueueFull, Refused
from ari_scheduler.output import parse_partitions, parse_queue, parse_submission, parse_time_limit


def test_a_folded_row_is_so_many_tasks():
    tasks = parse_queue("812_[2-5,9%2]|PENDING|JobArrayTaskLimit|a\n")
    assert [task.id for task in tasks] == ["812_2", "812_3", "812_4", "812_5", "812_9"]
    assert {(task.phase, task.reason) for task in tasks} == {("queued", "JobArrayTaskLimit")}


def test_banners_are_passed_over_and_a_new_state_is_unknown():
    listing = (
        "Welcome | to the cluster\nCLUSTER: alpha\n7|CANCELLED by 1000|None|a\n8_1|NAPPING|None|b\n"
    )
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
        assert all(limit == "UNLIMITED" or parse_time_limit(limit) for limit in limits)
    assert parse_time_limit("7-01:00:30") == 7 * 86400 + 3630
