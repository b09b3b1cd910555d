"""Join the user's Ray cluster, or start a private one that leaves nothing behind."""

import logging
import os
import secrets
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil
import ray
from ray.exceptions import AuthenticationError

from distimpute.cluster import inside_job
from distimpute.cluster.capacity import NodeResources
from distimpute.errors import UserError

# Only arguments and results pass through Ray's object store; by default it takes 30% of memory.
OBJECT_STORE_BYTES = 100 * 2**20
CONNECT_TIMEOUT_SECONDS = 10
ONE_MACHINE_VARIABLE = "DISTIMPUTE_ONE_MACHINE"


def is_private(address: str | None) -> bool:
    """Whether the job has to start a cluster of its own."""
    return address is None and not inside_job() and not ray.is_initialized()


def on_one_machine() -> bool:
    """Whether this process, driver or worker, belongs to a cluster with no other machine."""
    return ONE_MACHINE_VARIABLE in os.environ


def this_machine() -> NodeResources:
    """What a private cluster has."""
    import torch

    process = psutil.Process()
    cpus = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1
    return {"CPU": cpus, "GPU": torch.cuda.device_count()}


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Be a Ray driver for the duration.

    The cluster is the one this process has already joined, else the one at `address`, else the
    one that submitted this job, else a new one on this machine.
    """
    with ExitStack() as stack:
        if is_private(address):
            _start(stack)
        elif not ray.is_initialized():
            _join(stack, address or "auto")
        yield


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set environment variables for the duration; Ray has many settings only in that form."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def on_node(node_id: str) -> dict[str, Any]:
    """The options that pin a task or an actor to a node, outside any placement group."""
    return {"label_selector": {"ray.io/node-id": node_id}, "scheduling_strategy": "DEFAULT"}


def _join(stack: ExitStack, address: str) -> None:
    cure = "Pass the head's HOST:PORT (6379 by default), or use `ray job submit`."
    if "://" in address:
        raise UserError(f"--address {address} is a URL, not the address of a Ray head.\n{cure}")
    try:
        if address != "auto":  # Ray itself keeps trying a closed port for minutes.
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), CONNECT_TIMEOUT_SECONDS).close()
        _init(stack, address=address)
    except AuthenticationError as error:
        raise UserError(
            f"--address {address}: the cluster needs its token, and ours is missing or wrong.\n"
            "Set RAY_AUTH_TOKEN to what `ray get-auth-token` prints on the head."
        ) from error
    except (OSError, ValueError, OverflowError) as error:
        raise UserError(f"--address {address}: no Ray cluster answers there.\n{cure}") from error


def _start(stack: ExitStack) -> None:
    """Start a cluster on 127.0.0.1, with a token and a log folder that end with it."""
    # Ray puts sockets in this folder, and their paths may have about 100 characters: too few
    # for the usual temporary folder of macOS, or of a batch system.
    usual = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    parent = "/tmp" if len(usual) > 20 and sys.platform != "win32" else usual
    folder = stack.enter_context(
        tempfile.TemporaryDirectory(prefix="ray-", dir=parent, ignore_cleanup_errors=True)
    )
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    stack.enter_context(
        environment(
            **{ONE_MACHINE_VARIABLE: "1"},
            **_token(),
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # On every system, this binds 127.0.0.1.
            RAY_USAGE_STATS_ENABLED="0",
            RAY_TRAIN_ENABLE_PREEMPTION_WATCHER="0",
            GLOO_SOCKET_IFNAME=loopback,
            NCCL_SOCKET_IFNAME=loopback,
        )
    )
    # Neither of these has a public switch. Ray read the binding when it was imported. And with
    # the dashboard off, its API server only reports usage and probes for cloud metadata.
    stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
    stack.enter_context(patch("ray._private.node.Node.start_api_server"))
    machine = this_machine()
    _init(
        stack,
        address="local",
        num_cpus=int(machine["CPU"]),
        num_gpus=int(machine["GPU"]),
        object_store_memory=OBJECT_STORE_BYTES,
        include_dashboard=False,
        _temp_dir=folder,
    )


@cache  # Ray reads its token once in a process.
def _token() -> dict[str, str]:
    """A new token, unless the user has one. With none, Ray would write one into their home."""
    named = {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys()
    if named or Path("~/.ray/auth_token").expanduser().exists():
        return {}
    return {"RAY_AUTH_TOKEN": secrets.token_hex(32)}


def _init(stack: ExitStack, **options: Any) -> None:
    """Call `ray.init` quietly, and keep a SIGTERM handler that it would replace."""
    handler = signal.getsignal(signal.SIGTERM)
    # Ray announces lost workers and nodes on stdout, in colour. Stdout is for results.
    stack.enter_context(redirect_stdout(sys.stderr))
    stack.enter_context(environment(RAY_COLOR_PREFIX="0"))
    stack.callback(ray.shutdown)
    ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
    if handler is not None and threading.current_thread() is threading.main_thread():
        stack.callback(signal.signal, signal.SIGTERM, handler)
        if callable(handler):
            signal.signal(signal.SIGTERM, handler)
