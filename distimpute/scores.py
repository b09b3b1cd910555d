"""Ranking scores for bags of words."""

from collections.abc import Sequence

import numpy as np


def ranking(
    scores: np.ndarray, truth: np.ndarray, ks: Sequence[int] = (10, 20, 50)
) -> dict[str, float]:
    """Recall@K and NDCG@K in percent, over the rows that have a true attribute.

    As in the SAT, ITR and RITR papers, the ideal DCG covers all of a row's true attributes and
    not only K of them. Ties go to the earlier column.

    Args:
        scores: of shape [rows, columns].
        truth: of the same shape; positive where the row has the attribute.
    """
    truth = truth > 0
    totals = truth.sum(axis=1)
    rows = np.flatnonzero(totals)
    if not len(rows):
        return {f"{name}@{k}": float("nan") for name in ("recall", "ndcg") for k in ks}
    hits = truth[rows[:, None], _top(scores[rows], max(ks))]
    discounts = 1 / np.log2(np.arange(truth.shape[1]) + 2)
    ideal = discounts.cumsum()[totals[rows] - 1]
    gains = hits * discounts[: hits.shape[1]]
    result = {f"recall@{k}": hits[:, :k].sum(axis=1) / totals[rows] for k in ks}
    result |= {f"ndcg@{k}": gains[:, :k].sum(axis=1) / ideal for k in ks}
    return {name: 100 * float(values.mean()) for name, values in result.items()}


def _top(scores: np.ndarray, count: int) -> np.ndarray:
    """Each row's best columns in order, without sorting the rest."""
    count = min(count, scores.shape[1])
    scores = np.nan_to_num(scores, nan=-np.inf)
    last = np.partition(scores, -count, axis=1)[:, [-count]]
    above, tied = scores > last, scores == last
    room = count - above.sum(axis=1, keepdims=True)
    chosen = above | (tied & (tied.cumsum(axis=1, dtype=np.int32) <= room))
    columns = np.nonzero(chosen)[1].reshape(-1, count)
    order = np.argsort(-np.take_along_axis(scores, columns, axis=1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1)
