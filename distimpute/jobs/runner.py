"""Run a job's stages here, or on Ray."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol, TypeVar

from distimpute import cluster
from distimpute.jobs.options import Compute
from distimpute.resources import limit_memory

if TYPE_CHECKING:
    from distimpute.team import Launcher

T = TypeVar("T")


class Runner(Protocol):
    @property
    def launch(self) -> "Launcher | None":
        """Runs work on every worker; None means in this process."""

    def on_worker(self, work: Callable[[], T]) -> T:
        """Run a stage that one process does, on a machine that is meant for work."""


class _Here:
    launch = None

    def on_worker(self, work: Callable[[], T]) -> T:
        return work()


@contextmanager
def running(
    compute: Compute, inputs: Sequence[str] = (), outputs: Sequence[str] = ()
) -> Iterator[Runner]:
    """Keep to the memory budget, and on a cluster check first that it can reach these paths."""
    with limit_memory(compute.memory):
        if not cluster.needed(compute.workers, compute.address):
            yield _Here()
            return
        from distimpute.cluster.launcher import ray_launcher

        with ray_launcher(**vars(compute), inputs=inputs, outputs=outputs) as launcher:
            yield launcher
