"""Reads a sandbox's configuration: a CommandWorkspace manifest, or a Compose file."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import yaml
lazy from inspect_ai.util import SandboxEnvironmentConfigType

from .._errors import ConfigError
from .._resources import Json
from . import compose

DEFAULT_IMAGE = "python:3.15"


@dataclass(frozen=True)
class Sandbox:
    spec: dict[str, Json]
    name: str = "default"
    namespace: str | None = None
    labels: dict[str, str] = field(default_factory=dict)


def load(config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]) -> Sandbox:
    if config is None:
        return Sandbox({"image": DEFAULT_IMAGE, "network": "None"})
    variables = os.environ | {f"SAMPLE_METADATA_{re.sub(r'\W', '_', key).upper()}": str(value) for key, value in metadata.items()}
    try:
        if not isinstance(config, str):
            return _from_document(config.model_dump(by_alias=True, exclude_none=True), Path(), variables)
        if "dockerfile" in re.split(r"[._-]", Path(config).name.lower()):
            raise ValueError("a Dockerfile cannot be built here: push its image, and name that in a compose.yaml")
        with open(config, "rb") as file:
            documents = [document for document in yaml.safe_load_all(file) if document is not None]
        if len(documents) != 1:
            raise ValueError(f"it must have one YAML document, not {len(documents)}")
        return _from_document(documents[0], Path(config).parent, variables)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise ConfigError(f"the sandbox's configuration {config if isinstance(config, str) else type(config).__name__}: {error}") from None


def _from_document(document: Json, directory: Path, variables: dict[str, str]) -> Sandbox:
    match document:
        case {"kind": "CommandWorkspace", "spec": dict(spec)}:
            metadata = compose.mapping(compose.mapping(document, "the file").get("metadata"), "metadata")
            labels = {name: str(value) for name, value in compose.mapping(metadata.get("labels"), "metadata.labels").items()}
            return Sandbox(spec, namespace=str(metadata.get("namespace") or "") or None, labels=labels)
        case {"services": _}:
            name, spec = compose.translate(document, directory, variables)
            return Sandbox(spec, name)
    raise ValueError("it is neither a CommandWorkspace with a spec, nor a Compose file with services")
