"""Starts runs, and cancels those whose caller has given up."""

import asyncio
from contextlib import aclosing

from ._cluster import Cluster, new_name
from ._content import Content, as_bytes, pieces_of
from ._errors import Error
from ._options import MAX_STORED_BYTES, Command, RunInPodOptions, StartInPodOptions, run_spec
from ._resources import RUNS, Json, Metadata
from ._result import DEFAULT_MAX_OUTPUT_BYTES, Result
from ._retry import retry
from ._run import AsyncRun
from ._tasks import clean_up, spawn


class Starter:
    """Starts runs in one workspace, or each in a pod of its own."""

    def __init__(self, cluster: Cluster, workspace: Metadata | None = None, keep_runs: bool = True) -> None:
        self._cluster, self._workspace = cluster, workspace
        self._can_attach = False
        self._owners: list[Json] = []
        if workspace and not keep_runs:
            self._owners = [{"apiVersion": "commandrun.dev/v1alpha1", "kind": "CommandWorkspace", "name": workspace["name"], "uid": workspace["uid"]}]

    async def run(self, command: Command, options: RunInPodOptions) -> Result:
        if options.get("keep_input_open"):
            raise TypeError("keep_input_open goes with start, which returns a run to write to")
        run = await self.start(command, options, await_reader=False)
        try:
            return await run.wait(max_output_bytes=options.get("max_output_bytes", DEFAULT_MAX_OUTPUT_BYTES))
        except asyncio.CancelledError as cause:
            # A run that has a name goes on, for the next call with that name.
            if not options.get("name"):
                await clean_up(run.cancel(), cause, f"run {run.name} may still be going")
            raise

    async def start(self, command: Command, options: StartInPodOptions, await_reader: bool = True) -> AsyncRun:
        spec, content, name = run_spec(command, options), options.get("input"), options.get("name")
        if self._workspace:
            spec["workspaceName"] = self._workspace["name"]
        if content is not None:
            if options.get("keep_input_open"):
                raise TypeError("give input or keep_input_open, not both")
            spec |= await self._choose_input(content)
        metadata: dict[str, Json] = {
            "name": name or new_name("run-"),
            "annotations": {"commandrun.dev/await-reader": "true"} if await_reader else {},
            "ownerReferences": self._owners,
        }

        async def create() -> AsyncRun:
            known_input = as_bytes(content) if name and isinstance(content, str | bytes | bytearray | memoryview) else b""
            created = await self._cluster.create_run(metadata, options.get("labels"), spec, bool(name), known_input)
            return AsyncRun(self._cluster, created, self._workspace, None if "stdin" in spec else content)

        async def cancel() -> None:
            await (await creation).cancel()

        # It is not interrupted, or it could leave a run whose name nobody has.
        creation = spawn(create())
        try:
            await asyncio.wait([creation])
        except asyncio.CancelledError as cause:
            if not name:
                await clean_up(cancel(), cause, f"run {metadata['name']} may still be going")
            raise
        return creation.result()

    async def _choose_input(self, content: Content) -> dict[str, Json]:
        """Stream the input, which stores none of it. Without the right to, store it in the run."""
        api = self._cluster.api
        query = {"check": "true", "workspace": self._workspace["name"] if self._workspace else ""}
        try:
            if not self._can_attach:
                await retry(lambda: api.exchange("GET", api.stream_path(RUNS, "run", "attach"), query))
                self._can_attach = True
            return {"input": "Stream"}
        except Error as obstacle:
            stored = bytearray()
            async with aclosing(pieces_of(content)) as pieces:
                async for piece in pieces:
                    if len(stored := stored + piece) > MAX_STORED_BYTES:
                        raise Error(f"the input has over {MAX_STORED_BYTES >> 10} KiB, and cannot be streamed: {obstacle}") from None
            try:
                return {"stdin": stored.decode()}
            except UnicodeDecodeError:
                raise Error(f"the input is not UTF-8 text, and cannot be streamed: {obstacle}") from None
