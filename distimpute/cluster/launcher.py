"""Run a job's stages on Ray: some on one worker, training and prediction on all of them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

import ray
from ray.exceptions import NodeDiedError, ObjectLostError, OutOfMemoryError, WorkerCrashedError

from distimpute.cluster import capacity, guards, relay, session
from distimpute.cluster.capacity import Request
from distimpute.cluster.exporter import exporting
from distimpute.cluster.workplace import Workplace
from distimpute.errors import UserError
from distimpute.team import Team
from distimpute.telemetry import Restarted, emit, stage

T = TypeVar("T")
MAX_ATTEMPTS = 4
DEATHS = (NodeDiedError, ObjectLostError, OutOfMemoryError, WorkerCrashedError)


@contextmanager
def ray_launcher(
    workers: int | None = None,
    gpu: bool | None = None,
    address: str | None = None,
    wait: float = 0,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    memory: int | None = None,
) -> Iterator["RayLauncher"]:
    """Check that the job can run on the cluster, and yield the means to run its stages there.

    Args:
        workers: by default one per GPU, or else one per node.
        gpu: reserve one for each worker; by default, if the cluster has any.
        address: the head's HOST:PORT. Without it, and outside `ray job submit`, a private
            cluster starts on this machine when it is first needed.
        wait: seconds to wait for room, beyond the time that nodes take to start.
        inputs: what the job reads, which every node must see.
        outputs: what the job writes, which must also outlive it.
        memory: the job's budget on each machine, in bytes.
    """
    with ExitStack() as stack:
        workplace = Workplace(memory)
        if session.is_private(address):
            machine = session.this_machine()
            request = capacity.default_request(workers, gpu, [machine])
            capacity.check_fits_here(request, machine)
            wide = capacity.widened(request, [machine], machine["CPU"])
            yield RayLauncher(wide, workplace, stack)
            return

        def plan() -> Request:
            request = capacity.plan_workers(workers, gpu, wait)
            guards.check_paths_shared(inputs, outputs)
            # A second node on this machine has now unpacked the job's working directory anew.
            workplace.go_to_folder()
            return request

        guards.check_outputs_last(outputs)
        stack.enter_context(session.connected(address))
        request = plan()
        stack.enter_context(exporting(outputs))
        yield RayLauncher(request, workplace, replan=plan, wait=wait)


class RayLauncher:
    """Runs stages on workers of one size, and brings their telemetry and errors to the caller.

    Args:
        private: for a job with no cluster, where to keep the one that it starts.
        replan: finds workers anew when those of `request` cannot be had any more.
    """

    def __init__(
        self,
        request: Request,
        workplace: Workplace,
        private: ExitStack | None = None,
        replan: Callable[[], Request] | None = None,
        wait: float = 0,
    ) -> None:
        self.request = request
        self.workplace = workplace
        self._private = private
        self._replan = replan
        self._wait = wait

    @property
    def private(self) -> bool:
        return self._private is not None

    def connect(self) -> None:
        """Start the private cluster, if this job has one that has not started."""
        if self._private is not None and not ray.is_initialized():
            with stage("Starting Ray"):
                self._private.enter_context(session.connected(None))

    def launch(self, work: Callable[[Team], None]) -> None:
        """A `Launcher`."""
        from distimpute.cluster.trainer import NoWorkers, run_workers  # Slow to import.

        self.connect()
        for attempt in range(1, MAX_ATTEMPTS + 1):
            try:
                run_workers(work, self.request, self.workplace)
                return
            except NoWorkers as error:
                if attempt == MAX_ATTEMPTS:
                    raise UserError(
                        f"Ray could not start the workers: {error}\n"
                        "Check `ray status`, and that every node has distimpute installed."
                    ) from error
                if self._replan is not None:
                    self.request = self._replan()
                emit(Restarted())

    def on_worker(self, work: Callable[[], T]) -> T:
        """Call `work` on a node that has CPUs for workers, which a head should not have."""
        if self.private:
            return work()
        # A process of its own gives its memory back when the stage ends. Ray's own retries would
        # wait without a word for a node that may never come back.
        task: Any = ray.remote(max_calls=1, max_retries=0)(_on_worker)
        for _ in range(MAX_ATTEMPTS):
            cpus = min(capacity.plan_workers(1, False, self._wait).cpus, self.request.cpus)
            with relay.mailbox() as box:
                result = task.options(num_cpus=cpus).remote(box, work, self.workplace)
                fetch: Callable[[], Any] = partial(ray.get, result)
                try:
                    return relay.follow(box, relay.in_background(fetch))
                except DEATHS:
                    emit(Restarted())
        raise UserError(
            f"a worker died {MAX_ATTEMPTS} times in the same stage.\n"
            "If it ran out of memory, lower --memory. The same command resumes the job."
        )


def _on_worker(box: Any, work: Callable[[], T], workplace: Workplace) -> T | None:
    with workplace.entered():
        return relay.attend(box, work)
