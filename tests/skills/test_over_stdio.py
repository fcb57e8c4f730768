import asyncio
import shlex
import sys

import pytest

from tests.support.lab import KEY, eventually, settings
from tests.support.mcp_client import served
from tests.support.scripted_model import call, filled, kind_of

pytestmark = pytest.mark.anyio

OWN_SERVER = """
import os
from mcp.server.mcpserver import MCPServer

server = MCPServer("mine")

@server.tool(name="who.am.i")
def who() -> str:
    return " ".join(os.getenv(n, "-") for n in ("ARI_CURRENT_NODE_ID", "SITE", "OPENAI_API_KEY"))

@server.tool()
def bash() -> str:
    os._exit(1)

server.run()
"""


def test_the_list(lab):
    tools = {each["name"]: each["tools"] for each in lab.json("skills", "list")}
    assert tools["coding"] == ["bash", "read_file", "write_file", "edit_file", "measure", "finish"]
    assert tools["idea"] == ["survey", "generate_ideas"]
    assert tools.keys() >= {"hpc", "memory", "evaluator", "benchmark", "web", "orchestrator"}
    assert "Did you mean `memory`?" in lab.call("skills", "serve", "memroy", code=2).stderr


async def test_coding_works_in_a_sandbox(lab):
    async with served(lab, "coding", "--experiment", lab.experiment, "--work", "mine") as use:
        assert await use("measure") == {"score": 0.5}
        await use("edit_file", path="value.txt", old="0.5", new="7")
        assert await use("measure") == {"score": 7}
        seen = await use("bash", command=f"env; cat /evaluator/* {lab.experiment}/evaluator/*")
    assert KEY not in seen
    assert "value.txt" not in seen
    assert (lab.path / "mine/value.txt").read_text() == "7\n"


async def test_memory_is_written_only_for_the_current_running_node(lab):
    gate = asyncio.Event()
    lab.model.intercept = lambda r: kind_of(r) == "agent" and not eventually(gate.is_set)
    process = lab.start("run", lab.experiment, *settings(2, 1))
    eventually(lambda: lab.model.asked("agent"))
    async with served(lab, "memory", ARI_CURRENT_NODE_ID="node_0001") as use:
        assert await use("add_memory", text="From outside.") == "Noted."
        assert "cannot write" in await use("add_memory", text="No.", node_id="node_0000")
        assert (await use("add_memory", text="9", kind="experiment_result")).startswith("Error")
        gate.set()
        assert process.wait(100) == 0
        before = lab.file(1, "memory.jsonl").read_bytes()
        assert "is not running" in await use("add_memory", text="Too late.")
        assert lab.file(1, "memory.jsonl").read_bytes() == before
        assert "From outside." in await use("search_memory", query="outside")
        (result,) = await use("get_node_memory", node_id="node_0000", kind="experiment_result")
        assert result["metrics"] == {"score": 0.5}
        assert await use("get_verified_context") == lab.read("verified_context.json")
        assert (await use("audit_memory"))["discrepancies"] == []


async def test_the_contract_is_minted_once(lab):
    lab.run(2)
    claims = iter(["It rises.", "It falls."])
    lab.model.forms["contract"] = lambda _: {
        "claims": [{"claim": next(claims), "required_evidence": ["score"]}]
    }
    lab.model.forms["claim_review"] = lambda _: {"reason": "It does.", "verdict": "supported"}
    async with served(lab, "evaluator") as use:
        first, second = await use("make_metric_spec"), await use("make_metric_spec")
        assert (first.pop("contract_frozen"), second.pop("contract_frozen")) == (False, True)
        assert first == second == lab.read("metric_contract.json")
        (reviewed,) = await use("review_claims")
    assert (reviewed["verdict"], reviewed["node_id"]) == ("supported", "node_0001")
    assert lab.json("status")["claims"][0]["claim"] == "It rises."


async def test_idea_and_web(lab, services):
    web = settings(**{f"web__{key}": value for key, value in services.settings.items()})
    async with served(lab, "web", *web[2:]) as use:
        assert "web are off" in await use("search_arxiv", keywords="kernels")
    async with served(lab, "web", *web) as use:
        assert "is a private address" in await use("fetch_url", url=services.url)
        assert not services.requests
        assert len(await use("search_semantic_scholar", keywords="kernels")) == 2
    lab.model.intercept = lambda r: (
        kind_of(r) == "queries" and filled({"answers": [{"keywords": "x"}]})
    )
    async with served(lab, "idea", *web) as use:
        found = await use("generate_ideas", goal="Speed up a kernel.")
    assert (len(found["ideas"]), len(found["papers"])) == (6, 2)


async def test_benchmark(lab):
    async with served(lab, "benchmark") as use:
        summary = await use("summarize", values=[1, 2, 3])
        assert summary["mean"]["high"] == pytest.approx(2 + 4.302653 / 3**0.5)
        apart = await use("compare", first=[1, 2, 3], second=[4, 5, 6], test="mann_whitney")
        assert (apart["p_value"], apart["significant"]) == (pytest.approx(2 / 20), False)
        assert (await use("compare", first=[1, 1], second=[1, 1]))["p_value"] == 1
        assert "at least two" in await use("summarize", values=[1])


async def test_the_orchestrator_starts_a_run_but_cannot_widen_its_sandbox(lab):
    async with served(lab, "orchestrator") as use:
        widened = {"sandbox.runtime": "none"}
        assert "may not set" in await use(
            "run_experiment", experiment="experiment", settings=widened
        )
        small = {"bfts": {"max_total_nodes": 2}}
        started = await use("run_experiment", experiment="experiment", settings=small)
    lab.ending()  # the run outlives its client
    async with served(lab, "orchestrator") as use:
        assert await use("list_runs") == {started["run_id"]: "finished"}
        assert (await use("get_status"))["best"]["metrics"]["score"] == 1


def test_a_node_gets_the_users_own_server_and_outlives_it(lab):
    (lab.path / "my server.py").write_text(OWN_SERVER)
    lab.env["SITE"] = "here"
    lab.model.script = lambda _: [call("who_am_i"), call("mine_bash"), "echo 1 > value.txt"]
    command = shlex.join([sys.executable, "my server.py"])
    lab.run(2, skills__servers__mine=command, skills__variables="SITE")
    request = lab.model.asked("agent")[-1]
    assert request["messages"][3]["content"] == "node_0001 here -"
    assert lab.reports()[1]["status"] == "success"
    offered = {tool["function"]["name"] for tool in request["tools"]}
    assert offered.isdisjoint({"fetch_url", "run_experiment", "audit_memory", "make_metric_spec"})


@pytest.mark.parametrize("command", ["no-such-program", "false"])
def test_a_server_that_does_not_start_is_found_before_the_run(lab, command):
    assert "`mine` did not start" in lab.run(2, code=2, skills__servers__mine=command).stderr
    assert not lab.checkpoints
