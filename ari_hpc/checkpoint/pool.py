"""The tickets on disk. One moves from pending/ to claimed/ to done/, always by an atomic rename."""

from dataclasses import dataclass
from pathlib import Path

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.tickets import TICKET, Notice, Ticket


@dataclass(frozen=True)
class Offer:
    """A pending ticket. Its name says enough to choose among them from one listing."""

    id: str
    attempt: int
    priority: float

    @property
    def name(self) -> str:
        return f"{self.id}@{self.attempt}@{float(self.priority)!r}"


@dataclass(frozen=True)
class Claim:
    """A ticket that a task has taken. The attempt's folder has the same name."""

    id: str
    attempt: int
    task: str

    @property
    def name(self) -> str:
        return f"{self.id}@{self.attempt}@{self.task}"

    @classmethod
    def named(cls, name: str) -> "Claim":
        return cls(*_split(name))


def _split(name: str) -> tuple[str, int, str]:
    work_id, attempt, rest = name.split("@")
    return work_id, int(attempt), rest


class Pool:
    def __init__(self, paths: PathManager) -> None:
        self.paths = paths

    def offers(self) -> list[Offer]:
        """Best first, and of equals the oldest."""
        parts = map(_split, atomic.names_in(self.paths.pending))
        offers = [Offer(work_id, attempt, float(priority)) for work_id, attempt, priority in parts]
        return sorted(offers, key=lambda offer: (-offer.priority, len(offer.id), offer.id))

    def claims(self) -> list[Claim]:
        return _claims_in(self.paths.claimed)

    def handed_in(self) -> list[Claim]:
        return _claims_in(self.paths.done)

    def offer(self, offer: Offer, ticket: Ticket) -> None:
        atomic.write_model(self.paths.pending / offer.name, ticket)

    def claim(self, offer: Offer, task: str) -> Claim | None:
        claim = Claim(offer.id, offer.attempt, task)
        taken = atomic.take(self.paths.pending / offer.name, self.paths.claimed / claim.name)
        return claim if taken else None

    def withdraw(self, offer: Offer) -> bool:
        """False if a task was quicker."""
        aside = self.paths.pool / offer.name
        taken = atomic.take(self.paths.pending / offer.name, aside)
        aside.unlink(missing_ok=True)
        return taken

    def ticket(self, claim: Claim) -> Ticket:
        return TICKET.validate_json((self.paths.claimed / claim.name).read_bytes())

    def hand_in(self, claim: Claim) -> None:
        atomic.take(self.paths.claimed / claim.name, self.paths.done / claim.name)

    def discard(self, claim: Claim) -> None:
        for folder in (self.paths.claimed, self.paths.done):
            (folder / claim.name).unlink(missing_ok=True)

    def post(self, notice: Notice) -> None:
        atomic.write_model(self.paths.notice, notice)

    def notice(self) -> Notice:
        try:
            return Notice.model_validate_json(self.paths.notice.read_bytes())
        except (OSError, ValueError):
            return Notice()  # just after it is replaced, NFS may give a stale handle or size


def _claims_in(folder: Path) -> list[Claim]:
    return [Claim.named(name) for name in sorted(atomic.names_in(folder))]
