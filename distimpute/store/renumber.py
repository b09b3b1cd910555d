"""An order of the nodes in which neighbours are close together.

Size-capped label propagation (Meyerhenke, Sanders and Schulz, 2014) finds clusters, which then
merge with the clusters they touch most. The result depends on the graph alone: neither on the
order of its edges nor on the number of threads.
"""

from collections.abc import Callable

import numpy as np

from distimpute.kernels import in_parallel, kernel, prefetch
from distimpute.store.adjacency import Adjacency
from distimpute.store.arrays import offsets_of

SMALL_GRAPH = 256
ROUNDS = 4
WAVES = 32
CLUSTER_NODES = 1024
MERGED_NODES = (1024, 1024, 8192, 65536)
PASSES = ROUNDS + len(MERGED_NODES)
VOTES = 512
SLOTS = 4096
GROUPS_PER_TASK = 8192


def locality_order(
    graph: Adjacency, graph_of_row: np.ndarray | None, advance: Callable[[int], None]
) -> np.ndarray:
    """The input row of each node. A graph's nodes stay together, a small one's in their order."""
    nodes = len(graph.offsets) - 1
    rows = np.arange(nodes, dtype=np.int32)
    graphs = np.zeros(nodes, np.int32) if graph_of_row is None else graph_of_row
    small = (np.bincount(graphs) <= SMALL_GRAPH)[graphs]
    order = rows
    if not small.all():
        labels = _propagate(graph, advance)
        order = _sort_by(labels, rows)
        for cap in MERGED_NODES:
            labels = _merge(graph, labels, order, cap)
            order = _sort_by(labels, order)
            advance(1)
        order = np.concatenate([rows[small], order[~small[order]]])
    return order if graph_of_row is None else _sort_by(graphs, order)


def _propagate(graph: Adjacency, advance: Callable[[int], None]) -> np.ndarray:
    """Nodes choose a wave at a time, from the labels as they were when the wave began."""
    nodes = len(graph.offsets) - 1
    rows, starts = np.arange(nodes, dtype=np.int32), np.arange(nodes + 1)
    labels, sizes = rows.copy(), np.ones(nodes, np.int32)
    cap, wave = min(CLUSTER_NODES, nodes // 16), -(-nodes // WAVES)
    for _ in range(ROUNDS):
        for first in range(0, nodes, wave):
            groups = starts[first : first + wave + 1]
            _move(
                _choices(graph, rows, groups, labels, sizes, cap, True), first, labels, sizes, cap
            )
        advance(1)
    return labels


def _merge(graph: Adjacency, labels: np.ndarray, order: np.ndarray, cap: int) -> np.ndarray:
    sizes = np.bincount(labels).astype(np.int32)
    present = sizes > 0
    labels, sizes = (np.cumsum(present, dtype=np.int32) - 1)[labels], sizes[present]
    parents = np.arange(len(sizes), dtype=np.int32)
    _join(_choices(graph, order, offsets_of(sizes), labels, sizes, cap, False), parents, sizes, cap)
    return parents[labels]


def _choices(
    graph: Adjacency,
    members: np.ndarray,
    starts: np.ndarray,
    labels: np.ndarray,
    sizes: np.ndarray,
    cap: int,
    may_stay: bool,
) -> np.ndarray:
    chosen = np.empty(len(starts) - 1, np.int32)

    def choose(first: int, last: int) -> None:
        groups, out = starts[first : last + 1], chosen[first:last]
        table = np.zeros((3, SLOTS), np.int32)
        _choose(*graph[:2], members, groups, labels, sizes, cap, may_stay, table, out)

    in_parallel(choose, len(chosen), GROUPS_PER_TASK)
    return chosen


def _sort_by(keys: np.ndarray, order: np.ndarray) -> np.ndarray:
    """A stable sort of `order` by `keys[order]`, several times faster than a stable argsort."""
    packed = keys[order].astype(np.int64) << 32
    packed |= np.arange(len(order))
    packed.sort()
    return order[packed.astype(np.int32)]


@kernel
def _choose(
    offsets: np.ndarray,
    neighbours: np.ndarray,
    members: np.ndarray,
    starts: np.ndarray,
    labels: np.ndarray,
    sizes: np.ndarray,
    cap: int,
    may_stay: bool,
    table: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """For each group of nodes, the label with room for it that most of its neighbours have."""
    votes, slots, counts = table[0], table[1], table[2]
    for group in range(len(chosen)):
        coming = members[starts[min(group + 2, len(chosen) - 1)]]
        for edge in range(offsets[coming], min(offsets[coming + 1], offsets[coming] + VOTES)):
            prefetch(np.int64(labels.ctypes.data) + 4 * neighbours[edge])
        first, last = starts[group], starts[group + 1]
        own, cast = labels[members[first]], 0
        for member in range(first, last, 1 + (last - first) * 8 // VOTES):
            start, stop = offsets[members[member]], offsets[members[member] + 1]
            for edge in range(start, stop, 1 + (stop - start) // VOTES):
                votes[cast] = labels[neighbours[edge]]
                prefetch(np.int64(sizes.ctypes.data) + 4 * votes[cast])
                cast += 1
            if cast >= VOTES:
                break
        best, best_score = own, 0
        for i in range(cast):  # Count in an open hash table; `votes` then holds the slots used.
            label = votes[i]
            mixed = (label * 0x9E3779B1 >> 15) & 0xFFFF
            slot = mixed % SLOTS
            while counts[slot] and slots[slot] != label:
                slot = (slot + 1) % SLOTS
            slots[slot], votes[i] = label, slot
            counts[slot] += 1
            score = counts[slot] * 0x10000 + mixed
            if score > best_score and (
                may_stay if label == own else sizes[label] + last - first <= cap
            ):
                best, best_score = label, score
        for i in range(cast):
            counts[votes[i]] = 0
        chosen[group] = best


@kernel
def _move(chosen: np.ndarray, first: int, labels: np.ndarray, sizes: np.ndarray, cap: int) -> None:
    for i in range(len(chosen)):
        if sizes[chosen[i]] < cap:
            sizes[labels[first + i]] -= 1
            sizes[chosen[i]] += 1
            labels[first + i] = chosen[i]


@kernel
def _join(chosen: np.ndarray, parents: np.ndarray, sizes: np.ndarray, cap: int) -> None:
    """Unite each cluster with its choice where both fit, and leave each one's root in `parents`."""
    for cluster in range(len(chosen)):
        other = chosen[cluster]
        while parents[other] != other:
            parents[other] = parents[parents[other]]
            other = parents[other]
        if other != cluster and sizes[other] + sizes[cluster] <= cap:
            parents[cluster] = other
            sizes[other] += sizes[cluster]
    for cluster in range(len(chosen)):
        while parents[parents[cluster]] != parents[cluster]:
            parents[cluster] = parents[parents[cluster]]
