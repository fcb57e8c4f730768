"""Requests to a literature service, no faster than its terms allow."""

import asyncio
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import httpx2

from ari_hpc.checkpoint import atomic
from ari_hpc.errors import AriError
from ari_hpc.text import one_line

TRIES = 4
LONGEST_WAIT_SECONDS = 60
TIMEOUT = httpx2.Timeout(30, connect=5)
USER_AGENT = "ari-hpc"


class LookupFailed(AriError):
    pass


@dataclass(frozen=True)
class Service:
    name: str
    url: str
    gap_seconds: float
    turns: Path  # a folder that all who share the limit can see
    headers: Mapping[str, str] = field(default_factory=dict)

    async def get(self, **parameters: str | int) -> httpx2.Response:
        """An answer that trying again would not change."""
        headers = {"User-Agent": USER_AGENT, **self.headers}
        async with httpx2.AsyncClient(timeout=TIMEOUT, headers=headers) as client:
            for attempt in range(1, TRIES + 1):
                await self._take_turn()
                try:
                    response = await client.get(self.url, params=parameters)
                except httpx2.HTTPError as error:
                    reason = one_line(str(error), 100) or type(error).__name__
                    raise LookupFailed(f"{self.name} cannot be reached: {reason}.") from None
                if response.status_code != 429 and response.status_code < 500:
                    return response
                asked = response.headers.get("retry-after", "")
                wait = int(asked) if asked.isdecimal() else self.gap_seconds * 2**attempt
                if wait > LONGEST_WAIT_SECONDS or attempt == TRIES:
                    break
                await asyncio.sleep(wait)
        raise LookupFailed(f"{self.name} is too busy: it answers {response.status_code}.")

    async def _take_turn(self) -> None:
        """The limit is for all of a user's machines together, so each turn is a file to create."""
        folder = self.turns / self.name.replace(" ", "-")
        folder.mkdir(parents=True, exist_ok=True)
        first = math.ceil(time.time() / self.gap_seconds)
        for name in atomic.names_in(folder):
            if int(name) < first - 100:
                (folder / name).unlink(missing_ok=True)
        turn = next(n for n in count(first) if atomic.create_once(folder / str(n), ""))
        await asyncio.sleep(turn * self.gap_seconds - time.time())
