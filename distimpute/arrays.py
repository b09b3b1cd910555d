"""Large arrays: in memory while the budget allows, and then mapped from disk."""

import math
import mmap
import os
import sys
import tempfile
import weakref
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from distimpute.resources import memory_budget, used_memory

SMALL_BYTES = 1 << 22
SHARE_OF_BUDGET = 0.5

_in_memory: dict[int, int] = {}


def scratch_array(shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Zeros. If memory is short, they lie in a private file that goes when they do, or we die."""
    size = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
    if size <= SMALL_BYTES:
        return np.zeros(shape, dtype)
    # Arrays that have not been written to yet are not among the resident bytes.
    taken = max(used_memory(), sum(_in_memory.copy().values()))
    if taken + size <= SHARE_OF_BUDGET * memory_budget():
        array = np.zeros(shape, dtype)
        _in_memory[id(array)] = size
        weakref.finalize(array, _in_memory.pop, id(array))
        return array
    with tempfile.TemporaryFile(prefix="distimpute-") as file:
        file.truncate(size)
        if sys.platform == "linux":  # A full disk is then an error here, and no crash later.
            os.posix_fallocate(file.fileno(), 0, size)
        mapping = mmap.mmap(file.fileno(), size)
    if sys.platform == "linux":
        with suppress(OSError):  # Far fewer page faults, where the kernel can.
            mapping.madvise(mmap.MADV_HUGEPAGE)
    return np.ndarray(shape, dtype, buffer=mapping)
