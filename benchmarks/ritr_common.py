"""What the benchmarks of RITR and of the sampler share."""

import json
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from distimpute.codec import Codec
from distimpute.columns import HeldOut
from distimpute.encoding import Encoding
from distimpute.graph.dataset import Dataset, visible_values
from distimpute.graph.sampler import whole_graph
from distimpute.kernels import spans
from distimpute.measuring import measure
from distimpute.models.contract import Context
from distimpute.models.ritr import Ritr, RitrConfig
from distimpute.store import MANIFEST_FILE, Store
from distimpute.synthetic import generate
from distimpute.tables.ingesting import ingest
from distimpute.tables.options import TableOptions
from distimpute.team import Team
from distimpute.training.batches import batches
from distimpute.training.descent import Descent
from distimpute.training.table import ShardedTable


def generated_store(work: Path, nodes: int) -> Store:
    """`distimpute generate` with 10 edges a node and 64 columns, kept under `work`."""
    folder, store = work / f"generated-{nodes}", work / f"store-{nodes}"
    if not (store / MANIFEST_FILE).exists():
        generate(folder, nodes=nodes, columns=64)
        tables = (str(folder / f"{name}.parquet") for name in ("nodes", "edges"))
        ingest(*tables, store, TableOptions())
    return Store(store)


def dataset(store: Store, hidden: HeldOut | None) -> Dataset:
    rows = (np.arange(*span) for span in spans(store.nodes, 1 << 14))
    statistics = measure(store.columns, map(partial(visible_values, store, hidden), rows), 64)
    return Dataset(store, Codec(Encoding(store.columns, statistics)), Team.alone(False), hidden)


def build(data: Dataset, config: RitrConfig, bfloat16: bool) -> Ritr:
    torch.manual_seed(0)
    make_table = partial(ShardedTable, data.nodes, data.team, 0, spread=0.1)
    return Ritr(config, Context(data.codec, data.nodes, data.edges, None, make_table, bfloat16))


def training(model: Ritr, data: Dataset) -> Iterator[int]:
    """Prepare, and return endless steps at a constant rate. Each yields how many seeds it had."""
    slots = model.prepare(data).slots or 2
    model.optimizers()
    descent = Descent(data.team, model.table, counts=True)

    def steps() -> Iterator[int]:
        for step, own in enumerate(batches(model, data, 0, range(1 << 30), slots)):
            model.step(step, own, descent)
            yield sum(batch.size for batch in own)

    return steps()


def run_peer(python: str, script: str, data: Dataset, folder: Path, task: dict[str, Any]) -> Any:
    """Run a script beside this one on the same graph and cells, and return the JSON it prints."""
    np.save(folder / "edges.npy", np.stack(whole_graph(data.csr).adjacency.tocoo().coords))
    np.save(folder / "cells.npy", data.cells(np.arange(data.nodes)))
    command = [python, str(Path(__file__).with_name(script)), str(folder), json.dumps(task)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
