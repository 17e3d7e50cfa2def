"""The keyword arguments of runs and workspaces, and the specs that they stand for."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from ._content import Content
from ._resources import Json

MAX_STORED_BYTES, MAX_SPEC_CHARACTERS, MAX_ARGUMENTS = 192 << 10, 224 << 10, 4096
DEFAULT_TTL = 3600

type StrPath = str | os.PathLike[str]
type Command = str | Sequence[StrPath]
"""Lines for a shell, or a program with its arguments."""


class CommonOptions(TypedDict, total=False):
    env: Mapping[str, str] | None
    cwd: StrPath | None
    run_as: str | int | None
    labels: Mapping[str, str] | None
    spec: Mapping[str, Json] | None
    """Further fields of the resource, under their own names."""


class PodOptions(TypedDict, total=False):
    image: str | None
    template: str | None
    pool: str | None
    workload: str | None
    """Such as deployment/shop."""
    cpu: str | float | None
    memory: str | int | None
    network: Literal["Public", "None", "Cluster"] | None


class StartOptions(CommonOptions, total=False):
    name: str | None
    """Makes the call idempotent: while a run with this name and the same spec exists, it is that run."""
    timeout: float | None
    idle_timeout: float | None
    start_timeout: float | None
    ttl: float | None
    input: Content | None
    keep_input_open: bool
    """Take the input from `Run.write`."""
    merge_stderr: bool
    artifacts: Sequence[str] | None


class RunOptions(StartOptions, total=False):
    max_output_bytes: int


class StartInPodOptions(StartOptions, PodOptions, total=False):
    pass


class RunInPodOptions(RunOptions, PodOptions, total=False):
    pass


class WorkspaceOptions(CommonOptions, PodOptions, total=False):
    storage: str | None
    """The size of a volume on which the files outlive the pod, such as 10Gi."""
    keep_paths: Sequence[str] | None
    suspend_after_idle: float | None
    delete_after_idle: float | None
    start_timeout: float | None
    keep_runs: bool
    """If false, the runs that this object starts are deleted with the workspace."""


def check_names(given: Mapping[str, object], known: frozenset[str]) -> None:
    if unknown := sorted(given.keys() - known):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}: the options are {', '.join(sorted(known))}")


def run_spec(command: Command, options: StartInPodOptions) -> dict[str, Json]:
    if not command:
        raise ValueError("the command is empty")
    ttl = options.get("ttl")
    if ttl is None and not options.get("workload"):
        ttl = DEFAULT_TTL
    own: dict[str, Json] = {"script": command} if isinstance(command, str) else {"command": [_text(word, "an argument") for word in command]}
    own |= {
        "timeoutSeconds": _seconds(options.get("timeout")),
        "idleTimeoutSeconds": _seconds(options.get("idle_timeout")),
        "startTimeoutSeconds": _seconds(options.get("start_timeout")),
        "ttlSecondsAfterFinished": _seconds(ttl),
        "input": "Stream" if options.get("keep_input_open") else None,
        "output": {"stderr": "Merged"} if options.get("merge_stderr") else None,
        "artifacts": options.get("artifacts"),
    }
    if excess := why_too_large(command, options.get("env")):
        raise ValueError(f"{excess}: write the rest to a file in a workspace, or give it as input")
    return _completed(own, options, options)


def why_too_large(command: Command, env: Mapping[str, str] | None) -> str:
    words = [command] if isinstance(command, str) else [os.fspath(word) for word in command]
    if isinstance(command, str) and len(command.encode()) > MAX_STORED_BYTES:
        return f"a script may hold {MAX_STORED_BYTES >> 10} KiB"
    if len(words) > MAX_ARGUMENTS:
        return f"a command may have {MAX_ARGUMENTS} arguments"
    if sum(map(len, words)) + sum(len(f"{name}{value}") for name, value in (env or {}).items()) > MAX_SPEC_CHARACTERS:
        return f"a command and its variables may hold {MAX_SPEC_CHARACTERS} characters together"
    return ""


def workspace_spec(options: WorkspaceOptions) -> dict[str, Json]:
    own: dict[str, Json] = {
        "storage": {"size": size} if (size := options.get("storage")) else None,
        "keepPaths": options.get("keep_paths"),
        "suspendAfterIdleSeconds": _seconds(options.get("suspend_after_idle")),
        "deleteAfterIdleSeconds": _seconds(options.get("delete_after_idle")),
    }
    return _completed(own, options, options)


def _completed(own: dict[str, Json], common: CommonOptions, pod: PodOptions) -> dict[str, Json]:
    limits = {name: str(amount) for name, amount in (("cpu", pod.get("cpu")), ("memory", pod.get("memory"))) if amount is not None}
    cwd, user = common.get("cwd"), common.get("run_as")
    spec = own | {
        "image": pod.get("image"),
        "podTemplateName": pod.get("template"),
        "poolName": pod.get("pool"),
        "workload": _workload(workload) if (workload := pod.get("workload")) else None,
        "resources": {"limits": limits} if limits else None,
        "network": pod.get("network"),
        "runAs": None if user is None else str(user),
        "workingDir": None if cwd is None else _text(cwd, "cwd"),
        "env": [{"name": name, "value": _text(value, f"the value of {name}")} for name, value in (common.get("env") or {}).items()] or None,
    }
    for field, further in (common.get("spec") or {}).items():
        match spec.get(field), further:
            case dict(given), dict(more):
                spec[field] = given | more
            case [*listed], [*more_listed] if field == "env":
                spec[field] = listed + more_listed
            case _:
                spec[field] = further
    return {field: list(value) if isinstance(value, tuple) else value for field, value in spec.items() if value is not None}


def _workload(reference: str) -> Json:
    kinds = {kind.lower(): kind for kind in ("Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob")}
    kind, _, name = reference.partition("/")
    if kind.lower() not in kinds or not name:
        raise ValueError(f"workload must be KIND/NAME, with one of {', '.join(kinds)}, not {reference!r}")
    return {"kind": kinds[kind.lower()], "name": name}


def _text(value: object, what: str) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        raise TypeError(f"{what} must be a str, not {type(text).__name__}")
    return text


def _seconds(duration: float | None) -> int | None:
    return None if duration is None else math.ceil(duration)
