"""An evaluation from its start to its score."""

import anyio
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import bash

SAMPLES = 30


def answer(messages, *_):
    if messages[-1].role == "tool":
        return ModelOutput.from_content("mock", messages[-1].text)
    return ModelOutput.for_tool_call("mock", "bash", {"command": "cat secret.txt made.txt"})


@solver
def wait_for_all():
    """No sample goes on until all have their sandboxes."""
    arrived = []

    async def solve(state, _generate):
        arrived.append(state.sample_id)
        with anyio.fail_after(240):
            while len(arrived) < SAMPLES:
                await anyio.sleep(0.2)
        return state

    return solve


def test_30_samples_at_once(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    manifest = tmp_path / "workspace.yaml"
    manifest.write_text("{kind: CommandWorkspace, spec: {image: 'debian:12', resources: {requests: {cpu: 10m, memory: 32Mi}}}}")
    samples = [
        Sample(input="Read it.", target=f"<{n}><made {n}>", files={"secret.txt": f"<{n}>"}, setup=f"printf '<made {n}>' >made.txt")
        for n in range(SAMPLES)
    ]
    task = Task(
        dataset=samples, solver=[wait_for_all(), use_tools(bash(timeout=60)), generate()], scorer=includes(), sandbox=("commandrun", str(manifest))
    )
    [log] = eval(task, model=get_model("mockllm/model", custom_outputs=answer), max_samples=SAMPLES, log_dir=str(tmp_path), display="none")
    assert log.status == "success", log.error
    assert (log.results.completed_samples, log.results.scores[0].metrics["accuracy"].value) == (SAMPLES, 1)
