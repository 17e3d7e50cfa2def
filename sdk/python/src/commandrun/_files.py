"""The files of a workspace, and the artifacts of a run."""

import asyncio
import errno
import json
import os
import stat
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

import aiohttp

from ._api import Api, Query, read_up_to
from ._content import PIECE_BYTES, Content, as_bytes, pieces_of
from ._errors import ApiError, DeletedError, Error, has_status
from ._options import StrPath
from ._resources import WORKSPACES
from ._retry import REQUEST_PATIENCE, Attempts, retry
lazy from . import _tar

PAGE_ENTRIES = 10_000
# It has room for a page, and is all that a pod can make a caller hold unasked.
MAX_ANSWER_BYTES = 16 << 20

type FileType = Literal["file", "directory", "symlink", "special"]

_ERRNO_BY_STATUS = {403: errno.EACCES, 404: errno.ENOENT, 507: errno.ENOSPC}
_ERRNO_BY_TEXT = {os.strerror(code).lower(): code for code in (errno.EISDIR, errno.ENOTDIR, errno.ENOTEMPTY, errno.EEXIST, errno.ELOOP)}


class _Entry(TypedDict):
    name: str
    type: FileType
    size: int
    mode: int
    modified: str
    target: NotRequired[str]


@dataclass(frozen=True)
class FileInfo:
    name: str
    type: FileType
    size: int
    mode: int
    modified: datetime
    target: str | None
    """Where a symlink points."""


def _info(entry: _Entry) -> FileInfo:
    return FileInfo(entry["name"], entry["type"], entry["size"], entry["mode"], datetime.fromisoformat(entry["modified"]), entry.get("target"))


class AsyncArtifacts:
    """Files that can only be read. A file's own failures are OSErrors, such as FileNotFoundError."""

    def __init__(self, api: Api, plural: str, name: str, run_as: str | int | None = None) -> None:
        self._api, self._plural, self._name = api, plural, name
        self._user: Query = {} if run_as is None else {"runAs": run_as}

    async def read(self, path: StrPath) -> bytes:
        async def attempt() -> bytes:
            async with self._open("GET", "", path) as response:
                return await response.read()

        return await retry(attempt)

    async def read_text(self, path: StrPath, encoding: str = "utf-8") -> str:
        """Return a file's text, with its line ends as they are."""
        return (await self.read(path)).decode(encoding)

    async def stat(self, path: StrPath) -> FileInfo:
        return _info(json.loads(await self._ask("/stat", path)))

    async def exists(self, path: StrPath) -> bool:
        try:
            await self.stat(path)
        except FileNotFoundError, NotADirectoryError:
            return False
        return True

    async def download(self, path: StrPath, local: StrPath) -> list[str]:
        """Copy a file or a directory so that it becomes `local`. Return notices of what was left out or changed meanwhile."""
        info, loop = await self.stat(path), asyncio.get_running_loop()

        async def attempt() -> list[str]:
            async with self._open("GET", "/tar" if info.type == "directory" else "", path) as response:

                def read(count: int) -> bytes:
                    return asyncio.run_coroutine_threadsafe(response.content.read(count), loop).result()

                if info.type == "directory":
                    return await asyncio.to_thread(_tar.unpack, read, Path(local), info.mode)
                await asyncio.to_thread(_tar.save, read, Path(local), info.mode, info.modified.timestamp())
                return []

        return await retry(attempt)

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        endpoint: str,
        path: StrPath,
        query: Query | None = None,
        body: bytes | AsyncGenerator[memoryview] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> AsyncGenerator[aiohttp.ClientResponse]:
        address = self._api.stream_path(self._plural, self._name, f"proxy/files{endpoint}")
        try:
            async with self._api.open(method, address, {"path": os.fspath(path), **self._user, **(query or {})}, body, headers) as response:
                yield response
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND and not error.from_streams:
                raise DeletedError(str(error)) from None
            cause = str(error).rpartition(": ")[2]
            if error.from_streams and (code := _ERRNO_BY_TEXT.get(cause) or _ERRNO_BY_STATUS.get(error.status)):
                raise OSError(code, cause, os.fspath(path)) from None
            raise

    async def _ask(self, endpoint: str, path: StrPath, query: Query | None = None) -> bytes:
        async def attempt() -> bytes:
            async with self._open("GET", endpoint, path, query) as response:
                return await read_up_to(response, MAX_ANSWER_BYTES)

        return await retry(attempt)


class AsyncFiles(AsyncArtifacts):
    """A relative path starts where commands do, and ~ is the home. Each call waits for the workspace's pod."""

    def as_user(self, user: str | int | None) -> AsyncFiles:
        """Return the same files for another user, where a run could have that run_as."""
        return AsyncFiles(self._api, WORKSPACES, self._name, user)

    async def read_range(self, path: StrPath, offset: int, length: int) -> bytes:
        """Return up to `length` bytes from `offset`: fewer only at the file's end."""
        if offset < 0 or length < 1:
            raise ValueError(f"cannot read {length} bytes from offset {offset}")

        async def attempt() -> bytes:
            async with self._open("GET", "", path, headers={"Range": f"bytes={offset}-{offset + length - 1}"}) as response:
                return await read_up_to(response, length)

        try:
            return await retry(attempt)
        except ApiError as error:
            if error.status != HTTPStatus.RANGE_NOT_SATISFIABLE:
                raise
            return b""

    async def write(self, path: StrPath, content: Content, *, mode: int | None = None) -> None:
        """Replace a file atomically, and make missing directories. Without a mode, an existing file keeps its own."""
        await self._put("", path, _mode(mode), content, is_idempotent=True)

    async def append(self, path: StrPath, content: Content) -> None:
        await self._put("/append", path, {}, content)

    async def mkdir(self, path: StrPath, *, mode: int | None = None) -> None:
        """Make a directory with its parents, unless it exists."""
        await self._put("/mkdir", path, _mode(mode), is_idempotent=True)

    async def move(self, path: StrPath, to: StrPath) -> None:
        await self._put("/move", path, {"to": os.fspath(to)})

    async def remove(self, path: StrPath, *, recursive: bool = False) -> None:
        await self._put("/remove", path, {"recursive": "true"} if recursive else {})

    async def upload(self, local: StrPath, path: StrPath) -> list[str]:
        """Copy a local file or directory so that it becomes `path`. Return notices of what was left out or changed meanwhile."""
        info, notices = os.stat(local), list[str]()
        query = {**_mode(info.st_mode & 0o777), "modified": datetime.fromtimestamp(info.st_mtime, UTC).isoformat()}
        if stat.S_ISDIR(info.st_mode):
            await self._put("/tar", path, query, _tar.pack(Path(local), notices))
            return notices
        with await asyncio.to_thread(Path(local).open, "rb") as file:
            await self._put("", path, query | {"sparse": str(_tar.is_sparse(info)).lower()}, file)
        return notices

    async def list(self, path: StrPath = ".") -> list[FileInfo]:
        """Return a directory's entries, sorted by name."""
        entries: list[FileInfo] = []
        while True:
            page = json.loads(await self._ask("/list", path, {"limit": PAGE_ENTRIES, "offset": len(entries)}))
            entries += map(_info, page["entries"] or ())
            if len(entries) >= page["total"] or not page["entries"]:
                return entries

    async def _put(self, endpoint: str, path: StrPath, query: Query, content: Content = b"", is_idempotent: bool = False) -> None:
        whole = as_bytes(content) if isinstance(content, str | bytes | bytearray | memoryview) else None
        attempts, failures = Attempts(REQUEST_PATIENCE), list[Exception]()

        async def pieces() -> AsyncGenerator[memoryview]:
            try:
                async with aclosing(pieces_of(content if whole is None else whole)) as source:
                    async for piece in source:
                        yield piece
            except Exception as error:
                failures.append(error)
                raise

        while True:
            try:
                async with self._open(
                    "PUT", endpoint, path, query, whole if whole is not None and len(whole) <= PIECE_BYTES else pieces()
                ) as response:
                    await read_up_to(response, MAX_ANSWER_BYTES)
                    return
            except Error as error:
                if failures:
                    raise failures[0] from None
                if whole is None or not (is_idempotent or has_status(error, HTTPStatus.TOO_MANY_REQUESTS)):
                    raise
                await attempts.pause(error)


def _mode(mode: int | None) -> Query:
    if mode is not None and not 0 <= mode <= 0o777:
        raise ValueError(f"the mode {mode} is out of range: write it in octal, as in 0o755")
    return {} if mode is None else {"mode": f"{mode:o}"}
