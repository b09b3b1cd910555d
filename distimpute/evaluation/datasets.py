"""The papers' data sets by name, through PyG's readers."""

import gzip
import json
import os
import zipfile
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from distimpute.columns import Column, Kind, Values
from distimpute.errors import UserError
from distimpute.evaluation.tasks import stored, write_subgraph
from distimpute.evaluation.walks import adjacency
from distimpute.scratch import scratch_folder
from distimpute.storage import Folder, Location
from distimpute.store import Source, Store, write_store
from distimpute.telemetry import Notice, emit

PLANETOID = ("cora", "citeseer")
AMAZON = ("photo", "computers")
TU = {"enzymes": "ENZYMES", "synthie": "Synthie", "firstmm": "FIRSTMM_DB"}
NAMES = (*PLANETOID, *AMAZON, *TU, "qm9")
LABEL = "label"
QM9_MOLECULES = 1290
QM9_ELEMENTS = ("H", "C", "N", "O", "F")


def is_dataset(name: str) -> bool:
    return name.lower() in NAMES or name.startswith("tu:")


def load_dataset(
    name: str, location: Location, folder: Location | None = None, largest_component: bool = False
) -> Store:
    """Write a data set as a store under `location`, unless it is there already.

    Args:
        name: one of `NAMES`, or `tu:NAME` for any set of the TU collection.
        folder: searched, at any depth, for the set's raw files; by default `DISTIMPUTE_DATA`.
            With neither, PyG downloads them into the user's cache.
    """
    if not is_dataset(name):
        raise UserError(f"there is no data set {name}.\nChoose from {', '.join(NAMES)} or tu:NAME.")
    name = name if name.startswith("tu:") else name.lower()
    files = RawFiles(name, folder or os.environ.get("DISTIMPUTE_DATA"))
    place = Folder(location) / name.replace(":", "-")
    store = stored(place, lambda at: write_store(at, replace(_read(files), notes={"label": LABEL})))
    return keep_largest_component(store, location) if largest_component else store


def keep_largest_component(store: Store, location: Location) -> Store:
    """Write the largest connected component as a store under `location`."""

    def write(at: str) -> Store:
        _, components = connected_components(adjacency(store, store.node_of_row), directed=False)
        nodes = store.node_of_row[components == np.bincount(components).argmax()]
        return write_subgraph(store, nodes, at)

    return stored(Folder(location) / f"component-{store.fingerprint[:16]}", write)


@dataclass(frozen=True)
class RawFiles:
    name: str
    folder: Location | None

    def find(self, patterns: list[str], downloader: str | None, *arguments: str) -> Path:
        """The first file that matches. `downloader` names the PyG class that can get it."""
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        root = Path(self.folder or cache / "distimpute" / "datasets")

        def search() -> Path | None:
            return next((path for name in patterns for path in sorted(root.rglob(name))), None)

        if not self.folder and downloader and not search():
            import torch_geometric.datasets

            emit(Notice(f"Downloading {self.name} to {root}."))
            try:
                getattr(torch_geometric.datasets, downloader)(str(root), *arguments)
            except Exception as error:  # Each of PyG's transports has errors of its own.
                raise UserError(
                    f"PyG could not download {self.name}: {error}\n"
                    "Check the name, or pass --data with a folder that holds its raw files."
                ) from None
        if path := search():
            return path
        raise UserError(
            f"{self.name} needs {' or '.join(patterns)}, which is nowhere under {root}.\n"
            "Pass --data, or set DISTIMPUTE_DATA, to a folder that holds it"
            + (". With neither, PyG downloads it." if downloader else ".")
        )


def _read(files: RawFiles) -> Source:
    name = files.name
    if name == "qm9":
        return _molecules(files.find(["valid.jsonl.gz"], None))
    from torch_geometric import io

    if name in PLANETOID:
        path = files.find([f"ind.{name}.allx"], "Planetoid", name)
        return _bag_of_words(io.read_planetoid_data(str(path.parent), name))
    if name in AMAZON:
        path = files.find([f"amazon_electronics_{name}.npz"], "Amazon", name)
        return _bag_of_words(io.read_npz(str(path)))
    prefix = TU.get(name) or name.removeprefix("tu:")
    path = files.find([f"{prefix}_A.txt", f"{prefix}.zip"], "TUDataset", prefix)
    with scratch_folder() as scratch:
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                archive.extractall(scratch)
            path = RawFiles(name, scratch).find([f"{prefix}_A.txt"], None)
        return _collection(name, *io.read_tu_data(str(path.parent), prefix))


def _bag_of_words(data: Any) -> Source:
    words = data.x.numpy() > 0
    columns = [Column(f"w{index}", Kind.BINARY) for index in range(words.shape[1])]
    return _source(columns, words, data.edge_index.numpy(), labels=data.y.numpy())


def _collection(name: str, data: Any, slices: dict[str, Any], sizes: dict[str, int]) -> Source:
    """The nodes' attributes, or their one-hot labels in a set that has no attributes."""
    if data.x is None:
        raise UserError(f"{name} has no node attributes to fill.\nChoose another set.")
    width = sizes["num_node_attributes"]
    kind, cells = (Kind.NUMERIC, data.x[:, :width]) if width else (Kind.BINARY, data.x)
    starts, edge_counts = slices["x"].numpy(), np.diff(slices["edge_index"].numpy())
    graphs = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    edges = data.edge_index.numpy() + np.repeat(starts[: len(edge_counts)], edge_counts)
    has_classes = data.y is not None and not data.y.is_floating_point()
    columns = [Column(f"a{index}", kind) for index in range(cells.shape[1])]
    labels = data.y.numpy()[graphs] if has_classes else None
    return _source(columns, cells.numpy(), edges, graphs, labels)


def _molecules(path: Path) -> Source:
    """QM9 as microsoft/tf-gnn-samples has it, with as many molecules as the DPGAN paper took."""
    with gzip.open(path) as lines:
        molecules = [json.loads(line) for line in islice(lines, QM9_MOLECULES)]
    sizes = [len(molecule["node_features"]) for molecule in molecules]
    atoms = np.vstack([molecule["node_features"] for molecule in molecules])
    bonds = [
        (start + source, start + target)
        for molecule, start in zip(molecules, np.cumsum([0, *sizes[:-1]]), strict=True)
        for source, _, target in molecule["graph"]
    ]
    flags = [index for index in range(7, 14) if np.ptp(atoms[:, index])]
    columns = [
        Column("charge", Kind.NUMERIC),
        Column("hydrogens", Kind.NUMERIC, whole=True),
        *(Column(f"flag{index}", Kind.BINARY) for index in flags),
        Column("element", Kind.CATEGORICAL, QM9_ELEMENTS),
    ]
    cells = np.column_stack([atoms[:, [6, 14, *flags]], atoms[:, :5].argmax(axis=1)])
    return _source(columns, cells, np.array(bonds).T, np.repeat(np.arange(len(sizes)), sizes))


def _source(
    columns: list[Column],
    cells: np.ndarray,
    edges: np.ndarray,
    graphs: np.ndarray | None = None,
    labels: np.ndarray | None = None,
) -> Source:
    numbers, flags, codes = (cells[:, [c.kind == kind for c in columns]] for kind in Kind)
    return Source(
        columns=tuple(columns),
        nodes=len(cells),
        values=[Values(numbers.astype(np.float64), flags.astype(np.int8), codes.astype(np.int32))],
        edges=[(edges[0], edges[1], None)],
        graph_ids=graphs,
        labels=None if labels is None else labels.astype(np.int32),
    )
