"""The normalised adjacency, of all nodes (Ã) or of the observed ones (Ãᴵ), never stored."""

from functools import reduce
from operator import matmul
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array

from distimpute.graph.dataset import Dataset
from distimpute.kernels import block_rows, spans


class Adjacency:
    """D^-p (A + I) D^(p-1) of the subgraph on some nodes, with that subgraph's own degrees D.

    p is 1/2 or 1. A self-loop is measured in average edges, so the weights' unit does not matter.
    All workers build it, and call `times`, together.

    Args:
        members: which nodes belong; all if None.
        config: a resolved `RitrConfig`.
    """

    def __init__(self, data: Dataset, members: np.ndarray | None, config: Any) -> None:
        self._data = data
        total = data.strengths.sum(dtype=np.float64)
        self._loop = config.self_loop * (float(total / data.degrees.sum()) if total else 1.0)
        if members is None:
            inside, strengths = np.ones(data.nodes, np.float32), data.strengths
        else:
            inside = members.astype(np.float32)
            strengths = data.propagate(inside[:, None])[:, 0]
        symmetric = config.normalization == "symmetric"
        self._left = inside / (strengths + self._loop) ** (0.5 if symmetric else 1)
        self._right = self._left if symmetric else inside
        self._own = self._loop * self._left * self._right
        self._row_sums = inside
        if symmetric:
            factors = self._left, self._right, self._own
            self._row_sums = data.propagate(inside[:, None], *factors)[:, 0]

    def times(self, x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """The product with a matrix, of which each worker has the rows of its share."""
        return self._data.share.propagate(x, self._left, self._right, self._own, out=out)

    def on(self, nodes: np.ndarray, edges: csr_array) -> csr_array:
        """The matrix on some members and the edges between them, with the full rows' sums."""
        if not len(nodes):
            return edges
        matrix = edges + self._loop * eye_array(len(nodes), dtype=np.float32, format="csr")
        matrix.data *= self._right[nodes][matrix.indices]
        scale = self._row_sums[nodes] / np.add.reduceat(matrix.data, matrix.indptr[:-1])
        matrix.data *= scale.repeat(np.diff(matrix.indptr))
        return matrix


def both_adjacencies(data: Dataset, config: Any) -> tuple[Adjacency, Adjacency]:
    """Ã and Ãᴵ."""
    return Adjacency(data, None, config), Adjacency(data, data.observed, config)


def power_diagonal(matrix: csr_array, transposed: csr_array, power: int) -> np.ndarray:
    """The diagonal of a power of the matrix, from powers half as high."""
    if power == 1:
        return matrix.diagonal()
    if power == 2:
        return matrix.multiply(transposed).sum(axis=1)
    diagonal = np.empty(matrix.shape[0], np.float32)
    for start, stop in spans(len(diagonal), block_rows(len(diagonal))):  # A hub fills whole rows.
        left = reduce(matmul, [matrix] * ((power - 1) // 2), matrix[start:stop])
        right = reduce(matmul, [transposed] * (power // 2 - 1), transposed[start:stop])
        diagonal[start:stop] = left.multiply(right).sum(axis=1)
    return diagonal
