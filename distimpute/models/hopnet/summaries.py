"""What each node's neighbourhood holds, with the node's own values left out."""

from collections.abc import Iterator

import numpy as np
import torch

from distimpute.arrays import scratch_array
from distimpute.graph.dataset import Dataset
from distimpute.graph.wanted import Wanted
from distimpute.kernels import block_rows, in_parallel, kernel
from distimpute.models.hopnet.config import Shape
from distimpute.team import side_by_side

STRUCTURE_FEATURES = 6
NUMBER_SHRINKAGE, SHARE_SHRINKAGE = 0.02, 0.04


class Summaries:
    """Weighted means of every column over hop 1, hop 2, the far hops and, in a collection, the
    node's graph. Each worker computes those of its share, and keeps those of its `nodes`.

    Attributes:
        hops: float16, [nodes, summaries, width + columns]. First come the means, shrunk to the
            prior: as they are for numbers, and as log ratios to the prior for flags and choices.
            Then come the logs of their weights.
        structure: [nodes, STRUCTURE_FEATURES], from the edges alone.
        all_cells: of the whole graph, if the network reads neighbours one by one.
    """

    def __init__(self, data: Dataset, shape: Shape, nodes: np.ndarray) -> None:
        self.data, self.shape, self.wanted = data, shape, Wanted(nodes, data.nodes, data.team)
        codec, share = data.codec, data.share
        cells = share.fill(
            share.zeros(codec.columns),
            lambda *span: data.cells(share.numbers(*span)),
            block_rows(4 * codec.columns),
        )
        passes, made = _Passes(data, shape, self.wanted.by_any), self.wanted.of(share)
        self.structure = passes.structure(nodes)
        hops = scratch_array((len(made), shape.summaries, codec.width + codec.columns), np.float16)
        for band in codec.encoding.bands(data.nodes):
            for place, sums in enumerate(passes.sums(cells, *band)):
                self._finish(sums, made, hops[:, place], *band)
        self.hops = self.wanted.deliver(share.nodes.start + made, hops)
        self.all_cells = share.gathered(cells) if shape.neighbours else cells[:0].copy()

    def of(self, nodes: np.ndarray) -> tuple[torch.Tensor, np.ndarray]:
        """The `hops` and `structure` of some nodes."""
        places = self.wanted.place[nodes]
        return torch.from_numpy(self.hops[places]), self.structure[places]

    def _finish(
        self, sums: np.ndarray, rows: np.ndarray, out: np.ndarray, columns: slice, slots: slice
    ) -> None:
        """Turn some rows of a band's sums into that band of `hops`."""
        codec, width = self.data.codec, slots.stop - slots.start
        numbers = min(max(codec.numbers.stop - slots.start, 0), width)
        prior = codec.prior.cpu()[slots][numbers:]
        owners = torch.from_numpy(codec.encoding.column_of_slot[slots][numbers:] - columns.start)

        def finish(start: int, stop: int) -> None:
            block, into = (
                torch.from_numpy(sums[rows[start:stop]]),
                torch.from_numpy(out[start:stop]),
            )
            means, weights = into[:, slots], block[:, width:].clamp(min=0)
            means[:, :numbers] = block[:, :numbers] / (weights[:, :numbers] + NUMBER_SHRINKAGE)
            ratios = block[:, numbers:width].clamp(min=0) / prior + SHARE_SHRINKAGE
            ratios /= (
                weights[:, owners] if codec.spans else weights[:, numbers:]
            ) + SHARE_SHRINKAGE
            means[:, numbers:] = ratios.log_()
            into[:, codec.width :][:, columns] = weights.add_(0.1).log_().add_(1)

        side_by_side(finish, len(rows), block_rows(4 * sums.shape[1]))


class _Passes:
    """The products with the adjacency that summaries are made of.

    With Â the normalised adjacency and X the visible slots beside their mask, hop 1 is ÂX and hop
    2 is (Â² − diag Â²)X. The diagonals of higher powers are too dear, so the far hops are summed
    for each fold of nodes with that fold's values taken away.

    Args:
        needed: the nodes whose sums must be right.
    """

    def __init__(self, data: Dataset, shape: Shape, needed: np.ndarray) -> None:
        self.data, self.shape, self.needed, strengths = data, shape, needed, data.strengths
        self.inverse = np.divide(1, strengths, out=np.zeros_like(strengths), where=strengths > 0)
        self.root, ones = np.sqrt(self.inverse), np.ones((data.nodes, 1), np.float32)
        self.returns = data.propagate(ones, self.inverse * needed, self.inverse, squared=True)[:, 0]
        self._arrays: list[np.ndarray] = []

    def structure(self, nodes: np.ndarray) -> np.ndarray:
        data, degrees, inverse = self.data, self.data.degrees[nodes], self.inverse[nodes]
        features = scratch_array((len(nodes), STRUCTURE_FEATURES), np.float32)
        logs = np.log1p(data.degrees).astype(np.float32)[:, None]
        near = data.propagate(logs, self.inverse)
        for place, feature in enumerate(
            [logs, near, data.propagate(near, self.inverse * self.needed)]
        ):
            features[:, place] = feature[nodes, 0]
        features[:, 3] = np.log1p(self.returns[nodes] * degrees)
        features[:, 4] = np.log(np.where(inverse > 0, degrees * inverse, 1))
        if (starts := data.graph_starts) is not None:
            features[:, 5] = np.log(np.diff(starts))[np.searchsorted(starts, nodes, "right") - 1]
        return features

    def sums(self, cells: np.ndarray, columns: slice, slots: slice) -> Iterator[np.ndarray]:
        """Each summary's weighted sums of a band's slots and mask. The arrays are reused."""
        share, root, encoding = self.data.share, self.root, self.data.codec.encoding
        width = slots.stop - slots.start + columns.stop - columns.start
        if not self._arrays or self._arrays[0].shape[1] != width:
            self._arrays.clear()
            self._arrays += [share.zeros(width) for _ in range(3 + (self.shape.hops > 2))]
        x, first, second, *far = self._arrays
        layout = columns.start, encoding.column_of_slot[slots], encoding.level_of_slot[slots]
        in_parallel(lambda *span: _spread(cells, *layout, x, *span), len(x), block_rows(4 * width))
        yield share.propagate(x, root, root, out=first)
        yield share.propagate(first, root * self.needed, root, -self.returns, base=x, out=second)
        if far:
            yield self._far(x, first, second, *far)
        if self.shape.collection:
            yield self._rest_of_graph(x, first)

    def _far(
        self, x: np.ndarray, one: np.ndarray, other: np.ndarray, out: np.ndarray
    ) -> np.ndarray:
        """Σ decayᵏ⁻³ ÂᵏX for k from 3, by Horner's rule."""
        data, shape, root = self.data, self.shape, self.root
        folds = np.random.default_rng(0).integers(shape.folds, size=data.nodes, dtype=np.int16)
        total = sum(shape.hop_decay**k for k in range(shape.hops - 2))
        # Nodes that have no value of their own need no fold hidden from them.
        folds[~data.observed] = -1
        for fold in np.unique(folds[self.needed]):
            scale = 1 if fold < 0 else shape.folds / (shape.folds - 1)
            kept, members = (folds != fold) * np.float32(scale / total), folds == fold
            source, right = x, root * kept
            for hop in range(shape.hops, 0, -1):
                left, own = (shape.hop_decay * root, kept) if hop > 3 else (root, None)
                left = left * (members & self.needed) if hop == 1 else left
                source = data.share.propagate(source, left, right, own, base=x, out=one)
                one, other, right = other, one, root
            np.copyto(out, source, where=members[data.share.rows, None])
        return out

    def _rest_of_graph(self, x: np.ndarray, out: np.ndarray) -> np.ndarray:
        data, share = self.data, self.data.share
        starts = np.array([0, data.nodes]) if data.graph_starts is None else data.graph_starts
        graph_of_row = np.searchsorted(starts, share.numbers(0, len(x)), side="right") - 1
        first, sizes = int(graph_of_row[:1].sum()), np.diff(starts)
        totals = scratch_array((len(np.unique(graph_of_row)), x.shape[1]), np.float64)
        _add_up(x, graph_of_row - first, totals)
        # A graph at either end of the share may go on in another worker's.
        ends = {g: totals[g - first].copy() for g in (*graph_of_row[:1], *graph_of_row[-1:])}
        everyones = data.team.gather(ends)
        for graph in ends:
            totals[graph - first] = sum(theirs.get(graph, 0) for theirs in everyones)

        def rest(start: int, stop: int) -> np.ndarray:
            graphs = graph_of_row[start:stop]
            return np.asarray((totals[graphs - first] - x[start:stop]) / sizes[graphs, None])

        return share.fill(out, rest, block_rows(4 * x.shape[1]))


@kernel
def _spread(
    cells: np.ndarray,
    first_column: int,
    column_of_slot: np.ndarray,
    level_of_slot: np.ndarray,
    x: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """X of one band: its slots with zero in the gaps, and then its mask."""
    slots = len(column_of_slot)
    for row in range(start, stop):
        for slot in range(slots):
            cell, level = cells[row, column_of_slot[slot]], level_of_slot[slot]
            x[row, slot] = np.float32(cell == level) if level >= 0 or np.isnan(cell) else cell
        for column in range(x.shape[1] - slots):
            x[row, slots + column] = not np.isnan(cells[row, first_column + column])


@kernel
def _add_up(x: np.ndarray, groups: np.ndarray, totals: np.ndarray) -> None:
    for row in range(len(x)):
        for column in range(x.shape[1]):
            totals[groups[row], column] += x[row, column]
