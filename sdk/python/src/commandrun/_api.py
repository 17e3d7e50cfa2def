"""Requests to the API server, in one namespace."""

import asyncio
import json
import re
import weakref
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from http import HTTPStatus
from typing import cast

import aiohttp

from . import _proxy
from ._config import Config
from ._credentials import Credentials
from ._errors import ApiError, Error, NotInstalledError, UnreachableError, has_status
from ._resources import GROUP_VERSION, Json, Resource
from ._retry import retry
from ._tasks import spawn

REQUEST_TIMEOUT = 30.0
# Each request at once takes a connection, and with it a handshake.
MAX_SHORT_REQUESTS = 24
MAX_ERROR_BYTES = 1 << 20
STREAMS_GROUP = "streams.commandrun.dev"

type Query = Mapping[str, str | int]
type Body = bytes | AsyncIterable[bytes | memoryview] | None

_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError(f"{name!r:.80} is not a valid name: use lower-case letters, digits, '-' and '.'")
    return name


async def _never_repeat(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """Keep aiohttp from sending a PUT again by itself, which would append twice."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        if isinstance(error, aiohttp.ClientConnectorError):
            raise
        raise aiohttp.ClientConnectionError(str(error)) from error


class _Link:
    """The connections of one event loop. They are closed with it, or when the client is."""

    def __init__(self) -> None:
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=REQUEST_TIMEOUT),
            headers={"User-Agent": "commandrun-python", "Accept-Encoding": "identity"},
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=1 << 20,
            middlewares=[_never_repeat],
        )
        self.turns = asyncio.Semaphore(MAX_SHORT_REQUESTS)
        self.keeper = spawn(self._keep())

    async def _keep(self) -> None:
        async with self.session:
            await asyncio.Future[None]()


def _close_soon(links: dict[asyncio.AbstractEventLoop, _Link]) -> None:
    for loop, link in list(links.items()):
        if not loop.is_closed():
            loop.call_soon_threadsafe(link.keeper.cancel)


class Api:
    def __init__(self, config: Config, namespace: str) -> None:
        self.namespace = checked_name(namespace)
        server = config.cluster["server"].rstrip("/")
        self._server = server if "://" in server else f"https://{server}"
        self._server_name = config.cluster.get("tls-server-name")
        self._proxy = _proxy.choose(self._server, config.cluster.get("proxy-url"))
        self._credentials = Credentials(config)
        self._links: dict[asyncio.AbstractEventLoop, _Link] = {}
        # Until the first answer, a failure to connect means a wrong address.
        self._reached = False
        weakref.finalize(self, _close_soon, self._links).atexit = False

    def _link(self) -> _Link:
        loop, links = asyncio.get_running_loop(), self._links
        if loop not in links:
            links[loop] = _Link()
            links[loop].keeper.add_done_callback(lambda _: links.pop(loop))
        return links[loop]

    async def close(self) -> None:
        if link := self._links.get(asyncio.get_running_loop()):
            link.keeper.cancel()
            await asyncio.wait([link.keeper])

    def path(self, plural: str, name: str | None = None) -> str:
        collection = f"/apis/{GROUP_VERSION}/namespaces/{self.namespace}/{plural}"
        return collection if name is None else f"{collection}/{checked_name(name)}"

    def stream_path(self, plural: str, name: str, subresource: str) -> str:
        return f"/apis/{STREAMS_GROUP}/v1alpha1/namespaces/{self.namespace}/{plural}/{checked_name(name)}/{subresource}"

    @asynccontextmanager
    async def open(
        self, method: str, path: str, query: Query | None = None, body: Body = None, headers: Mapping[str, str] | None = None
    ) -> AsyncGenerator[aiohttp.ClientResponse]:
        """Make one attempt, and yield the answer if it is a success."""

        async def send() -> aiohttp.ClientResponse:
            identity = await self._credentials.current()
            response = await self._link().session.request(
                method,
                self._server + path,
                params=query,
                data=body,
                headers=[*identity.headers, *(headers or {}).items()],
                ssl=identity.tls,
                server_hostname=self._server_name,
                proxy=self._proxy,
                allow_redirects=False,
            )
            self._reached = True
            if response.status // 100 == 2:
                return response
            async with response:
                if response.status == HTTPStatus.UNAUTHORIZED:
                    identity.expires = 0
                raise _failure(path, response.status, await read_up_to(response, MAX_ERROR_BYTES))

        async with self._translating():
            async with await (send() if isinstance(body, AsyncIterable) else _again_if_unauthorized(send)) as response:
                yield response

    async def dial(self, path: str, query: Query) -> aiohttp.ClientWebSocketResponse:
        """Make one attempt at a WebSocket."""

        async def connect() -> aiohttp.ClientWebSocketResponse:
            identity = await self._credentials.current()
            try:
                return await self._link().session.ws_connect(
                    self._server + path,
                    params=query,
                    protocols=[f"v1.{STREAMS_GROUP}"],
                    headers=identity.headers,
                    ssl=identity.tls,
                    server_hostname=self._server_name,
                    proxy=self._proxy,
                    timeout=aiohttp.ClientWSTimeout(ws_close=1),
                )
            except aiohttp.WSServerHandshakeError as error:
                # aiohttp drops a refusal's text. The same request without the upgrade is refused in the same words.
                try:
                    await self.exchange("GET", path, query)
                except Error as refusal:
                    if isinstance(refusal, NotInstalledError) or has_status(refusal, HTTPStatus(error.status)):
                        raise refusal from None
                raise _failure(path, error.status, b"the WebSocket was refused") from None

        async with self._translating():
            return await _again_if_unauthorized(connect)

    @asynccontextmanager
    async def _translating(self) -> AsyncGenerator[None]:
        try:
            yield
        except aiohttp.ClientError as error:
            is_wrong = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError) and not self._reached
            is_lasting = is_wrong or isinstance(error, aiohttp.ClientSSLError | aiohttp.InvalidURL | aiohttp.ClientHttpProxyError)
            # The text of a response's error has its request's URL, and so a proxy's password.
            cause = f"{error.status} {error.message}" if isinstance(error, aiohttp.ClientResponseError) else str(error)
            raise UnreachableError(f"the API server {self._server}: {cause}", transient=not is_lasting) from None

    async def exchange(self, method: str, path: str, query: Query | None = None, body: Json = None) -> object:
        """Make one attempt at a short request with JSON both ways."""
        headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        encoded = None if body is None else json.dumps(body, ensure_ascii=False).encode()
        try:
            async with self._link().turns, asyncio.timeout(REQUEST_TIMEOUT), self.open(method, path, query, encoded, headers) as response:
                return json.loads(await response.read() or b"null")
        except TimeoutError:
            raise UnreachableError(f"the API server {self._server} has not answered for {REQUEST_TIMEOUT:.0f} s") from None

    async def call(self, method: str, path: str, query: Query | None = None, body: Json = None) -> object:
        """Make a short request that may be repeated."""
        return await retry(lambda: self.exchange(method, path, query, body))

    async def get(self, plural: str, name: str) -> Resource:
        return cast(Resource, await self.call("GET", self.path(plural, name)))

    async def find(self, plural: str, metadata: Mapping[str, object]) -> Resource | None:
        """Return an object as it is now, unless it is gone or another has its name."""
        try:
            found = await self.get(plural, str(metadata["name"]))
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return None
        return found if found["metadata"]["uid"] == metadata["uid"] else None

    async def delete(self, plural: str, metadata: Mapping[str, object]) -> None:
        """Delete an object unless it is gone, and never another with its name."""
        try:
            await self.call("DELETE", self.path(plural, str(metadata["name"])), body={"preconditions": {"uid": str(metadata["uid"])}})
        except ApiError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                raise

    def watch(self, plural: str, query: Query) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        return self.open("GET", self.path(plural), {**query, "watch": "true", "allowWatchBookmarks": "true"})


async def _again_if_unauthorized[T](attempt: Callable[[], Awaitable[T]]) -> T:
    """The refusal has marked the credentials as expired."""
    try:
        return await attempt()
    except ApiError as error:
        if error.status != HTTPStatus.UNAUTHORIZED:
            raise
    return await attempt()


async def read_up_to(response: aiohttp.ClientResponse, limit: int) -> bytes:
    try:
        return await response.content.readexactly(limit)
    except asyncio.IncompleteReadError as short:
        return short.partial


def _failure(path: str, status: int, body: bytes) -> Error:
    try:
        answer = json.loads(body)
        message, details = str(answer["message"]), answer.get("details") or {}
    except ValueError, KeyError, TypeError:
        message, details = f"{status}: {body.decode(errors='replace').strip():.200}", {}
    if status != HTTPStatus.NOT_FOUND or details.get("name"):
        return ApiError(message, status, from_streams=details.get("group") == STREAMS_GROUP)
    if path.startswith(f"/apis/{STREAMS_GROUP}/"):
        return NotInstalledError(f"the API {STREAMS_GROUP} is switched off, or the API server cannot reach it: kubectl cmdrun doctor says which")
    return NotInstalledError("CommandRun is not installed in this cluster")
