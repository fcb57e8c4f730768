"""Fetches a public page as text. A model chooses the address, so it may not lead into the site."""

import asyncio
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.request import getproxies, proxy_bypass

import httpx2

from ari_hpc.literature.services import TIMEOUT, USER_AGENT, LookupFailed

MAX_REDIRECTS = 5
MAX_BYTES = 5 * 1024**2
MAX_SECONDS = 60

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv4Address):
        return address.is_global and not address.is_multicast
    translated = IPv4Address(int(address) % 2**32) if address in _NAT64 else None
    if inner := address.ipv4_mapped or address.sixtofour or translated:
        return is_public(inner)
    return address.is_global and address in _GLOBAL_UNICAST


async def fetch_text(address: str) -> str:
    try:
        url = httpx2.URL(address.strip())
        async with asyncio.timeout(MAX_SECONDS):
            for _ in range(MAX_REDIRECTS + 1):
                if isinstance(found := await _get(url), str):
                    return found
                url = found
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        reason = str(error) or type(error).__name__
        raise LookupFailed(f"The page cannot be fetched: {reason}.") from None
    raise LookupFailed(f"The page redirects more than {MAX_REDIRECTS} times.")


async def _get(url: httpx2.URL) -> str | httpx2.URL:
    """Returns the page's text, or the address that it redirects to."""
    if url.scheme not in ("http", "https") or not url.host or url.userinfo:
        raise LookupFailed("That is no plain web address.", "Write one like https://host/page.")
    host = url.raw_host.decode()
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    addresses = sorted({ip_address(info[4][0]) for info in found}, key=lambda a: a.version)
    if not all(map(is_public, addresses)):
        raise LookupFailed(f"{url.host} is a private address.", "Only public pages can be fetched.")
    # Connect to the address that was checked, since a second look-up could give another.
    # A site's proxy looks the name up itself, and has its own rules.
    proxy = None if proxy_bypass(host) else getproxies().get(url.scheme)
    target = url if proxy else url.copy_with(host=str(addresses[0]))
    headers = {"Host": url.netloc.decode(), "User-Agent": USER_AGENT}
    async with (
        httpx2.AsyncClient(
            timeout=TIMEOUT, transport=httpx2.AsyncHTTPTransport(proxy=proxy)
        ) as client,
        client.stream(
            "GET", target, headers=headers, extensions={"sni_hostname": host}
        ) as response,
    ):
        if response.has_redirect_location:
            return url.join(response.headers["location"])
        if not response.is_success:
            raise LookupFailed(f"{url.host} answered {response.status_code}.")
        return await _text_of(response)


async def _text_of(response: httpx2.Response) -> str:
    kind = response.headers.get("content-type", "text/plain").partition(";")[0].lower()
    if not kind.startswith("text/") and not kind.endswith(("json", "xml")):
        raise LookupFailed(f"The page is {kind}, and not text.")
    text = ""
    async for piece in response.aiter_text():
        text += piece
        if len(text) > MAX_BYTES:
            raise LookupFailed(f"The page is larger than {MAX_BYTES // 1024**2} MB.")
    if "html" not in kind:
        return text
    from bs4 import BeautifulSoup

    return await asyncio.to_thread(lambda: BeautifulSoup(text, "html.parser").get_text("\n", True))
