"""Serve a board over HTTP."""

import hashlib
import os
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple
from wsgiref.simple_server import WSGIServer

from prometheus_client import CollectorRegistry, start_http_server

from distimpute.monitoring.board import Board
from distimpute.monitoring.series import Ended
from distimpute.storage import Folder
from distimpute.telemetry import Notice, emit, listening

LINGER_SECONDS = 20.0  # A little over the usual scrape interval.
ANSWER_SECONDS = 0.2


class Endpoint(NamedTuple):
    url: str
    server: WSGIServer


def run_label(outputs: Sequence[str] = ()) -> str:
    """A label that says nothing of the data, and is the same when a job is submitted again."""
    if not outputs:
        return secrets.token_hex(4)
    return hashlib.sha256(str(Folder(outputs[0])).encode()).hexdigest()[:8]


def open_endpoint(board: Board, port: int) -> Endpoint:
    """Listen on DISTIMPUTE_METRICS_HOST, or else loopback."""
    host = os.environ.get("DISTIMPUTE_METRICS_HOST") or "127.0.0.1"
    registry = CollectorRegistry()
    registry.register(board)
    server, _ = start_http_server(port, host, registry)
    shown = f"[{host}]" if ":" in host else host
    return Endpoint(f"http://{shown}:{server.server_port}/metrics", server)


@contextmanager
def serve(port: int, linger: float = LINGER_SECONDS) -> Iterator[None]:
    """Serve this process's telemetry. On success, wait up to `linger` seconds for a last scrape.

    A port that cannot be opened is a notice, and the job goes on.
    """
    board, run = Board(), run_label()
    try:
        endpoint = open_endpoint(board, port)
    except (OSError, OverflowError) as error:
        endpoint = None
        emit(Notice(f"Metrics are not being served on port {port} ({error}). The job goes on."))
    if endpoint is None:
        yield
        return
    try:
        with listening(partial(board.record, run)):
            emit(Notice(f'Metrics are at {endpoint.url}, with run="{run}".'))
            yield
        board.record(run, Ended(succeeded=True))
        emit(Notice(f"Waiting up to {linger:g} s for the last metrics to be scraped."))
        board.wait_until_scraped(linger)
        time.sleep(ANSWER_SECONDS)  # The values are collected, and still have to be sent.
    finally:
        endpoint.server.shutdown()
        endpoint.server.server_close()
