"""Credentials that are loaded again when they expire or are refused."""

import asyncio
import base64
import json
import math
import os
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

from ._config import Config, Plugin, content_of
from ._errors import ConfigError

FILE_LIFETIME = 60.0
# A token must still be good when it arrives.
EXPIRY_MARGIN = 10.0


@dataclass(repr=False)
class Identity:
    headers: list[tuple[str, str]]
    tls: ssl.SSLContext
    expires: float


class Credentials:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._identity: Identity | None = None
        self._loading = threading.Lock()
        self._contexts: dict[bytes, ssl.SSLContext] = {}

    async def current(self) -> Identity:
        stale = self._identity
        if stale and time.time() < stale.expires:
            return stale
        return await asyncio.to_thread(self._replace, stale)

    def _replace(self, stale: Identity | None) -> Identity:
        with self._loading:
            if self._identity is None or self._identity is stale:
                try:
                    self._identity = self._load()
                except (OSError, ValueError) as error:
                    raise ConfigError(f"cannot load the credentials: {error}") from None
            return self._identity

    def _load(self) -> Identity:
        user, expires = self._config.user, time.time() + FILE_LIFETIME
        token = Path(user["tokenFile"]).read_text(encoding="utf-8-sig") if user.get("tokenFile") else str(user.get("token") or "")
        certificate, key = content_of(user, "client-certificate"), content_of(user, "client-key")
        if user.get("exec") and not (token or certificate):
            given = self._ask(user["exec"])
            token, certificate, key = given.get("token", ""), given.get("clientCertificateData", "").encode(), given.get("clientKeyData", "").encode()
            expiry = given.get("expirationTimestamp")
            expires = datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
            expires -= min(EXPIRY_MARGIN, (expires - time.time()) / 2)
        headers = [("Authorization", f"Bearer {token.strip()}"), ("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
        headers += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
        extras = user.get("as-user-extra") or {}
        headers += [(f"Impersonate-Extra-{quote(name, safe='')}", value) for name, values in extras.items() for value in values]
        return Identity([(name, value) for name, value in headers[0 if token else 1 :] if value], self._context(certificate, key), expires)

    def _ask(self, plugin: Plugin) -> dict[str, str]:
        """Run a credential plugin, and return the status of its ExecCredential."""
        interactive = plugin.get("interactiveMode") != "Never" and bool(sys.stdin) and sys.stdin.isatty()
        spec: dict[str, object] = {"interactive": interactive}
        if plugin.get("provideClusterInfo"):
            cluster = self._config.cluster
            extensions = {each["name"]: each["extension"] for each in cluster.get("extensions") or ()}
            spec["cluster"] = dict(cluster) | {
                "certificate-authority-data": base64.b64encode(content_of(cluster, "certificate-authority")).decode(),
                "config": extensions.get("client.authentication.k8s.io/exec"),
            }
        request = json.dumps({"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec})
        env = os.environ | {each["name"]: str(each["value"]) for each in plugin.get("env") or ()} | {"KUBERNETES_EXEC_INFO": request}
        command = [plugin["command"], *map(str, plugin.get("args") or ())]
        try:
            # Its stderr is the user's, since it may ask for a login there.
            answer = subprocess.run(command, env=env, stdin=None if interactive else subprocess.DEVNULL, stdout=subprocess.PIPE, check=False)
        except OSError as error:
            raise ConfigError(f"cannot run the credential plugin {command[0]}: {error.strerror}. {plugin.get('installHint', '')}".strip()) from None
        if answer.returncode:
            raise ConfigError(f"the credential plugin {command[0]} exited with code {answer.returncode}; its stderr says why")
        try:
            return dict(json.loads(answer.stdout)["status"])
        except ValueError, KeyError, TypeError:
            raise ConfigError(f"the credential plugin {command[0]} printed no ExecCredential") from None

    def _context(self, certificate: bytes, key: bytes) -> ssl.SSLContext:
        """Return the same context for the same certificates, since connections are kept by it."""
        authority = content_of(self._config.cluster, "certificate-authority")
        if known := self._contexts.get(authority + certificate):
            return known
        # Not the default context, whose strict checks refuse the certificates of many older clusters.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if self._config.cluster.get("insecure-skip-tls-verify"):
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif authority:
            context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
        else:
            context.load_default_certs()
        if certificate:
            # The ssl module takes a key only from a file.
            with tempfile.TemporaryDirectory() as directory:
                (pair := Path(directory, "pair.pem")).write_bytes(certificate + b"\n" + key)
                context.load_cert_chain(pair, password="")
        self._contexts = {authority + certificate: context}
        return context
