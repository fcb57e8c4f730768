from ari_hpc.cluster.quota import JobSize, most_tasks
from ari_scheduler.contract import Resources
from ari_scheduler.limits import Limit

HEAD, TASK = JobSize(Resources(partition="service"), 1), JobSize(Resources(partition="cpu"), 4)


def test_no_job_reserves_a_whole_pool_of_minutes():
    pool = [Limit("cpu_seconds", 36_000, "GrpTRESMins", "the account", shared=True)]
    assert HEAD.longest(pool) + 3 * TASK.cpus * TASK.longest(pool, alike=3) < 36_000
    assert TASK.longest([Limit("cpu_seconds", 36_000, "MaxTRESMinsPerJob", "a QOS")]) == 9000


def test_a_head_job_counts_only_where_it_runs_and_twice_in_the_queue():
    def most(quantity, partition):
        return most_tasks([Limit(quantity, 8, "", "", True, partition)], TASK, [HEAD])[0]

    assert [most("running", "cpu"), most("running", None), most("queued", None)] == [8, 7, 6]
    assert most("cpus", None) == 1
