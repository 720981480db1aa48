"""The threads of one pass over a loader."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from itertools import islice, pairwise
from typing import Any, Literal, TypeVar

from .samplers import BufferPool, setting

T = TypeVar("T")

# Where batches are filled: on threads of their own, on the thread that sampled them, or by the caller.
Staging = Literal["apart", "together", "inline"]

FILLS_AHEAD = 2
_MOST_THREADS = 16  # each sampling thread holds a relabel map; more than this only add memory

_thread = threading.local()


def default_threads() -> int:
    """This process's share of the cores that it may use."""
    from .ranks import local_ranks  # which imports torch

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cores // local_ranks(), _MOST_THREADS))


def settle(future: Future[T], work: Callable[[], T]) -> None:
    """Run work on this thread and put its outcome in a future. Ctrl-C is raised here as well."""
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)
        if not isinstance(error, Exception):
            raise


def windows(items: Iterable[T], ahead: int) -> Iterator[list[T]]:
    """Each item with up to `ahead` that follow it. Items that start work are thus started early."""
    items = iter(items)
    window = deque(islice(items, ahead))
    while True:
        window.extend(islice(items, 1))
        if not window:
            return
        yield list(window)
        window.popleft()


class _Inline(Executor):
    def submit(self, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        nested, _thread.working = getattr(_thread, "working", False), True
        try:
            settle(future, lambda: work(*args, **kwargs))
        finally:
            _thread.working = nested
        return future


class _Deferred(Future[T]):
    """Work that is done by the one thread that asks for its result."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work = work

    def result(self, timeout: float | None = None) -> T:
        return self._work()


class _Deferring(Executor):
    def submit(self, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return _Deferred(partial(work, *args, **kwargs))


def _pool(name: str, threads: int, cores: Collection[int] | None) -> Executor:
    def begin() -> None:
        _thread.working = True
        if cores:
            os.sched_setaffinity(0, cores)  # of this thread alone

    return ThreadPoolExecutor(threads, f"featurecache-{name}", begin) if threads else _Inline()


class Workers:
    """A pool for each stage, so that a stage waiting for an earlier one never starves it.

    No task ever waits for the training thread. With no threads, work is done as it is submitted.
    """

    def __init__(
        self, threads: int, staging: Staging = "apart", cores: Collection[int] | None = None
    ) -> None:
        self.borrowing = False  # whether the calling thread may use torch's threads
        filling = {"apart": min(threads, FILLS_AHEAD), "together": threads, "inline": 0}[staging]
        self.samples_ahead = 0 if staging == "together" else threads
        self.fills_ahead = 2 * threads if staging == "together" else filling and FILLS_AHEAD
        self.pool = BufferPool(spare=8)
        self._parts = max(1, threads // FILLS_AHEAD) if staging == "apart" else 1
        self.sampling = _Deferring() if staging == "together" else _pool("sample", threads, cores)
        self.filling = _pool("fill", filling, cores)
        self._copying = _pool("copy", (self._parts - 1) * FILLS_AHEAD, cores)

    def split(self, work: Callable[[slice], None], rows: int, width: int) -> None:
        """Do work on `rows` rows of `width` bytes, in slices on several threads if it is large."""
        parts = min(self._parts, rows * width // setting("gather.grain"))
        if parts < 2:
            return work(slice(rows))
        first, *rest = (slice(*ends) for ends in pairwise(rows * i // parts for i in range(parts + 1)))
        others = [self._copying.submit(work, part) for part in rest]
        work(first)
        for other in others:
            other.result()

    def __enter__(self) -> Workers:
        return self

    def __exit__(self, *_: object) -> None:
        # The garbage collector may close an abandoned pass in the middle of another one's task. Joining
        # there could wait for that very task, so the threads are then left to end by themselves.
        wait = not getattr(_thread, "working", False)
        self.sampling.shutdown(wait=wait, cancel_futures=True)
        self.filling.shutdown(wait=wait)  # never cancelled: later fills wait for their turns
        self._copying.shutdown(wait=wait)


class Turns:
    """Lets tasks on different threads pass one point in the order in which they took their turns."""

    def __init__(self) -> None:
        self._last: threading.Event | None = None

    def take(self) -> Turn:
        """The caller must not race another `take`, and must `end` the turn whatever happens."""
        turn = Turn(self._last)
        self._last = turn.ended
        return turn


class Turn:
    def __init__(self, previous: threading.Event | None) -> None:
        self._previous = previous
        self.ended = threading.Event()

    def wait(self) -> None:
        """Block until every earlier turn has ended."""
        if self._previous is not None:
            self._previous.wait()

    def end(self) -> None:
        try:
            self.wait()
        finally:
            self.ended.set()
