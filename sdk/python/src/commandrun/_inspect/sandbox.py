"""One workspace for each sample."""

import asyncio
import errno
import functools
import logging
import shlex
from collections.abc import Awaitable
from contextlib import suppress
from http import HTTPStatus
from typing import Literal, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)

from .._background import delegate
from .._client import AsyncClient
from .._errors import ApiError, Error
from .._oversize import run_any_size
from .._result import Result
from .._workspace import AsyncWorkspace
from .config import load

LABEL = "commandrun.dev/inspect"
MAX_TIMEOUT = 7 * 24 * 3600
NOT_EXECUTABLE = 126

_log = logging.getLogger(__name__)
# The sandboxes that no sample has deleted yet, with their configurations.
_alive: dict[AsyncWorkspace, SandboxEnvironmentConfigType | None] = {}


@functools.cache
def _client(namespace: str | None) -> AsyncClient:
    return AsyncClient(namespace)


@sandboxenv(name="commandrun")
class CommandRunSandboxEnvironment(SandboxEnvironment):
    def __init__(self, workspace: AsyncWorkspace) -> None:
        super().__init__()
        self._workspace = workspace

    @classmethod
    def config_files(cls) -> list[str]:
        # A Dockerfile is listed so that it is refused, not passed over.
        return ["commandrun.yaml", "compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml", "Dockerfile"]

    @classmethod
    def default_concurrency(cls) -> int:
        return 64

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        wanted = load(config, metadata)

        async def create() -> AsyncWorkspace:
            workspace = await _client(wanted.namespace).workspace(spec=wanted.spec, labels={**wanted.labels, LABEL: "true"}, keep_runs=False)
            _alive[workspace] = config
            return workspace

        return {wanted.name: cls(await delegate(create()))}

    @classmethod
    async def sample_cleanup(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, environments: dict[str, SandboxEnvironment], interrupted: bool
    ) -> None:
        await delegate(_delete([environment.as_type(cls)._workspace for environment in environments.values()]))

    @classmethod
    async def task_cleanup(cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool) -> None:
        left = [workspace for workspace, its_config in list(_alive.items()) if its_config == config]
        if cleanup:
            return await delegate(_delete(left))
        for workspace in left:
            del _alive[workspace]
            print(f"Kept the workspace {workspace.name} in {workspace.namespace}. To delete it: inspect sandbox cleanup commandrun {workspace.name}")

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        client = _client(None)
        found = [workspace async for workspace in client.workspaces(LABEL) if id in (None, workspace.name)]
        if id and not found:
            raise Error(f"the namespace {client.namespace} has no sandbox of Inspect's named {id}")
        await _delete(found)
        print(f"Deleted {len(found)} workspaces in {client.namespace}.")

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        limit, seconds = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE, min(timeout or MAX_TIMEOUT, MAX_TIMEOUT)
        work = run_any_size(self._workspace, cmd, input=input or None, cwd=cwd, env=env, run_as=user, timeout=seconds, max_output_bytes=limit)
        return _exec_result(await _in_sandbox(work, user), user)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        await _in_sandbox(self._workspace.files.as_user(user).write(file, contents), user)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        content = await _in_sandbox(self._workspace.files.as_user(user).read_range(file, 0, limit + 1), user)
        if len(content) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return content.decode() if text else content

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        place = ["--namespace", self._workspace.namespace, "--workspace", self._workspace.name, *(["--run-as", user] if user else [])]
        return SandboxConnection(type="commandrun", command=shlex.join(["kubectl", "cmdrun", "run", *place, "-t", "--", "sh", "-l"]))


async def _delete(workspaces: list[AsyncWorkspace]) -> None:
    await asyncio.gather(*(workspace.delete() for workspace in workspaces))
    for workspace in workspaces:
        with suppress(KeyError):
            del _alive[workspace]


async def _in_sandbox[T](work: Awaitable[T], user: str | None) -> T:
    try:
        return await delegate(work)
    except Error as error:
        if user is not None and not error.transient and "runAs" in str(error):
            raise SandboxUserUnsupportedError(str(error)) from error
        # What the model has asked for is at fault, so it should hear why.
        if isinstance(error, ApiError) and error.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_CONTENT):
            raise ValueError(str(error)) from error
        raise SandboxUnavailableError(str(error)) from error


def _exec_result(result: Result, user: str | None) -> ExecResult[str]:
    for notice in result.notices:
        _log.warning("run %s: %s", result.name, notice)
    if result.timed_out:
        raise SandboxTimeoutError(result.message, result.stdout + result.stderr, reason="command")
    if result.verdict == "StartFailed":
        if result.exit_code == NOT_EXECUTABLE:
            raise PermissionError(errno.EACCES, result.message)
        if result.exit_code is not None or result.message.startswith("the working directory"):
            return ExecResult(success=False, returncode=result.exit_code or 1, stdout="", stderr=result.message)
        if user is not None and "runAs" in result.message:
            raise SandboxUserUnsupportedError(result.message)
    if result.verdict in ("StartFailed", "Lost"):
        raise SandboxUnavailableError(result.message)
    if result.truncated and len(result.stdout_bytes) + len(result.stderr_bytes) > SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE:
        raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR, result.stdout + result.stderr)
    remark = "" if result.verdict in ("Completed", "NonZeroExit", "Signaled") else f"\n{result.message}"
    return ExecResult(
        success=result.ok, returncode=1 if result.exit_code is None else result.exit_code, stdout=result.stdout, stderr=result.stderr + remark
    )
