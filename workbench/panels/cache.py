"""The cache that all panels share, keyed by the content of a function and its arguments."""

import hashlib
import warnings
import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pickle import PickleBuffer
from threading import Condition
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from cachetools import LRUCache, cached

from workbench.panels.context import CallContext, Stage, current_context, route_warnings
from workbench.plots.notebook import get_execution_count
from workbench.sessions import Sessions

MAX_BYTES = 2**30
MAX_ENTRIES = 1_024
LARGE_ARGUMENT_BYTES = 2**22
EDITABLE_TYPES = pd.DataFrame | pd.Series | np.ndarray | Sessions


@dataclass(eq=False)
class CacheEntry:
    """A result, and the warnings that its computation issued."""

    value: Any
    warnings: list[Warning]

    @cached_property
    def buffer_sizes(self) -> dict[int, int]:
        """Bytes by memory address, so that an array that several entries share is counted once."""
        stream, self._buffers = _serialize(self.value)  # While a buffer is referenced, its address is unique.
        arrays = [np.frombuffer(buffer, np.uint8) for buffer in self._buffers]
        return {array.ctypes.data: array.size for array in arrays} | {id(self): len(stream)}


# An entry exists while it is recently used or a panel's current output needs it, whatever its size.
entries: weakref.WeakValueDictionary[Hashable, CacheEntry] = weakref.WeakValueDictionary()
_recent_entries: LRUCache[Hashable, CacheEntry] = LRUCache(MAX_ENTRIES)
_condition = Condition()
# A model is identified by the call that returned it, as its lazy attributes would change its content.
_result_digests: dict[Hashable, bytes] = {}
# Hashing a large table takes as long as filtering it, so its digest is reused until another cell runs.
argument_digests: dict[Hashable, bytes] = {}


def call_cached[T](function: Callable[..., T], /, *arguments: Any, **options: Any) -> T:
    """Return `function(*arguments, **options)` from the cache, and issue its warnings again.

    Parameters
    ----------
    function : callable
        If another panel is computing the same call, this waits for it.
    *arguments, **options
        Compared by content, like the code and the global variables of a function defined in a notebook.
        A call that cannot be pickled is not cached.

    Returns
    -------
    object
        Shared with other callers: copy it before modifying it.
    """
    return _call_at_stage(Stage.DRAFT, function, *arguments, **options)


def schedule_task[T](function: Callable[..., T], /, *arguments: Any, **options: Any) -> T | None:
    """Like `call_cached`, but return None at first, so that a panel's function can return a draft.

    Parameters
    ----------
    function, *arguments, **options
        As for `call_cached`.

    Returns
    -------
    object or None
        After None, the panel shows the draft and calls its function again, which then gets the result.
    """
    return _call_at_stage(Stage.RESULT, function, *arguments, **options)


def schedule_optional_task[T](function: Callable[..., T], /, *arguments: Any, **options: Any) -> T | None:
    """Like `schedule_task`, for a detail that the panel's results do not wait for, such as stability.

    Parameters
    ----------
    function, *arguments, **options
        As for `call_cached`.

    Returns
    -------
    object or None
    """
    return _call_at_stage(Stage.COMPLETE, function, *arguments, **options)


def retain_entry(key: Hashable, entry: CacheEntry) -> None:
    """Mark `entry` as recently used, and evict the least recently used entries beyond `MAX_BYTES`."""
    try:
        byte_count = sum(entry.buffer_sizes.values())
    except Exception:  # Pickling raises many exception types. An entry of unknown size is not retained.
        return
    with _condition:
        entries[key] = entry
        if byte_count <= MAX_BYTES and _recent_entries.get(key) is not entry:
            _recent_entries[key] = entry
            while get_retained_bytes() > MAX_BYTES:
                _recent_entries.popitem()


def get_retained_bytes() -> int:
    """Return the memory that the recently used entries occupy."""
    buffer_sizes: dict[int, int] = {}
    for key in _recent_entries:  # `values()` would change the order of use.
        buffer_sizes |= entries[key].buffer_sizes
    return sum(buffer_sizes.values())


def _call_at_stage(stage: Stage, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    context = current_context.get() or CallContext()
    call = partial(function, *arguments, **options)
    try:
        digests = map(_get_digest, [function, list(options), *arguments, *options.values()])
        key = hashlib.sha256(b"".join(digests)).digest()
    except Exception:  # Pickling raises many exception types.
        return call()
    if context.stage < stage and key not in entries:
        context.deferred_stages.add(stage)
        return None
    entry = _compute_entry(key, call, context)
    context.entries.append(entry)
    retain_entry(key, entry)
    for warning in entry.warnings:
        warnings.warn(warning, stacklevel=3)
    return entry.value


@cached(entries, lambda key, *_: key, condition=_condition)
def _compute_entry(key: bytes, call: Callable[[], Any], caller: CallContext) -> CacheEntry:
    context = replace(caller, stage=Stage.COMPLETE, warnings=[])
    route_warnings()
    with current_context.set(context):
        value = call()
    if not isinstance(value, EDITABLE_TYPES):
        _store_digest(_result_digests, id(value), value, key)
    return CacheEntry(value, context.warnings)


def _get_digest(value: Any) -> bytes:
    key = id(value), get_execution_count()
    digest = _result_digests.get(id(value)) or (current_context.get() and argument_digests.get(key))
    if digest:
        return digest
    stream, buffers = _serialize(value)
    checksum = hashlib.sha256(stream)
    for buffer in buffers:
        checksum.update(buffer)
    if len(stream) + sum(map(len, buffers)) > LARGE_ARGUMENT_BYTES:
        _store_digest(argument_digests, key, value, checksum.digest())
    return checksum.digest()


def _store_digest(digests: dict[Hashable, bytes], key: Hashable, value: Any, digest: bytes) -> None:
    """Set `digests[key]` for the lifetime of `value`, if `value` supports weak references."""
    with suppress(TypeError):
        weakref.finalize(value, digests.pop, key, None)
        digests[key] = digest


def _serialize(value: Any) -> tuple[bytes, list[memoryview]]:
    """Return the pickle of `value` without its arrays, and views of those arrays."""
    buffers: list[PickleBuffer] = []
    stream = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return stream, [buffer.raw() for buffer in buffers]
