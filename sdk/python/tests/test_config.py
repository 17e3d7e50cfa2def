import json
import os
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conftest import write_kubeconfig

from commandrun import ApiError, Client, ConfigError, NotInstalledError, UnreachableError, _proxy


@pytest.fixture
def server():
    """An API server that knows only who its caller is: the token, unless that is refused."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            token = self.headers.get("Authorization", "").removeprefix("Bearer ")
            name = " ".join([token, *self.headers.get_all("Impersonate-User", []), *self.headers.get_all("Impersonate-Group", [])])
            self.send_response(404 if "commandrun" in self.path else 401 if token in listening.refused else 201)
            self.end_headers()
            self.wfile.write(json.dumps({"status": {"userInfo": {"username": name}}}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        listening.refused, listening.url = set(), f"http://127.0.0.1:{listening.server_port}"
        threading.Thread(target=listening.serve_forever, args=(0.01,)).start()
        yield listening
        listening.shutdown()


def plugin(directory, expiry):
    """A credential plugin whose token is the number of its calls."""
    (directory / "plugin").write_text(f"""#!{sys.executable}
import json, os
assert json.loads(os.environ["KUBERNETES_EXEC_INFO"])["kind"] == "ExecCredential"
with open(os.environ["CALLS"], "a") as calls:
    calls.write("x")
    print(json.dumps({{"status": {{"token": str(calls.tell()), "expirationTimestamp": {expiry!r}}}}}))
""")
    (directory / "plugin").chmod(0o755)
    return {"exec": {"command": "./plugin", "env": [{"name": "CALLS", "value": str(directory / "calls")}]}}


def test_a_plugin_is_asked_again_only_after_a_refusal(server, tmp_path):
    client = Client(kubeconfig=write_kubeconfig(tmp_path / "config", server.url, plugin(tmp_path, "2999-01-01T00:00:00Z")))
    assert [client.user(), client.user()] == ["1", "1"]
    server.refused = {"1"}
    assert client.user() == "2"
    server.refused = {"2", "3"}
    with pytest.raises(ApiError, match="401"):
        client.user()


def test_a_plugin_is_asked_again_after_its_expiry(server, tmp_path):
    client = Client(kubeconfig=write_kubeconfig(tmp_path / "config", server.url, plugin(tmp_path, "2001-01-01T00:00:00Z")))
    assert [client.user(), client.user()] == ["1", "2"]


def test_a_token_file_is_read_again(server, tmp_path):
    (tmp_path / "token").write_text("old\n")
    client = Client(kubeconfig=write_kubeconfig(tmp_path / "config", server.url, {"tokenFile": "token", "as": "ci", "as-groups": ["a", "b"]}))
    assert client.user() == "old ci a b"
    server.refused = {"old"}
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfnew\r\n")
    assert client.user() == "new ci a b"


def test_the_first_kubeconfig_wins_however_it_was_saved(server, tmp_path, monkeypatch):
    (tmp_path / "first").write_bytes("users:\r\n\r\n- {name: it, user: {token: first}}\r\n".encode("utf-8-sig"))
    write_kubeconfig(tmp_path / "second", server.url, {"token": "second"}, namespace="team")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(str(tmp_path / name) for name in ("missing", "first", "second")))
    assert (Client().user(), Client().namespace, Client("other").namespace) == ("first", "team", "other")


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        ({"auth-provider": {"name": "oidc"}}, "auth-provider"),
        ({"exec": {"command": "no-such-plugin", "installHint": "Get it here."}}, "no-such-plugin.*Get it here"),
        ({"exec": {"command": "false"}}, "exited with code 1"),
        ({"exec": {"command": "true"}}, "no ExecCredential"),
        ({"tokenFile": "missing"}, "missing"),
    ],
)
def test_bad_credentials_name_their_cause(server, tmp_path, user, cause):
    with pytest.raises(ConfigError, match=cause):
        Client(kubeconfig=write_kubeconfig(tmp_path / "config", server.url, user)).user()


def test_a_broken_kubeconfig_is_not_quoted(tmp_path):
    (tmp_path / "config").write_text("users:\n- token: secret: x")
    with pytest.raises(ConfigError, match="line 2") as raised:
        Client(kubeconfig=tmp_path / "config")
    assert "secret" not in str(raised.value)


def test_a_wrong_cluster_is_not_tried_again(server, tmp_path):
    with pytest.raises(NotInstalledError):
        Client(kubeconfig=write_kubeconfig(tmp_path / "config", server.url)).run("true", image="any")
    with socket.socket() as closed, pytest.raises(UnreachableError) as raised:
        closed.bind(("127.0.0.1", 0))
        Client(kubeconfig=write_kubeconfig(tmp_path / "config", f"https://127.0.0.1:{closed.getsockname()[1]}")).user()
    assert not raised.value.transient


@pytest.mark.parametrize(
    ("host", "is_proxied"), [("api.test", True), ("11.0.0.1", True), ("10.96.0.1", False), ("a.corp.test", False), ("127.0.0.1", False)]
)
def test_no_proxy_has_names_and_networks(monkeypatch, host, is_proxied):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", ".corp.test, 10.0.0.0/8")
    assert _proxy.choose(f"https://{host}:6443", None) == ("http://proxy.test:3128" if is_proxied else None)
