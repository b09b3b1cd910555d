import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.cluster.servers import Cluster, Prometheus
from tests.cluster.tables import write_tables


@pytest.fixture(scope="session")
def cluster() -> Iterator[Cluster]:
    """Two nodes, shared by all tests: a head, and one with two CPUs and two logical GPUs."""
    with ExitStack() as stack:
        started = Cluster(stack)
        started.add_node(cpus=2, gpus=2)
        yield started


@pytest.fixture
def needs_prometheus() -> None:
    if not (shutil.which("prometheus") and shutil.which("promtool")):
        pytest.skip("needs prometheus and promtool: `apt-get install prometheus`, or brew")


@pytest.fixture
def prometheus(needs_prometheus: None, cluster: Cluster) -> Iterator[Prometheus]:
    with ExitStack() as stack:
        yield Prometheus(stack, cluster)


@pytest.fixture(scope="session")
def tables(tmp_path_factory: pytest.TempPathFactory) -> list[Path]:
    return write_tables(tmp_path_factory.mktemp("tables"))
