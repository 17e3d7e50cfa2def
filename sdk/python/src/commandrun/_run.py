"""A run that has been started."""

import asyncio
import secrets
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from http import HTTPStatus
from typing import cast

from ._cluster import Cluster
from ._content import Content, Data, as_bytes, pieces_of
from ._errors import DeletedError, Error, IncompleteError, NoManagerError, has_status
from ._files import AsyncArtifacts
from ._frames import Frame
from ._input import ANY_WRITER, Input
from ._output import STREAMS, Chunk, Cursor, uncertainty
from ._resources import RUNS, WORKSPACES, Metadata, Process, Resource, is_bound, is_finished, verdict, version
from ._result import DEFAULT_MAX_OUTPUT_BYTES, Result, result_of
from ._tasks import spawn
from ._watch import Follower

# How long after a run's start timeout its manager may take to say so.
MANAGER_PATIENCE = 5.0
# When a run that has not started first looks why, and how often after that.
FIRST_LOOK, LOOK_INTERVAL = 2.0, 10.0


class AsyncRun:
    """A command that has been started. It goes on whatever becomes of this object."""

    def __init__(self, cluster: Cluster, run: Resource, workspace: Metadata | None = None, content: Content | None = None) -> None:
        self._cluster, self._api, self._latest, self._workspace = cluster, cluster.api, run, workspace
        self._overdue = time.monotonic() + cast(int, run["spec"]["startTimeoutSeconds"]) + MANAGER_PATIENCE
        self._input = Input(self._api, run, ANY_WRITER if content is None else secrets.token_hex(16))
        self._input_failure: Exception | None = None
        self._feeding = None if content is None else spawn(self._feed(content))

    def __repr__(self) -> str:
        return f"<run {self.name}>"

    @property
    def name(self) -> str:
        return self._latest["metadata"]["name"]

    @property
    def artifacts(self) -> AsyncArtifacts:
        """The files that the run has kept, once it has finished."""
        return AsyncArtifacts(self._api, RUNS, self.name)

    async def verdict(self) -> str:
        """Return Pending, Running, or how the run has ended, without waiting."""
        if not is_finished(self._latest):
            if not (run := await self._api.find(RUNS, self._latest["metadata"])):
                raise DeletedError(f"run {self.name} was deleted")
            self._note(run)
        return verdict(self._latest)["reason"]

    async def wait(self, timeout: float | None = None, *, max_output_bytes: int = DEFAULT_MAX_OUTPUT_BYTES) -> Result:
        """Return the result. After `timeout` seconds it raises TimeoutError, and the command goes on."""
        if max_output_bytes < 0:
            raise ValueError("max_output_bytes cannot be negative")
        try:
            async with asyncio.timeout(timeout) as limit:
                await self._finish()
        except TimeoutError:
            if not limit.expired():
                raise
            raise TimeoutError(f"run {self.name} has not ended within {timeout} s, and goes on") from None
        return await result_of(self._api, self._latest, max_output_bytes)

    async def output(self) -> AsyncGenerator[Chunk]:
        """Yield the output from its start, live, until the command ends. A slow reader slows the command."""
        missing, causes = 0, list[str]()
        async with aclosing(self._frames(causes)) as frames:
            async for frame in frames:
                if frame.data:
                    yield Chunk(STREAMS[frame.stream], frame.data)
                else:
                    missing += frame.number
        if missing:
            raise IncompleteError(f"{missing} bytes of the output are missing: {causes[-1] if causes else 'the pod has not kept them'}")
        if doubt := uncertainty(self._latest):
            raise IncompleteError(doubt)

    async def write(self, data: Data) -> None:
        """Add to the input of a run that was started with keep_input_open. It returns once the pod has all of it."""
        await self._write(as_bytes(data), end=False)

    async def close_input(self) -> None:
        with suppress(BrokenPipeError):
            await self._write(b"", end=True)
        self._input.leave()

    async def signal(self, signal: str | int) -> None:
        """Send a signal, such as "TERM" or 10, to each of the command's processes."""
        await self._until(is_bound)
        # The numbers of Python's own constants are this machine's, which may not be Linux.
        await self._api.exchange("POST", self._api.stream_path(RUNS, self.name, "signal"), {"signal": str(getattr(signal, "name", signal))})

    async def processes(self) -> list[Process]:
        """Return the processes of the command while it runs."""
        return cast(list[Process], await self._api.call("GET", self._api.stream_path(RUNS, self.name, "processes")))

    async def cancel(self) -> None:
        """Stop the command with all its processes, and keep its result."""
        await self._api.call(
            "PATCH", self._api.path(RUNS, self.name), body={"metadata": {"uid": self._latest["metadata"]["uid"]}, "spec": {"cancel": True}}
        )

    async def delete(self) -> None:
        """Stop the command, and remove the run with its result."""
        await self._api.delete(RUNS, self._latest["metadata"])

    def _note(self, run: Resource) -> None:
        if version(run) >= version(self._latest):
            self._latest = run

    async def _finish(self) -> None:
        await self._until(is_finished)
        if self._feeding:
            self._feeding.cancel()
        self._input.leave()
        if self._input_failure:
            raise self._input_failure

    async def _until(self, holds: Callable[[Resource], bool]) -> None:
        if holds(self._latest):
            return
        with self._cluster.watches.follow(self._latest) as (follower, is_current):
            if not is_current:
                await follower.refresh(self._api)
            next_look = time.monotonic() + FIRST_LOOK
            while not holds(follower.latest):
                if follower.error:
                    raise follower.error
                follower.changed.clear()
                try:
                    async with asyncio.timeout(next_look - time.monotonic() if _is_pending(follower.latest) else None):
                        await follower.changed.wait()
                except TimeoutError:
                    await self._give_up_if_hopeless(follower)
                    until_overdue = self._overdue - time.monotonic()
                    next_look = time.monotonic() + (until_overdue if 0 < until_overdue < LOOK_INTERVAL else LOOK_INTERVAL)
            self._note(follower.latest)

    async def _give_up_if_hopeless(self, follower: Follower) -> None:
        """Cancel a run that nothing will start, unless something does at that very moment."""
        cause: Error
        if self._workspace and not await self._api.find(WORKSPACES, self._workspace):
            cause = DeletedError(f"the workspace {self._workspace['name']} was deleted, with its files")
        elif time.monotonic() >= self._overdue:
            cause = NoManagerError(f"no manager has started or ended run {self.name} in time: kubectl cmdrun doctor may say why")
        else:
            return
        await follower.refresh(self._api)
        if _is_pending(follower.latest):
            unchanged = {"resourceVersion": follower.latest["metadata"]["resourceVersion"]}
            try:
                await self._api.call("PATCH", self._api.path(RUNS, self.name), body={"metadata": unchanged, "spec": {"cancel": True}})
            except Error:
                return
            raise cause

    async def _frames(self, causes: list[str]) -> AsyncGenerator[Frame]:
        # A request for a run that waits its turn would take its namespace's room from those that are running.
        await self._until(is_bound)
        cursor = Cursor(self._api, self._latest, dict.fromkeys(STREAMS, 0))
        sources = [cursor.from_log(follow=True)] if is_finished(self._latest) else [cursor.from_attachment(), cursor.from_log(follow=True)]
        for source in sources:
            causes.clear()
            try:
                async with aclosing(source) as frames:
                    async for frame in frames:
                        yield frame
                break
            except Error as error:
                causes.append(f"the log could not be read: {error}")
        await self._finish()
        for frame in cursor.from_status(self._latest):
            yield frame

    async def _write(self, data: bytes, end: bool) -> None:
        if self._feeding or self._latest["spec"].get("input") != "Stream":
            raise ValueError(f"run {self.name} takes no writes, since it was started without keep_input_open")
        await self._until(is_bound)
        await self._input.send(memoryview(data), end)

    async def _feed(self, content: Content) -> None:
        try:
            await self._until(is_bound)
            async with aclosing(pieces_of(content)) as pieces:
                async for piece in pieces:
                    if not await self._offer(piece):
                        return
            await self._offer(memoryview(b""), end=True)
        except Exception as error:
            # The command must not take a part of its input for the whole.
            self._input_failure = error
            await self.cancel()
        finally:
            self._input.leave()

    async def _offer(self, piece: memoryview, end: bool = False) -> bool:
        """Return false if the command has ended, or an earlier call with the run's name has fed it."""
        try:
            await self._input.send(piece, end)
        except (BrokenPipeError, Error) as error:
            if isinstance(error, BrokenPipeError) or has_status(error, HTTPStatus.CONFLICT):
                return False
            raise
        return True


def _is_pending(run: Resource) -> bool:
    return verdict(run)["reason"] == "Pending"
