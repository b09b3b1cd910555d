"""Reading and writing tables with a fill that needs no model: the first observed value."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from distimpute import tables
from distimpute.columns import Fill
from distimpute.store import Store
from distimpute.store.csr import edge_weights, neighbours

NO_EDGES = pa.table({"source": [], "target": []})


def first_values(store, rows, block=7):
    """Fills for `rows` rows that repeat each column's first observed value in `store`."""
    values = store.values(store.node_of_row)
    firsts = [
        plane[known.argmax(axis=0), np.arange(plane.shape[1])]
        for plane, known in (
            (values.numbers, ~np.isnan(values.numbers)),
            (values.flags, values.flags >= 0),
            (values.codes, values.codes >= 0),
        )
    ]
    firsts[1] = np.where(firsts[1] == 1, 0.75, 0.25).astype(np.float32)
    for start in range(0, rows, block):
        yield Fill(start, *(np.tile(row, (min(block, rows - start), 1)) for row in firsts))


@dataclass
class Desk:
    """A folder to work in."""

    folder: Path

    def __post_init__(self):
        self._numbers = count()

    def put(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def ingest(self, nodes, edges=NO_EDGES, like=None, **options) -> Store:
        """Text stands for a file with that content, and a dict for a table."""
        given = [
            self.put(name, table)
            if isinstance(table, str | bytes)
            else pa.table(table)
            if isinstance(table, dict)
            else table
            for name, table in (("nodes.csv", nodes), ("edges.csv", edges))
        ]
        place = self.folder / f"store-{next(self._numbers)}"
        return tables.ingest(*given, place, tables.TableOptions(**options), like)

    def write(self, store, name, like=None, **options) -> Path:
        fills = first_values(like or store, store.nodes, max(store.nodes // 3, 1))
        tables.write_filled(store, fills, f"{self.folder}/{name}", **options)
        return self.folder / name

    def text(self, store, **options) -> str:
        return self.write(store, "filled.csv", **options).read_bytes().decode()

    def table(self, store, **options) -> pa.Table:
        return pa.ipc.open_file(self.write(store, "filled.arrow", **options)).read_all()


def observed(store):
    """Each attribute's values as models get them, in input order, with None in the gaps."""
    values = store.values(store.node_of_row)
    cells = [*values.numbers.T, *values.flags.T, *values.codes.T]
    return {
        column.title: [
            None if gap else column.categories[cell] if column.categories else cell
            for cell, gap in zip(row.tolist(), gaps, strict=True)
        ]
        for column, row, gaps in zip(store.columns, cells, values.gaps().T, strict=True)
    }


def edges_of(store):
    """Pairs of rows, the lower first; with their weights, if the store has any."""
    row = np.argsort(store.node_of_row).tolist()
    found = {}
    for node in range(store.nodes):
        for place, other in enumerate(neighbours(store.csr, node)):
            weight = edge_weights(store.csr, node)[place] if store.weighted else None
            found[tuple(sorted((row[node], row[other])))] = weight
    return found if store.weighted else set(found)
