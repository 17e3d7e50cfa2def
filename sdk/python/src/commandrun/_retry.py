"""Trying again, for as long as that may help."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable

from ._errors import Error

# How long to keep trying without any success. The second outlasts the restart of a lone manager.
REQUEST_PATIENCE, STREAM_PATIENCE, WATCH_PATIENCE = 30.0, 60.0, 300.0


class Attempts:
    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._failing_since: float | None = None

    def reset(self) -> None:
        self._failing_since = None

    async def pause(self, error: Error) -> None:
        """Wait before the next attempt, or raise the error if there should be none."""
        self._failing_since = self._failing_since or time.monotonic()
        failing_for = time.monotonic() - self._failing_since
        if not error.transient or failing_for >= self._patience:
            raise error
        await asyncio.sleep(min(max(failing_for, 0.02), 1.0) * random.uniform(0.5, 1.0))


async def retry[T](attempt: Callable[[], Awaitable[T]], patience: float = REQUEST_PATIENCE) -> T:
    attempts = Attempts(patience)
    while True:
        try:
            return await attempt()
        except Error as error:
            await attempts.pause(error)
