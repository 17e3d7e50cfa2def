"""The entry point of the async form."""

from collections.abc import AsyncGenerator
from typing import Self, Unpack, cast

from . import _config
from ._api import Api
from ._cluster import Cluster
from ._options import Command, RunInPodOptions, StartInPodOptions, StrPath, WorkspaceOptions, check_names
from ._resources import RUNS, WORKSPACES, Page, Resource
from ._result import Result
from ._run import AsyncRun
from ._start import Starter
from ._workspace import AsyncWorkspace, Opening, open_workspace

# It bounds what one answer holds, since each run can have a megabyte.
PAGE_ITEMS = 100


class AsyncClient:
    """Works in one namespace. Share it: all its runs have one watch.

    It finds the cluster as kubectl does, or else uses its pod's service account. It makes no request until it is used.
    """

    def __init__(self, namespace: str | None = None, *, kubeconfig: StrPath | None = None, context: str | None = None) -> None:
        config = _config.load(kubeconfig, context)
        self._cluster = Cluster(Api(config, namespace or config.namespace))
        self._starter = Starter(self._cluster)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def namespace(self) -> str:
        return self._cluster.api.namespace

    def workspace(self, name: str | None = None, **options: Unpack[WorkspaceOptions]) -> Opening:
        """Return a workspace once it is ready. With a name it is made only if it is missing, and outlasts `with`."""
        return Opening(open_workspace(self._cluster, name, options))

    async def run(self, command: Command, **options: Unpack[RunInPodOptions]) -> Result:
        """Run a command to its end in a pod of its own. If the call is canceled, so is the command, unless it has a name."""
        check_names(options, RunInPodOptions.__optional_keys__)
        return await self._starter.run(command, options)

    async def start(self, command: Command, **options: Unpack[StartInPodOptions]) -> AsyncRun:
        """Start a command in a pod of its own, and return without waiting for it."""
        check_names(options, StartInPodOptions.__optional_keys__)
        return await self._starter.start(command, options)

    async def get_run(self, name: str) -> AsyncRun:
        return AsyncRun(self._cluster, await self._cluster.api.get(RUNS, name))

    async def runs(self, label_selector: str = "", field_selector: str = "") -> AsyncGenerator[AsyncRun]:
        """Yield the runs that match, by name. The fields are status.verdict and spec.workspaceName."""
        async for run in self._list(RUNS, label_selector, field_selector):
            yield AsyncRun(self._cluster, run)

    async def workspaces(self, label_selector: str = "") -> AsyncGenerator[AsyncWorkspace]:
        """Yield the workspaces that match, by name, whether they are ready or not."""
        async for workspace in self._list(WORKSPACES, label_selector, ""):
            yield AsyncWorkspace(self._cluster, workspace, is_temporary=False, keep_runs=True)

    async def user(self) -> str:
        """Return who the API server takes this client for."""
        return await self._cluster.user()

    async def close(self) -> None:
        """Close the connections, which ends any wait. Runs and workspaces go on."""
        self._cluster.watches.close()
        await self._cluster.api.close()

    async def _list(self, plural: str, labels: str, fields: str) -> AsyncGenerator[Resource]:
        api, query = self._cluster.api, {"limit": str(PAGE_ITEMS), "labelSelector": labels, "fieldSelector": fields}
        while True:
            page = cast(Page, await api.call("GET", api.path(plural), query))
            for item in page["items"]:
                yield item
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token
