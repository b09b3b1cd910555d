"""The line between a driver and its workers: telemetry and errors go up, orders come down.

`ray.train.report` is a barrier, and reaches the driver only with a checkpoint, so both sides poll
a small actor instead. The work runs on a thread of its own, which leaves each worker able to obey
even while it is stuck in a collective call that a failed peer will never join.
"""

import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from enum import Enum
from typing import Any, TypeVar

import ray
from ray.exceptions import RayError

from distimpute import interrupts
from distimpute.cluster.session import on_node
from distimpute.errors import UserError
from distimpute.telemetry import Event, emit, listening

T = TypeVar("T")
POLL_SECONDS = 0.25
SAVE_SECONDS = 30.0
SHUTDOWN_SECONDS = 60.0


class Order(Enum):
    GO = "go on"
    SAVE = "write a checkpoint, and stop"
    QUIT = "stop now"


class Mailbox:
    """The actor in the middle. It holds events, and the errors that end the job."""

    def __init__(self) -> None:
        self._letters: list[Event | BaseException] = []
        self._order = Order.GO
        self._starts = 0

    def post(self, letters: list[Event | BaseException]) -> Order:
        self._letters += letters
        return self._order

    def collect(self, order: Order) -> list[Event | BaseException]:
        letters, self._letters, self._order = self._letters, [], order
        return letters

    def count_start(self) -> int:
        self._starts += 1
        return self._starts


@contextmanager
def mailbox() -> Iterator[Any]:
    """A `Mailbox` on this node, which lives as long as the driver does."""
    here = on_node(ray.get_runtime_context().get_node_id())
    box = ray.remote(Mailbox).options(num_cpus=0, max_restarts=-1, max_task_retries=-1, **here)
    handle: Any = box.remote()
    try:
        yield handle
    finally:
        ray.kill(handle)


def in_background(work: Callable[[], T]) -> Future[T]:
    """Run on a daemon thread: unlike an executor's, it does not keep the process from ending."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def attend(
    box: Any,
    work: Callable[[], T],
    relayed: Callable[[Event], bool] = lambda event: True,
    retried: tuple[type[Exception], ...] = (),
) -> T | None:
    """On a worker: do the work, and keep in touch with the driver.

    Errors go to the driver and end the job, except the `retried` kinds, which Ray gets to see.
    """
    outbox: deque[Event | BaseException] = deque()
    asked = False

    def send() -> Order:
        return ray.get(box.post.remote([outbox.popleft() for _ in range(len(outbox))]))

    with listening(lambda event: outbox.append(event) if relayed(event) else None):
        running = in_background(work)
        while wait([running], POLL_SECONDS).not_done:
            order = send()
            if order is Order.QUIT:
                return None
            if order is Order.SAVE and not asked:
                asked = True
                try:
                    interrupts.on_signal()
                except interrupts.Interrupted as at_once:  # This stage has nothing to save.
                    outbox.append(at_once)
    error = running.exception()
    if error is not None and not isinstance(error, retried):
        outbox.append(_portable(error))
        send()
        return None
    return None if send() is Order.QUIT else running.result()


def follow(box: Any, running: Future[T]) -> T:
    """On the driver: emit what the workers post until they end, and leave none of them running."""
    try:
        with interrupts.watching():
            ended = False
            while not ended:
                ended = bool(wait([running], POLL_SECONDS).done)
                _deliver(box, Order.SAVE if interrupts.requested.is_set() else Order.GO)
        return running.result()
    except (KeyboardInterrupt, SystemExit):
        deadline = time.monotonic() + SAVE_SECONDS
        with suppress(Exception):
            while time.monotonic() < deadline and not running.done():
                _deliver(box, Order.SAVE)
                wait([running], POLL_SECONDS)
        raise
    finally:
        with suppress(RayError):
            ray.get(box.collect.remote(Order.QUIT), timeout=SAVE_SECONDS)
            wait([running], SHUTDOWN_SECONDS)


def last_line(error: BaseException) -> str:
    """The cause, which Ray puts below its own tracebacks."""
    return (str(error).strip() or type(error).__name__).splitlines()[-1]


def _deliver(box: Any, order: Order) -> None:
    for letter in ray.get(box.collect.remote(order)):
        if isinstance(letter, BaseException):
            raise letter
        emit(letter)


def _portable(error: BaseException) -> BaseException:
    """The error in a form that surely pickles, and that keeps the traceback of a bug."""
    if isinstance(error, UserError | interrupts.Interrupted):
        return error
    return RuntimeError("a worker failed:\n" + "".join(traceback.format_exception(error)))
