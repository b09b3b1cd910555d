"""Graphs of any size as dense patches of bounded size.

A small graph is one patch, in its own order. A larger one is tiled with disjoint cores, and a
patch is a core followed by a halo of the nodes around it. No patch spans two graphs.
"""

from typing import NamedTuple

import numpy as np

from distimpute.kernels import kernel, spans
from distimpute.store.csr import Csr, edge_weights, neighbours

PADDING = -1
HUB_DEGREE = 512  # Longer neighbour lists are searched, or read in part, and never scanned.


class Patches(NamedTuple):
    """Patches padded to one size.

    Attributes:
        nodes: [patches, size]: the core, then the halo, then `PADDING`.
        adjacency: the edge weights among them, [patches, size, size].
        in_core: [patches, size].
    """

    nodes: np.ndarray
    adjacency: np.ndarray
    in_core: np.ndarray


def padded_sizes(sizes: np.ndarray, limit: int) -> np.ndarray:
    """Round up to 4, 8, ..., 32, 40, 48, ...: few shapes, and under a quarter of padding."""
    grain = np.maximum(4, 2 ** np.ceil(np.log2(sizes)).astype(np.int64) // 8)
    return np.minimum(-(-sizes // grain) * grain, limit)


class Tiling:
    """Disjoint cores that cover every node. Tile t is `order[starts[t] : starts[t + 1]]`.

    Args:
        graph_starts: the first node of each graph, and then the number of nodes.
        size: the most nodes in a patch.
        core: the most nodes in a core, for graphs of more than `size` nodes.
    """

    def __init__(self, csr: Csr, graph_starts: np.ndarray, size: int, core: int) -> None:
        self.csr, self.size = csr, size
        graph_starts = np.unique(graph_starts).astype(np.int64)
        self.order, self.starts = _grow_cores(csr, graph_starts, size, core)
        graphs = np.searchsorted(graph_starts, self.starts[:-1], side="right") - 1
        self.graph_start, self.graph_stop = graph_starts[graphs], graph_starts[graphs + 1]
        self.sizes = padded_sizes(self.graph_stop - self.graph_start, size)

    def holding(self, chosen: np.ndarray) -> np.ndarray:
        """The tiles whose cores hold any node of a mask over all nodes."""
        return np.flatnonzero(np.logical_or.reduceat(chosen[self.order], self.starts[:-1]))

    def by_size(self, tiles: np.ndarray) -> list[np.ndarray]:
        """Group tiles by the padded size of their patches."""
        sizes = self.sizes[tiles]
        return [tiles[sizes == size] for size in np.unique(sizes)]

    def cut(self, tiles: np.ndarray, rng: np.random.Generator | None = None) -> Patches:
        """The patches of some tiles. With `rng`, cores slide, so that no two passes are alike."""
        starts, lengths = self.starts[tiles], self.starts[tiles + 1] - self.starts[tiles]
        if rng is not None:
            starts = starts + rng.integers(-(lengths // 2), lengths // 2 + 1)
            starts = starts.clip(self.graph_start[tiles], self.graph_stop[tiles] - lengths)
        size = int(self.sizes[tiles].max())
        in_core = np.arange(size) < lengths[:, None]
        nodes = np.full(in_core.shape, PADDING, np.int64)
        nodes[in_core] = self.order[(starts[:, None] + np.arange(size))[in_core]]
        adjacency = np.zeros((len(tiles), size, size), np.float32)
        _add_halos(self.csr, nodes, lengths)
        _connect(self.csr, nodes, adjacency)
        return Patches(nodes, adjacency, in_core)

    def batches(self, tiles: np.ndarray, rows: int) -> list[np.ndarray]:
        """Cut tiles into batches whose patches have one size, and about `rows` rows together."""
        return [
            group[start:stop]
            for group in self.by_size(tiles)
            for start, stop in spans(len(group), max(1, rows // int(self.sizes[group[0]])))
        ]


@kernel
def _grow_cores(
    csr: Csr, graph_starts: np.ndarray, size: int, core: int
) -> tuple[np.ndarray, np.ndarray]:
    """Grow cores breadth first. One that runs out of free neighbours takes the next free node."""
    nodes = graph_starts[-1]
    order = np.empty(nodes, np.int32)
    free = np.ones(nodes, np.bool_)
    starts = np.zeros(len(graph_starts) + nodes // core, np.int64)
    tiles = placed = 0
    for graph in range(len(graph_starts) - 1):
        seed, last = graph_starts[graph], graph_starts[graph + 1]
        whole = last - seed <= size
        while placed < last:
            visited, stop = placed, last if whole else min(placed + core, last)
            while placed < stop:
                if whole or visited == placed:
                    while not free[seed]:
                        seed += 1
                    order[placed], free[seed] = seed, False
                    placed += 1
                    continue
                for other in neighbours(csr, order[visited]):
                    if placed < stop and free[other]:
                        order[placed], free[other] = other, False
                        placed += 1
                visited += 1
            tiles += 1
            starts[tiles] = placed
    return order, starts[: tiles + 1]


@kernel
def _slot(keys: np.ndarray, node: int) -> int:
    """Where a node is, or would go, in an open-addressed table that is never full."""
    slot = (node * 2654435761 >> 8) % len(keys)
    while keys[slot] != PADDING and keys[slot] != node:
        slot = slot + 1 if slot + 1 < len(keys) else 0
    return slot


@kernel
def _add_halos(csr: Csr, nodes: np.ndarray, cores: np.ndarray) -> None:
    """Fill each row of `nodes` ring by ring.

    Each node of a ring has one vote, split among its edges by weight, and the next ring takes
    the candidates with most votes first. So nodes with few neighbours get all of theirs.
    """
    size = nodes.shape[1]
    for patch in range(len(nodes)):
        members, ring, count = nodes[patch], 0, cores[patch]
        while ring < count < size:
            reach = count
            for index in range(ring, count):
                reach += min(len(neighbours(csr, members[index])), HUB_DEGREE)
            keys, votes = np.full(2 * reach, PADDING), np.zeros(2 * reach)
            candidates, found = np.empty(reach, np.int64), 0
            for index in range(count):
                slot = _slot(keys, members[index])
                keys[slot] = members[index]
            for index in range(ring, count):
                row = neighbours(csr, members[index])[:HUB_DEGREE]
                total = 0.0
                for edge in range(len(row)):
                    total += _weight(csr, members[index], edge)
                for edge in range(len(row)):
                    slot = _slot(keys, np.int64(row[edge]))
                    if keys[slot] == PADDING:
                        keys[slot], candidates[found] = row[edge], slot
                        found += 1
                    votes[slot] += _weight(csr, members[index], edge) / max(total, 1e-30)
            ring = count
            for _ in range(min(found, size - count)):
                best = candidates[0]
                for slot in candidates[:found]:
                    if votes[slot] > votes[best]:
                        best = slot
                members[count], votes[best] = keys[best], -1.0
                count += 1


@kernel
def _weight(csr: Csr, node: int, edge: int) -> float:
    return edge_weights(csr, node)[edge] if csr.weighted else 1.0


@kernel
def _connect(csr: Csr, nodes: np.ndarray, adjacency: np.ndarray) -> None:
    """Write the weights of the edges within each row of `nodes`."""
    size = nodes.shape[1]
    for patch in range(len(nodes)):
        members, count = nodes[patch], 0
        keys, positions = np.full(4 * size, PADDING), np.empty(4 * size, np.int64)
        while count < size and members[count] != PADDING:
            slot = _slot(keys, members[count])
            keys[slot], positions[slot] = members[count], count
            count += 1
        for here in range(count):
            row = neighbours(csr, members[here])
            if len(row) <= HUB_DEGREE:
                for edge in range(len(row)):
                    slot = _slot(keys, np.int64(row[edge]))
                    if keys[slot] != PADDING:
                        adjacency[patch, here, positions[slot]] = _weight(csr, members[here], edge)
                continue
            for there in range(count):
                low, high = 0, len(row) - 1
                while low < high:
                    middle = (low + high) // 2
                    low, high = (
                        (middle + 1, high) if row[middle] < members[there] else (low, middle)
                    )
                if row[low] == members[there]:
                    adjacency[patch, here, there] = _weight(csr, members[here], low)
