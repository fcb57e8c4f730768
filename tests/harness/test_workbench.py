"""The tools, as a model reaches them: through a real MCP client."""

import re

import mcp
import pytest

from ari_hpc.skills.node import coding_skill

pytestmark = pytest.mark.anyio


async def use(bench, name, **arguments):
    async with mcp.Client(coding_skill(bench)) as client:
        result = await client.call_tool(name, arguments)
    return ("ERROR " if result.is_error else "") + result.content[0].text


async def test_a_files_name_and_content_stay_text(bench):
    node, path, content = bench(), "-d/$(touch ran) '日本'.txt", '{"a": `id`}\n'
    await use(node, "write_file", path=path, content=content)
    assert (node.series.work / path).read_text() == content
    assert await use(node, "read_file", path=f"/work/{path}") == content
    assert not (node.series.work / "ran").exists()


async def test_editing(bench):
    node = bench({"a.c": b"one\r\ntwo\r\ntwo \xe9\r\n"})
    assert "2 times" in await use(node, "edit_file", path="a.c", old="two", new="x")
    await use(node, "edit_file", path="a.c", old="one\ntwo", new="1\n2")
    assert (node.series.work / "a.c").read_bytes() == b"1\r\n2\r\ntwo \xe9\r\n"


async def test_a_file_too_large_to_hold_is_not_edited(bench):
    node = bench({"big": "needle" + "x" * 5_000_000})
    assert "too large" in await use(node, "edit_file", path="big", old="needle", new="pin")
    assert (node.series.work / "big").stat().st_size == 5_000_006


async def test_the_hosts_files_are_out_of_reach(bench, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("hush")
    node = bench()
    await use(node, "bash", command=f"ln -s {secret} link")
    for path in ("link", str(secret), f"../../../../../..{secret}"):
        assert re.match("ERROR .*No such file", await use(node, "read_file", path=path))
    await use(node, "write_file", path="link", content="overwritten")
    assert secret.read_text() == "hush"


async def test_long_output_is_cut_in_the_middle_and_kept_whole(bench):
    node = bench()
    shown = await use(node, "bash", command="seq 300000; exit 2")
    assert len(shown) < 600
    assert re.search(r"(?s)^1\n2\n.*cut.*300000\n.*exit code 2", shown)
    kept = re.search(r"is in (\S+)]", shown)[1]
    assert await use(node, "bash", command=f"wc -l <{kept}") == "300000"


async def test_a_long_file_is_read_in_parts(bench):
    node = bench({"long": "".join(f"{n}\n" for n in range(1, 1000))})
    *lines, hint = (await use(node, "read_file", path="long")).splitlines()
    next_line = int(re.search(r"first_line=(\d+)", hint)[1])
    rest = await use(node, "read_file", path="long", first_line=next_line)
    assert int(rest.split()[0]) == int(lines[-1]) + 1


async def test_a_command_that_hangs_is_stopped(bench):
    assert "Stopped after 0.5s" in await use(
        bench(), "bash", command="sleep 99", timeout_seconds=0.5
    )
