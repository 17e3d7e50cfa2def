"""A sandbox backend for deepagents: `create_deep_agent(backend=CommandRunSandbox(workspace))`."""

import asyncio
import posixpath
from collections.abc import Awaitable, Callable, Iterable

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse, ReadResult, WriteResult
from deepagents.backends.sandbox import BaseSandbox

from ._background import block_on, delegate
from ._errors import ApiError
from ._oversize import run_any_size
from ._sync import Workspace
from ._workspace import AsyncWorkspace

__all__ = ["CommandRunSandbox"]

_MAX_TIMEOUT = 7 * 24 * 3600
_TRANSFERS_AT_ONCE = 8
_FILE_ERRORS: dict[type[Exception], str] = {
    FileNotFoundError: "file_not_found",
    PermissionError: "permission_denied",
    IsADirectoryError: "is_directory",
    NotADirectoryError: "invalid_path",
}


class CommandRunSandbox(BaseSandbox):
    """Gives an agent a workspace, whose image needs python3 for the framework's file tools.

    Unless `overwrite` is set, `write` replaces only a file that the agent has read.
    """

    def __init__(self, workspace: Workspace | AsyncWorkspace, *, timeout: int = 1800, overwrite: bool = False) -> None:
        self._workspace = workspace.aio if isinstance(workspace, Workspace) else workspace
        self._timeout, self._overwrite = timeout, overwrite
        self._seen: set[str] = set()

    @property
    def id(self) -> str:
        return self._workspace.name

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return block_on(self._execute(command, timeout))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return await delegate(self._execute(command, timeout))

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return block_on(self._upload_all(files))

    async def aupload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return await delegate(self._upload_all(files))

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return block_on(_each(self._download, paths))

    async def adownload_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return await delegate(_each(self._download, paths))

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        return self._note_read(file_path, super().read(file_path, offset, limit))

    async def aread(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        return self._note_read(file_path, await super().aread(file_path, offset, limit))

    def write(self, file_path: str, content: str) -> WriteResult:
        return block_on(self._write(file_path, content))

    async def awrite(self, file_path: str, content: str) -> WriteResult:
        return await delegate(self._write(file_path, content))

    def _note_read(self, path: str, result: ReadResult) -> ReadResult:
        if not result.error:
            self._seen.add(posixpath.normpath(path))
        return result

    async def _execute(self, command: str, timeout: int | None) -> ExecuteResponse:
        # The framework's 0 stands for no timeout.
        seconds = min((self._timeout if timeout is None else timeout) or _MAX_TIMEOUT, _MAX_TIMEOUT)
        result = await run_any_size(self._workspace, command or ":", timeout=seconds, merge_stderr=True)
        # The framework parses what its own commands print, so one that has succeeded gets no remark.
        remarks = [] if result.ok else [*([] if result.verdict == "NonZeroExit" else [result.message]), *result.notices]
        output = "\n".join([result.stdout, *(f"[{remark}]" for remark in remarks)])
        return ExecuteResponse(output=output, exit_code=1 if result.exit_code is None else result.exit_code, truncated=result.truncated)

    async def _write(self, path: str, content: str) -> WriteResult:
        files = self._workspace.files
        try:
            if not self._overwrite and posixpath.normpath(path) not in self._seen and await files.exists(path):
                return WriteResult(error=f"File '{path}' already exists: read it before you replace it, or edit it")
            await files.write(path, content)
        except (OSError, ApiError) as error:
            return WriteResult(error=f"Failed to write file '{path}': {error}")
        return WriteResult(path=path)

    async def _upload_all(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        # Of two with one path, the later wins.
        responses = {response.path: response for response in await _each(self._upload, dict(files).items())}
        return [responses[path] for path, _ in files]

    async def _upload(self, file: tuple[str, bytes]) -> FileUploadResponse:
        path, content = file
        try:
            await self._workspace.files.write(_absolute(path), content)
        except (OSError, ApiError) as error:
            return FileUploadResponse(path=path, error=_code_of(error))
        return FileUploadResponse(path=path, error=None)

    async def _download(self, path: str) -> FileDownloadResponse:
        try:
            content = await self._workspace.files.read(_absolute(path))
        except (OSError, ApiError) as error:
            return FileDownloadResponse(path=path, content=None, error=_code_of(error))
        self._seen.add(posixpath.normpath(path))
        return FileDownloadResponse(path=path, content=content, error=None)


def _absolute(path: str) -> str:
    if not posixpath.isabs(path):
        raise NotADirectoryError(path)
    return path


def _code_of(error: Exception) -> str:
    return _FILE_ERRORS.get(type(error), str(error))


async def _each[T, R](transfer: Callable[[T], Awaitable[R]], items: Iterable[T]) -> list[R]:
    turns = asyncio.Semaphore(_TRANSFERS_AT_ONCE)

    async def in_turn(item: T) -> R:
        async with turns:
            return await transfer(item)

    return await asyncio.gather(*map(in_turn, items))
