"""What all the objects of one client share, and the creation of resources."""

import hashlib
import json
import math
import secrets
import time
from collections.abc import Mapping
from http import HTTPStatus
from typing import cast

from ._api import Api, checked_name
from ._errors import ApiError, Error, NameTakenError, NotInstalledError, has_status
from ._resources import CLIENT_LABEL, GROUP_VERSION, RUNS, WORKSPACES, Json, Resource
from ._retry import REQUEST_PATIENCE, Attempts
from ._watch import Watches

CREATED_BY, SPEC_HASH = "commandrun.dev/created-by", "commandrun.dev/spec-hash"
_KINDS = {RUNS: "CommandRun", WORKSPACES: "CommandWorkspace"}


def new_name(prefix: str) -> str:
    """It has 60 bits: enough that a name which exists already is one's own earlier attempt."""
    return prefix + "".join(secrets.choice("abcdefghijklmnopqrstuvwxyz234567") for _ in range(12))


class Cluster:
    def __init__(self, api: Api) -> None:
        self.api = api
        self.watches = Watches(api)
        # It labels what this client makes, so that one watch sees its runs and no others.
        self._id = new_name("")
        self._user: str | None = None

    async def user(self) -> str:
        review = await self.api.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", body={})
        self._user = cast(dict[str, dict[str, dict[str, str]]], review)["status"]["userInfo"].get("username", "")
        return self._user

    async def create(self, plural: str, metadata: Mapping[str, Json], labels: Mapping[str, str] | None, spec: dict[str, Json]) -> Resource:
        """Return the new object, or the one that has its name. So a retry after a lost answer makes nothing twice."""
        name = checked_name(str(metadata["name"]))
        metadata = {**metadata, "labels": {**(labels or {}), CLIENT_LABEL: self._id}}
        manifest: Json = {"apiVersion": GROUP_VERSION, "kind": _KINDS[plural], "metadata": metadata, "spec": spec}
        # Once the TTL may have deleted the first attempt's run, another attempt could run it again.
        safe_until = time.monotonic() + cast(float, spec.get("ttlSecondsAfterFinished", math.inf))
        attempts = Attempts(REQUEST_PATIENCE)
        while True:
            try:
                return cast(Resource, await self.api.exchange("POST", self.api.path(plural), {"fieldValidation": "Strict"}, manifest))
            except Error as error:
                if has_status(error, HTTPStatus.CONFLICT):
                    return await self.api.get(plural, name)
                await attempts.pause(error)
                if time.monotonic() > safe_until and not has_status(error, HTTPStatus.TOO_MANY_REQUESTS):
                    raise Error(f"run {name} may have started, and its TTL is too short to find out: {error}") from None

    async def create_run(
        self, metadata: Mapping[str, Json], labels: Mapping[str, str] | None, spec: dict[str, Json], is_named: bool, known_input: bytes
    ) -> Resource:
        annotations = dict(cast(Mapping[str, str], metadata.get("annotations", {})))
        if is_named:
            annotations[SPEC_HASH] = hashlib.sha256(json.dumps(spec, sort_keys=True).encode() + known_input).hexdigest()[:32]

        async def attempt() -> Resource:
            return await self.create(RUNS, {**metadata, "annotations": {**annotations, **await self._signature()}}, labels, spec)

        try:
            run = await attempt()
        except ApiError as error:
            if error.status != HTTPStatus.UNPROCESSABLE_CONTENT or CREATED_BY not in str(error):
                raise
            # Some clouds give each new token another name.
            self._user = None
            run = await attempt()
        if run["metadata"].get("annotations", {}).get(SPEC_HASH) != annotations.get(SPEC_HASH):
            raise NameTakenError(f"a run named {metadata['name']} exists, with another command, input or options")
        return run

    async def _signature(self) -> dict[str, str]:
        if self._user is None:
            try:
                await self.user()
            except Error as error:
                if not (isinstance(error, NotInstalledError) or has_status(error, HTTPStatus.FORBIDDEN)):
                    raise
                self._user = ""
        return {CREATED_BY: self._user} if self._user else {}
