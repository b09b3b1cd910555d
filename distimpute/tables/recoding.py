"""A store's rows, encoded again with the columns of a run."""

from collections.abc import Iterator

import numpy as np

from distimpute.kernels import spans
from distimpute.storage import Location
from distimpute.store import Source, Store, write_store
from distimpute.store.adjacency import Edges
from distimpute.tables.attributes import Trained, choose_attributes, make_judge
from distimpute.tables.rows import ATTACHMENTS, ROWS_FILE, map_rows

BLOCK_NODES = 1 << 17


def recode(store: Store, run: Trained, location: Location) -> Store:
    """A store with the run's kinds and vocabularies: `store` itself, if it has them already."""
    notes = store.notes
    if tuple(store.columns) == tuple(run.columns) and {*run.notes.get("null", ())} <= {
        *notes.get("null", ())
    }:
        return store
    judge = make_judge(notes["table"], notes["null"], notes["decimal"], notes["untyped"], run)
    rows = map_rows(store.attachment(ROWS_FILE))
    attributes = choose_attributes(rows, judge, notes["id"], notes["named"], run)
    starts, labels = store.graph_starts, store.labels
    source = Source(
        attributes.columns,
        store.nodes,
        attributes.values(),
        _edges_by_row(store),
        None if starts is None else np.searchsorted(starts, store.node_of_row, side="right"),
        None if labels is None else labels[store.node_of_row],
        {name: store.attachment(name) for name in ATTACHMENTS},
        notes | attributes.as_notes() | {"null": judge.speller.nulls},
    )
    return write_store(location, source)


def _edges_by_row(store: Store) -> Iterator[Edges]:
    row_of_node = np.empty(store.nodes, np.int32)
    row_of_node[store.node_of_row] = np.arange(store.nodes, dtype=np.int32)
    for start, stop in spans(store.nodes, BLOCK_NODES):
        places, targets, weights = store.edges_of(np.arange(start, stop))
        yield row_of_node[start + places], row_of_node[targets], weights if store.weighted else None
