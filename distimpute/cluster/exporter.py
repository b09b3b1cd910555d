"""One metrics endpoint per cluster: a detached actor on the head, which every job reports to.

It outlives the jobs, so Prometheus has one stable target, and sees a job's last values.
"""

import os
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ray

from distimpute import interrupts
from distimpute.cluster.relay import last_line
from distimpute.monitoring import Board, Ended, Update, open_endpoint, run_label
from distimpute.telemetry import Notice, emit, listening

DEFAULT_PORT = 9464
FLUSH_SECONDS = 0.25
RETRY_SECONDS = 10.0
ANSWER_SECONDS = 20.0
LAST_ANSWER_SECONDS = 5.0
MAX_WAITING_UPDATES = 10_000


class Exporter:
    """The actor. Its port is DISTIMPUTE_METRICS_PORT, as set on the head."""

    def __init__(self) -> None:
        self._board = Board()
        self._url: str | None = None

    def url(self) -> str:
        """Where the metrics are. Each job asks, so a port that was busy is tried again."""
        if self._url is None:
            port = int(os.environ.get("DISTIMPUTE_METRICS_PORT", DEFAULT_PORT))
            self._url = open_endpoint(self._board, port).url
        return self._url

    def record(self, run: str, updates: list[Update]) -> None:
        for update in updates:
            self._board.record(run, update)


@contextmanager
def exporting(outputs: Sequence[str]) -> Iterator[None]:
    """Send this job's telemetry to the cluster's endpoint. No failure here reaches the job."""
    sender = _Sender(run_label(outputs))
    thread = threading.Thread(target=sender.run, daemon=True)
    thread.start()
    ending = Ended(succeeded=False)
    try:
        with listening(sender.waiting.append):
            yield
        ending = Ended(succeeded=True)
    finally:
        sender.waiting.append(ending)
        sender.closing.set()
        thread.join(LAST_ANSWER_SECONDS)


class _Sender:
    def __init__(self, run: str) -> None:
        self.waiting: deque[Update] = deque(maxlen=MAX_WAITING_UPDATES)
        self.closing = threading.Event()
        self._run = run

    def run(self) -> None:
        exporter, complained, stopped, last = None, False, False, False
        while not last:
            last = self.closing.wait(
                RETRY_SECONDS if complained and not exporter else FLUSH_SECONDS
            )
            # `ray job stop` kills the driver three seconds after asking it to end.
            if stopped := stopped or interrupts.requested.is_set():
                self.waiting.append(Ended(succeeded=False))
            try:
                if exporter is None:
                    exporter = self._connect()
                if not ray.is_initialized():  # The job gave up on us; a call would start Ray anew.
                    return
                if updates := [self.waiting.popleft() for _ in range(len(self.waiting))]:
                    ray.get(exporter.record.remote(self._run, updates), timeout=ANSWER_SECONDS)
            except Exception as error:
                exporter = None
                if not complained:
                    cause = last_line(error)
                    emit(Notice(f"Metrics are not being served ({cause}). The job goes on."))
                complained = True

    def _connect(self) -> Any:
        exporter: Any = (
            ray.remote(Exporter)
            .options(
                name="metrics",
                namespace="distimpute",
                get_if_exists=True,
                lifetime="detached",
                num_cpus=0,
                resources={"node:__internal_head__": 0.001},
            )
            .remote()
        )
        url = ray.get(exporter.url.remote(), timeout=ANSWER_SECONDS)
        emit(Notice(f'Metrics are at {url} on the head, with run="{self._run}".'))
        return exporter
