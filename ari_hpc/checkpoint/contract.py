"""`metric_contract.json`: what counts as evidence, fixed before the results are in."""

from pydantic import BaseModel

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.report import Text
from ari_hpc.settings import expressions


class Claim(BaseModel):
    claim: Text
    required_evidence: list[Text]
    computed: bool = False  # from measurements that a lineage already holds


class Correctness(BaseModel):
    expr: Text
    requires: list[Text]


class Tolerance(BaseModel):
    absolute: float
    relative: float

    def allows(self, value: float, reference: float) -> bool:
        return abs(value - reference) <= max(
            self.absolute, (self.relative + 1e-12) * abs(reference)
        )


class Contract(BaseModel):
    key: Text
    formula: Text = ""
    invariants: list[Text] = []
    correctness: Correctness | None = None
    required_measured: list[Text] = []
    claims: list[Claim] = []
    tolerance: Tolerance
    left_out: list[Text] = []  # what the model proposed in vain, and why

    @property
    def always_measured(self) -> list[str]:
        """The names that every result should have."""
        formulas = filter(None, [self.formula, *self.invariants])
        names = [
            self.key,
            *self.required_measured,
            *(self.correctness.requires if self.correctness else ()),
            *(name for formula in formulas for name in expressions.names_in(formula)),
        ]
        return [*dict.fromkeys(filter(None, names))]

    @property
    def names(self) -> frozenset[str]:
        evidence = (name for claim in self.claims for name in claim.required_evidence)
        return frozenset([*self.always_measured, *evidence])


def read_contract(paths: PathManager) -> Contract | None:
    present = atomic.names_in(paths.root)  # NFS caches that a file is not there
    for file in (paths.frozen_contract, paths.contract):
        if file.name in present:
            return Contract.model_validate_json(file.read_bytes())
    return None


def mint(paths: PathManager, proposed: Contract) -> Contract:
    """The contract in force: the first with claims, whoever else is writing one."""
    if proposed.claims:
        atomic.create_once(paths.frozen_contract, proposed.model_dump_json())
    else:
        atomic.write_model(paths.contract, proposed)
    # Whoever has overwritten a frozen contract's copy finds that here, and mends it.
    contract = read_contract(paths) or proposed
    if contract.claims:
        atomic.write_model(paths.contract, contract)
    return contract
