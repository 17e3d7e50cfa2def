"""The tests that need a cluster get a real API server, manager and agents from `make test`, and commands run on this machine."""

import os
import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
import yaml

from commandrun import AsyncClient, Client


class Wire:
    """A proxy in front of the cluster, which counts requests and breaks them."""

    def __init__(self, server):
        self.reset()
        self._server, self._sockets = (server.hostname, server.port), set()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def count(self, text):
        return sum(text in request for request in self.requests)

    def cut(self):
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def reset(self):
        self.requests, self.lose_answer_to, self.refusals = [], None, {}
        self._watches, self.most_watches = set(), 0

    def _accept(self):
        while True:
            near, _ = self._listener.accept()
            threading.Thread(target=self._serve, args=(near,), daemon=True).start()

    def _serve(self, near):
        doomed = threading.Event()
        with near, socket.create_connection(self._server) as far, suppress(OSError):
            for each in near, far:
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets.add(near)
            threading.Thread(target=self._answer, args=(far, near, doomed), daemon=True).start()
            while data := near.recv(1 << 20):
                if data.startswith((b"GET /", b"PUT /", b"POST /", b"PATCH /", b"DELETE /")):
                    self.requests.append(line := data.partition(b"\r\n")[0].decode())
                    if "watch=true" in line:
                        self._watches.add(near)
                        self.most_watches = max(self.most_watches, len(self._watches))
                    if self.lose_answer_to and self.lose_answer_to in line:
                        self.lose_answer_to = None
                        doomed.set()
                    if statuses := next((statuses for text, statuses in self.refusals.items() if text in line), None):
                        near.sendall(b"HTTP/1.1 %d No\r\nConnection: close\r\nContent-Length: 7\r\n\r\nrefused" % statuses.pop())
                        break
                far.sendall(data)
            far.shutdown(socket.SHUT_RDWR)
        self._sockets.discard(near)

    def _answer(self, far, near, doomed):
        with suppress(OSError):
            while (data := far.recv(1 << 20)) and not doomed.is_set():
                if data.endswith(b"\n0\r\n\r\n") or data == b"0\r\n\r\n":
                    self._watches.discard(near)
                near.sendall(data)
            near.shutdown(socket.SHUT_RDWR)


def write_kubeconfig(path, server, user=None, namespace=None, **cluster):
    path.write_text(
        yaml.safe_dump(
            {
                "current-context": "it",
                "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it", "namespace": namespace}}],
                "clusters": [{"name": "it", "cluster": {"server": server, **cluster}}],
                "users": [{"name": "it", "user": user or {}}],
            }
        )
    )
    return path


@pytest.fixture(scope="session")
def session_wire():
    if "COMMANDRUN_TEST_SERVER" not in os.environ:
        pytest.fail("run these with: make test PACKAGES=./controllers ARGS=-ginkgo.label-filter=python")
    return Wire(urlsplit(os.environ["COMMANDRUN_TEST_SERVER"]))


@pytest.fixture
def wire(session_wire):
    session_wire.reset()
    yield session_wire
    session_wire.reset()


@pytest.fixture(scope="session")
def kubeconfig(session_wire, tmp_path_factory):
    return write_kubeconfig(tmp_path_factory.mktemp("kube") / "config", session_wire.url, namespace=os.environ["COMMANDRUN_TEST_NAMESPACE"])


@pytest.fixture(scope="session")
def shared(kubeconfig):
    with Client(kubeconfig=kubeconfig) as client, client.workspace(image="local:1") as workspace:
        yield workspace.name


@pytest.fixture
def client(kubeconfig):
    with Client(kubeconfig=kubeconfig) as client:
        yield client


@pytest.fixture
def ws(client, shared):
    return client.workspace(shared)


@pytest.fixture
async def aws(kubeconfig, shared):
    async with AsyncClient(kubeconfig=kubeconfig) as client:
        yield await client.workspace(shared)
