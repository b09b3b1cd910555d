"""Which models fill each column, and in what shares."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from distimpute.encoding import Encoding
from distimpute.training.judge import Judge

POOLED_CELLS = 50
ENOUGH_CELLS, ENOUGH_ROWS, ENOUGH_WORDS = 20, 30, 200
SMALLEST_SHARE = 0.05
SURE_GAIN = 2.5
"""In standard errors: what a blend must gain over the mean to fill a bag of words."""


def blend_weights(judge: Judge, estimates: Sequence[np.ndarray], mean: int | None) -> np.ndarray:
    """The weights, [models, columns of cells], that give the least squared error on the hold-out.

    A column with few telling cells (a rare flag, a heavy tail) leans on what suits all columns.
    A hold-out of a few rows or words leans on equal shares for all models but the mean.

    Args:
        mean: the position of the mean among the models. It takes every column that it fills best.
    """
    encoding, models = judge.encoding, len(estimates)
    roots = np.sqrt(judge.cell_weights[:, encoding.column_of_slot])
    residuals = np.stack([judge.residuals(one) * roots for one in estimates])
    products = np.einsum("ars,brs->abs", residuals, residuals, dtype=np.float64)
    products = encoding.by_column(products).transpose(2, 0, 1)
    errors = np.einsum("caa->ca", products)
    trusted = np.arange(models) != (mean if models > 1 else None)
    untested = np.tile(trusted / trusted.sum(), (len(products), 1))
    if models == 1 or not errors.any():
        return np.ascontiguousarray(untested.T, np.float32)

    sizes = judge.cell_weights * judge.mean_squares
    telling = sizes.sum(axis=0) ** 2 / (sizes**2).sum(axis=0).clip(min=1e-30)
    # A thousandth of the worst error keeps a column that one model fills perfectly in bounds.
    unit = (errors.min(axis=1) + 1e-3 * errors.max(axis=1)).clip(min=1e-30)
    scaled = products / unit[:, None, None]
    if encoding.ranked:
        pooled = products.sum(axis=0) / unit.sum()
    else:
        pooled = np.average(
            scaled, axis=0, weights=(telling + 1e-9) / scaled.max(axis=(1, 2)).clip(min=1)
        )
    trust = (0 if encoding.ranked else telling / (telling + POOLED_CELLS)) * np.ones(len(scaled))
    weights = _best_on_simplex(trust[:, None, None] * (scaled - pooled) + pooled)
    weights[weights < SMALLEST_SHARE] = 0
    weights /= weights.sum(axis=1, keepdims=True)
    if mean is not None and encoding.ranked:
        gains = (judge.mean_squares - judge.squares(blend(encoding, weights.T, estimates))).sum(1)
        if gains.sum() < SURE_GAIN * gains.std() * len(gains) ** 0.5:
            weights[:] = np.eye(models)[mean]
    elif mean is not None:
        blended = np.einsum("ca,cab,cb->c", weights, products, weights)
        weights[(blended > errors[:, mean]) & (telling >= ENOUGH_CELLS)] = np.eye(models)[mean]
    evidence = min(len(judge) / ENOUGH_ROWS, 1)
    if encoding.ranked:
        evidence = min(evidence, float((judge.mean_squares > 0.25).sum()) / ENOUGH_WORDS)
    return np.ascontiguousarray((evidence * weights + (1 - evidence) * untested).T, np.float32)


def _best_on_simplex(products: np.ndarray) -> np.ndarray:
    """Minimise wᵀPw for each P over shares that add up to 1, by trying each set of models."""
    count, models, _ = products.shape
    best, lowest = np.zeros((count, models)), np.full(count, np.inf)
    for size in range(1, min(models, 4) + 1):
        for chosen in map(list, combinations(range(models), size)):
            part = products[:, chosen][:, :, chosen] + 1e-6 * np.eye(size)
            shares = np.linalg.solve(part, np.ones((count, size, 1)))[..., 0]
            errors = 1 / shares.sum(axis=1)
            better = (shares > 0).all(axis=1) & (errors < lowest * (1 - 1e-3))
            best[better], lowest[better] = 0, errors[better]
            best[np.ix_(better, chosen)] = (shares * errors[:, None])[better]
    return best


def blend(encoding: Encoding, weights: np.ndarray, estimates: Sequence[np.ndarray]) -> np.ndarray:
    """Mix estimates, each kept within bounds."""
    mixed = np.zeros_like(estimates[0])
    for shares, one in zip(weights, estimates, strict=True):
        mixed += shares[encoding.column_of_slot] * encoding.bounded(one)
    return mixed


def nominal_columns(judge: Judge, estimates: np.ndarray) -> np.ndarray:
    """Which of the store's columns hold integers that behave as codes rather than as amounts.

    Their likeliest value must be right more often than the commonest is, and gain more in hits
    over the rounded expectation than it loses in RMSE.
    """
    encoding = judge.encoding
    nominal = np.zeros(len(encoding.columns), bool)
    prior = np.tile(encoding.prior, (len(judge), 1))
    coded, ways = encoding.coded, [(estimates, nominal), (estimates, ~nominal), (prior, ~nominal)]
    truth, weights = np.nan_to_num(judge.values.numbers[:, coded]), judge.weights[:, coded]
    residuals = np.stack([encoding.decode(*way)[0][:, coded] - truth for way in ways])
    rounded, likeliest, commonest = (weights * (residuals != 0)).sum(axis=1)
    rounded_rmse, likeliest_rmse, _ = np.sqrt((weights * residuals**2).sum(axis=1))
    gains = rounded * rounded_rmse > 1.1 * likeliest * likeliest_rmse
    nominal[coded] = gains & (likeliest < 0.9 * commonest)
    return nominal
