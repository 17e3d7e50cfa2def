"""A run's output: from an attachment if possible, then from the log, and last from the status."""

import base64
import secrets
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from typing import Literal, NamedTuple

from ._api import Api, Query
from ._errors import Error
from ._frames import STDERR, STDOUT, Attachment, Frame, Kind, read_log
from ._resources import Output, Resource, condition
from ._retry import STREAM_PATIENCE, Attempts

type StreamName = Literal["stdout", "stderr"]

STREAMS: dict[int, StreamName] = {STDOUT: "stdout", STDERR: "stderr"}
ACK_BYTES = 32 << 10


class Chunk(NamedTuple):
    """A piece of output. It can end in the middle of a line, or of a character."""

    stream: StreamName
    data: bytes


def kept(output: Output) -> tuple[bytes, bytes]:
    """Return a status's head and tail. It goes by the counts, since a command can print the marker too."""
    whole = base64.b64decode(output["raw"]) if output.get("raw") else output.get("text", "").encode()
    head = output.get("omittedAt", 0)
    tail = output.get("totalBytes", 0) - output.get("omittedBytes", 0) - head
    return whole[:head], whole[len(whole) - tail :]


def uncertainty(run: Resource) -> str:
    truncated = condition(run, "Truncated")
    return f"the end of the output may be missing: {truncated['message']}" if truncated["status"] == "Unknown" else ""


class Cursor:
    """Yields Data and Gap frames from where the last source has stopped."""

    def __init__(self, api: Api, run: Resource, offsets: dict[int, int]) -> None:
        self._api, self._run, self._offsets = api, run, offsets
        self._caller, self._reconnects = secrets.token_hex(16), 0

    def _query(self) -> Query:
        query: dict[str, str | int] = {f"{STREAMS[stream]}Offset": offset for stream, offset in self._offsets.items()}
        return query if len(query) > 1 else query | {"stream": STREAMS[next(iter(self._offsets))]}

    def from_attachment(self) -> AsyncGenerator[Frame]:
        return self._resuming(self._attach)

    def from_log(self, follow: bool) -> AsyncGenerator[Frame]:
        return self._resuming(lambda: read_log(self._api, self._run, {**self._query(), "follow": str(follow).lower()}))

    def from_status(self, run: Resource) -> Iterator[Frame]:
        for stream, offset in self._offsets.items():
            output = run["status"].get(STREAMS[stream], {})
            head, tail = kept(output)
            tail_at = output.get("totalBytes", 0) - len(tail)
            yield Frame(Kind.DATA, stream, 0, head[offset:])
            yield Frame(Kind.GAP, stream, max(0, tail_at - max(offset, len(head))))
            yield Frame(Kind.DATA, stream, 0, tail[max(0, offset - tail_at) :])

    async def _resuming(self, connect: Callable[[], AsyncGenerator[Frame]]) -> AsyncGenerator[Frame]:
        attempts = Attempts(STREAM_PATIENCE)
        while True:
            try:
                async with aclosing(connect()) as frames:
                    async for frame in frames:
                        if frame.kind in (Kind.END, Kind.CAUGHT_UP):
                            return
                        if frame.kind in (Kind.DATA, Kind.GAP) and frame.stream in self._offsets:
                            attempts.reset()
                            self._offsets[frame.stream] += frame.number
                            yield frame
            except Error as error:
                await attempts.pause(error)

    async def _attach(self) -> AsyncGenerator[Frame]:
        query = {**self._query(), "caller": self._caller, "reconnects": self._reconnects, "output": "true"}
        attachment = await Attachment.open(self._api, self._run, query)
        self._reconnects += 1
        acknowledged = dict.fromkeys(self._offsets, 0)
        close = attachment.leave
        try:
            while True:
                for stream, offset in self._offsets.items():
                    if offset - acknowledged[stream] >= ACK_BYTES:
                        acknowledged[stream] = offset
                        await attachment.send(Kind.ACK, stream, offset)
                yield await attachment.receive()
        except Error:
            close = attachment.drop
            raise
        finally:
            close()
