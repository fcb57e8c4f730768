"""The time as the coordinator and the tasks see it. The simulator gives them another."""

import asyncio
import time


class Clock:
    def now(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def poll_seconds(self, quiet_for: float) -> float:
        """The time between two looks at the shared disk, which grows while nothing happens."""
        return min(max(quiet_for / 20, 0.02), 2)

    async def sleep_between_checks(self, seconds: float) -> None:
        """Waits in a loop that watches for something rare, such as a request to cancel."""
        await asyncio.sleep(seconds)
