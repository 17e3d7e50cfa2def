import asyncio
import hashlib
import io
import os
import signal
import subprocess
import sys
import time

import pytest

from commandrun import ApiError, DeletedError, Error, IncompleteError, NameTakenError, WorkspaceError

SEQ = "".join(f"{number}\n" for number in range(1, 300_001))


def until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_failed_command_is_a_result(ws):
    result = ws.run("echo out; echo err >&2; exit 3")
    assert (result.exit_code, result.stdout, result.stderr, result.verdict, result.ok) == (3, "out\n", "err\n", "NonZeroExit", False)
    missing = ws.run(["no-such-program"])
    assert (missing.verdict, missing.exit_code) == ("StartFailed", 127)
    assert "no-such-program" in missing.message


def test_text_stays_text(ws, tmp_path):
    result = ws.run(["sh", "-c", 'printf "%s|" "$0" "$V" "$PWD"; printf "\\377"', "$(x) é"], env={"V": "a'b\n"}, cwd=tmp_path)
    assert result.stdout_bytes == f"$(x) é|a'b\n|{tmp_path}|".encode() + b"\xff"
    assert result.stdout.endswith("|\ufffd")


def test_a_deadline_keeps_the_output_and_names_the_processes(ws):
    result = ws.run("echo begun; sleep 60", timeout=0.5)
    assert (result.timed_out, result.exit_code, result.stdout) == (True, 124, "begun\n")
    assert any("sleep" in process["command"] for process in result.processes)


def test_a_pod_of_its_own(client):
    assert client.run("echo a; echo b >&2", image="local:1", merge_stderr=True).stdout == "a\nb\n"


def test_output_past_the_status_comes_from_the_log(ws):
    result = ws.run("seq 300000; seq 300000 >&2")
    assert (result.stdout == SEQ, result.stderr == SEQ, result.truncated) == (True, True, False)


@pytest.mark.parametrize(("lines", "limit"), [(300_000, 0), (300_000, 11), (300_000, 400_000), (100, 11)])
def test_output_past_the_limit_loses_its_middle(ws, lines, limit):
    whole = SEQ[: SEQ.index(f"\n{lines}\n")] + f"\n{lines}\n"
    result = ws.run(f"seq {lines}", max_output_bytes=limit)
    head, tail = whole[: limit // 2], whole[len(whole) - (limit - limit // 2) :]
    assert result.stdout == f"{head}\n[... {len(whole) - limit} bytes omitted ...]\n{tail}"
    assert result.truncated
    assert f"max_output_bytes is {limit}" in result.notices[0]


def test_without_the_log_it_says_what_is_missing(ws, wire):
    wire.refusals = {"/log?": [403] * 2, "/attach?": [403] * 2}
    run = ws.start("seq 300000")
    result = run.wait()
    assert result.truncated
    assert "the log could not be read: 403" in result.notices[0]
    chunks = []
    with pytest.raises(IncompleteError, match=f"{len(SEQ) - 100_000} bytes"):
        for chunk in run.output():
            chunks.append(chunk.data)
    assert b"".join(chunks).decode() == SEQ[:50_000] + SEQ[-50_000:]


@pytest.mark.parametrize("refusals", [{}, {"/attach?": [403] * 2}])
def test_live_output_outlasts_lost_connections(ws, wire, tmp_path, refusals):
    wire.refusals = refusals
    run = ws.start(f"echo first; until [ -e {tmp_path}/go ]; do sleep 0.02; done; for i in 1 2 3 4 5 6; do seq 300000; done; echo last >&2")
    seen = {"stdout": bytearray(), "stderr": bytearray()}
    for number, chunk in enumerate(run.output()):
        (tmp_path / "go").touch()
        seen[chunk.stream] += chunk.data
        if number % 20 == 0 and number < 100:
            wire.cut()
    assert (seen["stdout"].decode() == "first\n" + 6 * SEQ, seen["stderr"]) == (True, b"last\n")
    assert run.wait(max_output_bytes=0).ok


@pytest.mark.parametrize("wrap", [bytes, io.BytesIO, lambda data: iter([data[:5], b"", data[5:]])])
def test_input_of_any_size_and_kind(ws, wrap):
    data = os.urandom(9 << 20)
    assert ws.run("sha256sum", input=wrap(data)).stdout.split()[0] == hashlib.sha256(data).hexdigest()


def test_input_arrives_once_across_lost_connections(ws, wire):
    def pieces():
        for _ in range(5):
            yield SEQ
            wire.cut()

    assert ws.run("sha256sum", input=pieces()).stdout.split()[0] == hashlib.sha256(5 * SEQ.encode()).hexdigest()


def test_input_that_is_empty_or_unread(ws):
    assert ws.run("wc -c", input="").stdout.strip() == "0"
    assert ws.run("head -c 3", input=iter(lambda: SEQ, None)).stdout == "1\n2"


def test_a_command_never_takes_broken_input_for_whole(ws, tmp_path):
    def pieces():
        yield "a"
        raise OSError("the disk is gone")

    with pytest.raises(OSError, match="the disk is gone"):
        ws.run(f"cat && touch {tmp_path}/whole", input=pieces())
    assert not (tmp_path / "whole").exists()


def test_input_is_stored_where_it_cannot_be_streamed(ws, wire):
    wire.refusals = {"check=true": [403] * 2}
    assert ws.run("cat", input="é").stdout == "é"
    with pytest.raises(Error, match="cannot be streamed: 403"):
        ws.run("cat", input=SEQ)


def test_a_dialogue_that_another_client_goes_on_with(client, ws):
    run = ws.start("while read line; do echo got $line; done", keep_input_open=True)
    output = run.output()
    run.write("one\n")
    assert next(output).data == b"got one\n"
    again = client.get_run(run.name)
    again.write(b"two\n")
    again.close_input()
    assert b"".join(chunk.data for chunk in output) == b"got two\n"
    with pytest.raises(BrokenPipeError):
        run.write("three\n")


def test_signals_processes_and_cancellation(ws):
    run = ws.start("trap 'echo caught' USR1; echo ready; while :; do sleep 0.02; done")
    output = run.output()
    assert next(output).data == b"ready\n"
    assert run.processes()[0]["pid"] > 0
    run.signal(signal.SIGUSR1)
    assert any(b"caught" in chunk.data for chunk in output)
    with pytest.raises(TimeoutError, match="goes on"):
        run.wait(0.05)
    assert run.verdict() == "Running"
    run.cancel()
    assert run.wait().verdict == "Canceled"


def test_a_lost_answer_runs_nothing_twice(ws, wire, tmp_path):
    wire.lose_answer_to = "/commandruns?"
    assert ws.run(f"echo once >>{tmp_path}/journal").ok
    assert (wire.count("POST /apis/commandrun.dev"), (tmp_path / "journal").read_text()) == (2, "once\n")


def test_a_name_is_an_idempotency_key(ws, tmp_path):
    script = f"cat >>{tmp_path}/journal; echo $$"
    assert ws.run(script, name="pay", input="once") == ws.run(script, name="pay", input="once")
    assert (tmp_path / "journal").read_text() == "once"
    with pytest.raises(NameTakenError):
        ws.run("other", name="pay")
    with pytest.raises(NameTakenError):
        ws.run(script, name="pay", input="twice")


async def test_200_runs_at_once_share_one_watch(aws, wire):
    results = await asyncio.gather(*(aws.run(["echo", str(number)]) for number in range(200)))
    assert [result.stdout for result in results] == [f"{number}\n" for number in range(200)]
    # A busy API server ends a watch, and the client then opens the next.
    assert wire.most_watches == 1


async def test_a_wait_outlasts_a_lost_and_an_expired_watch(aws, wire, tmp_path):
    run = await aws.start(f"until [ -e {tmp_path}/go ]; do sleep 0.02; done; echo done")
    waiting = asyncio.create_task(run.wait())
    await asyncio.to_thread(until, lambda: wire.count("watch=true"))
    wire.refusals = {"watch=true": [410, 503]}
    wire.cut()
    (tmp_path / "go").touch()
    assert (await waiting).stdout == "done\n"
    await asyncio.to_thread(until, lambda: wire.count("metadata.name%3D-"))


@pytest.mark.parametrize("pause", [0, 0.3])
async def test_a_canceled_call_cancels_its_command(client, aws, pause):
    call = asyncio.create_task(aws.run("sleep 60", labels={"pause": str(pause)}))
    await asyncio.sleep(pause)
    call.cancel()
    await asyncio.wait([call])
    assert [run.wait().verdict for run in client.runs(f"pause={pause}")] == ["Canceled"]


def test_ctrl_c_cancels_the_command_and_deletes_the_workspace(client, kubeconfig, tmp_path):
    program = f"""if True:
        import commandrun
        with commandrun.Client(kubeconfig={str(kubeconfig)!r}).workspace(image="local:1", labels={{"case": "ctrl-c"}}) as ws:
            ws.run("touch {tmp_path}/begun; sleep 60", labels={{"case": "ctrl-c"}})"""
    with subprocess.Popen([sys.executable, "-X", "dev", "-c", program], stderr=subprocess.PIPE, text=True) as child:
        until((tmp_path / "begun").exists)
        child.send_signal(signal.SIGINT)
        errors = child.communicate()[1]
    assert errors.endswith("KeyboardInterrupt\n"), errors
    assert [run.wait().verdict for run in client.runs("case=ctrl-c")] == ["Canceled"]
    until(lambda: not list(client.workspaces("case=ctrl-c")))


def test_a_client_works_after_a_fork_and_leaves_no_warning(kubeconfig, shared):
    program = f"""if True:
        import asyncio, commandrun, os, warnings
        warnings.filterwarnings("ignore", "This process .* is multi-threaded")
        ws = commandrun.Client(kubeconfig={str(kubeconfig)!r}).workspace({shared!r})
        print(ws.run("echo before").stdout, end="", flush=True)
        if not os.fork():
            print(ws.run("echo child").stdout, end="", flush=True)
            os._exit(0)
        os.wait()
        for _ in range(2):
            print(asyncio.run(ws.aio.run("echo loop")).stdout, end="")
        print(ws.run("echo after").stdout, end="")"""
    done = subprocess.run([sys.executable, "-W", "default", "-c", program], capture_output=True, text=True, check=False)
    assert (done.stdout.split(), done.stderr) == (["before", "child", "loop", "loop", "after"], "")


def test_a_deleted_run_ends_the_wait(ws):
    run = ws.start("sleep 60")
    run.delete()
    with pytest.raises(DeletedError):
        run.wait()


def test_a_deleted_workspace_is_named_as_the_cause(client):
    with client.workspace(image="local:1") as ws:
        pass
    until(lambda: ws.name not in [each.name for each in client.workspaces()])
    with pytest.raises(DeletedError, match=ws.name):
        ws.run("true")
    with pytest.raises(DeletedError, match=ws.name):
        ws.files.exists("x")


def test_a_named_workspace_lasts_and_must_match(client):
    with client.workspace("lasting", image="local:1") as ws:
        ws.files.write("kept", "yes")
    assert client.workspace("lasting", image="local:1").files.read("kept") == b"yes"
    with pytest.raises(NameTakenError, match="another image"):
        client.workspace("lasting", image="local:2")


def test_a_workspace_that_never_becomes_ready_says_why_and_is_deleted(client):
    with pytest.raises(WorkspaceError, match="no-such-pool"):
        client.workspace(pool="no-such-pool", start_timeout=2, labels={"case": "unready"})
    until(lambda: not list(client.workspaces("case=unready")))


@pytest.mark.parametrize(
    ("command", "options", "error", "cause"),
    [
        ("", {}, ValueError, "empty"),
        ("x" * 200_000, {}, ValueError, "192 KiB"),
        (["echo", 1], {}, TypeError, "an argument must be a str"),
        ("x", {"timeuot": 1}, TypeError, "timeuot"),
        ("x", {"name": "../a"}, ValueError, "not a valid name"),
        ("x", {"timeout": -1}, ApiError, "timeoutSeconds"),
        ("x", {"spec": {"noSuchField": 1}}, ApiError, "noSuchField"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_names_its_cause(ws, command, options, error, cause):
    with pytest.raises(error, match=cause):
        ws.run(command, **options)
