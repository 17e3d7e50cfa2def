"""Tasks that outlive the call that began them."""

import asyncio
from collections.abc import Coroutine

CLEANUP_PATIENCE = 5.0

# A loop keeps only weak references to its tasks.
_running: set[asyncio.Task[object]] = set()


def spawn[T](work: Coroutine[object, object, T]) -> asyncio.Task[T]:
    task = asyncio.create_task(work, eager_start=True)
    _running.add(task)
    task.add_done_callback(_forget)
    return task


def _forget(task: asyncio.Task[object]) -> None:
    _running.discard(task)
    # Whoever cares about a failure awaits the task.
    if not task.cancelled():
        task.exception()


async def clean_up(work: Coroutine[object, object, object], cause: BaseException, what: str) -> None:
    """Finish work although the caller is being canceled, and note a failure on the cause."""
    task = spawn(asyncio.wait_for(work, CLEANUP_PATIENCE))
    await asyncio.wait([task])
    if not task.cancelled() and (error := task.exception()):
        cause.add_note(f"{what}: {error!r}")
