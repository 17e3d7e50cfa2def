"""Feeds a running command, through any number of connections."""

import asyncio
import errno
from http import HTTPStatus

from ._api import Api
from ._errors import Error, has_status
from ._frames import MAX_DATA_BYTES, STDIN, Attachment, Kind
from ._resources import Resource
from ._retry import STREAM_PATIENCE, Attempts

# The caller of every write, in any language, so that each goes on where the last has stopped.
ANY_WRITER = "send-input"


class Input:
    def __init__(self, api: Api, run: Resource, caller: str) -> None:
        self._api, self._run, self._caller = api, run, caller
        self._attachment: Attachment | None = None
        self._reconnects = 0
        self._turn = asyncio.Lock()
        # The offsets up to which input has been sent, has been acknowledged, and may be sent.
        self._sent = self._acknowledged = self._room = 0

    async def send(self, data: memoryview, end: bool = False) -> None:
        """Return once the agent has all of data. After a lost connection it is sent only what it lacks."""
        attempts, start = Attempts(STREAM_PATIENCE), None
        async with self._turn:
            while True:
                try:
                    attachment = self._attachment or await self._connect()
                    start = self._sent if start is None else start
                    if not start <= self._sent <= start + len(data):
                        raise Error("another caller has written to the command meanwhile")
                    return await self._send(attachment, data[self._sent - start :], end, attempts)
                except Error as error:
                    if has_status(error, HTTPStatus.GONE):
                        raise self._ended() from None
                    if self._attachment:
                        self._attachment.drop()
                        self._attachment = None
                    await attempts.pause(error)

    def leave(self) -> None:
        if self._attachment:
            self._attachment.leave()
            self._attachment = None

    def _ended(self) -> BrokenPipeError:
        self.leave()
        return BrokenPipeError(errno.EPIPE, f"run {self._run['metadata']['name']} has ended, and takes no more input")

    async def _connect(self) -> Attachment:
        self._attachment = await Attachment.open(self._api, self._run, {"caller": self._caller, "input": "true", "reconnects": self._reconnects})
        self._reconnects += 1
        self._sent = self._acknowledged = self._room = (await self._attachment.receive()).number
        return self._attachment

    async def _send(self, attachment: Attachment, rest: memoryview, end: bool, attempts: Attempts) -> None:
        while rest:
            if (count := min(len(rest), self._room - self._sent, MAX_DATA_BYTES)) > 0:
                self._sent += count
                await attachment.send(Kind.DATA, STDIN, count, rest[:count])
                rest = rest[count:]
            else:
                await self._hear(attachment)
                attempts.reset()
        if end:
            await attachment.send(Kind.END, STDIN, self._sent)
        await attachment.send(Kind.ACK)
        while await self._hear(attachment) != Kind.ACK or self._acknowledged < self._sent:
            pass

    async def _hear(self, attachment: Attachment) -> int:
        frame = await attachment.receive()
        match frame.kind:
            case Kind.ROOM:
                self._room = frame.number
            case Kind.ACK:
                self._acknowledged = frame.number
            case Kind.END:
                raise self._ended()
        return frame.kind
