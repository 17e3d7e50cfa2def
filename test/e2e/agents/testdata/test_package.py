"""What only a real cluster shows of the package."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from commandrun import Client, _config
from commandrun.deepagents import CommandRunSandbox


def test_a_pod_uses_its_service_account(tmp_path, monkeypatch):
    config = _config.load(None, None)
    (tmp_path / "token").write_text(config.user["token"])
    (tmp_path / "namespace").write_text(config.namespace)
    (tmp_path / "ca.crt").write_bytes(_config.content_of(config.cluster, "certificate-authority"))
    monkeypatch.setattr(_config, "SERVICE_ACCOUNT", Path(tmp_path))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", urlsplit(config.cluster["server"]).hostname)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(urlsplit(config.cluster["server"]).port))
    assert Client().user() == f"system:serviceaccount:{config.namespace}:agent-platform"


def test_an_administrator_has_a_kubeconfig_of_another_kind():
    assert not Client(kubeconfig=os.environ["ADMIN_KUBECONFIG"]).user().endswith(":agent-platform")


def test_two_fixes_from_one_state():
    with Client().workspace(image="debian:12", keep_runs=False) as base:
        base.files.write("state", "base ")
        with base.clone(keep_runs=False) as one, base.clone(keep_runs=False) as two:
            one.files.append("state", "one")
            two.run("cat >>state", input="two")
            assert [each.files.read_text("state") for each in (base, one, two)] == ["base ", "base one", "base two"]


def test_an_agent_hears_of_a_timeout_and_replaces_what_it_has_read():
    with Client().workspace(image=os.environ["TEST_IMAGE"], keep_runs=False) as workspace:
        sandbox = CommandRunSandbox(workspace)
        late = sandbox.execute("echo begun; sleep 60", timeout=1)
        assert (late.exit_code, late.output.startswith("begun\n"), "did not end within 1 s" in late.output) == (124, True, True)
        assert sandbox.execute(f"printf {'x' * 300_000} | wc -c").output == "300000\n"
        sandbox.write("/tmp/a", "one")
        sandbox.read("/tmp/a")
        assert (sandbox.write("/tmp/a", "two").error, workspace.files.read("/tmp/a")) == (None, b"two")
        assert [match["path"] for match in sandbox.glob("a", "/tmp").matches] == ["/tmp/a"]
