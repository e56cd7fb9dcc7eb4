"""Task execution with progress and cancellation: whole tasks on joblib, blocks of one step on threads."""

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, field
from functools import cache
from threading import Event
from typing import Any

import joblib
lazy from IPython.display import display
lazy from tqdm import tqdm

UPDATE_INTERVAL = 0.25  # Seconds. Jupyter drops messages that exceed its rate limit.


class TaskCancelledError(Exception):
    """The monitor's `cancel_event` was set."""


@dataclass(frozen=True)
class Monitor:
    """Receives (label, completed fraction) instead of a progress bar. `cancel_event` cancels the work."""

    cancel_event: Event = field(default_factory=Event)
    on_progress: Callable[[str, float], None] = lambda label, fraction: None


_monitor: ContextVar[Monitor | None] = ContextVar("monitor", default=None)
_is_in_task = ContextVar("is_in_task", default=False)


@contextmanager
def use_monitor(monitor: Monitor) -> Iterator[None]:
    """Report this thread's progress to `monitor`."""
    with _monitor.set(monitor):
        yield


def check_cancelled() -> None:
    """Raise `TaskCancelledError` if the work was cancelled. Fast enough to call in every iteration."""
    monitor = _monitor.get()
    if monitor and monitor.cancel_event.is_set():
        raise TaskCancelledError


def track_progress[T](items: Iterable[T], label: str, total: int | None) -> Iterator[T]:
    """Yield `items`, and report progress to the monitor or else in a progress bar."""
    monitor = _monitor.get()
    if monitor is None:
        yield from _show_progress_bar(items, label, total)
        return
    for index, item in enumerate(items):
        check_cancelled()
        monitor.on_progress(label, index / total if total else 0)
        yield item


def _show_progress_bar[T](items: Iterable[T], label: str, total: int | None) -> Iterable[T]:
    """Wrap `items` in a progress bar that appears after one second."""
    is_notebook = hasattr(sys.stderr, "pub_thread")
    return tqdm(
        items,
        label,
        total,
        bar_format="{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}<{remaining}]" if total else None,
        delay=1,
        mininterval=UPDATE_INTERVAL,
        leave=False,
        **{"file": _CellOutput(), "ncols": 80, "ascii": False} if is_notebook else {"disable": None},
    )


class _CellOutput:
    """A text output that tqdm overwrites and clears. A widget would show an error in a saved notebook."""

    handle: Any = None

    def write(self, text: str) -> None:
        bundle = {"text/plain": text.strip()}
        if self.handle:
            self.handle.update(bundle, raw=True)
        elif text.strip():
            self.handle = display(bundle, raw=True, display_id=True)


@dataclass(eq=False)
class _Task:
    """Calls `function` without nested parallelism or progress. It is cancellable within this process."""

    function: Callable[[Any], Any]
    cancel_event: Event = field(default_factory=Event)
    context: Context = field(default_factory=copy_context)  # The caller's, which threads do not inherit.

    def __reduce__(self) -> tuple[Any, ...]:
        return _Task, (self.function,)

    def __call__(self, item: Any) -> Any:
        return self.context.copy().run(self._call_function, item)

    def _call_function(self, item: Any) -> Any:
        with _is_in_task.set(True), use_monitor(Monitor(self.cancel_event)):
            return self.function(item)


def iter_tasks[T, R](
    function: Callable[[T], R], items: Iterable[T], label: str, total: int | None, prefer: str = "threads"
) -> Iterator[R]:
    """Yield `function(item)` in order, consuming only a few items ahead.

    Runs on threads, or on the backend of `joblib.parallel_config`, such as a Dask cluster.
    """
    monitor = _monitor.get() or Monitor()
    if _is_in_task.get() or total == 1:
        for item in items:
            check_cancelled()
            with use_monitor(monitor):
                result = function(item)
            yield result
        return
    task = _Task(function, monitor.cancel_event)
    job_count = joblib.parallel.get_active_backend()[1] or -1
    parallel = joblib.Parallel(job_count, prefer=prefer, batch_size=1, return_as="generator")
    results = parallel(joblib.delayed(task)(item) for item in items)
    try:
        yield from track_progress(results, label, total)
    except BaseException:
        if monitor is not _monitor.get():
            monitor.cancel_event.set()  # Ends the tasks that are still running after an interrupt.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            results.close()  # joblib warns about unconsumed results.
        raise


def run_tasks[T, R](
    function: Callable[[T], R], items: Sequence[T], label: str, prefer: str = "threads"
) -> list[R]:
    """Return `[function(item) for item in items]`, computed through joblib.

    Use `prefer="processes"` for many small fits, where threads would contend for the interpreter lock.
    """
    return list(iter_tasks(function, items, label, len(items), prefer))


@cache
def _get_thread_pool(process_id: int) -> ThreadPoolExecutor:
    """Return one pool per process: a forked child inherits the parent's pool without its threads."""
    return ThreadPoolExecutor(joblib.cpu_count(), thread_name_prefix="workbench")


def map_blocks[T, R](function: Callable[[T], R], blocks: Sequence[T]) -> list[R]:
    """Return `[function(block) for block in blocks]`, for calls too short for joblib's dispatch.

    Block boundaries must depend on the data alone, so that sums are equal on any number of cores.
    """
    check_cancelled()
    if len(blocks) == 1 or _is_in_task.get():
        return [function(block) for block in blocks]
    return list(_get_thread_pool(os.getpid()).map(function, blocks))
