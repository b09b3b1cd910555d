"""A linear-Gaussian estimate of a row's missing numbers, which the network then corrects.

The numbers are x = Bf + e, with f the node's summaries and e ~ N(0, Σ). Conditioning on the row's
visible numbers finds sums and other linear rules among the columns exactly, which a network is
slow to learn.
"""

import numpy as np
import torch
from torch import Tensor, nn

from distimpute.kernels import kernel

MOST_NUMBERS = 128
ROUNDS = 25
RIDGE = 10.0


class LinearGaussian(nn.Module):
    """Fitted by expectation-maximisation on rows that have gaps."""

    slopes: Tensor
    covariance: Tensor

    def __init__(self, features: int, numbers: int) -> None:
        super().__init__()
        self.register_buffer("slopes", torch.zeros(features + 1, numbers))
        self.register_buffer("covariance", torch.eye(numbers, dtype=torch.float64))

    def fit(self, features: np.ndarray, numbers: np.ndarray) -> None:
        rows, count = numbers.shape
        design = torch.from_numpy(np.c_[features, np.full(rows, 10)].astype(np.float64))
        gram = design.T @ design + RIDGE * torch.eye(design.shape[1])
        projection = torch.linalg.solve(gram, design.T)
        doubt = max(count**2 / max(rows, 1), 0.1)
        filled, covariance = np.nan_to_num(numbers).astype(np.float64), np.eye(count)
        unseen = np.diag(np.isnan(numbers).sum(axis=0).astype(np.float64))
        for _ in range(ROUNDS):
            slopes = projection @ torch.from_numpy(filled)
            means = (design @ slopes).numpy()
            residuals = torch.from_numpy(filled - means)
            scatter = (residuals.T @ residuals).numpy() + unseen + doubt * np.eye(count)
            before, covariance = covariance, scatter / (rows + doubt)
            precision = np.linalg.inv(covariance)
            if np.abs(precision @ before - np.eye(count)).max() < 0.01:
                break
            residuals, unseen = numbers - means, np.zeros((count, count))
            _condition(covariance, precision, residuals, np.empty_like(means), unseen)
            filled = means + residuals
        self.slopes.copy_(slopes)
        self.covariance.copy_(torch.from_numpy(covariance))

    def conditional(self) -> "Conditional":
        return Conditional(self.slopes.cpu().numpy().copy(), self.covariance.cpu().numpy().copy())


class Conditional:
    """A fitted `LinearGaussian`, for the threads that make batches."""

    def __init__(self, slopes: np.ndarray, covariance: np.ndarray) -> None:
        self.slopes, self.covariance = torch.from_numpy(slopes), covariance
        self.precision = np.linalg.inv(covariance)

    def __call__(self, features: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """[rows, 3, numbers]: the estimate (a visible number is its own), its standard deviation,
        and how far it lies from what the summaries alone suggest."""
        means = torch.addmm(10 * self.slopes[-1], torch.from_numpy(features), self.slopes[:-1])
        residuals = numbers - means.numpy().astype(np.float64)
        variances = np.zeros_like(residuals)
        _condition(self.covariance, self.precision, residuals, variances, self.precision[:0])
        parts = means.numpy() + residuals, np.sqrt(variances), residuals
        return np.stack(parts, axis=1, dtype=np.float32)


@kernel
def _condition(
    covariance: np.ndarray,
    precision: np.ndarray,
    residuals: np.ndarray,
    variances: np.ndarray,
    total: np.ndarray,
) -> None:
    """Replace each NaN by its expectation given the rest of its row, and note its variance.

    The gaps' covariance is the inverse of their block of the precision. It is added to `total`,
    unless that is empty.
    """
    count = residuals.shape[1]
    gaps, pull, block = np.empty(count, np.int64), np.empty(count), np.empty((count, count))
    for row in range(len(residuals)):
        size, values = 0, residuals[row]
        for column in range(count):
            if np.isnan(values[column]):
                gaps[size], values[column] = column, 0
                size += 1
        whole = covariance if size == count else precision
        for i in range(size):
            dot = 0.0
            for column in range(count):
                dot += precision[gaps[i], column] * values[column]
            pull[i] = dot
            for j in range(size):
                block[i, j] = whole[gaps[i], gaps[j]]
        for k in range(size if size < count else 0):  # Gauss-Jordan inversion in place.
            pivot, leading = 1 / block[k, k], block[k]
            leading[k] = 1
            for j in range(size):
                leading[j] *= pivot
            for i in range(size):
                if i != k:
                    line = block[i]
                    factor, line[k] = line[k], 0
                    for j in range(size):
                        line[j] -= factor * leading[j]
        for i in range(size):
            dot = 0.0
            for j in range(size):
                dot -= block[i, j] * pull[j]
            values[gaps[i]], variances[row, gaps[i]] = dot, max(block[i, i], 0.0)
            for j in range(size if len(total) else 0):
                total[gaps[i], gaps[j]] += block[i, j]
