from concurrent.futures import ThreadPoolExecutor

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.checkpoint.research import mint
from ari_hpc.domain.research import Claim, Contract, Tolerance


def contract(*claims):
    claims = [Claim(claim=text, required_evidence=["m"]) for text in claims]
    return Contract(key="m", claims=claims, tolerance=Tolerance(absolute=0, relative=0.02))


def test_only_a_contract_with_claims_freezes(tmp_path):
    paths = PathManager(tmp_path)
    minted = [mint(paths, each) for each in (contract(), contract("a"), contract("b"), contract())]
    assert minted == [contract(), contract("a"), contract("a"), contract("a")]


def test_of_writers_that_race_one_wins(tmp_path):
    proposals = [contract(str(number)) if number % 2 else contract() for number in range(8)]
    for trial in range(30):
        paths = PathManager(tmp_path / str(trial))
        paths.root.mkdir()
        with ThreadPoolExecutor(8) as threads:
            minted = list(threads.map(mint, [paths] * 8, proposals))
        stored = Contract.model_validate_json(paths.contract.read_bytes())
        assert minted[1::2] == [stored] * 4
