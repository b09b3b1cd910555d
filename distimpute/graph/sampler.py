"""Batches of a large graph: some seed nodes, and a sampled halo around them.

A subgraph's members are a bitmap over all nodes. It is small enough to stay in the processor's
cache, and counting the bits before a node gives its local number without a hash table.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import carray, types
from numba.extending import intrinsic
from scipy.sparse import csr_array

from distimpute.kernels import kernel
from distimpute.store.csr import Csr, edge_weights, neighbours, pointer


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
    """Grow a halo around distinct seeds.

    In hop k, each node that the hop before added brings `fan_out[k]` of its neighbours, drawn
    without replacement. The subgraph has every edge between its nodes, but for those between two
    nodes of the last hop; a last fan-out of 0 adds these too.
    """
    members = np.zeros(csr.nodes // 64 + 1, np.uint64)
    hops = [np.asarray(seeds, np.int64)]
    _mark(members, hops[0])
    for count in fan_out:
        hops.append(_expand(csr, members, hops[-1], count, rng.integers(1 << 63, dtype=np.uint64)))
    before = np.zeros(len(members) + 1, np.int32)
    np.cumsum(np.bitwise_count(members), out=before[1:])
    size = int(before[-1])
    nodes, inner = _list(members, size), np.sort(np.concatenate(hops[:-1] or hops))
    rows = _symmetric(members, before, inner, *_edges_of(csr, inner, members, size))
    adjacency = csr_array(rows, shape=(size, size))
    return Subgraph(nodes, np.searchsorted(nodes, seeds), adjacency)


def whole_graph(csr: Csr) -> Subgraph:
    return sample(csr, np.arange(csr.nodes), (), np.random.default_rng(0))


@kernel
def _bit(node: int) -> np.uint64:
    return np.uint64(1) << np.uint64(node & 63)


def _population_count(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate


_count_bits: Any = intrinsic(_population_count)


@kernel
def _mark(members: np.ndarray, nodes: np.ndarray) -> None:
    for node in nodes:
        members[node >> 6] |= _bit(node)


@kernel
def _expand(
    csr: Csr, members: np.ndarray, frontier: np.ndarray, fan_out: int, state: np.uint64
) -> np.ndarray:
    """Mark sampled neighbours of the frontier, and return those that are new.

    Memory is read in short loops of their own, whose cache misses the processor overlaps.
    """
    firsts, degrees, room = np.empty_like(frontier), np.empty_like(frontier), 0
    for place, node in enumerate(frontier):
        around = neighbours(csr, node)
        firsts[place], degrees[place] = around.ctypes.data, len(around)
        room += min(len(around), fan_out)

    found, total = np.empty(room, np.int64), 0
    for place, degree in enumerate(degrees):
        # Floyd's algorithm: distinct neighbours, in a time that a hub's degree does not enter.
        start = total
        for last in range(max(degree - fan_out, 0), degree):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            pick = np.int64(((state >> np.uint64(32)) * np.uint64(last + 1)) >> np.uint64(32))
            taken = False
            for earlier in found[start:total]:
                taken |= earlier == firsts[place] + 4 * pick
            found[total] = firsts[place] + 4 * (last if taken else pick)
            total += 1
    for place, address in enumerate(found):
        found[place] = carray(pointer(address), 1, np.int32)[0]

    new = 0
    for node in found:
        found[new] = node
        new += members[node >> 6] & _bit(node) == 0
        members[node >> 6] |= _bit(node)
    return found[:new]


@kernel
def _list(members: np.ndarray, size: int) -> np.ndarray:
    nodes, place = np.empty(size, np.int64), 0
    for index, word in enumerate(members):
        while word:
            below = word - np.uint64(1)
            nodes[place] = 64 * index + _count_bits(below & ~word)
            word &= below
            place += 1
    return nodes


@kernel
def _local(members: np.ndarray, before: np.ndarray, node: int) -> int:
    return before[node >> 6] + _count_bits(members[node >> 6] & (_bit(node) - np.uint64(1)))


@kernel
def _edges_of(
    csr: Csr, inner: np.ndarray, members: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The edges from the inner nodes to members: where each row stops, other ends and weights."""
    room = 1
    for node in inner:
        room += min(len(neighbours(csr, node)), size)
    ends, weights = np.empty(room, np.int32), np.empty(room * csr.weighted, np.float32)
    stops, total = np.empty(len(inner), np.int64), 0
    for row, node in enumerate(inner):
        for place, other in enumerate(neighbours(csr, node)):
            ends[total] = other
            if csr.weighted:
                weights[total] = edge_weights(csr, node)[place]
            total += members[other >> 6] & _bit(other) != 0
        stops[row] = total
    return stops, ends[:total], weights[:total]


@kernel
def _symmetric(
    members: np.ndarray,
    before: np.ndarray,
    inner: np.ndarray,
    stops: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compressed rows by local number. Those of the last hop mirror the inner nodes' edges."""
    size, first = before[-1], 0
    starts, outer = np.zeros(size + 2, np.int32), np.ones(size, np.bool_)
    for edge, node in enumerate(ends):
        ends[edge] = column = _local(members, before, node)
        starts[column + 2] += 1
    for place, node in enumerate(inner):
        row = _local(members, before, node)
        outer[row], starts[row + 2], first = False, stops[place] - first, stops[place]
    for row in range(size):
        starts[row + 2] += starts[row + 1]

    total, cursors, first = starts[-1], starts[1:], 0
    columns, values = np.empty(total + 1, np.int32), np.ones(total + 1, np.float32)
    for place, node in enumerate(inner):
        row = _local(members, before, node)
        for edge in range(first, stops[place]):
            column = ends[edge]
            # An edge that needs no mirror image writes it past the end, which saves a branch.
            own, mirror = cursors[row] + edge - first, cursors[column] if outer[column] else total
            columns[own], columns[mirror] = column, row
            if len(weights):
                values[own] = values[mirror] = weights[edge]
            cursors[column] += outer[column]
        cursors[row] += stops[place] - first
        first = stops[place]
    return values[:total], columns[:total], starts[:-1]
