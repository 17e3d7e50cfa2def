"""Finds the cluster: in a kubeconfig, or else around the pod that this runs in."""

import base64
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict, cast

import yaml

from ._errors import ConfigError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

type Entry = Mapping[str, object]

Cluster = TypedDict(
    "Cluster", {"server": str, "insecure-skip-tls-verify": bool, "tls-server-name": str, "proxy-url": str, "extensions": list[Entry]}, total=False
)


class Plugin(TypedDict, total=False):
    apiVersion: str
    command: str
    args: list[str] | None
    env: list[dict[str, str]] | None
    installHint: str
    interactiveMode: str
    provideClusterInfo: bool


User = TypedDict(
    "User",
    {"token": str, "tokenFile": str, "exec": Plugin, "as": str, "as-uid": str, "as-groups": list[str], "as-user-extra": dict[str, list[str]]},
    total=False,
)


@dataclass(frozen=True, repr=False)
class Config:
    cluster: Cluster
    user: User
    namespace: str


def content_of(entry: Entry, field: str) -> bytes:
    """Return a certificate or key that is given inline or as a file."""
    if inline := entry.get(f"{field}-data"):
        return base64.b64decode(str(inline))
    return Path(str(path)).read_bytes() if (path := entry.get(field)) else b""


def load(kubeconfig: str | os.PathLike[str] | None, context: str | None) -> Config:
    if kubeconfig is not None:
        return _from_files([Path(kubeconfig).expanduser()], context)
    listed = [Path(name).expanduser() for name in (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep) if name]
    if found := [path for path in listed if path.exists()]:
        return _from_files(found, context)
    if context is None and "KUBERNETES_SERVICE_HOST" in os.environ:
        return _from_pod()
    raise ConfigError(f"there is no kubeconfig at {', '.join(map(str, listed))}: set KUBECONFIG, or run in a pod")


def _from_pod() -> Config:
    if not (SERVICE_ACCOUNT / "token").exists():
        raise ConfigError("there is no kubeconfig, and this pod has no service account token: set its automountServiceAccountToken")
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    cluster = {"server": f"https://{f'[{host}]' if ':' in host else host}:{port}", "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt")}
    return Config(cast(Cluster, cluster), {"tokenFile": str(SERVICE_ACCOUNT / "token")}, (SERVICE_ACCOUNT / "namespace").read_text().strip())


def _from_files(paths: list[Path], context: str | None) -> Config:
    entries: dict[tuple[str, str], Entry] = {}
    for path in paths:
        try:
            document = yaml.safe_load(path.read_bytes()) or {}
            context = context or document.get("current-context")
            for kind in ("context", "cluster", "user"):
                for item in document.get(f"{kind}s") or ():
                    # As with kubectl, the first file to define a name wins.
                    entries.setdefault((kind, str(item["name"])), _anchored(dict(item.get(kind) or {}), path.absolute().parent))
        except yaml.MarkedYAMLError as error:
            # Its own text quotes the line, which may hold a token.
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise ConfigError(f"the kubeconfig {path} is not YAML, at line {line}: {error.problem}") from None
        except (OSError, yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError) as error:
            raise ConfigError(f"cannot read {path} as a kubeconfig: {error}") from None

    def find(kind: str, name: object) -> Entry:
        if (kind, str(name)) not in entries:
            raise ConfigError(f"the kubeconfig {os.pathsep.join(map(str, paths))} has no {kind} named {name!r}")
        return entries[kind, str(name)]

    if not context:
        raise ConfigError("the kubeconfig has no current context: give Client a context")
    chosen = find("context", context)
    cluster, user = find("cluster", chosen.get("cluster")), find("user", chosen["user"]) if chosen.get("user") else {}
    if not cluster.get("server"):
        raise ConfigError(f"the cluster of the context {context!r} has no server")
    for field in ("auth-provider", "username"):
        if user.get(field):
            raise ConfigError(f"the user of the context {context!r} has {field}, which is not supported: use exec, a token or a certificate")
    return Config(cast(Cluster, cluster), cast(User, user), str(chosen.get("namespace") or "default"))


def _anchored(entry: dict[str, object], directory: Path) -> Entry:
    """Make an entry's paths start at its kubeconfig."""
    for field in ("certificate-authority", "client-certificate", "client-key", "tokenFile"):
        if entry.get(field):
            entry[field] = str(directory / str(entry[field]))
    if isinstance(plugin := entry.get("exec"), dict) and os.path.dirname(plugin["command"]):
        plugin["command"] = str(directory / plugin["command"])
    return entry
