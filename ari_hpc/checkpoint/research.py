"""Reads `idea.json`, and reads and writes `metric_contract.json`."""

from ari_hpc.checkpoint import atomic
from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.domain.research import Contract, Ideas


def read_ideas(paths: PathManager) -> Ideas | None:
    return Ideas.model_validate_json(paths.ideas.read_bytes()) if paths.ideas.exists() else None


def read_contract(paths: PathManager) -> Contract | None:
    present = atomic.names_in(paths.root)  # NFS caches that a file is not there
    for file in (paths.frozen_contract, paths.contract):
        if file.name in present:
            return Contract.model_validate_json(file.read_bytes())
    return None


def mint(paths: PathManager, proposed: Contract) -> Contract:
    """Stores a contract and returns the one in force. The first with claims wins for good."""
    if proposed.claims:
        atomic.create_once(paths.frozen_contract, proposed.model_dump_json())
    else:
        atomic.write_model(paths.contract, proposed)
    # If the write above replaced the copy of a frozen contract, this restores that copy.
    contract = read_contract(paths) or proposed
    if contract.claims:
        atomic.write_model(paths.contract, contract)
    return contract
