"""Make each graph of a sweep into a store, once. All trials share it."""

from functools import partial
from typing import NamedTuple

from distimpute.cluster.sweep.conditions import file_key
from distimpute.cluster.sweep.spec import Data, Generated
from distimpute.evaluation.datasets import keep_largest_component, load_dataset
from distimpute.evaluation.tasks import stored
from distimpute.scratch import scratch_folder
from distimpute.storage import Folder
from distimpute.store import Store
from distimpute.synthetic import generate
from distimpute.tables import TableOptions, fingerprint, ingest


class Graph(NamedTuple):
    store: str
    fingerprint: str


def prepare(data: dict[str, Data], folder: Folder) -> dict[str, Graph]:
    stores = {name: _store(source, folder) for name, source in data.items()}
    return {name: Graph(store.location, store.fingerprint) for name, store in stores.items()}


def _store(data: Data, folder: Folder) -> Store:
    if data.dataset:
        store = load_dataset(data.dataset, folder.location)
    elif data.generate:
        place = folder / file_key(data.generate.model_dump())
        store = stored(place, partial(_generate, data.generate))
    elif data.nodes and data.edges:
        place = folder / fingerprint(data.nodes, data.edges, data.options)
        store = stored(place, partial(ingest, data.nodes, data.edges, options=data.options))
    else:
        store = Store(str(data.store))
    return keep_largest_component(store, folder.location) if data.largest_component else store


def _generate(recipe: Generated, location: str) -> Store:
    options = TableOptions(graph_id="graph" if recipe.graphs else None)
    with scratch_folder() as files:
        generate(files, **recipe.model_dump())
        return ingest(str(files / "nodes.parquet"), str(files / "edges.parquet"), location, options)
