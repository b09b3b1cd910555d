"""Walk over a store's rows in blocks of bounded size, and along its edges."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from distimpute.columns import Fill, Values
from distimpute.store import Store

if TYPE_CHECKING:
    import scipy.sparse as sp

BLOCK_CELLS = 1 << 21
BLOCK_NODES = 1 << 16


def blocks(store: Store, items: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """Cut `items`, by default all node numbers, into pieces whose values fit in memory."""
    items = np.arange(store.nodes) if items is None else items
    size = int(np.clip(BLOCK_CELLS // max(len(store.columns), 1), 1, BLOCK_NODES))
    return (items[start : start + size] for start in range(0, len(items), size))


def evenly(items: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of `items`, evenly spaced."""
    return items[np.linspace(0, len(items) - 1, min(count, len(items))).astype(np.int64)]


def as_matrix(values: Values) -> np.ndarray:
    """Rows as float64, categories by their position, with NaN in the gaps."""
    matrix = np.hstack([values.numbers, values.flags, values.codes], dtype=np.float64)
    others = matrix[:, values.numbers.shape[1] :]
    others[others < 0] = np.nan
    return matrix


def fill_matrix(fill: Fill, rows: np.ndarray) -> np.ndarray:
    """Some rows of a fill in the same form. A 0/1 column holds the probability of 1."""
    return as_matrix(Values(fill.numbers[rows], fill.flags[rows], fill.codes[rows]))


def edges_among(
    store: Store, nodes: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield (sources, targets, weights), each edge once, with ends as positions in `nodes`."""
    position = np.full(store.nodes, -1)
    position[nodes] = np.arange(len(nodes))
    for start in range(0, len(nodes), BLOCK_NODES):
        owners, ends, weights = store.edges_of(nodes[start : start + BLOCK_NODES])
        sources, targets = owners + start, position[ends]
        keep = sources < targets
        yield sources[keep], targets[keep], weights[keep]


def adjacency(store: Store, nodes: np.ndarray) -> "sp.csr_array":
    """The symmetric 0/1 adjacency of the subgraph of `nodes`."""
    import scipy.sparse as sp  # Every job writes a report, which does without this import.

    sources, targets, _ = map(np.concatenate, zip(*edges_among(store, nodes), strict=True))
    upper = sp.coo_array((np.ones(len(sources), np.float32), (sources, targets)), (len(nodes),) * 2)
    return (upper + upper.T).tocsr()


def graph_of(store: Store, nodes: np.ndarray) -> np.ndarray | None:
    """Which graph of a collection each node is in; None if the store holds one graph."""
    if store.graph_starts is None:
        return None
    return np.searchsorted(store.graph_starts, nodes, side="right") - 1
