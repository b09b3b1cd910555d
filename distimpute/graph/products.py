"""Sparse products over the store's adjacency."""

import numpy as np

from distimpute.kernels import kernel
from distimpute.store.csr import Csr, edge_weights, neighbours


@kernel
def multiply_rows(
    csr: Csr,
    x: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    own: np.ndarray,
    base: np.ndarray,
    squared: bool,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Rows `start:stop` of diag(left) A diag(right) x + diag(own) base, into `out`.

    `left`, `right` and `own` may be empty, for ones, ones and zeros. `squared` squares A's entries.
    """
    width = x.shape[1]
    factors = np.empty(4, np.float32)
    for node in range(start, stop):
        row, around = out[node], neighbours(csr, node)
        if len(own):
            share, given = own[node], base[node]
            for column in range(width):
                row[column] = share * given[column]
        else:
            for column in range(width):
                row[column] = 0
        last = len(around) - 1
        # Four neighbours at a time, so that their cache misses overlap.
        for first in range(0, len(around), 4):
            for lane in range(4):
                factor = np.float32(0)
                if first + lane <= last:
                    factor = (
                        edge_weights(csr, node)[first + lane] if csr.weighted else np.float32(1)
                    )
                    factor *= factor if squared else np.float32(1)
                    factor *= left[node] if len(left) else np.float32(1)
                    factor *= right[around[first + lane]] if len(right) else np.float32(1)
                factors[lane] = factor
            a, b = x[around[first]], x[around[min(first + 1, last)]]
            c, d = x[around[min(first + 2, last)]], x[around[min(first + 3, last)]]
            fa, fb, fc, fd = factors[0], factors[1], factors[2], factors[3]
            for column in range(width):
                row[column] += fa * a[column] + fb * b[column] + fc * c[column] + fd * d[column]
