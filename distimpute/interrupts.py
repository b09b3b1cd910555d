"""Stopping on request, after saving whatever is worth saving."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

requested = threading.Event()
"""Once it is set on any worker, the training loop saves a checkpoint and raises `Interrupted`."""

_watchers: list[None] = []


class Interrupted(Exception):
    """The job was asked to stop. Running it again resumes it."""


@contextmanager
def watching() -> Iterator[None]:
    """Promise to look at `requested` often."""
    _watchers.append(None)
    try:
        yield
    finally:
        _watchers.pop()
        asked = requested.is_set()
        requested.clear()
    if asked:
        raise Interrupted


def on_signal(*_: object) -> None:
    """A signal handler: stop at once, unless someone is watching and has not been asked yet."""
    if not _watchers or requested.is_set():
        raise Interrupted
    requested.set()
