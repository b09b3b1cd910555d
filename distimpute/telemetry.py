"""What a job says about itself while it runs.

Code emits events; progress bars, the metrics endpoint and sweeps listen. Events are picklable, so
that workers can relay them to the driver.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

PROGRESS_INTERVAL_SECONDS = 0.2


@dataclass(frozen=True)
class Progress:
    """A stage began (`seconds` is 0), advanced or finished."""

    stage: str
    done: int
    total: int | None
    seconds: float
    finished: bool


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class Steps:
    """One worker's last second or so of training. The times are totals since its last report."""

    model: str
    rank: int
    step: int
    steps: int
    losses: dict[str, float]
    nodes_per_second: float
    sampling_seconds: float
    compute_seconds: float
    all_reduce_seconds: float
    memory_bytes: int
    gpu_memory_bytes: int


@dataclass(frozen=True)
class Checked:
    """The hold-out was scored. Lower is better, and the mean fill has 1."""

    model: str
    step: int
    error: float
    best_error: float


@dataclass(frozen=True)
class Checkpointed:
    model: str
    step: int


@dataclass(frozen=True)
class Resumed:
    model: str
    step: int


@dataclass(frozen=True)
class Diverged:
    model: str
    step: int


@dataclass(frozen=True)
class Restarted:
    """A worker died, and the workers were started again."""


@dataclass(frozen=True)
class Trials:
    """A sweep's trials by state, and the best error in each condition."""

    counts: dict[str, int]
    best_errors: dict[int, float]


Event = Progress | Notice | Steps | Checked | Checkpointed | Resumed | Diverged | Restarted | Trials
Listener = Callable[[Event], None]

_listeners: list[Listener] = []


def emit(event: Event) -> None:
    for listener in tuple(_listeners):
        listener(event)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextmanager
def stage(name: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Announce a stage of work, and yield the function that adds to its count."""
    started = told = time.monotonic()
    done = 0

    def advance(count: int) -> None:
        nonlocal done, told
        done += count
        now = time.monotonic()
        if now - told >= PROGRESS_INTERVAL_SECONDS:
            told = now
            emit(Progress(name, done, total, now - started, finished=False))

    emit(Progress(name, 0, total, 0.0, finished=False))
    yield advance
    emit(Progress(name, done, total, time.monotonic() - started, finished=True))
