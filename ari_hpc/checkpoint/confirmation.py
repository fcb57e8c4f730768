"""What was found when the best candidates and the baseline were measured again."""

from pydantic import BaseModel

from ari_hpc.checkpoint.report import Repeat, Text


class Estimate(BaseModel):
    """A mean and its 95% interval."""

    mean: float
    low: float
    high: float


class Contender(BaseModel):
    node_id: str
    repeats: list[Repeat] = []
    cause: Text | None = None  # why it could not be measured again
    estimates: dict[str, Estimate] = {}


class Confirmation(BaseModel):
    hostname: str
    contenders: list[Contender]
    winner: str | None
    gain: Estimate | None = None  # over the baseline, in the metric's unit; more is better

    @property
    def gain_is_real(self) -> bool:
        return self.gain is not None and self.gain.low > 0

    def of(self, node_id: str) -> Contender | None:
        return next((each for each in self.contenders if each.node_id == node_id), None)
