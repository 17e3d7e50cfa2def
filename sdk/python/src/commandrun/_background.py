"""An event loop in a thread of its own, on which the sync form and the adapters do their work."""

import asyncio
import atexit
import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Generator
from concurrent.futures import Future
from contextlib import suppress

from ._tasks import CLEANUP_PATIENCE, spawn

_loop: asyncio.AbstractEventLoop | None = None
_starting = threading.Lock()


def _the_loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _starting:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="commandrun", daemon=True).start()
        return _loop


def _forget_parent() -> None:
    global _loop, _starting
    _loop, _starting = None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)


class _Job[T]:
    """Unlike run_coroutine_threadsafe's, its future ends only when the work has cleaned up after a cancellation."""

    def __init__(self, work: Awaitable[T]) -> None:
        self.future = Future[T]()
        self.future.set_running_or_notify_cancel()
        self._loop = _the_loop()
        self._loop.call_soon_threadsafe(self._start, work)

    def _start(self, work: Awaitable[T]) -> None:
        self._task = spawn(self._do(work))

    async def _do(self, work: Awaitable[T]) -> None:
        try:
            self.future.set_result(await work)
        except BaseException as error:
            self.future.set_exception(error)

    def cancel(self) -> None:
        self._loop.call_soon_threadsafe(lambda: self._task.cancel())


def block_on[T](work: Awaitable[T]) -> T:
    job = _Job(work)
    try:
        return job.future.result()
    except BaseException:
        # Ctrl-C cancels the work, and waits for it to cancel its command.
        if not job.future.done():
            job.cancel()
            with suppress(TimeoutError):
                job.future.exception(2 * CLEANUP_PATIENCE)
        raise


async def delegate[T](work: Awaitable[T]) -> T:
    """Await work from another event loop."""
    job = _Job(work)
    try:
        return await asyncio.wrap_future(job.future)
    except asyncio.CancelledError:
        job.cancel()
        raise


def iterate[T](items: AsyncGenerator[T]) -> Generator[T]:
    try:
        while True:
            try:
                yield block_on(anext(items))
            except StopAsyncIteration:
                return
    finally:
        # It does not wait, since the garbage collector may get here on the loop's own thread.
        _Job(items.aclose())


@atexit.register
def _stop() -> None:
    async def end_tasks() -> None:
        if others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.wait(others, timeout=CLEANUP_PATIENCE)

    if _loop:
        block_on(end_tasks())
