"""What this machine lets a job use."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psutil

from distimpute.errors import UserError

DEFAULT_MEMORY_SHARE = 0.6
PROCESS_BYTES, BYTES_PER_NODE = 800_000_000, 80
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

_limits: list[int] = []


def memory_budget() -> int:
    """Bytes that the job may use here: `--memory`, or a share of the machine's or container's."""
    return _limits[-1] if _limits else _default_budget()


@cache
def _default_budget() -> int:
    limits = [Path(name).read_text().strip() for name in CONTAINER_LIMITS if Path(name).exists()]
    available = [psutil.virtual_memory().total, *(int(text) for text in limits if text.isdigit())]
    return int(DEFAULT_MEMORY_SHARE * min(available))


@contextmanager
def limit_memory(size: int | None) -> Iterator[None]:
    """Set the budget in bytes; None keeps the present one."""
    _limits.append(size or memory_budget())
    try:
        yield
    finally:
        _limits.pop()


def require_memory(nodes: int) -> None:
    """Refuse a graph too large for the few vectors over all nodes that never go to disk."""
    budget, vectors = memory_budget(), BYTES_PER_NODE * nodes
    if vectors > max(budget - PROCESS_BYTES, budget / 5):
        raise UserError(
            f"a graph of {nodes:,} nodes needs {(PROCESS_BYTES + vectors) / 1e9:.2f} GB in each "
            f"process, and this one may use {budget / 1e9:.2f} GB.\n"
            "Raise --memory, or run fewer workers on each machine."
        )


def cores() -> int:
    """Threads that this process may keep busy. Ray tells its workers through OMP_NUM_THREADS."""
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(min(int(asked), allowed), 1) if asked.isdigit() else allowed


def used_memory() -> int:
    """Resident bytes of this process, less the files that it has mapped."""
    usage = psutil.Process().memory_info()
    return int(usage.rss - getattr(usage, "shared", 0))


def peak_memory() -> int:
    """The most bytes that this process has had resident, mapped files included."""
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
