"""The one contract, on the files and on a real Letta."""

import secrets

import pytest

from ari_hpc.checkpoint.paths import PathManager
from ari_hpc.errors import BadInput
from ari_hpc.memory.records import Record
from ari_hpc.memory.stores import NodeMemory, RunMemory
from ari_hpc.settings.schema import MemorySettings
from tests.support.lab import eventually, settings
from tests.support.scripted_model import call

pytestmark = pytest.mark.anyio
ON_LETTA = pytest.mark.xdist_group("letta")


@pytest.fixture(params=["files", pytest.param("letta", marks=ON_LETTA)])
def backend(request):
    return request.getfixturevalue("letta").settings if request.param == "letta" else {}


@pytest.fixture
def run(backend, tmp_path):
    return RunMemory(PathManager(tmp_path), MemorySettings(**backend), secrets.token_hex(6))


def finished(run, node, *texts):
    folder = run.paths.node(node)
    folder.path.mkdir(parents=True)
    records = (
        Record(node_id=node, kind="note", source="model", text=t, created_at="") for t in texts
    )
    folder.memory.write_text("".join(record.as_line() for record in records))
    return node


def running(run, node, *ancestors):
    attempt = run.paths.attempt(f"{node}@{secrets.token_hex(2)}")
    attempt.path.mkdir(parents=True)
    return NodeMemory(run, node, ancestors, attempt)


async def texts(searching):
    found = await searching
    assert not found.note
    return [record.text for record in found.records]


async def test_a_crowd_of_siblings_hides_no_ancestor_and_is_never_seen(run):
    query, lesson = "cache blocking with tiles", "Smaller tiles were a little faster."
    nodes = [finished(run, "root", "The compiler is gcc.", lesson)]
    for number in range(20):
        nodes.append(finished(run, f"sibling{number}", *(f"{query} {n}" for n in range(50))))
    everything = await texts(run.search("node", nodes, query, 50))
    assert len(everything) == 50
    assert lesson not in everything  # so the siblings' 1,000 records really are closer

    found = await texts(running(run, "child", "root").search(query, 5))
    assert found[0] == lesson
    assert set(found) <= {lesson, "The compiler is gcc."}


async def test_a_node_finds_what_it_has_just_added(run):
    memory = running(run, "child", finished(run, "root", "Vector units stay idle."))
    assert await texts(memory.search("vector units", 1)) == ["Vector units stay idle."]
    memory.add("Pinning threads halves the noise.\0")
    assert await texts(memory.search("pinning threads", 1)) == [
        "Pinning threads halves the noise.\0"
    ]
    await memory.close()


async def test_a_lost_attempt_leaves_nothing_to_the_next(run):
    finished(run, "root", "The compiler is gcc.")
    lost, retry = running(run, "child", "root"), running(run, "child", "root")
    lost.add("Unrolling helps.")
    await lost.search("unrolling", 5)
    retry.add("Unrolling hurts.")
    found = await texts(retry.search("unrolling", 5))
    assert found[0] == "Unrolling hurts."
    assert "Unrolling helps." not in found


async def test_a_write_for_another_node_is_refused(run):
    memory = running(run, "child", finished(run, "root", "As it was."))
    finished(run, "sibling", "Its own.")
    before = {file: file.read_bytes() for file in run.paths.root.rglob("*.jsonl")}
    for other in ("root", "sibling", "../nodes/root"):
        with pytest.raises(BadInput, match="cannot write to the memory of"):
            memory.add("Changed.", node_id=other)
    with pytest.raises(BadInput, match="neither child nor one of its ancestors"):
        memory.records("sibling")
    memory.attempt.report.touch()
    for ended in (memory, NodeMemory(run, "root", [], None)):
        with pytest.raises(BadInput, match="is not running"):
            ended.add("Too late.")
    assert {file: file.read_bytes() for file in run.paths.root.rglob("*.jsonl")} == before


async def test_japanese_is_found(run):
    lesson = "疎行列の積ではキャッシュブロッキングが効いた。"
    finished(run, "root", "The compiler is gcc.", lesson, "乱数の種を固定した。")
    assert await texts(running(run, "child", "root").search("疎行列のｷｬｯｼｭ", 1)) == [lesson]


@ON_LETTA
async def test_letta_finds_by_meaning(letta, tmp_path):
    run = RunMemory(PathManager(tmp_path), MemorySettings(**letta.settings), secrets.token_hex(6))
    lesson = "The program crashed with a segmentation fault."
    finished(run, "root", "Plots look fine in colour.", lesson, "Seeds are fixed now.")
    assert await texts(running(run, "child", "root").search("invalid pointer bug", 1)) == [lesson]


@ON_LETTA
def test_nothing_is_lost_when_letta_is_killed_mid_run(letta, lab):
    from letta_client import Letta

    def script(idea):
        if idea == 4 and not letta.is_dead:
            letta.kill()
        return [
            call("add_memory", text=f"Lesson {idea}: tiling helps."),
            call("search_memory", query="tiling", limit=20),
            f"echo {idea} > value.txt",
        ]

    def names():
        return {archive.name for archive in client.archives.list(limit=200)}

    lab.model.script, lab.env["LETTA_API_KEY"] = script, (letta.folder / "letta.key").read_text()
    client = Letta(base_url=letta.settings["letta_url"])
    others = names()
    chosen = {f"memory__{key}": value for key, value in letta.settings.items()}
    process = lab.start("run", lab.experiment, *settings(8, 1, **chosen))
    eventually(lambda: process.poll() is not None, 200)
    assert process.returncode == 0, lab.last_output()

    lessons = {f"Lesson {idea}: tiling helps." for idea in range(1, 8)}
    last_search = lab.model.asked("agent")[-1]["messages"][-3]["content"]
    assert all(lesson in last_search for lesson in lessons)
    while_down = lab.call("memory", "search", "tiling")
    assert "Searched by keywords" in while_down.stderr
    assert all(lesson in while_down.stdout for lesson in lessons)

    letta.revive()
    assert {each["text"] for each in lab.json("memory", "search", "tiles", "--limit", 7)} == lessons
    assert lab.json("memory", "search", "value.txt", "--traces")[0]["kind"] == "trace"
    run_hash = min(names() - others).rpartition("_")[2]
    assert names() - others == {f"ari_node_{run_hash}", f"ari_react_{run_hash}"}
    assert len(client.agents.list(name=f"ari_agent_{run_hash}").items) == 1
    lab.call("memory", "audit")
    assert not any(
        lab.env["LETTA_API_KEY"] in f.read_text() for f in lab.checkpoint.glob("*.json*")
    )
    lab.call("delete", lab.checkpoint.name)
    assert names() == others
