"""Run commands in a Kubernetes cluster that has CommandRun installed.

    with Client(namespace="agents").workspace(image="python:3.15") as ws:
        ws.files.write("t.py", "print(6 * 7)")
        print(ws.run("python3 t.py", timeout=60).stdout)

AsyncClient has the same methods, to be awaited.
"""

from ._client import AsyncClient
from ._errors import (
    ApiError,
    ConfigError,
    DeletedError,
    Error,
    IncompleteError,
    NameTakenError,
    NoManagerError,
    NotInstalledError,
    UnreachableError,
    WorkspaceError,
)
from ._files import AsyncArtifacts, AsyncFiles, FileInfo
from ._output import Chunk
from ._resources import Process
from ._result import Result
from ._run import AsyncRun
from ._sync import Artifacts, Client, Files, Run, Workspace
from ._workspace import AsyncWorkspace

__all__ = [
    "ApiError",
    "Artifacts",
    "AsyncArtifacts",
    "AsyncClient",
    "AsyncFiles",
    "AsyncRun",
    "AsyncWorkspace",
    "Chunk",
    "Client",
    "ConfigError",
    "DeletedError",
    "Error",
    "FileInfo",
    "Files",
    "IncompleteError",
    "NameTakenError",
    "NoManagerError",
    "NotInstalledError",
    "Process",
    "Result",
    "Run",
    "UnreachableError",
    "Workspace",
    "WorkspaceError",
]
