"""Compiled loops, and the threads that run them.

Kernels are serial and release the GIL. They run on one pool of ours, so they never start threads
that would fight torch's.
"""

import inspect
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import xxhash
from llvmlite import ir
from numba import types
from numba.core import caching
from numba.extending import intrinsic, is_jitted

from distimpute.resources import cores

T = TypeVar("T")
BLOCK_CELLS = 1 << 20


class _KernelCache(caching.UserWideCacheLocator):
    """Finds compiled code by its source, so that it outlives a job's temporary directory."""

    def __init__(self, function: Any, file: str) -> None:
        super().__init__(function, file)
        called = (value.py_func for value in function.__globals__.values() if is_jitted(value))
        self._files = sorted({file, *(inspect.getfile(other) for other in called)})
        root = Path(os.environ.get("NUMBA_CACHE_DIR") or Path(self._cache_path).parent)
        self._cache_path: str = str(root / function.__module__)

    def get_source_stamp(self) -> list[str]:
        return sorted(_digest(file) for file in self._files)

    @classmethod
    def from_function(cls, function: Any, file: str) -> Any:
        ours = (function.__module__ or "").startswith("distimpute.")
        return super().from_function(function, file) if ours else None


caching.CacheImpl._locator_classes.insert(0, _KernelCache)


@cache
def _digest(file: str) -> str:
    return xxhash.xxh3_64_hexdigest(Path(file).read_bytes())


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a loop. Sums may be reordered, but NaN and infinity keep their meaning."""
    options = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    return numba.njit(nogil=True, cache=True, **options)(function)  # type: ignore[call-overload]


def _prefetch(_: Any, address: Any) -> Any:
    """Inside a kernel, start loading an address into the cache. Any address is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place, flag = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer()), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [place.type, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [place.type], kind)
        builder.call(function, [place, flag(0), flag(3), flag(1)])  # To read, keep, as data.

    return types.void(types.int64), generate


prefetch: Any = intrinsic(_prefetch)


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="distimpute-kernel")


def spans(rows: int | range, block: int) -> list[tuple[int, int]]:
    """Cut rows into (start, stop) pairs of at most `block`."""
    rows = range(rows) if isinstance(rows, int) else rows
    return [(start, min(start + block, rows.stop)) for start in rows[::block]]


def block_rows(width: int) -> int:
    """How many rows of this width make a block that stays in the processor's cache."""
    return max(BLOCK_CELLS // max(width, 1), 16)


def in_parallel(work: Callable[[int, int], T], rows: int | range, block: int) -> list[T]:
    """Call `work(start, stop)` on each block of the rows. `work` must not call this in turn."""
    blocks = spans(rows, block)
    if len(blocks) < 2 or cores() == 1:
        return [work(*span) for span in blocks]
    futures = [_pool(cores()).submit(work, *span) for span in blocks]
    try:
        return [future.result() for future in futures]
    finally:  # After a failure, nothing may still be writing while the caller cleans up.
        wait([future for future in futures if not future.cancel()])
