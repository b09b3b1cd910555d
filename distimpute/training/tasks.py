"""Train and fill, in this process or through a launcher's workers."""

import secrets
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import safetensors.numpy
import torch

from distimpute.columns import Fill
from distimpute.errors import UserError
from distimpute.resources import memory_budget, require_memory
from distimpute.storage import Folder, Location
from distimpute.store import Store
from distimpute.store.manifest import digest
from distimpute.team import Launcher, Team
from distimpute.training.config import RunConfig
from distimpute.training.fitting import Fitting
from distimpute.training.prediction import Prediction
from distimpute.training.run import RUN_FILE, Job, Run

FILLS = "fills-"
SMALL_GRAPH_NODES = 128


def train(
    store: Location,
    run: Location,
    config: RunConfig,
    launch: Launcher | None = None,
    gpu: bool | None = None,
) -> Run:
    """Train into the folder `run`, or resume there. A finished run is returned as it is."""
    work = _Work(Folder(store), Folder(run), config)
    if launch is None:
        work(Team.alone(gpu))
    else:
        launch(work)
    return Run(run)


def fill(
    store: Location,
    run: Location,
    config: RunConfig | None = None,
    intervals: float | None = None,
    launch: Launcher | None = None,
    gpu: bool | None = None,
) -> Iterable[Fill]:
    """Train first if there is a config, and return the fills of all rows in input order.

    Training is over when this returns. Workers leave their fills in the run, to be read from there.

    Args:
        intervals: the share of the truth that bounds should cover, if any are wanted.
    """
    if intervals is not None and not 0 < intervals < 1:
        raise UserError(f"--intervals is {intervals}.\nPass a share between 0 and 1, such as 0.9.")
    if launch is None:
        team = Team.alone(gpu)
        _Work(Folder(store), Folder(run), config)(team)
        return Prediction(Store(store), Run(run), team).fills(intervals)
    parts = _Parts(Folder(run) / f"{FILLS}{secrets.token_hex(4)}")
    weakref.finalize(parts, parts.folder.remove)
    launch(_Work(Folder(store), Folder(run), config, parts.folder, intervals))
    return parts


def embeddings(store: Location, run: Location) -> np.ndarray:
    """Each node's learned vector, in input order."""
    opened = Store(store)
    return Prediction(opened, Run(run), Team.alone()).embeddings()[opened.node_of_row]


@dataclass(frozen=True)
class _Work:
    """What each worker does. It may be run again, by any number of workers, after a failure."""

    store: Folder
    run: Folder
    config: RunConfig | None
    parts: Folder | None = None
    intervals: float | None = None

    def __call__(self, team: Team) -> None:
        store = Store(self.store.location)
        require_memory(store.nodes)
        if self.config is not None:
            run = _begin(store, self.run, self.config, team)
            if not team.follow(run.finished):
                with _without_denormals():
                    Fitting(store, run, team).finish()
        if self.parts is not None:
            if team.leads:
                self.parts.remove()
                # The job that trains has the run to itself, so other fills are a killed one's.
                for name in self.run.names() if self.config is not None else ():
                    if name.startswith(FILLS):
                        self.run.remove(name)
            team.barrier()
            for block in Prediction(store, Run(self.run), team).fills(self.intervals):
                arrays = {name: a for name, a in vars(block).items() if isinstance(a, np.ndarray)}
                data = safetensors.numpy.save(
                    {k: np.ascontiguousarray(a) for k, a in arrays.items()}
                )
                self.parts.write_bytes(f"{block.start:012d}", data)


def _begin(store: Store, folder: Folder, config: RunConfig, team: Team) -> Run:
    """Start a run, or open the one that is there if it is of the same job."""
    fingerprint = digest([store.fingerprint, config.as_dict()])
    folder.claim(RUN_FILE)
    if (store.gap_counts == store.nodes).all():
        raise UserError("the table has no observed value to learn from.\nCheck the node table.")
    team.barrier()
    if team.leads and not folder.exists(RUN_FILE):
        starts = store.graph_starts
        largest = None if starts is None else int(np.diff(starts).max())
        names = config.model_names(
            small_graphs=largest is not None and largest <= SMALL_GRAPH_NODES
        )
        job = Job(
            fingerprint=fingerprint,
            graph_fingerprint=store.graph_fingerprint,
            config=config,
            settings={name: config.settings(name).model_dump(mode="json") for name in names},
            slots=config.training.slots or max(2, team.size),
            memory=memory_budget() * team.size,
            nodes=store.nodes,
            edges=store.edges,
            largest_graph=largest,
            columns=tuple(store.columns),
            notes=store.notes,
        )
        folder.write_bytes(RUN_FILE, job.model_dump_json().encode())
    team.barrier()
    run = Run(folder)
    if run.job.fingerprint != fingerprint:
        raise UserError(
            f"{folder} holds a run with other data or settings.\nChoose a new folder, or remove it."
        )
    return run


@dataclass(frozen=True)
class _Parts:
    """The fills that workers left. Any machine can read them while the driver holds this."""

    folder: Folder

    def __iter__(self) -> Iterator[Fill]:
        for name in self.folder.names():
            yield Fill(int(name), **safetensors.numpy.load(self.folder.read_bytes(name)))


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Gradients that fade towards zero would slow a CPU many times over."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
