"""The frames of logs and attachments, and the two ways in which they arrive."""

import asyncio
import struct
from collections.abc import AsyncGenerator
from contextlib import suppress
from enum import IntEnum
from typing import NamedTuple, Self

import aiohttp

from ._api import Api, Query
from ._errors import Error, UnreachableError
from ._resources import RUNS, Resource
from ._tasks import spawn

HEADER = struct.Struct(">BBQ")
STDIN, STDOUT, STDERR = 0, 1, 2
MAX_DATA_BYTES = 256 << 10
HEARTBEAT_INTERVAL, LONGEST_SILENCE = 10.0, 40.0
# Twice what an agent may send ahead. It is all that a pod can make a caller hold.
MAX_UNREAD_BYTES = 24 << 20


class Kind(IntEnum):
    DATA = 1
    GAP = 2
    END = 3
    CAUGHT_UP = 4
    HEARTBEAT = 5
    ACK = 7
    ROOM = 8
    FAILURE = 11


class Frame(NamedTuple):
    kind: int
    stream: int
    number: int
    data: bytes = b""


async def read_log(api: Api, run: Resource, query: Query) -> AsyncGenerator[Frame]:
    """Yield the frames of one request, with long data in pieces, until the caller stops at the last."""
    metadata = run["metadata"]
    async with api.open("GET", api.stream_path(RUNS, metadata["name"], "log"), {**query, "uid": metadata["uid"]}) as response:

        async def read(count: int) -> bytes:
            try:
                async with asyncio.timeout(LONGEST_SILENCE):
                    return await response.content.readexactly(count)
            except asyncio.IncompleteReadError, TimeoutError:
                raise UnreachableError("the log broke off") from None

        while True:
            frame = Frame(*HEADER.unpack(await read(HEADER.size)))
            if frame.kind != Kind.DATA:
                yield frame
                continue
            for done in range(0, frame.number, MAX_DATA_BYTES):
                data = await read(min(MAX_DATA_BYTES, frame.number - done))
                yield Frame(Kind.DATA, frame.stream, len(data), data)


class Attachment:
    """One connection to a run. It stays alive, and keeps reading, however slow its user is."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket = socket
        self._inbox = asyncio.Queue[Frame]()
        self._unread = 0
        self._failure: Error = UnreachableError("the attachment broke off")
        self._tasks = spawn(self._read()), spawn(self._beat())

    @classmethod
    async def open(cls, api: Api, run: Resource, query: Query) -> Self:
        metadata = run["metadata"]
        return cls(await api.dial(api.stream_path(RUNS, metadata["name"], "attach"), {**query, "uid": metadata["uid"]}))

    async def send(self, kind: Kind, stream: int = STDIN, number: int = 0, data: bytes | memoryview = b"") -> None:
        # The agent's reason is still to be read, so it is receive that tells of a failure.
        with suppress(aiohttp.ClientError, ConnectionError):
            await self._socket.send_bytes(HEADER.pack(kind, stream, number) + data)

    async def receive(self) -> Frame:
        try:
            frame = await self._inbox.get()
        except asyncio.QueueShutDown:
            raise self._failure from None
        self._unread -= len(frame.data) or 1
        if frame.kind == Kind.FAILURE:
            raise Error(frame.data.decode(errors="replace"))
        return frame

    def leave(self) -> None:
        """Tell the agent not to wait for another connection."""
        for task in self._tasks:
            task.cancel()
        spawn(self._socket.close())

    def drop(self) -> None:
        """Close a connection that will be made again."""
        for task in self._tasks:
            task.cancel()
        spawn(self._socket.close(code=aiohttp.WSCloseCode.SERVICE_RESTART))

    async def _read(self) -> None:
        try:
            while (message := await self._socket.receive(LONGEST_SILENCE)).type == aiohttp.WSMsgType.BINARY:
                kind, stream, number = HEADER.unpack_from(message.data)
                if kind != Kind.HEARTBEAT:
                    self._inbox.put_nowait(frame := Frame(kind, stream, number, message.data[HEADER.size :]))
                    self._unread += len(frame.data) or 1
                if self._unread > MAX_UNREAD_BYTES:
                    self._failure = Error("the pod has sent more than it may")
                    return
        finally:
            self._inbox.shutdown()

    async def _beat(self) -> None:
        while not self._socket.closed:
            await asyncio.sleep(HEARTBEAT_INTERVAL)
            await self.send(Kind.HEARTBEAT)
