import pytest

from commandrun import ConfigError
from commandrun._inspect.config import load


def loaded(directory, text, name="compose.yaml", encoding="utf-8"):
    (directory / name).write_bytes(text.encode(encoding))
    return load(str(directory / name), {"repo name": "shop"})


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_a_compose_file_as_evaluations_have_it(tmp_path, newline, encoding):
    (tmp_path / "more.env").write_bytes(f"A=file{newline}{newline}B='two words'{newline}".encode(encoding))
    text = """
services:
  main:
    image: tasks/${SAMPLE_METADATA_REPO_NAME}:${NO_SUCH_TAG:-latest}
    command: tail -f /dev/null
    init: true
    x-local: true
    working_dir: /testbed
    network_mode: none
    env_file: more.env
    environment: {A: $$HOME, C: true, NOT_SET_ANYWHERE: }
    mem_limit: 0.5gb
    deploy: {resources: {limits: {cpus: 1.5}, reservations: {memory: 1m}}}
"""
    sandbox = loaded(tmp_path, text.replace("\n", newline), encoding=encoding)
    assert sandbox.name == "main"
    assert sandbox.spec == {
        "image": "tasks/shop:latest",
        "workingDir": "/testbed",
        "runAs": "image",
        "network": "None",
        "env": [{"name": "A", "value": "$HOME"}, {"name": "B", "value": "two words"}, {"name": "C", "value": "true"}],
        "resources": {"limits": {"cpu": "1.5", "memory": "536870912"}, "requests": {"memory": "1048576"}},
    }


def test_an_internal_network_reaches_nothing(tmp_path):
    assert loaded(tmp_path, "{services: {a: {image: i, networks: [n]}}, networks: {n: {internal: true}}}").spec["network"] == "None"
    assert "network" not in loaded(tmp_path, "{services: {a: {image: i}}}").spec


def test_a_manifest_gives_its_spec_namespace_and_labels(tmp_path):
    sandbox = loaded(tmp_path, "---\n{kind: CommandWorkspace, metadata: {name: x, namespace: evals, labels: {a: b}}, spec: {poolName: p}}\n---\n")
    assert (sandbox.spec, sandbox.namespace, sandbox.labels) == ({"poolName": "p"}, "evals", {"a": "b"})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{services: {a: {image: i}, b: {image: i}}}", "one service, and has 2: a, b"),
        ("{services: {a: {build: .}}}", "build .push the image"),
        ("{services: {a: {image: i, privileged: true, ports: [80]}}}", "privileged, ports"),
        ("{services: {a: {image: i, command: nginx}}}", "command"),
        ("{services: {a: {image: i, network_mode: host}}}", "network_mode host"),
        ("{services: {a: {image: i, deploy: {resources: {reservations: {devices: []}}}}}}", "deploy.resources.reservations.devices"),
        ("{services: {a: {image: i, mem_limit: much}}}", "'much'"),
        ("{services: {a: {image: '${NO_SUCH_IMAGE:?name one}'}}}", "NO_SUCH_IMAGE is not set: name one"),
        ("{services: {a: {image: i}}, secrets: {}}", "secrets"),
        ("{services: {a: }}", "has no image"),
        ("{kind: Pod, spec: {}}", "neither"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(tmp_path, text, cause):
    with pytest.raises(ConfigError, match=cause):
        loaded(tmp_path, text)


def test_a_dockerfile_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="Dockerfile cannot be built"):
        loaded(tmp_path, "FROM debian", "Dockerfile")
