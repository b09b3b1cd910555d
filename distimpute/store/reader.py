"""Read a store. Files are mapped on first use, after their checksums have been compared."""

import threading
from functools import cached_property
from pathlib import Path

import numpy as np
from numba import carray

from distimpute.columns import HeldOut, Values
from distimpute.kernels import kernel, spans
from distimpute.storage import Folder, Location, checksum
from distimpute.store import manifest as layout
from distimpute.store.arrays import map_arrays
from distimpute.store.csr import Csr, copy_edges, make_csr, pointer
from distimpute.store.manifest import Manifest, damaged
from distimpute.store.packing import Packing
from distimpute.telemetry import stage


class Store:
    """A graph and its attributes. Threads may share one, and it pickles as its location.

    Nodes are numbered so that neighbours are close together; `node_of_row` gives the number of
    each input row. The arrays it exposes are read-only.

    Attributes:
        edges: distinct undirected edges.
        gap_counts: gaps in each column.
        fingerprint: of the graph, the columns and their values.
        graph_fingerprint: of the edges and the numbering alone.
        partitions: the nodes of each partition.
    """

    def __init__(self, location: Location | Folder) -> None:
        self.folder = Folder(location)
        self.location = self.folder.location
        self.manifest = manifest = Manifest.read(self.folder)
        self.nodes, self.edges, self.weighted = manifest.nodes, manifest.edges, manifest.weighted
        self.columns, self.notes = manifest.columns, manifest.notes
        self.gap_counts = np.array(manifest.gap_counts, np.int64)
        self.fingerprint = manifest.fingerprint
        self.graph_fingerprint = manifest.graph_fingerprint
        self.partitions = [range(*span) for span in spans(self.nodes, manifest.rows_per_partition)]

        self._data = self.folder / manifest.data
        self._shift = manifest.rows_per_partition.bit_length() - 1
        self._packing = Packing(self.columns)
        self._checked: dict[str, Path] = {}
        self._mapping = threading.Lock()
        self._value_files: dict[int, dict[str, np.ndarray]] = {}
        self._value_addresses = {
            name: np.zeros(len(self.partitions), np.int64) for name in self._packing.planes
        }
        self._refuse({name: self._size_fault(name) for name in manifest.files})

    def __reduce__(self) -> tuple[type["Store"], tuple[str]]:
        return Store, (self.location,)

    @property
    def size_bytes(self) -> int:
        return sum(entry["bytes"] for entry in self.manifest.files.values())

    @cached_property
    def csr(self) -> Csr:
        return self.csr_of(range(self.nodes))

    def csr_of(self, nodes: range) -> Csr:
        """An adjacency that may be asked for the neighbours of these nodes alone."""
        files = [
            self._map(layout.edges_file(index))
            if part.start < nodes.stop and nodes.start < part.stop
            else {}
            for index, part in enumerate(self.partitions)
        ]
        return make_csr(files, self._shift, self.nodes, self.weighted)

    @cached_property
    def degrees(self) -> np.ndarray:
        return self._map(layout.NODES_FILE)["degree"]

    @cached_property
    def node_of_row(self) -> np.ndarray:
        return self._map(layout.NODES_FILE)["node_of_row"]

    @cached_property
    def graph_starts(self) -> np.ndarray | None:
        """In a collection, graph g has the nodes from `[g]` up to `[g + 1]`."""
        return self._map_if_present(layout.GRAPHS_FILE).get("start")

    @cached_property
    def labels(self) -> np.ndarray | None:
        """By node; -1 where unknown."""
        return self._map_if_present(layout.LABELS_FILE).get("label")

    @cached_property
    def validation(self) -> HeldOut | None:
        """Cells to validate on in place of a run's own hold-out. They are never an input."""
        arrays = self._map_if_present(layout.VALIDATION_FILE)
        if not arrays:
            return None
        mask = np.unpackbits(arrays["mask"], axis=1, count=len(self.columns), bitorder="little")
        return HeldOut(arrays["node"], mask.view(bool))

    def values(self, nodes: np.ndarray) -> Values:
        """Copy out the rows of `nodes`, which may come in any order."""
        nodes = np.require(nodes, np.int64, ("C", "W"))
        if len(nodes) and not 0 <= nodes.min() <= nodes.max() < self.nodes:
            raise IndexError(f"nodes {nodes.min()} to {nodes.max()} of a store with {self.nodes}")
        if self.columns and len(self._value_files) < len(self.partitions):
            self._map_values(np.flatnonzero(np.bincount(nodes >> self._shift)).tolist())
        arrays = {}
        for name, (dtype, width) in self._packing.planes.items():
            arrays[name] = np.empty((len(nodes), width), dtype)
            _gather(self._value_addresses[name], self._shift, nodes, arrays[name].view(np.uint8))
        return self._packing.unpack(arrays, len(nodes))

    def edges_of(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The edges that leave `nodes`: each one's position in `nodes`, other end and weight."""
        degrees = self.degrees[nodes]
        ends, weights = np.empty(degrees.sum(), np.int32), np.ones(degrees.sum(), np.float32)
        copy_edges(self.csr, nodes.astype(np.int64), ends, weights)
        return np.repeat(np.arange(len(nodes)), degrees), ends, weights

    def attachment(self, name: str) -> Path:
        return self.file(layout.ATTACHMENT_PREFIX + name)

    def file(self, name: str) -> Path:
        """A local path of one of the manifest's files, known to be as it was written."""
        if name not in self._checked:
            self._refuse({name: self._fault(name)})
        return self._checked[name]

    def verify(self) -> None:
        """Read every file, and name all that are damaged."""
        faults = {}
        with stage("Verifying", len(self.manifest.files)) as advance:
            for name in self.manifest.files:
                faults[name] = self._fault(name)
                advance(1)
        self._refuse(faults)

    def _map(self, name: str) -> dict[str, np.ndarray]:
        return map_arrays(self.file(name))

    def _map_if_present(self, name: str) -> dict[str, np.ndarray]:
        return self._map(name) if name in self.manifest.files else {}

    def _map_values(self, partitions: list[int]) -> None:
        with self._mapping:
            for index in set(partitions) - self._value_files.keys():
                arrays = self._map(layout.values_file(index))
                for name, array in arrays.items():
                    self._value_addresses[name][index] = array.ctypes.data
                self._value_files[index] = arrays

    def _size_fault(self, name: str) -> str | None:
        if name not in self.manifest.files:
            return "was never written"
        size, written = self._data.size(name), self.manifest.files[name]["bytes"]
        if size is None:
            return "is missing"
        return None if size == written else f"has {size:,} bytes instead of {written:,}"

    def _fault(self, name: str) -> str | None:
        if fault := self._size_fault(name):
            return fault
        path = self._data.fetch(name)
        if checksum(path) != self.manifest.files[name]["checksum"]:
            return "does not match its checksum"
        self._checked[name] = path
        return None

    def _refuse(self, faults: dict[str, str | None]) -> None:
        found = {f"{self.manifest.data}/{name}": fault for name, fault in faults.items() if fault}
        if found:
            raise damaged(self.folder, found)


@kernel
def _gather(addresses: np.ndarray, shift: int, nodes: np.ndarray, out: np.ndarray) -> None:
    width = out.shape[1]
    for i in range(len(nodes)):
        part = nodes[i] >> shift
        start = addresses[part] + (nodes[i] - (part << shift)) * width
        row = carray(pointer(start), width, np.uint8)
        for j in range(width):
            out[i, j] = row[j]
