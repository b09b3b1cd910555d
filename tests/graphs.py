"""Small stores, and workers over plain gloo, for the tests of models and training."""

import multiprocessing
import os
import sys
import tempfile
from dataclasses import dataclass

import numpy as np
import torch
import torch.distributed as dist

from distimpute.codec import Codec
from distimpute.columns import Column, Kind, Values
from distimpute.encoding import Encoding
from distimpute.graph.dataset import Dataset
from distimpute.measuring import measure
from distimpute.store import Source, write_store
from distimpute.team import Team
from distimpute.training import tasks
from distimpute.training.config import load_config


def table(numbers=None, flags=None, codes=None):
    """Values from whichever kinds are given."""
    rows = len(next(part for part in (numbers, flags, codes) if part is not None))
    parts = zip((numbers, flags, codes), (np.float64, np.int8, np.int32), strict=True)
    return Values(*(np.array(np.zeros((rows, 0)) if a is None else a, kind) for a, kind in parts))


def columns_of(values, whole=()):
    return [
        *(Column(f"n{i}", Kind.NUMERIC, whole=i in whole) for i in range(values.numbers.shape[1])),
        *(Column(f"f{i}", Kind.BINARY) for i in range(values.flags.shape[1])),
        *(
            Column(f"c{i}", Kind.CATEGORICAL, tuple(f"v{k}" for k in range(codes.max() + 1)))
            for i, codes in enumerate(values.codes.T)
        ),
    ]


def make_store(path, values, edges, weights=None, graph_ids=None, columns=None):
    """`values` is a `Values`, or numbers with NaN in the gaps; `edges` has shape [edges, 2]."""
    values = values if isinstance(values, Values) else table(values)
    sources, targets = np.array(edges, np.int64).reshape(-1, 2).T
    blocks = [(sources.copy(), targets.copy(), weights)]
    source = Source(columns or columns_of(values), len(values), [values], blocks, graph_ids)
    return write_store(path, source)


def dataset(store, team=None):
    statistics = measure(store.columns, [store.values(np.arange(store.nodes))], 2048)
    return Dataset(store, Codec(Encoding(store.columns, statistics)), team or Team.alone(gpu=False))


def communities(seed=0, nodes=400, missing=0.2, incomplete=0.15):
    """(values with gaps, edges, truth): three numbers, two flags and a category, by community."""
    rng = np.random.default_rng(seed)
    group = rng.integers(4, size=nodes)
    pairs = rng.integers(nodes, size=(14 * nodes, 2))
    edges = pairs[(group[pairs[:, 0]] == group[pairs[:, 1]]) | (rng.random(len(pairs)) < 0.02)]
    first = 3 * group + rng.normal(size=nodes)
    numbers = np.c_[first, 100 - 2 * first + rng.normal(size=nodes), 50 * (group % 2) + first]
    flags = np.c_[group < 2, group == 1] ^ (rng.random((nodes, 2)) < 0.05)
    truth = table(numbers, flags, group[:, None])
    hidden = (rng.random((nodes, 6)) < incomplete) | (rng.random((nodes, 1)) < missing)
    return truth.without(hidden), edges, truth


def config(model, **settings):
    """`config("hopnet", training__steps=5)` sets `training.steps`."""
    overrides = {key.replace("__", "."): value for key, value in settings.items()}
    return load_config(overrides=overrides, model=model)


def filled(store, run, settings=None, **options):
    """Numbers, flags' probabilities and codes side by side, in input order, NaN outside gaps."""
    fills = tasks.fill(store.location, run, settings, gpu=options.pop("gpu", False), **options)
    cells = np.vstack([np.hstack([fill.numbers, fill.flags, fill.codes]) for fill in fills])
    return np.where(store.values(store.node_of_row).gaps(), cells, np.nan)


@dataclass(frozen=True)
class Gloo:
    """A launcher of plain processes."""

    workers: int

    def __call__(self, work):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["distimpute.training.tasks"])
        with tempfile.TemporaryDirectory() as folder:
            processes = [
                context.Process(target=_join, args=(work, rank, self.workers, folder))
                for rank in range(self.workers)
            ]
            for process in processes:
                process.start()
            for process in processes:
                process.join()
        assert [process.exitcode for process in processes] == [0] * self.workers


def _join(work, rank, size, folder):
    torch.set_num_threads(1)
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    dist.init_process_group("gloo", f"file://{folder}/group", world_size=size, rank=rank)
    work(Team.joined(torch.device("cpu")))
    dist.destroy_process_group()
