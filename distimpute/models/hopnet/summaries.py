"""What each node's neighbourhood holds, with the node's own values left out."""

from collections.abc import Iterator

import numpy as np
import torch

from distimpute.graph.dataset import Dataset
from distimpute.kernels import block_rows, in_parallel, scratch_array, spans
from distimpute.models.hopnet.config import Shape

STRUCTURE_FEATURES = 6
NUMBER_SHRINKAGE, SHARE_SHRINKAGE = 0.02, 0.04


class Summaries:
    """Weighted means of every column over hop 1, hop 2, the far hops and, in a collection, the
    node's graph.

    With Â the normalised adjacency and X the visible slots beside their mask, hop 1 is ÂX and hop
    2 is (Â² − diag Â²)X. The diagonals of higher powers are too dear, so the far hops are summed
    for each fold of nodes with that fold's values taken away.

    Attributes:
        cells: every node's own.
        hops: float16 arrays of shape [nodes, width + columns]. First come the means, shrunk to the
            prior: as they are for numbers, and as log ratios to the prior for flags and choices.
            Then come the logs of their weights.
        structure: of shape [nodes, STRUCTURE_FEATURES], from the edges alone.
    """

    def __init__(self, data: Dataset, shape: Shape) -> None:
        self.data, self.shape = data, shape
        codec, strengths = data.codec, data.strengths
        self.cells = scratch_array((data.nodes, codec.columns), np.float32)

        def read(start: int, stop: int) -> None:
            self.cells[start:stop] = data.cells(np.arange(start, stop))

        in_parallel(read, data.team.share(data.nodes), block_rows(4 * codec.columns))
        data.team.complete(self.cells)
        inverse = np.divide(1, strengths, out=np.zeros_like(strengths), where=strengths > 0)
        self._root = np.sqrt(inverse)
        ones = np.ones((data.nodes, 1), np.float32)
        self._returns = data.propagate(ones, inverse, inverse, squared=True)[:, 0]
        self.structure = self._structure(inverse)
        self.hops = [self._finished(sums) for sums in self._sums()]

    def _structure(self, inverse: np.ndarray) -> np.ndarray:
        data = self.data
        features = np.zeros((data.nodes, STRUCTURE_FEATURES), np.float32)
        features[:, 0] = np.log1p(data.degrees)
        for hop in 1, 2:
            features[:, [hop]] = data.propagate(features[:, [hop - 1]], inverse)
        features[:, 3] = np.log1p(self._returns * data.degrees)
        features[:, 4] = np.log(np.where(inverse > 0, data.degrees * inverse, 1))
        if data.graph_starts is not None:
            sizes = np.diff(data.graph_starts)
            features[:, 5] = np.repeat(np.log(sizes), sizes)
        return features

    def _sums(self) -> Iterator[np.ndarray]:
        """Each summary's weighted sums of slots and of the mask. The arrays are reused."""
        data, shape, root, encoding = self.data, self.shape, self._root, self.data.codec.encoding
        size = data.nodes, encoding.width + len(encoding.columns)
        x, first, second = (scratch_array(size, np.float32) for _ in range(3))

        def spread(start: int, stop: int) -> None:
            slots = encoding.slots(self.cells[start:stop])
            x[start:stop, : encoding.width] = np.where(np.isnan(slots), 0, slots)
            x[start:stop, encoding.width :] = ~np.isnan(self.cells[start:stop])

        in_parallel(spread, data.nodes, block_rows(4 * size[1]))
        yield data.propagate(x, root, root, out=first)
        yield data.propagate(first, root, root, -self._returns, base=x, out=second)
        if shape.hops > 2:
            yield self._far(x, first, second)
        if shape.collection:
            yield self._rest_of_graph(x, first)

    def _far(self, x: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Σ decayᵏ⁻³ ÂᵏX for k from 3, by Horner's rule."""
        data, shape, root = self.data, self.shape, self._root
        folds = np.random.default_rng(0).integers(shape.folds, size=data.nodes, dtype=np.int16)
        total = sum(shape.hop_decay**k for k in range(shape.hops - 2))
        far = scratch_array(x.shape, np.float32)
        # Nodes that have no value of their own need no fold hidden from them.
        folds[~data.observed] = -1
        for fold in np.unique(folds):
            share = 1 if fold < 0 else shape.folds / (shape.folds - 1)
            kept = (folds != fold) * np.float32(share / total)
            source, right = x, root * kept
            for hop in range(shape.hops, 0, -1):
                left, own = (shape.hop_decay * root, kept) if hop > 3 else (root, None)
                source = data.propagate(source, left, right, own, base=x, out=one)
                one, other, right = other, one, root
            np.copyto(far, source, where=(folds == fold)[:, None])
        return far

    def _rest_of_graph(self, x: np.ndarray, out: np.ndarray) -> np.ndarray:
        starts = self.data.graph_starts
        starts = np.array([0, len(x)]) if starts is None else starts
        sizes = np.diff(starts)
        totals = np.add.reduceat(x, starts[:-1], axis=0, dtype=np.float64)
        for start, stop in spans(len(x), block_rows(x.shape[1])):
            graphs = np.searchsorted(starts, np.arange(start, stop), side="right") - 1
            out[start:stop] = (totals[graphs] - x[start:stop]) / sizes[graphs, None]
        return out

    def _finished(self, sums: np.ndarray) -> np.ndarray:
        codec = self.data.codec
        numbers, prior = codec.numbers.stop, codec.prior.cpu()[codec.numbers.stop :]
        result = scratch_array(sums.shape, np.float16)
        for start, stop in spans(len(sums), block_rows(4 * sums.shape[1])):
            block, out = torch.from_numpy(sums[start:stop]), torch.from_numpy(result[start:stop])
            weights = block[:, codec.width :].clamp(min=0)
            out[:, :numbers] = block[:, :numbers] / (weights[:, :numbers] + NUMBER_SHRINKAGE)
            ratios = block[:, numbers : codec.width].clamp(min=0) / prior + SHARE_SHRINKAGE
            ratios /= codec.by_slot(weights)[:, numbers:] + SHARE_SHRINKAGE
            out[:, numbers : codec.width] = ratios.log_()
            out[:, codec.width :] = weights.add_(0.1).log_().add_(1)
        return result
