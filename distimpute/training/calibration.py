"""What the second part of the hold-out says of a fill: honest errors, and conformal intervals."""

import numpy as np

from distimpute.measuring import Statistics
from distimpute.training.judge import Judge


def column_errors(judge: Judge, estimates: np.ndarray, nominal: np.ndarray) -> np.ndarray:
    """Each column's RMSE in its own units, or its error rate; NaN if none of it is held out."""
    numbers, flags, codes, _ = judge.encoding.decode(estimates, nominal)
    truth, scale = judge.values, judge.encoding.statistics.scale
    wrong = [
        _scores(numbers, truth.numbers, scale) ** 2,
        (flags > 0.5) != truth.flags,
        codes != truth.codes,
    ]
    errors = np.where(judge.held.mask, np.hstack(wrong), 0) * judge.weights
    totals = np.where(judge.held.mask.any(axis=0), errors.sum(axis=0), np.nan)
    totals[: len(scale)] = np.sqrt(totals[: len(scale)]) * scale
    return totals


def _scores(numbers: np.ndarray, truth: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Absolute errors in standard deviations."""
    return 2 * np.abs((numbers / 2 - truth / 2) / scale)


def relative_error(judge: Judge, estimates: np.ndarray, nominal: np.ndarray) -> float | None:
    """The error over that of the mean or mode, averaged over columns."""
    if not len(judge):
        return None
    if judge.encoding.ranked:
        ratio = judge.squares(estimates).sum() / max(judge.mean_squares.sum(), 1e-30)
        return float(np.sqrt(ratio))
    ours, means = column_errors(judge, estimates, nominal), mean_errors(judge, nominal)
    return float((ours[means > 0] / means[means > 0]).mean()) if (means > 0).any() else None


def mean_errors(judge: Judge, nominal: np.ndarray) -> np.ndarray:
    return column_errors(judge, np.tile(judge.encoding.prior, (len(judge), 1)), nominal)


def errors_by_node(judge: Judge, estimates: np.ndarray) -> dict[str, np.ndarray]:
    """What `Run.held_out` returns."""
    cells = judge.held.mask[:, judge.encoding.order]
    axis = None if judge.encoding.ranked else 0
    unit = (judge.mean_squares.sum(axis=axis) / cells.sum(axis=axis).clip(min=1)).clip(min=1e-3)
    return {
        "nodes": judge.held.nodes,
        "cells": cells.sum(axis=1),
        "errors": (judge.squares(estimates) / unit).sum(axis=1),
        "mean_errors": (judge.mean_squares / unit).sum(axis=1),
    }


def residuals(judge: Judge, estimates: np.ndarray, nominal: np.ndarray) -> dict[str, np.ndarray]:
    """The numbers' absolute errors in standard deviations (NaN elsewhere), and the empty rows."""
    numbers = judge.encoding.decode(estimates, nominal)[0]
    scores = _scores(numbers, judge.values.numbers, judge.encoding.statistics.scale)
    held = judge.held.mask[:, : scores.shape[1]]
    return {"scores": np.where(held, scores, np.nan).astype(np.float32), "empty": judge.empty}


class Intervals:
    """Split conformal bounds for each numeric column, apart for rows with no value and with some.

    Where too little was held out to vouch for a level, the bounds are the observed range.
    """

    def __init__(
        self, statistics: Statistics, level: float, scores: np.ndarray, empty: np.ndarray
    ) -> None:
        self.statistics = statistics
        whole, partial = (_quantiles(scores[rows], level) for rows in (empty, ~empty))
        self.margins = np.stack([np.where(np.isinf(partial), whole, partial), whole])

    def around(self, numbers: np.ndarray, empty: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low, high = self.statistics.low, self.statistics.high
        with np.errstate(over="ignore"):
            margins = self.margins[empty.astype(np.intp)] * (1 + 1e-6) * self.statistics.scale
            return (numbers - margins).clip(low, high), (numbers + margins).clip(low, high)


def _quantiles(scores: np.ndarray, level: float) -> np.ndarray:
    """Of n scores in each column, the one of rank (n + 1)·level; infinite if there is none."""
    ordered = np.sort(np.vstack([scores, np.full(scores.shape[1], np.inf)]), axis=0)
    ranks = np.ceil((~np.isnan(ordered)).sum(axis=0) * level - 1e-9).astype(np.intp)
    return np.take_along_axis(ordered, ranks[None] - 1, axis=0)[0]
