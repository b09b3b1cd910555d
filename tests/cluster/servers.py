"""Real Ray nodes and a real Prometheus on 127.0.0.1, each ended by whoever started it."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlencode
from urllib.request import urlopen

import psutil
import pytest
import ray.cluster_utils
import yaml

T = TypeVar("T")
ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
TOKEN = secrets.token_hex(32)
LOCAL = {
    "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": TOKEN,
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_GRAFANA_HOST": "DISABLED",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def eventually(look: Callable[[], T], seconds: float = 180) -> T:
    """The first true answer. A server that does not answer yet is asked again."""
    deadline = time.monotonic() + seconds
    while True:
        with suppress(OSError):
            if answer := look():
                return answer
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.2)


def kill_tree(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def running(command: Sequence[Any], log: Path, env: dict | None = None) -> Iterator[Any]:
    with log.open("ab") as sink:
        process = subprocess.Popen(list(map(str, command)), stdout=sink, stderr=sink, env=env)
    try:
        yield process
    finally:
        if process.poll() is None:
            kill_tree(process.pid)
        process.wait()


class Cluster:
    """A head with no CPUs, as in production, and the nodes that are added to it.

    Ray's test cluster is used because `ray start` adds no node to one that is bound to loopback.
    """

    def __init__(self, stack: ExitStack, **head: Any) -> None:
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ray-")))
        self.metrics_port, dashboard = free_port(), free_port()
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        own = {"DISTIMPUTE_METRICS_PORT": str(self.metrics_port), "RAY_TMPDIR": str(self.folder)}
        for name, value in (LOCAL | own).items():
            patch.setenv(name, value)
        patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
        self.nodes = ray.cluster_utils.Cluster()
        stack.callback(self.nodes.shutdown)
        self.add_node(
            cpus=0,
            include_dashboard=True,
            dashboard_port=dashboard,
            dashboard_agent_listen_port=free_port(),
            **head,
        )
        self.address, self.dashboard = self.nodes.address, f"http://127.0.0.1:{dashboard}"

    def add_node(self, cpus: int, gpus: int = 0, **options: Any) -> Any:
        options = {"dashboard_agent_listen_port": 0, "object_store_memory": 10**8} | options
        return self.nodes.add_node(num_cpus=cpus, num_gpus=gpus, **options)

    def submit(self, *arguments: Any, options: Sequence[str] = ()) -> subprocess.CompletedProcess:
        """`ray job submit -- distimpute ARGUMENTS`, as a user types it."""
        return self.job("submit", *options, "--", "distimpute", *arguments)

    def job(self, verb: str, *arguments: Any) -> subprocess.CompletedProcess:
        command = ["ray", "job", verb, f"--address={self.dashboard}", *map(str, arguments)]
        return subprocess.run(
            command,
            cwd=ROOT,
            text=True,
            timeout=600,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )


class Prometheus:
    """The configuration of `deploy/prometheus`, pointed at a test cluster and scraping faster."""

    def __init__(self, stack: ExitStack, cluster: Cluster) -> None:
        source, folder = ROOT / "deploy/prometheus", cluster.folder
        config = yaml.safe_load((source / "prometheus.yml").read_text())
        config["global"] |= {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(source / name) for name in config["rule_files"]]
        ours, rays = config["scrape_configs"]
        ours["static_configs"] = [{"targets": [f"127.0.0.1:{cluster.metrics_port}"]}]
        rays["http_sd_configs"][0] |= {"url": f"{cluster.dashboard}/api/prometheus/sd"}
        rays["http_sd_configs"][0] |= {"refresh_interval": "2s"}
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        (folder / "ray-token").write_text(TOKEN)
        self._address = f"127.0.0.1:{free_port()}"
        command = ["prometheus", f"--config.file={folder}/prometheus.yml"]
        command += [f"--storage.tsdb.path={folder}/tsdb", f"--web.listen-address={self._address}"]
        stack.enter_context(running(command, folder / "prometheus.log"))

    def query(self, expression: str, since: float | None = None) -> list[dict]:
        """The series that a panel would draw: now, or from `since` on."""
        span = {"start": since, "end": time.time(), "step": 1} if since else {}
        path = f"{'query_range' if since else 'query'}?{urlencode({'query': expression} | span)}"
        with urlopen(f"http://{self._address}/api/v1/{path}") as answer:
            return json.load(answer)["data"]["result"]
