"""Turns whatever a caller has to send into pieces of bytes."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Iterable
from typing import IO

PIECE_BYTES = 1 << 20

type Data = str | bytes | bytearray | memoryview
type Content = Data | IO[bytes] | IO[str] | Iterable[Data] | AsyncIterable[Data]


def as_bytes(data: Data) -> bytes:
    if not isinstance(data, str | bytes | bytearray | memoryview):
        raise TypeError(f"expected text or bytes, not {type(data).__name__}")
    return data.encode() if isinstance(data, str) else bytes(data)


async def pieces_of(content: Content) -> AsyncGenerator[memoryview]:
    """Read a file or an iterator in a thread, since it may block."""
    if isinstance(content, str | bytes | bytearray | memoryview):
        whole = memoryview(as_bytes(content))
        for start in range(0, len(whole), PIECE_BYTES):
            yield whole[start : start + PIECE_BYTES]
    elif isinstance(content, AsyncIterable):
        async for data in content:
            yield memoryview(as_bytes(data))
    elif hasattr(content, "read"):
        # read1 returns what a pipe has, without waiting for the rest.
        read = getattr(content, "read1", content.read)
        while data := await asyncio.to_thread(read, PIECE_BYTES):
            yield memoryview(as_bytes(data))
    else:
        source = map(as_bytes, content)
        while (piece := await asyncio.to_thread(next, source, None)) is not None:
            yield memoryview(piece)
