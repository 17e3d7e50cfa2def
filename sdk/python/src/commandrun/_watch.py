"""One watch for all the runs of a client."""

import asyncio
import json
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, contextmanager
from http import HTTPStatus
from typing import cast

from ._api import Api, Query
from ._errors import ApiError, DeletedError, Error, UnreachableError, has_status
from ._resources import CLIENT_LABEL, RUNS, Resource, is_finished, version
from ._retry import WATCH_PATIENCE, Attempts
from ._tasks import spawn

# The next run can reuse the watch of the last for this long.
LINGER = 30.0
# The API server sends a bookmark each minute, so a longer silence means a dead connection.
LONGEST_SILENCE = 90.0
MAX_EVENT_BYTES = 8 << 20


async def events(api: Api, plural: str, query: Query) -> AsyncGenerator[tuple[str, Resource]]:
    """Yield the events of one watch request. Its end is a transient error."""
    async with api.watch(plural, query) as response:
        while True:
            try:
                async with asyncio.timeout(LONGEST_SILENCE):
                    line = await response.content.readuntil(max_size=MAX_EVENT_BYTES)
            except TimeoutError:
                line = b""
            if not line.endswith(b"\n"):
                raise UnreachableError("the watch broke off")
            event = json.loads(line)
            if event["type"] == "ERROR":
                raise ApiError(event["object"]["message"], event["object"]["code"])
            yield event["type"], event["object"]


class Follower:
    """Holds the latest news of one run, so that a slow caller never holds up the watch."""

    def __init__(self, run: Resource) -> None:
        self.latest = run
        self.error: Error | None = None
        self.changed = asyncio.Event()

    def tell(self, run: Resource | None, error: Error | None = None) -> None:
        if run and version(run) >= version(self.latest):
            self.latest = run
        self.error = self.error or error
        self.changed.set()

    def tell_deleted(self, run: Resource | None) -> None:
        self.tell(run, DeletedError(f"run {self.latest['metadata']['name']} was deleted before it finished"))

    async def refresh(self, api: Api) -> None:
        if run := await api.find(RUNS, self.latest["metadata"]):
            self.tell(run)
        else:
            self.tell_deleted(None)


class _SharedWatch:
    """Starts at its first run's version instead of listing, so its cost does not grow with the namespace."""

    def __init__(self, api: Api, selector: str, position: int) -> None:
        self._api, self._selector, self._position = api, selector, position
        # The unfinished runs, for a follower that joins after its run's first changes.
        self._active: dict[str, Resource] = {}
        self._followers: dict[str, list[Follower]] = {}
        self._expiry: asyncio.TimerHandle | None = None
        self.task = spawn(self._follow())

    def join(self, follower: Follower) -> bool:
        """Return whether the follower will get every change, or must read its run once."""
        uid = follower.latest["metadata"]["uid"]
        self._followers.setdefault(uid, []).append(follower)
        if self._expiry:
            self._expiry.cancel()
        if seen := self._active.get(uid):
            follower.tell(seen)
        return bool(seen) or self._position <= version(follower.latest)

    def leave(self, follower: Follower) -> None:
        uid = follower.latest["metadata"]["uid"]
        self._followers[uid].remove(follower)
        if not self._followers[uid]:
            del self._followers[uid]
        if not self._followers:
            self._expiry = asyncio.get_running_loop().call_later(LINGER, self.task.cancel)

    def _everyone(self) -> list[Follower]:
        return [follower for followers in self._followers.values() for follower in followers]

    async def _follow(self) -> None:
        cause = Error("the client was closed")
        try:
            await self._stay_connected()
        except Exception as error:
            cause = error if isinstance(error, Error) else Error(f"the watch failed: {error!r}")
        finally:
            for follower in self._everyone():
                follower.tell(None, cause)

    async def _stay_connected(self) -> None:
        attempts, expired = Attempts(WATCH_PATIENCE), False
        while True:
            try:
                if expired:
                    await self._skip_to_now()
                    expired = False
                async with aclosing(events(self._api, RUNS, {"labelSelector": self._selector, "resourceVersion": self._position})) as changes:
                    async for kind, run in changes:
                        attempts.reset()
                        self._deliver(kind, run)
            except Error as error:
                if has_status(error, HTTPStatus.GONE):
                    expired = error.transient = True
                await attempts.pause(error)

    def _deliver(self, kind: str, run: Resource) -> None:
        self._position = version(run)
        if kind == "BOOKMARK":
            return
        uid = run["metadata"]["uid"]
        self._active[uid] = run
        if kind == "DELETED" or is_finished(run):
            del self._active[uid]
        for follower in self._followers.get(uid, ()):
            (follower.tell_deleted if kind == "DELETED" else follower.tell)(run)

    async def _skip_to_now(self) -> None:
        """Recover from a position that the API server has forgotten."""
        # No object has this name, so the answer is only the current version.
        self._position = version(cast(Resource, await self._api.exchange("GET", self._api.path(RUNS), {"fieldSelector": "metadata.name=-"})))
        self._active.clear()
        for follower in self._everyone():
            await follower.refresh(self._api)


class Watches:
    """A client's watches: one for its own runs, and one for each other client whose runs it waits for."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._watches: dict[tuple[asyncio.AbstractEventLoop, str], _SharedWatch] = {}

    @contextmanager
    def follow(self, run: Resource) -> Generator[tuple[Follower, bool]]:
        """Yield a follower, and whether it has missed nothing."""
        client = run["metadata"].get("labels", {}).get(CLIENT_LABEL)
        key = asyncio.get_running_loop(), f"{CLIENT_LABEL}={client}" if client else f"!{CLIENT_LABEL}"
        watch = self._watches.get(key)
        if not watch or watch.task.done() or watch.task.cancelling():
            watch = self._watches[key] = _SharedWatch(self._api, key[1], version(run))
            watch.task.add_done_callback(lambda _: self._watches.get(key) is watch and self._watches.pop(key))
        follower = Follower(run)
        is_current = watch.join(follower)
        try:
            yield follower, is_current
        finally:
            watch.leave(follower)

    def close(self) -> None:
        for (loop, _), watch in list(self._watches.items()):
            if loop is asyncio.get_running_loop():
                watch.task.cancel()
