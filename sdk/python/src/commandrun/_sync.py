"""The sync form. Each method waits for the async one of the same name."""

import functools
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import Concatenate, Self

from ._background import block_on, iterate
from ._client import AsyncClient
from ._files import AsyncArtifacts, AsyncFiles
from ._options import StrPath
from ._run import AsyncRun
from ._workspace import AsyncWorkspace


class _Facade[A]:
    def __init__(self, inner: A) -> None:
        self._inner = inner

    def __repr__(self) -> str:
        return repr(self._inner)

    @property
    def aio(self) -> A:
        """The async form of this object."""
        return self._inner


def _same[T](value: T) -> T:
    return value


def _converting[A, **P, R, S](
    method: Callable[Concatenate[A, P], Awaitable[R]], convert: Callable[[R], S]
) -> Callable[Concatenate[_Facade[A], P], S]:
    @functools.wraps(method)
    def call(self: _Facade[A], /, *args: P.args, **kwargs: P.kwargs) -> S:
        return convert(block_on(method(self.aio, *args, **kwargs)))

    return call


def _blocking[A, **P, R](method: Callable[Concatenate[A, P], Awaitable[R]]) -> Callable[Concatenate[_Facade[A], P], R]:
    return _converting(method, _same)


def _iterating[A, **P, R, S](
    method: Callable[Concatenate[A, P], AsyncGenerator[R]], convert: Callable[[R], S]
) -> Callable[Concatenate[_Facade[A], P], Generator[S]]:
    @functools.wraps(method)
    def call(self: _Facade[A], /, *args: P.args, **kwargs: P.kwargs) -> Generator[S]:
        for item in iterate(method(self.aio, *args, **kwargs)):
            yield convert(item)

    return call


class _Readable[A: AsyncArtifacts](_Facade[A]):
    read = _blocking(AsyncArtifacts.read)
    read_text = _blocking(AsyncArtifacts.read_text)
    stat = _blocking(AsyncArtifacts.stat)
    exists = _blocking(AsyncArtifacts.exists)
    download = _blocking(AsyncArtifacts.download)


class Artifacts(_Readable[AsyncArtifacts]):
    __doc__ = AsyncArtifacts.__doc__


class Files(_Readable[AsyncFiles]):
    __doc__ = AsyncFiles.__doc__
    read_range = _blocking(AsyncFiles.read_range)
    write = _blocking(AsyncFiles.write)
    append = _blocking(AsyncFiles.append)
    mkdir = _blocking(AsyncFiles.mkdir)
    move = _blocking(AsyncFiles.move)
    remove = _blocking(AsyncFiles.remove)
    upload = _blocking(AsyncFiles.upload)
    list = _blocking(AsyncFiles.list)

    def as_user(self, user: str | int | None) -> Files:
        return Files(self.aio.as_user(user))


class Run(_Facade[AsyncRun]):
    __doc__ = AsyncRun.__doc__
    verdict = _blocking(AsyncRun.verdict)
    wait = _blocking(AsyncRun.wait)
    output = _iterating(AsyncRun.output, _same)
    write = _blocking(AsyncRun.write)
    close_input = _blocking(AsyncRun.close_input)
    signal = _blocking(AsyncRun.signal)
    processes = _blocking(AsyncRun.processes)
    cancel = _blocking(AsyncRun.cancel)
    delete = _blocking(AsyncRun.delete)

    @property
    def name(self) -> str:
        return self.aio.name

    @property
    def artifacts(self) -> Artifacts:
        return Artifacts(self.aio.artifacts)


def _workspace(inner: AsyncWorkspace) -> Workspace:
    return Workspace(inner)


class Workspace(_Facade[AsyncWorkspace]):
    __doc__ = AsyncWorkspace.__doc__
    run = _blocking(AsyncWorkspace.run)
    start = _converting(AsyncWorkspace.start, Run)
    clone = _converting(AsyncWorkspace.clone, _workspace)
    delete = _blocking(AsyncWorkspace.delete)
    __exit__ = _blocking(AsyncWorkspace.__aexit__)

    def __enter__(self) -> Self:
        return self

    @property
    def name(self) -> str:
        return self.aio.name

    @property
    def namespace(self) -> str:
        return self.aio.namespace

    @property
    def message(self) -> str:
        return self.aio.message

    @property
    def files(self) -> Files:
        return Files(self.aio.files)


class Client(_Facade[AsyncClient]):
    __doc__ = AsyncClient.__doc__
    workspace = _converting(AsyncClient.workspace, Workspace)
    run = _blocking(AsyncClient.run)
    start = _converting(AsyncClient.start, Run)
    get_run = _converting(AsyncClient.get_run, Run)
    runs = _iterating(AsyncClient.runs, Run)
    workspaces = _iterating(AsyncClient.workspaces, Workspace)
    user = _blocking(AsyncClient.user)
    close = _blocking(AsyncClient.close)

    def __init__(self, namespace: str | None = None, *, kubeconfig: StrPath | None = None, context: str | None = None) -> None:
        super().__init__(AsyncClient(namespace, kubeconfig=kubeconfig, context=context))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def namespace(self) -> str:
        return self.aio.namespace
