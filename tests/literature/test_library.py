import asyncio
import socket
from ipaddress import ip_address
from itertools import pairwise

import pytest

from ari_hpc.errors import AriError
from ari_hpc.literature import pages
from ari_hpc.literature.library import Library
from ari_hpc.settings.schema import WebSettings
from tests.support.services import ENTRY, FEED, Services

pytestmark = pytest.mark.anyio


@pytest.fixture
def library(services, tmp_path, monkeypatch):
    for service in ("ARXIV", "SCHOLAR"):
        monkeypatch.setattr(f"ari_hpc.literature.library.{service}_GAP_SECONDS", 0.01)
    return Library(WebSettings(**services.settings), tmp_path)


@pytest.mark.parametrize("search", [Library.search_arxiv, Library.search_semantic_scholar])
@pytest.mark.parametrize(("known", "requests"), [(0, 1), (130, 2), (400, 2)])
async def test_it_pages_to_the_end_or_the_limit(library, services, search, known, requests):
    services.titles = [f"Paper number {number}" for number in range(known)]
    found = await search(library, "cache-oblivious kernels", 150)
    assert [paper.title for paper in found] == services.titles[:150]
    assert len(services.requests) == requests


async def test_a_query_is_only_words_to_arxiv(library, services):
    paper, _ = await library.search_arxiv('The "sparse" OR ti:(kernels)', 5)
    assert services.requests[0]["search_query"] == "all:sparse AND all:ti AND all:kernels"
    assert (paper.arxiv_id, paper.year, paper.abstract) == ("2103.00000", 2021, "An abstract.")


async def test_a_page_that_is_empty_too_early_is_asked_for_again(library, services):
    services.answers = [(200, FEED.format(total=2, entries=""))]
    assert len(await library.search_arxiv("kernels", 5)) == 2


async def test_an_error_entry_is_no_paper(library, services):
    error = ENTRY.format(id="http://arxiv.org/api/errors#bad", title="Error", summary="malformed")
    services.answers = [(400, FEED.format(total=1, entries=error))]
    with pytest.raises(AriError, match="refused the search: malformed"):
        await library.search_arxiv("kernels", 5)


async def test_a_rate_limit_is_waited_out(library, services, monkeypatch):
    monkeypatch.setenv("S2_API_KEY", "made-up")
    services.answers = [(429, "{}", {"Retry-After": "1"}), (503, "busy")]
    assert len(await library.search_semantic_scholar("kernels", 5)) == 2
    first, second, _ = services.requests
    assert second["at"] - first["at"] >= 1
    assert first["headers"]["x-api-key"] == "made-up"


async def test_callers_that_share_a_folder_share_the_pace(library, services, monkeypatch):
    monkeypatch.setattr("ari_hpc.literature.library.ARXIV_GAP_SECONDS", 1)
    others = [Library(library.settings, library.turns) for _ in range(3)]
    await asyncio.gather(*(each.search_arxiv("kernels", 1) for each in others))
    times = sorted(request["at"] for request in services.requests)
    assert min(later - earlier for earlier, later in pairwise(times)) > 0.5


async def test_a_survey_lists_a_paper_once(library, services):
    found = await library.survey(["sparse", "kernels"], 5)
    assert ([paper.title for paper in found.papers], found.notes) == (services.titles, [])


@pytest.mark.parametrize("body", ["<html>Log in</html>", "[1]", '{"data": [3]}', ""])
async def test_a_service_that_talks_nonsense_is_skipped(library, services, body):
    services.answers = [(200, body)] * 2
    found = await library.survey(["sparse"], 5)
    assert (found.papers, len(found.notes)) == ([], 2)


async def test_offline_the_survey_is_skipped_with_a_note(library, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        settings = WebSettings(enabled=True, arxiv_url=url, semantic_scholar_url=url)
        found = await Library(settings, tmp_path).survey(["a query", "another"], 5)
    assert [note.count("cannot be reached") for note in found.notes] == [1, 1]


async def test_nothing_is_sent_unless_the_user_allows_it(services, tmp_path):
    library = Library(WebSettings(**services.settings | {"enabled": False}), tmp_path)
    for look_up in (library.survey(["x"], 1), library.fetch_url(services.url)):
        with pytest.raises(AriError, match="Look-ups on the web are off"):
            await look_up
    assert not services.requests


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"])
async def test_a_private_address_is_refused(library, services, host):
    with pytest.raises(AriError, match="is a private address"):
        await library.fetch_url(f"http://{host}:{services.server_port}/secret")
    assert not services.requests


@pytest.mark.parametrize("url", ["file:///no/such/file", "no address", "http://", "http://a:b@{}/"])
async def test_only_web_addresses_are_fetched(library, services, url):
    with pytest.raises(AriError, match="no plain web address"):
        await library.fetch_url(url.format(services.url.removeprefix("http://")))


def test_which_addresses_are_public():
    private = "10.1.2.3 172.16.0.9 192.168.7.7 169.254.7.7 100.64.0.1 0.0.0.0 224.0.0.9 ::1 fe80::1"
    disguised = "fd00::7 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::a00:1 ff0e::1 fec0::1"
    assert not any(pages.is_public(ip_address(each)) for each in f"{private} {disguised}".split())
    assert all(pages.is_public(ip_address(each)) for each in ["128.84.0.1", "2620:10::1"])


@pytest.fixture
def public_site(services, monkeypatch):
    """The test's own server passes for a public one."""
    monkeypatch.setattr(pages, "is_public", lambda address: str(address) == "127.0.0.1")
    return services


async def test_a_page_comes_as_text(library, public_site):
    html = "<h1>疎行列</h1><script>steal()</script><p>a &lt; b</p>"
    public_site.pages["/old"] = 301, "", {"Location": "/new"}
    public_site.pages["/new"] = 200, html, {"Content-Type": "text/html; charset=utf-8"}
    assert await library.fetch_url(f"{public_site.url}/old") == "疎行列\na < b"


async def test_a_redirect_cannot_lead_inside(library, public_site):
    with Services("127.0.0.2") as inside:
        public_site.pages["/"] = 302, "", {"Location": f"{inside.url}/secret"}
        with pytest.raises(AriError, match=r"127\.0\.0\.2 is a private address"):
            await library.fetch_url(public_site.url)
        inside.shutdown()
    assert not inside.requests


@pytest.mark.parametrize(
    ("page", "message"),
    [
        ((302, "", {"Location": "/"}), "redirects more than"),
        ((200, "x" * 6_000_000), "larger than 5 MB"),
        ((200, "PK", {"Content-Type": "application/zip"}), "not text"),
        ((404, ""), "answered 404"),
    ],
    ids=["circle", "huge", "archive", "absent"],
)
async def test_a_page_that_is_no_use(library, public_site, page, message):
    public_site.pages["/"] = page
    with pytest.raises(AriError, match=message):
        await library.fetch_url(public_site.url)
