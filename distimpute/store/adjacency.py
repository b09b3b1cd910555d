"""From edges in any order to sorted, distinct neighbours, by an external merge sort.

An edge is one 64-bit key, the source above the target, so NumPy's vectorised sort does the work,
and the disk is only read and written in sequence.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from distimpute.kernels import in_parallel
from distimpute.resources import cores
from distimpute.store.arrays import Spill, offsets_of

RUN_EDGES = 1 << 19
MERGE_KEYS = 1 << 19
RELABEL_KEYS = 1 << 17
SAMPLE_STRIDE = 256
MOST_THREADS = 16

Edges = tuple[np.ndarray, np.ndarray, np.ndarray | None]
Keys = tuple[np.ndarray, np.ndarray | None]
Item = TypeVar("Item")
Result = TypeVar("Result")


class Adjacency(NamedTuple):
    """Compressed sparse rows, with each edge in the rows of both its ends."""

    offsets: np.ndarray
    neighbours: np.ndarray
    weights: np.ndarray | None

    def relabelled(self, rows: np.ndarray, node_of_row: np.ndarray) -> "Adjacency":
        """These rows, with their neighbours renumbered and sorted again."""
        starts = self.offsets[rows]
        degrees = self.offsets[rows + 1] - starts
        offsets = offsets_of(degrees)
        neighbours = np.empty(offsets[-1], np.int32)
        weights = None if self.weights is None else np.empty(offsets[-1], np.float32)
        cuts = np.searchsorted(offsets, range(0, offsets[-1], RELABEL_KEYS)).tolist()
        for first, last in pairwise([*cuts, len(rows)]):
            block, span = slice(first, last), slice(offsets[first], offsets[last])
            places = np.repeat(starts[block] - offsets[block], degrees[block])
            places += np.arange(span.start, span.stop)
            keys = np.repeat(np.arange(last - first, dtype=np.int64) << 32, degrees[block])
            keys |= node_of_row.take(self.neighbours.take(places))
            keys, moved = _sorted(keys, None if self.weights is None else self.weights.take(places))
            neighbours[span] = keys
            if weights is not None:
                weights[span] = moved
        return Adjacency(offsets, neighbours, weights)


def build_adjacency(edges: Iterable[Edges], nodes: int, scratch: Path) -> Adjacency:
    """Make the graph undirected, drop its loops, and keep the largest weight of duplicates."""
    runs = _write_runs(edges, nodes, scratch)
    neighbours = Spill(scratch / "neighbours", np.int32)
    weights = Spill(scratch / "weights", np.float32)
    degrees = np.zeros(nodes, np.int64)

    def merge(pieces: list[slice]) -> tuple[int, np.ndarray, Keys]:
        keys, kept = _distinct(
            np.concatenate([runs[0][piece] for piece in pieces]),
            None if runs[1] is None else np.concatenate([runs[1][piece] for piece in pieces]),
        )
        first = int(keys[0]) >> 32
        return first, np.bincount((keys >> 32) - first), (keys.astype(np.int32), kept)

    for first, counts, (targets, kept) in map_in_order(merge, _cut(runs[0], runs[2])):
        degrees[first : first + len(counts)] += counts
        neighbours.append(targets)
        if kept is not None:
            weights.append(kept)
    with suppress(PermissionError):  # Windows keeps a file while it is mapped.
        (scratch / "keys").unlink()
    return Adjacency(
        offsets_of(degrees), neighbours.mapped(), weights.mapped() if weights.rows else None
    )


def map_in_order(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on the thread pool, holding only as many results as there are threads."""
    remaining = iter(items)
    while batch := list(islice(remaining, min(cores(), MOST_THREADS))):
        yield from in_parallel(lambda index, _: work(batch[index]), len(batch), 1)


def _write_runs(
    edges: Iterable[Edges], nodes: int, scratch: Path
) -> tuple[np.ndarray, np.ndarray | None, list[int]]:
    """Return the keys and weights of sorted runs, laid end to end, and the runs' bounds."""

    def sort_run(run: Edges) -> Keys:
        ends, weights = np.stack(run[:2]).astype(np.int64, copy=False), run[2]
        if ends.min() < 0 or ends.max() >= nodes:
            raise ValueError(f"edges name nodes {ends.min()} to {ends.max()}, of {nodes}")
        if not (kept := ends[0] != ends[1]).all():
            ends, weights = ends[:, kept], None if weights is None else weights[kept]
        keys = ends << 32
        keys |= ends[::-1]
        return _distinct(keys.reshape(-1), None if weights is None else np.tile(weights, 2))

    keys, weights = Spill(scratch / "keys", np.int64), Spill(scratch / "key-weights", np.float32)
    bounds = [0]
    for run_keys, run_weights in map_in_order(sort_run, _even_runs(edges)):
        keys.append(run_keys)
        bounds.append(keys.rows)
        if run_weights is not None:
            weights.append(run_weights)
    return keys.mapped(), weights.mapped() if weights.rows else None, bounds


def _even_runs(edges: Iterable[Edges]) -> Iterator[Edges]:
    """Regroup blocks of any size into runs of one to two times `RUN_EDGES`."""
    held: list[list[np.ndarray]] = []
    count = 0

    def joined() -> Edges:
        sources, targets, *weights = (np.concatenate(part) for part in zip(*held, strict=True))
        return sources, targets, weights[0] if weights else None

    for block in edges:
        for start in range(0, len(block[0]), RUN_EDGES):
            held.append([part[start : start + RUN_EDGES] for part in block if part is not None])
            count += len(held[-1][0])
            if count >= RUN_EDGES:
                yield joined()
                held, count = [], 0
    if held:
        yield joined()


def _cut(keys: np.ndarray, bounds: list[int]) -> Iterator[list[slice]]:
    """Divide the keys' range into parts of even size, and give each part's piece of each run."""
    if not len(keys):
        return
    splitters = np.unique(np.sort(keys[::SAMPLE_STRIDE])[:: MERGE_KEYS // SAMPLE_STRIDE])[1:]
    cuts = np.array(
        [
            [start, *(start + np.searchsorted(keys[start:stop], splitters)), stop]
            for start, stop in pairwise(bounds)
        ]
    )
    for starts, stops in pairwise(cuts.T.tolist()):
        yield [slice(start, stop) for start, stop in zip(starts, stops, strict=True)]


def _sorted(keys: np.ndarray, weights: np.ndarray | None) -> Keys:
    if weights is None:
        keys.sort()
        return keys, None
    order = keys.argsort()
    return keys[order], weights[order]


def _distinct(keys: np.ndarray, weights: np.ndarray | None) -> Keys:
    keys, weights = _sorted(keys, weights)
    first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=first[1:])
    if first.all():
        return keys, weights
    if weights is not None:
        weights = np.maximum.reduceat(weights, np.flatnonzero(first))
    return keys[first], weights
