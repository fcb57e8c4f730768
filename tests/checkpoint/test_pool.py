import errno
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.lease import holding, latest_lease
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.pool import ConfirmationTicket, Offer, Pool, WorkerSlots
from ari_hpc.errors import BadInput

TICKET = ConfirmationTicket(ancestors={}, baseline=None, measure_seconds=1)


@pytest.fixture
def paths(tmp_path):
    paths = PathManager(tmp_path / "run")
    paths.make_folders()
    return paths


def test_the_best_offer_comes_first(paths):
    pool = Pool(paths)
    for name, priority in {"a": -1e-9, "b": float("inf"), "c": -float("inf"), "d": 2.5}.items():
        pool.offer(Offer(name, 1, priority), TICKET)
    assert [offer.id for offer in pool.offers()] == ["b", "d", "a", "c"]


def test_each_ticket_goes_to_exactly_one_of_many_tasks(paths):
    pool = Pool(paths)
    for number in range(100):
        pool.offer(Offer(f"n{number}", 1, 0), TICKET)

    def claim_all(task):
        return [claim.id for offer in pool.offers() if (claim := pool.claim(offer, f"t{task}"))]

    with ThreadPoolExecutor(8) as threads:
        claimed = [name for names in threads.map(claim_all, range(8)) for name in names]
    assert sorted(claimed) == sorted(f"n{number}" for number in range(100))


def test_a_claimed_ticket_cannot_be_withdrawn(paths):
    pool, offer = Pool(paths), Offer("n", 1, 0.0)
    pool.offer(offer, TICKET)
    claim = pool.claim(offer, "t")
    assert not pool.withdraw(offer)
    assert pool.ticket(claim) == TICKET


def repeating(call, error):
    """As NFS does when the answer to a request is lost."""

    def repeated(*arguments):
        call(*arguments)
        raise OSError(error, os.strerror(error))

    return repeated


def test_a_rename_or_link_that_nfs_repeats_still_counts(paths, monkeypatch):
    pool, offer = Pool(paths), Offer("n", 1, 0.0)
    pool.offer(offer, TICKET)
    monkeypatch.setattr(Path, "rename", repeating(Path.rename, errno.ENOENT))
    monkeypatch.setattr(os, "link", repeating(os.link, errno.EEXIST))
    assert pool.claim(offer, "first")
    assert not pool.claim(offer, "second")
    assert atomic.create_once(paths.root / "file", "first")
    assert not atomic.create_once(paths.root / "file", "second")


def test_no_more_tasks_are_seated_than_there_are_seats(paths):
    slots = WorkerSlots(paths)
    slots.provide(2)
    first = slots.take("a")
    assert slots.take("b") is not None
    slots.provide(2)
    assert slots.take("c") is None
    slots.free(first, "a")
    assert slots.take("c") == first


def test_a_lease_is_held_by_one_and_not_by_a_copy(paths, tmp_path):
    with holding(paths):
        with pytest.raises(BadInput, match="is running"), holding(paths):
            pass
        moved = PathManager(paths.root.rename(tmp_path / "moved"))
        assert latest_lease(moved).live_holder() is None
        moved.root.rename(paths.root)
    with holding(paths) as lease:
        assert lease.number == 2
