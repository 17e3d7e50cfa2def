"""For each line of its input, runs `echo ok` in the way that the line names, and prints the seconds that it took."""

import asyncio
import sys
import time

from kubernetes import client, config
from kubernetes.stream import stream

from commandrun import Client

namespace, workspace, pod, container = sys.argv[1:]
ECHO = ["echo", "ok"]
ws = Client(namespace).workspace(workspace)
config.load_kube_config()
core = client.CoreV1Api()


async def many():
    results = await asyncio.gather(*(ws.aio.run(ECHO) for _ in range(200)))
    return "".join({result.stdout for result in results})


with asyncio.Runner() as runner:
    ways = {
        "sync": lambda: ws.run(ECHO).stdout,
        "many": lambda: runner.run(many()),
        "exec": lambda: stream(core.connect_get_namespaced_pod_exec, pod, namespace, container=container, command=ECHO, stdout=True, stderr=True),
    }
    for line in sys.stdin:
        began = time.perf_counter()
        output = ways[line.strip()]()
        seconds = time.perf_counter() - began
        if output != "ok\n":
            sys.exit(f"{line.strip()} printed {output!r}")
        print(seconds, flush=True)
