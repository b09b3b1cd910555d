"""How many workers a cluster has room for, how large, and whether to wait for more room."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import ray
from ray.autoscaler.v2.sdk import get_cluster_status
from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group

from distimpute.errors import UserError
from distimpute.telemetry import Notice, emit

# Time for an autoscaler to answer a demand, and for a job that has just ended to let go.
REACTION_SECONDS = 15.0
PLACEMENT_SECONDS = 3.0

NodeResources = dict[str, float]


@dataclass(frozen=True)
class Request:
    """A number of equal workers, and what each reserves."""

    workers: int
    gpus: float = 0
    cpus: int = 1

    @property
    def bundle(self) -> NodeResources:
        return {"CPU": self.cpus, "GPU": self.gpus} if self.gpus else {"CPU": self.cpus}

    def room(self, nodes: Sequence[NodeResources]) -> int:
        """How many such workers fit on these nodes; a worker cannot span two."""
        return sum(
            min(int(node.get(name, 0) / amount + 1e-6) for name, amount in self.bundle.items())
            for node in nodes
        )


def cluster_nodes() -> list[NodeResources]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def default_request(
    workers: int | None, gpu: bool | None, nodes: Sequence[NodeResources]
) -> Request:
    """Fill in what the user left open: one worker per GPU, or else one per node with CPUs."""
    if gpu is None:
        gpu = Request(1, gpus=1).room(nodes) > 0
    if workers is None:
        one = Request(1, gpus=int(gpu))
        workers = one.room(nodes) if gpu else sum(one.room([node]) > 0 for node in nodes)
    return Request(max(workers, 1), gpus=int(gpu))


def widened(request: Request, nodes: Sequence[NodeResources], free_cpus: float) -> Request:
    """Give each worker as many CPUs as still lets all of them fit.

    A worker with a GPU takes no more than that GPU's share of its node, so that the node's other
    GPUs stay usable.
    """
    if request.gpus:
        shares = [node.get("CPU", 0) / node["GPU"] for node in nodes if node.get("GPU")]
    else:
        shares = [node.get("CPU", 0) for node in nodes]
    most = int(min(max(shares, default=0), free_cpus / request.workers))
    wider = (replace(request, cpus=cpus) for cpus in range(most, request.cpus, -1))
    return next((each for each in wider if each.room(nodes) >= request.workers), request)


def plan_workers(workers: int | None, gpu: bool | None, wait: float) -> Request:
    """The widest workers that the cluster can place now, after waiting for room if need be."""
    request = default_request(workers, gpu, cluster_nodes())
    wait_for_room(request, wait)
    time.sleep(0.3)  # Until the nodes report the trial placement as released.
    wide = widened(request, cluster_nodes(), ray.available_resources().get("CPU", 0))
    if wide == request:
        return request
    trial = placement_group([wide.bundle] * wide.workers)
    try:
        return wide if trial.wait(PLACEMENT_SECONDS) else request
    finally:
        remove_placement_group(trial)


def check_fits_here(request: Request, machine: NodeResources) -> None:
    """Refuse workers that a cluster of this machine alone could never hold."""
    if request.room([machine]) < request.workers:
        raise _refusal(
            request,
            _shortage("This machine", request, machine, machine),
            "Ask for fewer workers, or pass the --address of a larger cluster.",
        )


def wait_for_room(request: Request, wait: float) -> None:
    """Return once `request` fits. Wait `wait` seconds for that, and on while nodes are starting.

    Raises:
        UserError: the workers do not fit, and nothing suggests that they will.
    """
    # A pending placement group is the demand that an autoscaler acts on.
    demand = placement_group([request.bundle] * request.workers)
    try:
        if not demand.wait(PLACEMENT_SECONDS):
            _wait_until_placed(demand, request, wait)
    finally:
        remove_placement_group(demand)


def _wait_until_placed(demand: PlacementGroup, request: Request, wait: float) -> None:
    def shortage() -> str:
        return _shortage("The cluster", request, ray.available_resources(), ray.cluster_resources())

    emit(Notice(f"{shortage()} Waiting for more."))
    deadline = time.monotonic() + max(wait, REACTION_SECONDS) - PLACEMENT_SECONDS
    while not demand.wait(1):
        if _is_growing():
            deadline = max(deadline, time.monotonic() + REACTION_SECONDS)
        elif time.monotonic() > deadline:
            cure = "No node is starting. Ask for fewer workers, add nodes, or pass --wait SECONDS."
            raise _refusal(request, shortage(), cure)


def _is_growing() -> bool:
    status = get_cluster_status(ray.get_runtime_context().gcs_address)
    return bool(status.pending_launches or status.pending_nodes)


def _shortage(place: str, request: Request, free: NodeResources, total: NodeResources) -> str:
    each = " and ".join(f"{amount:g} {name}" for name, amount in request.bundle.items())
    stock = " and ".join(
        f"{free.get(name, 0):g} of {total.get(name, 0):g} {name}s" for name in request.bundle
    )
    workers = f"{request.workers} workers" if request.workers > 1 else "a worker"
    return f"{place} has no room for {workers} of {each}: {stock} are free."


def _refusal(request: Request, shortage: str, cure: str) -> UserError:
    without_gpus = " --no-gpu trains on CPUs." if request.gpus else ""
    return UserError(f"{shortage}\n{cure}{without_gpus}")
