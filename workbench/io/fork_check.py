"""Detection of a Polars thread pool that a fork left without threads."""

import os
from threading import Thread

import polars as pl

TIMEOUT_SECONDS = 5
_checked_process_ids: set[int] = set()


def check_thread_pool() -> None:
    """Raise `RuntimeError` where Polars would deadlock. A process that passes is not checked again.

    A fork hook cannot replace the probe: the parent may have used Polars before this package was imported.
    """
    if os.getpid() in _checked_process_ids:
        return
    probe = Thread(target=lambda: pl.read_lines(b"a\nb").group_by("line").len(), daemon=True)
    probe.start()
    probe.join(TIMEOUT_SECONDS)
    if probe.is_alive():
        raise RuntimeError(
            f"Polars' thread pool did not respond within {TIMEOUT_SECONDS} s. It deadlocks in a process "
            "that was forked after Polars was used. Start workers with "
            'multiprocessing.get_context("spawn") or joblib, or read the data in the parent process.'
        )
    _checked_process_ids.add(os.getpid())
