"""Sparse products over the store's adjacency."""

import numpy as np

from distimpute.kernels import kernel, prefetch
from distimpute.store.csr import Csr, edge_weights, neighbours

NODES_AHEAD, LINE_BYTES, PREFETCHED_BYTES = 2, 64, 512
CACHED_BYTES = 1 << 24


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
    origin = np.int64(x.ctypes.data) - 4 * width * x_first
    prefetched = min(4 * width, PREFETCHED_BYTES) * (x.nbytes > CACHED_BYTES)
    for node in range(start, stop):
        coming = min(node + NODES_AHEAD, stop - 1)
        if prefetched and (len(left) == 0 or left[coming] != 0):
            for other in neighbours(csr, coming):
                prefetch(np.int64(right.ctypes.data) + 4 * other * (len(right) > 0))
                for offset in range(0, prefetched, LINE_BYTES):
                    prefetch(origin + 4 * width * other + offset)
        row = out[node - out_first]
        if begins and len(own):
            share, given = own[node], base[node - out_first]
            for column in range(width):
                row[column] = share * given[column]
        elif begins:
            for column in range(width):
                row[column] = 0
        scale = left[node] if len(left) else np.float32(1)
        if scale == 0:
            continue
        around = neighbours(csr, node)
        low, last = 0, len(around) - 1
        if len(x) < csr.nodes:
            for other in around:
                low += other < x_first
                last -= other >= x_first + len(x)
        for first in range(low, last + 1, 4):  # Four at a time. The last repeats with no weight.
            i, j, k, m = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
            fa, fb = scale, scale * np.float32(j > i)
            fc, fd = scale * np.float32(k > j), scale * np.float32(m > k)
            if csr.weighted:
                w = edge_weights(csr, node)
                fa, fb, fc, fd = fa * w[i], fb * w[j], fc * w[k], fd * w[m]
                if squared:
                    fa, fb, fc, fd = fa * w[i], fb * w[j], fc * w[k], fd * w[m]
            i, j, k, m = around[i], around[j], around[k], around[m]
            if len(right):
                fa, fb, fc, fd = fa * right[i], fb * right[j], fc * right[k], fd * right[m]
            a, b, c, d = x[i - x_first], x[j - x_first], x[k - x_first], x[m - x_first]
            for column in range(width):
                row[column] += fa * a[column] + fb * b[column] + fc * c[column] + fd * d[column]
