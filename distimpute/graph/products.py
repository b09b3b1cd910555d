"""Sparse products over the store's adjacency."""

import numpy as np

from distimpute.kernels import kernel
from distimpute.store.csr import Csr, edge_weights, neighbours


@kernel
def multiply_rows(
    csr: Csr,
    x: np.ndarray,
    x_first: int,
    begins: bool,
    left: np.ndarray,
    right: np.ndarray,
    own: np.ndarray,
    base: np.ndarray,
    squared: bool,
    out: np.ndarray,
    out_first: int,
    start: int,
    stop: int,
) -> None:
    """Rows `start:stop` of diag(left) A diag(right) x + diag(own) base, into `out`.

    `left`, `right` and `own` may be empty, for ones, ones and zeros. `squared` squares A's entries.
    `x` holds the rows of some nodes from `x_first`; `out` and `base` hold those from `out_first`.
    Unless this call `begins` the product, it adds those nodes' part to `out`.
    """
    width = x.shape[1]
    factors = np.empty(4, np.float32)
    for node in range(start, stop):
        row = out[node - out_first]
        if begins and len(own):
            share, given = own[node], base[node - out_first]
            for column in range(width):
                row[column] = share * given[column]
        elif begins:
            for column in range(width):
                row[column] = 0
        if len(left) and left[node] == 0:
            continue
        around = neighbours(csr, node)
        low, high = 0, len(around)
        if len(x) < csr.nodes:
            for other in around:
                low += other < x_first
                high -= other >= x_first + len(x)
        last = high - 1
        # Four neighbours at a time, so that their cache misses overlap.
        for first in range(low, high, 4):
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
            a = x[around[first] - x_first]
            b = x[around[min(first + 1, last)] - x_first]
            c = x[around[min(first + 2, last)] - x_first]
            d = x[around[min(first + 3, last)] - x_first]
            fa, fb, fc, fd = factors[0], factors[1], factors[2], factors[3]
            for column in range(width):
                row[column] += fa * a[column] + fb * b[column] + fc * c[column] + fd * d[column]
