"""How a run has ended, with as much of its output as the caller wants in memory."""

from contextlib import aclosing
from dataclasses import dataclass, field

from ._api import Api
from ._errors import Error
from ._frames import Kind
from ._output import STREAMS, Cursor, kept, uncertainty
from ._resources import Process, Resource, verdict

DEFAULT_MAX_OUTPUT_BYTES = 10 << 20


@dataclass(frozen=True)
class Result:
    """How a run has ended. Show `notices` to whoever reads the output."""

    name: str
    verdict: str
    """Completed, NonZeroExit, Signaled, DeadlineExceeded, Canceled, OOMKilled, StartFailed, Lost and so on."""
    exit_code: int | None
    """None if the command did not start, or its pod was lost."""
    stdout: str
    stderr: str
    message: str
    """What happened and what to do."""
    notices: list[str]
    truncated: bool
    """Whether a part of the output is missing. A line in its place, and a notice, say how much."""
    duration: float | None
    """In seconds."""
    processes: list[Process]
    """After a timeout, what each process was waiting on."""
    stdout_bytes: bytes = field(repr=False)
    stderr_bytes: bytes = field(repr=False)

    @property
    def ok(self) -> bool:
        return self.verdict == "Completed"

    @property
    def timed_out(self) -> bool:
        return self.verdict in ("DeadlineExceeded", "IdleTimeout")


async def result_of(api: Api, run: Resource, max_output_bytes: int) -> Result:
    status, gaps = run["status"], [doubt] if (doubt := uncertainty(run)) else []
    stdout, stderr = [await _collect(api, run, stream, max_output_bytes, gaps) for stream in STREAMS]
    masked = sum(status.get(name, {}).get("maskedCount", 0) for name in STREAMS.values())
    milliseconds = status.get("durationMilliseconds")
    return Result(
        name=run["metadata"]["name"],
        verdict=verdict(run)["reason"],
        exit_code=status.get("exitCode"),
        stdout=stdout.decode(errors="replace"),
        stderr=stderr.decode(errors="replace"),
        message=verdict(run)["message"],
        notices=[*status.get("notices", ()), *gaps, *([f"values of Secrets were masked as *** ({masked} in all)"] if masked else ())],
        truncated=bool(gaps),
        duration=None if milliseconds is None else milliseconds / 1000,
        processes=status.get("processes", []),
        stdout_bytes=stdout,
        stderr_bytes=stderr,
    )


async def _collect(api: Api, run: Resource, stream: int, limit: int, gaps: list[str]) -> bytes:
    """Return a stream, or else its head and tail. The log has what the status lacks."""
    output = run["status"].get(STREAMS[stream], {})
    total, (head, tail) = output.get("totalBytes", 0), kept(output)
    if len(head) + len(tail) == total:
        head = tail = head + tail
    if len(head) == total <= limit:
        return head
    head_bytes, tail_bytes = (total - len(tail), len(tail)) if total <= limit else (limit // 2, limit - limit // 2)
    head, tail = head[:head_bytes], tail[max(0, len(tail) - tail_bytes) :]
    cause = "the pod has not kept them"
    try:
        head += await _read(api, run, stream, len(head), head_bytes)
        before_tail = await _read(api, run, stream, total - tail_bytes, total - len(tail))
        if len(before_tail) + len(tail) == tail_bytes:
            tail = before_tail + tail
    except Error as error:
        cause = f"the log could not be read: {error}"
    if not (omitted := total - len(head) - len(tail)):
        return head + tail
    if len(head) + len(tail) == limit:
        cause = f"max_output_bytes is {limit}"
    gaps.append(f"{omitted} of {total} bytes of {STREAMS[stream]} were omitted, because {cause}")
    return b"%b\n[... %d bytes omitted ...]\n%b" % (head, omitted, tail)


async def _read(api: Api, run: Resource, stream: int, start: int, end: int) -> bytes:
    """Return a range of the log, up to its first gap."""
    data = bytearray()
    if start < end:
        async with aclosing(Cursor(api, run, {stream: start}).from_log(follow=False)) as frames:
            async for frame in frames:
                data += frame.data[: end - start - len(data)]
                if frame.kind == Kind.GAP or len(data) == end - start:
                    break
    return bytes(data)
