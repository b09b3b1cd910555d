"""Large arrays: in memory while the budget allows, and then mapped from disk."""

import math
import mmap
import os
import sys
import tempfile
import weakref

import numpy as np
from numpy.typing import DTypeLike

from distimpute.resources import memory_budget

SMALL_BYTES = 1 << 22
SHARE_OF_BUDGET, RESERVED_BYTES = 0.4, 300_000_000

_in_memory: dict[int, int] = {}


def array_allowance(budget: int) -> int:
    """The bytes of a budget that scratch arrays may take together."""
    return max(int(SHARE_OF_BUDGET * budget) - RESERVED_BYTES, 0)


def scratch_array(shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Zeros. Past the allowance, they lie in a private file that goes when they do, or we die."""
    size = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
    if size <= SMALL_BYTES:
        return np.zeros(shape, dtype)
    if size + sum(_in_memory.copy().values()) <= array_allowance(memory_budget()):
        array = np.zeros(shape, dtype)
        _in_memory[id(array)] = size
        weakref.finalize(array, _in_memory.pop, id(array))
        return array
    with tempfile.TemporaryFile(prefix="distimpute-") as file:
        file.truncate(size)
        if sys.platform == "linux":  # A full disk is then an error here, and no crash later.
            os.posix_fallocate(file.fileno(), 0, size)
        return np.ndarray(shape, dtype, buffer=mmap.mmap(file.fileno(), size))
