"""A pod that many runs share."""

import asyncio
from collections.abc import Coroutine, Generator
from contextlib import aclosing
from typing import Self, Unpack, cast

from ._cluster import Cluster, new_name
from ._errors import DeletedError, NameTakenError, WorkspaceError
from ._files import AsyncFiles
from ._options import Command, RunInPodOptions, RunOptions, StartInPodOptions, StartOptions, WorkspaceOptions, check_names, workspace_spec
from ._resources import WORKSPACES, Page, Resource, condition
from ._result import Result
from ._retry import WATCH_PATIENCE, retry
from ._run import AsyncRun
from ._start import Starter
from ._tasks import clean_up, spawn
from ._watch import events

DEFAULT_START_TIMEOUT = 300
# What removes the workspace of a program that was killed.
ABANDONED_AFTER = 24 * 3600
_CHANGEABLE = ("suspendAfterIdleSeconds", "deleteAfterIdleSeconds")


class AsyncWorkspace:
    """A pod in which files and background processes last. One that was given no name is deleted at the end of `with`."""

    def __init__(self, cluster: Cluster, workspace: Resource, is_temporary: bool, keep_runs: bool) -> None:
        self._cluster, self._latest, self._is_temporary = cluster, workspace, is_temporary
        self._starter = Starter(cluster, workspace["metadata"], keep_runs)
        self.files = AsyncFiles(cluster.api, WORKSPACES, self.name)

    def __repr__(self) -> str:
        return f"<workspace {self.name}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _kind: object, cause: BaseException | None, _traceback: object) -> None:
        if self._is_temporary:
            await (clean_up(self.delete(), cause, f"the workspace {self.name} was not deleted") if cause else self.delete())

    @property
    def name(self) -> str:
        return self._latest["metadata"]["name"]

    @property
    def namespace(self) -> str:
        return self._cluster.api.namespace

    @property
    def message(self) -> str:
        """What its manager had to say when it became ready, such as what a clone has left out."""
        return condition(self._latest, "Ready")["message"]

    async def run(self, command: Command, **options: Unpack[RunOptions]) -> Result:
        """Run a command to its end. If the call is canceled, so is the command, unless it has a name."""
        check_names(options, RunOptions.__optional_keys__)
        return await self._starter.run(command, cast(RunInPodOptions, options))

    async def start(self, command: Command, **options: Unpack[StartOptions]) -> AsyncRun:
        """Start a command, and return without waiting for it."""
        check_names(options, StartOptions.__optional_keys__)
        return await self._starter.start(command, cast(StartInPodOptions, options))

    def clone(self, name: str | None = None, **options: Unpack[WorkspaceOptions]) -> Opening:
        """Return a new workspace with a copy of this one's kept files, and its settings where none are given."""
        options["spec"] = {**(options.get("spec") or {}), "cloneFrom": self.name}
        return Opening(open_workspace(self._cluster, name, options))

    async def delete(self) -> None:
        """Delete the workspace with its files, and end its runs."""
        await self._cluster.api.delete(WORKSPACES, self._latest["metadata"])

    async def _settle(self, timeout: float) -> None:
        try:
            async with asyncio.timeout(timeout):
                await retry(self._follow_while_pending, WATCH_PATIENCE)
        except TimeoutError:
            cause = self.message or "no manager has seen it; kubectl cmdrun doctor may say why"
            raise WorkspaceError(f"the workspace {self.name} is not ready after {timeout:g} s: {cause}") from None
        if (reason := condition(self._latest, "Ready")["reason"]) not in ("Ready", "Suspended"):
            raise WorkspaceError(f"the workspace {self.name} is {reason}: {self.message}")

    async def _follow_while_pending(self) -> None:
        if condition(self._latest, "Ready")["reason"] != "Pending":
            return
        api, query = self._cluster.api, {"fieldSelector": f"metadata.name={self.name}"}
        # Unlike the object's own version, a list's is never too old to watch from.
        page = cast(Page, await api.call("GET", api.path(WORKSPACES), query))
        if self._is_settled(next(iter(page["items"]), None)):
            return
        async with aclosing(events(api, WORKSPACES, query | {"resourceVersion": page["metadata"]["resourceVersion"]})) as changes:
            async for kind, workspace in changes:
                if kind != "BOOKMARK" and self._is_settled(None if kind == "DELETED" else workspace):
                    return

    def _is_settled(self, workspace: Resource | None) -> bool:
        if not workspace or workspace["metadata"]["uid"] != self._latest["metadata"]["uid"]:
            raise DeletedError(f"the workspace {self.name} was deleted before it became ready")
        self._latest = workspace
        return condition(workspace, "Ready")["reason"] != "Pending"


async def open_workspace(cluster: Cluster, name: str | None, options: WorkspaceOptions) -> AsyncWorkspace:
    check_names(options, WorkspaceOptions.__optional_keys__)
    spec = workspace_spec(options)
    if not name and not spec:
        raise TypeError("give a new workspace an image, a template, a workload or a pool; or name one that exists")
    if not name and "storage" not in spec:
        spec.setdefault("deleteAfterIdleSeconds", ABANDONED_AFTER)

    async def provide() -> AsyncWorkspace:
        if name and not spec:
            found = await cluster.api.get(WORKSPACES, name)
        else:
            found = await cluster.create(WORKSPACES, {"name": name or new_name("workspace-")}, options.get("labels"), spec)
        if "deletionTimestamp" in found["metadata"]:
            raise DeletedError(f"the workspace {name} is being deleted")
        if name and (differing := [field for field in spec if field not in _CHANGEABLE and found["spec"].get(field) != spec[field]]):
            raise NameTakenError(f"a workspace named {name} exists, with another {' and '.join(differing)}")
        return AsyncWorkspace(cluster, found, is_temporary=not name, keep_runs=options.get("keep_runs", True))

    async def withdraw() -> None:
        await asyncio.wait([provision])
        if not provision.exception():
            await provision.result().delete()

    # It is not interrupted, or it could leave a workspace whose name nobody has.
    provision = spawn(provide())
    try:
        await asyncio.wait([provision])
        await provision.result()._settle(options.get("start_timeout") or DEFAULT_START_TIMEOUT)
    except BaseException as cause:
        if not name:
            await clean_up(withdraw(), cause, "the workspace was not deleted")
        raise
    return provision.result()


class Opening:
    """A workspace that is on its way. Await it, or use it in `async with`."""

    def __init__(self, opening: Coroutine[object, object, AsyncWorkspace]) -> None:
        self._opening = opening

    def __await__(self) -> Generator[object, None, AsyncWorkspace]:
        return self._opening.__await__()

    async def __aenter__(self) -> AsyncWorkspace:
        self._workspace = await self._opening
        return self._workspace

    async def __aexit__(self, kind: object, cause: BaseException | None, traceback: object) -> None:
        await self._workspace.__aexit__(kind, cause, traceback)
