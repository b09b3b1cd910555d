"""Batches of a large graph: some seed nodes, and a sampled halo around them.

A subgraph's members are a bitmap over all nodes. It is small enough to stay in the processor's
cache, and counting the bits before a node gives its local number without a hash table.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from distimpute.kernels import kernel
from distimpute.store.csr import Csr, edge_weights, neighbours


class Subgraph(NamedTuple):
    """Some nodes and edges between them.

    Attributes:
        nodes: in ascending order. A node's position here is its local number.
        seeds: local numbers, in the order given.
        adjacency: symmetric, of float32 weights, by local number.
    """

    nodes: np.ndarray
    seeds: np.ndarray
    adjacency: csr_array


def draw_seeds(rng: np.random.Generator, nodes: int, count: int, block: int = 1) -> np.ndarray:
    """At most `count` distinct nodes, as runs of `block` consecutive ones.

    The runs are cut from a ring at a random offset, so every node is equally likely.
    """
    if count >= nodes:
        return np.arange(nodes)
    block = min(block, count)
    starts = rng.choice(nodes // block, count // block, replace=False) * block
    return np.sort((starts[:, None] + np.arange(block) + rng.integers(nodes)).ravel() % nodes)


def sample(
    csr: Csr, seeds: np.ndarray, fan_out: Sequence[int], rng: np.random.Generator
) -> Subgraph:
    """Grow a halo around the seeds.

    In hop k, each node that the hop before added brings `fan_out[k]` of its neighbours, drawn
    without replacement. The subgraph has every edge between its nodes, but for those between two
    nodes of the last hop; a last fan-out of 0 adds these too.
    """
    members = np.zeros(csr.nodes // 64 + 1, np.uint64)
    frontier = np.asarray(seeds, np.int64)
    _mark(members, frontier)
    inner = members
    for count in fan_out:
        inner = members.copy()
        frontier = _expand(csr, members, frontier, count, rng.integers(1 << 63, dtype=np.uint64))
    before = np.zeros(len(members) + 1, np.int32)
    np.cumsum(np.bitwise_count(members), out=before[1:])
    nodes = np.empty(before[-1], np.int64)
    weights, columns, starts = _connect(csr, members, inner, before, nodes)
    adjacency = csr_array((weights, columns, starts), shape=(len(nodes), len(nodes)))
    return Subgraph(nodes, np.searchsorted(nodes, seeds), adjacency)


def whole_graph(csr: Csr) -> Subgraph:
    return sample(csr, np.arange(csr.nodes), (), np.random.default_rng(0))


@kernel
def _bit(node: int) -> np.uint64:
    return np.uint64(1) << np.uint64(node & 63)


@kernel
def _count_bits(word: np.uint64) -> np.int64:
    """The compiler knows this pattern, and emits one instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    word = (word & pairs) + ((word >> np.uint64(2)) & pairs)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))


@kernel
def _mark(members: np.ndarray, nodes: np.ndarray) -> None:
    for node in nodes:
        members[node >> 6] |= _bit(node)


@kernel
def _expand(
    csr: Csr, members: np.ndarray, frontier: np.ndarray, fan_out: int, state: np.uint64
) -> np.ndarray:
    """Mark sampled neighbours of the frontier, and return those that are new."""
    room = 0
    for node in frontier:
        room += min(len(neighbours(csr, node)), fan_out)
    found, total = np.empty(room, np.int64), 0
    for node in frontier:
        around, first = neighbours(csr, node), total
        # Floyd's algorithm: distinct positions, in a time that a hub's degree does not enter.
        for last in range(max(len(around) - fan_out, 0), len(around)):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            pick = np.int64(((state >> np.uint64(32)) * np.uint64(last + 1)) >> np.uint64(32))
            taken = False
            for earlier in range(first, total):
                taken |= found[earlier] == pick
            found[total] = last if taken else pick
            total += 1
        for place in range(first, total):
            found[place] = around[found[place]]
    new = 0
    for place in range(total):
        node = found[new] = found[place]
        new += members[node >> 6] & _bit(node) == 0
        members[node >> 6] |= _bit(node)
    return found[:new]


@kernel
def _connect(
    csr: Csr, members: np.ndarray, inner: np.ndarray, before: np.ndarray, nodes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List the members in `nodes`, and return the edges that touch an inner one, by rows."""
    size = room = 0
    for index in range(len(members)):
        word = members[index]
        while word:
            lowest = word & (~word + np.uint64(1))
            word ^= lowest
            nodes[size] = 64 * index + _count_bits(lowest - np.uint64(1))
            if inner[index] & lowest:
                room += min(len(neighbours(csr, nodes[size])), len(nodes))
            size += 1

    # First the rows of inner nodes. Those of the last hop are their mirror image.
    ends, weights = np.empty(room + 1, np.int32), np.empty(room + 1, np.float32)
    stops, mirrored = np.empty(size, np.int64), np.empty(size, np.bool_)
    total = 0
    for row in range(size):
        node = nodes[row]
        mirrored[row] = inner[node >> 6] & _bit(node) == 0
        if not mirrored[row]:
            around = neighbours(csr, node)
            for place in range(len(around)):
                other = ends[total] = around[place]
                weights[total] = edge_weights(csr, node)[place] if csr.weighted else 1
                total += members[other >> 6] & _bit(other) != 0
        stops[row] = total

    starts, first = np.zeros(size + 2, np.int32), 0
    for row in range(size):
        starts[row + 2] += stops[row] - first
        for edge in range(first, stops[row]):
            word, bit = ends[edge] >> 6, _bit(ends[edge])
            column = ends[edge] = before[word] + _count_bits(members[word] & (bit - np.uint64(1)))
            starts[column + 2] += mirrored[column]
        first = stops[row]
    for row in range(size):
        starts[row + 2] += starts[row + 1]

    columns, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    cursors, first = starts[1:], 0
    for row in range(size):
        for edge in range(first, stops[row]):
            column = ends[edge]
            columns[cursors[row]], values[cursors[row]] = column, weights[edge]
            cursors[row] += 1
            if mirrored[column]:
                columns[cursors[column]], values[cursors[column]] = row, weights[edge]
                cursors[column] += 1
        first = stops[row]
    return values, columns, starts[:-1]
