"""Turns a Compose file with one service into a workspace's spec, and refuses by name what that cannot hold."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from dotenv import dotenv_values

from .._resources import Json

# These make no difference where an agent is the container's first process.
_HARMLESS = {"init", "tty", "stdin_open", "stop_grace_period", "stop_signal", "restart", "container_name", "expose", "labels"}
_ADVICE = {
    "build": "push the image, and name it in image",
    "volumes": "copy files with the sample's files, or mount a volume through a PodTemplate",
}
_IDLE_COMMAND = re.compile(r"((\S*/)?(ba)?sh -c )?(exec )?(\S*/)?(tail -[fF] /dev/null|sleep (inf|infinity|\d{4,}|\d+d)|bash|sh|cat)")
_VARIABLE = re.compile(r"\$(?:\$|(\w+)|\{(\w+)(?:(:?)([-?+])((?:[^{}]|\{[^{}]*\})*))?\})")
_BYTES = re.compile(r"(\d+(?:\.\d+)?) ?([kmg]?)i?b?", re.IGNORECASE)


def mapping(value: Json, path: str) -> dict[str, Json]:
    if value is not None and not isinstance(value, Mapping):
        raise ValueError(f"{path} must be a mapping")
    return dict(value or {})


def translate(document: Json, directory: Path, variables: dict[str, str]) -> tuple[str, dict[str, Json]]:
    variables = {name: value or "" for name, value in dotenv_values(directory / ".env", encoding="utf-8-sig").items()} | variables
    top = mapping(_interpolated(document, variables), "the file")
    services, networks = mapping(top.pop("services"), "services"), mapping(top.pop("networks", None), "networks")
    if len(services) != 1:
        raise ValueError(f"it must have one service, and has {len(services)}: {', '.join(services)}")
    [(name, described)] = services.items()
    service = mapping(described, f"services.{name}")
    cwd, user = service.pop("working_dir", None), service.pop("user", None)
    spec: dict[str, Json] = {
        "image": service.pop("image", None),
        "workingDir": cwd,
        "runAs": "image" if user is None else {"root:root": "root", "0": "root", "0:0": "root"}.get(str(user), str(user)),
        "env": _environment(service, directory, variables) or None,
        "network": _network(service, networks),
        "resources": _resources(service) or None,
    }
    _drop_idle_command(service)
    refused = [key for key in top if key not in ("version", "name")] + [key for key in service if key not in _HARMLESS]
    if refused := [key for key in refused if not key.startswith("x-")]:
        raise ValueError("CommandRun cannot honour " + ", ".join(f"{key} ({_ADVICE[key]})" if key in _ADVICE else key for key in refused))
    if not spec["image"]:
        raise ValueError(f"the service {name} has no image")
    return name, {key: value for key, value in spec.items() if value is not None}


def _interpolated(value: Json, variables: Mapping[str, str]) -> Json:
    def replace(found: re.Match[str]) -> str:
        bare, braced, colon, operator, argument = found.groups()
        if not (name := bare or braced):
            return "$"
        is_set = bool(variables.get(name)) if colon else name in variables
        if operator == "?" and not is_set:
            raise ValueError(f"the variable {name} is not set: {argument}")
        return _VARIABLE.sub(replace, argument) if operator == ("+" if is_set else "-") else variables.get(name, "")

    match value:
        case str():
            return _VARIABLE.sub(replace, value)
        case Mapping():
            return {str(key): _interpolated(item, variables) for key, item in value.items()}
        case list():
            return [_interpolated(item, variables) for item in value]
    return value


def _environment(service: dict[str, Json], directory: Path, variables: Mapping[str, str]) -> list[Json]:
    values: dict[str, Json] = {}
    files = service.pop("env_file", [])
    for file in files if isinstance(files, list) else [files]:
        entry = mapping(file if isinstance(file, Mapping) else {"path": file}, "env_file")
        if entry.get("required", True) or (directory / str(entry["path"])).exists():
            with (directory / str(entry["path"])).open(encoding="utf-8-sig") as stream:
                values |= dotenv_values(stream=stream)
    if isinstance(given := service.pop("environment", None), list):
        given = {name: value if equals else None for name, equals, value in (str(line).partition("=") for line in given)}
    # A name without a value takes the caller's, if there is one.
    values = {name: variables.get(name) if value is None else value for name, value in (values | mapping(given, "environment")).items()}
    return [
        {"name": name, "value": str(value).lower() if isinstance(value, bool) else str(value)} for name, value in values.items() if value is not None
    ]


def _network(service: dict[str, Json], networks: dict[str, Json]) -> Json:
    mode, joined = service.pop("network_mode", None), service.pop("networks", None) or ["default"]
    if mode not in (None, "none", "bridge", "default"):
        raise ValueError(f"CommandRun cannot honour network_mode {mode}")
    names = joined if isinstance(joined, list) else list(mapping(joined, "networks"))
    settings = [mapping(networks.get(str(name)), f"networks.{name}") for name in names]
    if any(each.get("external") for each in settings):
        raise ValueError("CommandRun cannot honour an external network")
    return "None" if mode == "none" or all(each.get("internal") for each in settings) else None


def _resources(service: dict[str, Json]) -> dict[str, Json]:
    """Leave in the service, under their whole paths, the parts of deploy that are not understood."""
    deploy = mapping(service.pop("deploy", None), "deploy")
    given = mapping(deploy.pop("resources", None), "deploy.resources")
    resources: dict[str, Json] = {}
    for ours, theirs, cpu, memory in (
        ("limits", "limits", service.pop("cpus", None), service.pop("mem_limit", None)),
        ("requests", "reservations", None, service.pop("mem_reservation", None)),
    ):
        amounts = mapping(given.pop(theirs, None), f"deploy.resources.{theirs}")
        cpu, memory = amounts.pop("cpus", cpu), amounts.pop("memory", memory)
        if cpu or memory:
            resources[ours] = ({"cpu": str(cpu)} if cpu else {}) | ({"memory": _bytes(memory)} if memory else {})
        service |= {f"deploy.resources.{theirs}.{key}": value for key, value in amounts.items()}
    service |= {f"deploy.resources.{key}": value for key, value in given.items()} | {f"deploy.{key}": value for key, value in deploy.items()}
    return resources


def _bytes(amount: Json) -> str:
    if not (found := _BYTES.fullmatch(str(amount))):
        raise ValueError(f"{amount!r} is no amount of memory, such as 512m or 2gb")
    return str(int(float(found[1]) * {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}[found[2].lower()]))


def _drop_idle_command(service: dict[str, Json]) -> None:
    """A command that only keeps the container alive is not needed. Any other stays, to be refused."""
    words: list[str] = []
    for key in ("entrypoint", "command"):
        given = service.get(key) or []
        words += map(str, given) if isinstance(given, list) else shlex.split(str(given))
    if not words or _IDLE_COMMAND.fullmatch(" ".join(words)):
        service.pop("entrypoint", None)
        service.pop("command", None)
