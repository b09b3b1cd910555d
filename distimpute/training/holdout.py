"""Choose observed cells to hold out, so that they resemble the real gaps."""

import numpy as np

from distimpute.columns import HeldOut, Kind
from distimpute.store import Store

SHARE_OF_WORDS, SHARE_OF_TABLES = 0.1, 0.15
MOST_ROWS, MOST_SLOTS = 20_000, 1 << 23
CELLS_PER_COLUMN = 1000
FEWEST_OBSERVED = 10
CANDIDATES, CANDIDATE_RUN = 200_000, 256


def draw_hold_out(store: Store, observed: np.ndarray, share: float | None, seed: int) -> HeldOut:
    """Hold out whole rows where rows are missing, and cells of other rows where cells are.

    Args:
        observed: each node's count of observed cells.
        share: the most to take of the observed cells.
    """
    rng = np.random.default_rng([seed, 1])
    column_counts = store.nodes - store.gap_counts
    used = int((column_counts > 0).sum())
    if share is None:
        flags = sum(column.kind == Kind.BINARY for column in store.columns)
        share = SHARE_OF_WORDS if flags >= 50 else SHARE_OF_TABLES
    slots = sum(min(max(len(column.categories), 1), 2048) for column in store.columns)
    most_rows = min(MOST_ROWS, MOST_SLOTS // slots)

    candidates = _candidates(rng, observed)
    empty, partial = observed == 0, np.flatnonzero((observed > 0) & (observed < used))
    wanted = min(share * len(candidates), most_rows)
    whole = int(wanted if used == 1 else min(wanted, 4 * empty.sum()))
    if empty.any():
        candidates = _alike_in_degree(rng, candidates, store.degrees, empty)
    nodes = candidates[:whole]
    mask = ~store.values(nodes).gaps()

    if used > 1 and (len(partial) or not whole):
        others = rng.permutation(candidates[whole:])
        others = others[observed[others] > 1]
        others = others[: min(int(0.6 * len(others)), most_rows)]
        real = store.values(rng.permutation(partial)[:most_rows]).gaps() & (column_counts > 0)
        cells = _cells_like(rng, ~store.values(others).gaps(), real, used)
        allowed = min(share * observed[candidates].sum(), CELLS_PER_COLUMN * max(used, 4))
        kept = cells.sum(axis=1).cumsum() <= allowed / (2 if whole else 1)
        nodes, mask = np.concatenate([nodes, others[kept]]), np.vstack([mask, cells[kept]])

    mask &= column_counts >= FEWEST_OBSERVED
    mask &= mask.cumsum(axis=0) <= column_counts // 2
    order = np.argsort(nodes)
    return HeldOut(nodes.astype(np.int64), mask).take(order[mask[order].any(axis=1)])


def _candidates(rng: np.random.Generator, observed: np.ndarray) -> np.ndarray:
    """Observed nodes, shuffled. In a large graph they come from some stretches of it, so that
    scoring them touches little of the rest."""
    nodes = np.flatnonzero(observed)
    if len(nodes) > CANDIDATES:
        runs = rng.permutation(len(nodes) // CANDIDATE_RUN)[: CANDIDATES // CANDIDATE_RUN]
        nodes = nodes[(runs[:, None] * CANDIDATE_RUN + np.arange(CANDIDATE_RUN)).ravel()]
    return rng.permutation(nodes)


def _alike_in_degree(
    rng: np.random.Generator, nodes: np.ndarray, degrees: np.ndarray, empty: np.ndarray
) -> np.ndarray:
    """Order nodes so that the first ones have the degrees of the empty rows."""
    own, theirs = (np.frexp(degrees[some].astype(np.float32))[1] for some in (nodes, empty))
    shares = [(np.bincount(octaves, minlength=33) + 5) / len(octaves) for octaves in (theirs, own)]
    odds = (shares[0] / shares[1]).clip(0.2, 3)[own]
    return nodes[np.argsort(rng.exponential(size=len(nodes)) / odds)]


def _cells_like(
    rng: np.random.Generator, visible: np.ndarray, real: np.ndarray, columns: int
) -> np.ndarray:
    """Cells of each row that have about as much company as the `real` gaps have.

    Where gaps fall independently, one more cell in a row is just like them, and a second would
    overstate the error. Where they cluster, a row takes on the gaps of a real one.
    """
    rows, sizes = len(visible), real.sum(axis=1)
    own = columns - visible.sum(axis=1)
    weights = real.mean(axis=0) + 0.2 * real.mean() if len(real) else np.ones(visible.shape[1])
    priority = rng.exponential(size=visible.shape) / weights
    counts = np.ones(rows, np.int64) + np.int64(0.1 * sizes.mean() if len(real) else columns // 20)
    if len(real) and rows:
        company = (sizes * (sizes - 1.0)).sum() / sizes.sum()
        if company > 1.2 * np.average(own, weights=columns - own) + 0.2:
            donors = rng.integers(len(real), size=rows)
            priority[real[donors]] *= 1e-9
            counts = (sizes[donors] - own).clip(min=1)
    priority[~visible] = np.inf
    counts = np.minimum(counts, visible.sum(axis=1) - 1)
    return priority < np.take_along_axis(np.sort(priority, axis=1), counts[:, None], axis=1)
