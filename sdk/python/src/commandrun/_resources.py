"""The parts of the Kubernetes resources that this package reads."""

from collections.abc import Mapping, Sequence
from typing import NotRequired, TypedDict

type Json = str | int | float | bool | None | Sequence[Json] | Mapping[str, Json]

GROUP_VERSION = "commandrun.dev/v1alpha1"
RUNS, WORKSPACES = "commandruns", "commandworkspaces"
CLIENT_LABEL = "commandrun.dev/client"


class Metadata(TypedDict):
    name: str
    uid: str
    resourceVersion: str
    labels: NotRequired[dict[str, str]]
    annotations: NotRequired[dict[str, str]]
    deletionTimestamp: NotRequired[str]


class Condition(TypedDict):
    type: str
    status: str
    reason: str
    message: str


class Output(TypedDict, total=False):
    text: str
    raw: str
    totalBytes: int
    omittedBytes: int
    omittedAt: int
    maskedCount: int


class Process(TypedDict):
    """A process of a command, as in `status.processes`."""

    pid: int
    parentPID: int
    command: str
    state: str
    waitingOn: NotRequired[str]


class Status(TypedDict, total=False):
    conditions: list[Condition]
    notices: list[str]
    podName: str
    exitCode: int
    signal: str
    stdout: Output
    stderr: Output
    durationMilliseconds: int
    processes: list[Process]


class Resource(TypedDict):
    """A CommandRun or a CommandWorkspace."""

    metadata: Metadata
    spec: dict[str, Json]
    status: Status


class Page(TypedDict):
    items: list[Resource]
    metadata: dict[str, str]


def condition(resource: Resource, kind: str) -> Condition:
    found = (each for each in resource["status"].get("conditions", ()) if each["type"] == kind)
    return next(found, Condition(type=kind, status="", reason="Pending", message=""))


def verdict(run: Resource) -> Condition:
    return condition(run, "Succeeded")


def is_finished(run: Resource) -> bool:
    return condition(run, "Finished")["status"] == "True"


def is_bound(run: Resource) -> bool:
    return "podName" in run["status"] or is_finished(run)


def version(resource: Resource) -> int:
    return int(resource["metadata"]["resourceVersion"])
