"""Run a command in a workspace with the official Kubernetes client: pip install kubernetes.

Usage: python3 run.py NAMESPACE. In a pod it uses the service account, elsewhere the kubeconfig.
"""

import os
import struct
import sys
import uuid
from collections.abc import Iterator
from typing import BinaryIO, TypedDict, cast

from kubernetes import client, config, watch

GROUP, VERSION = "commandrun.dev", "v1alpha1"
DATA, GAP, END = 1, 2, 3
STDOUT, STDERR = 1, 2


class Metadata(TypedDict):
    name: str
    resourceVersion: str


class Output(TypedDict):
    omittedBytes: int


class Status(TypedDict, total=False):
    exitCode: int
    notices: list[str]
    stdout: Output


class Resource(TypedDict):
    metadata: Metadata
    status: Status


class Commands:
    def __init__(self, namespace: str) -> None:
        self.namespace = namespace
        self.api = client.ApiClient()
        self.objects = client.CustomObjectsApi(self.api)

    def create(self, kind: str, spec: dict[str, object]) -> Resource:
        # With a name of your own, a create that is repeated fails with 409 instead of running twice.
        body = {"apiVersion": f"{GROUP}/{VERSION}", "kind": kind, "metadata": {"name": f"py-{uuid.uuid4().hex}"}, "spec": spec}
        return cast(Resource, self.objects.create_namespaced_custom_object(GROUP, VERSION, self.namespace, kind.lower() + "s", body))

    def delete_workspace(self, name: str) -> None:
        self.objects.delete_namespaced_custom_object(GROUP, VERSION, self.namespace, "commandworkspaces", name)

    def run(self, spec: dict[str, object]) -> Resource:
        """Return the finished run."""
        metadata = self.create("CommandRun", {"ttlSecondsAfterFinished": 3600, **spec})["metadata"]
        for event in watch.Watch().stream(
            self.objects.list_namespaced_custom_object, GROUP, VERSION, self.namespace, "commandruns",
            field_selector=f"metadata.name={metadata['name']}", resource_version=metadata["resourceVersion"],
        ):
            conditions = event["object"].get("status", {}).get("conditions", [])
            if any(c["type"] == "Finished" and c["status"] == "True" for c in conditions):
                return cast(Resource, event["object"])
            if event["type"] == "DELETED":
                break
        raise RuntimeError(f"run {metadata['name']} has no result")

    def stream(self, method: str, path: str, query: dict[str, str], body: bytes | None = None) -> BinaryIO:
        response: BinaryIO = self.api.call_api(
            f"/apis/streams.{GROUP}/{VERSION}/namespaces/{self.namespace}/{path}", method,
            query_params=list(query.items()), header_params={"Content-Type": "application/octet-stream"}, body=body,
            auth_settings=["BearerToken"], _preload_content=False, _return_http_data_only=True,
        )
        return response

    def write_file(self, workspace: str, path: str, content: bytes) -> None:
        self.stream("PUT", f"commandworkspaces/{workspace}/proxy/files", {"path": path}, content).read()

    def read_file(self, workspace: str, path: str) -> bytes:
        return self.stream("GET", f"commandworkspaces/{workspace}/proxy/files", {"path": path}).read()

    def log(self, run: str) -> Iterator[tuple[int, bytes]]:
        """Yield (stream, bytes) until the run ends. The status keeps only a part of long output."""
        frames = self.stream("GET", f"commandruns/{run}/log", {"follow": "true"})
        while True:
            kind, stream, length = struct.unpack(">BBQ", read_exactly(frames, 10))
            if kind == DATA:
                yield stream, read_exactly(frames, length)
            elif kind == GAP:
                raise RuntimeError(f"{length} bytes were not kept")
            elif kind == END:
                return


def read_exactly(response: BinaryIO, length: int) -> bytes:
    data = response.read(length)
    if len(data) < length:
        raise ConnectionError("the log was cut off: ask again with stdoutOffset and stderrOffset")
    return data


def main(namespace: str) -> None:
    if "KUBERNETES_SERVICE_HOST" in os.environ:
        config.load_incluster_config()
    else:
        config.load_kube_config()
    commands = Commands(namespace)
    workspace = commands.create("CommandWorkspace", {"image": "busybox:1.35", "deleteAfterIdleSeconds": 600})["metadata"]["name"]
    try:
        commands.write_file(workspace, "fruit.txt", b"pear\napple\n")
        run = commands.run({"workspaceName": workspace, "script": "sort fruit.txt >sorted.txt; seq 100000"})
        status = run["status"]
        print("exit code:", status.get("exitCode"))
        for notice in status.get("notices", []):
            print("notice:", notice)
        print("omitted from the status:", status["stdout"]["omittedBytes"])
        print("in the log:", sum(len(data) for stream, data in commands.log(run["metadata"]["name"]) if stream == STDOUT))
        print("sorted.txt:", commands.read_file(workspace, "sorted.txt"))
    finally:
        commands.delete_workspace(workspace)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "default")
