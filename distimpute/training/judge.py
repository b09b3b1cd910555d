"""Scores on held-out cells."""

from functools import cached_property

import numpy as np

from distimpute.columns import HeldOut
from distimpute.graph.dataset import Dataset
from distimpute.kernels import block_rows, spans
from distimpute.models.contract import Model
from distimpute.scores import ranking
from distimpute.store import Store

CHOOSING_SHARE_OF_WORDS, CHOOSING_SHARE_OF_TABLES = 0.7, 0.4
LARGEST_SHARE_OF_A_CELL = 0.05


def estimate(model: Model, data: Dataset, nodes: np.ndarray) -> np.ndarray:
    """The model's estimates of a few ascending nodes. Every worker calls it, and gets all."""
    estimates = np.empty((len(nodes), data.codec.width), np.float32)
    if len(nodes):
        own = data.team.share(len(nodes))
        predict = model.predictor(data, nodes[own.start : own.stop])
        for start, stop in spans(own, block_rows(data.codec.width)):
            estimates[start:stop] = predict(nodes[start:stop])
    return data.team.complete(estimates)


class Judge:
    """Some held-out cells and their truth.

    Args:
        empty_gaps: how many of each column's real gaps lie in rows with no value, as a share.

    Attributes:
        values: the rows in full, as the store has them.
        empty: whether a row is left with no visible cell.
        weights: of each cell, [rows, columns] in the store's order and zero where it is not held
            out. Empty and other rows weigh as they do among the real gaps.
    """

    def __init__(self, store: Store, data: Dataset, held: HeldOut, empty_gaps: np.ndarray) -> None:
        self.data, self.held, self.encoding = data, held, data.codec.encoding
        self.values = store.values(held.nodes)
        self.empty = ~data.observed[held.nodes]
        self.weights = np.zeros(held.mask.shape, np.float32)
        for rows, share in (self.empty, empty_gaps), (~self.empty, 1 - empty_gaps):
            mask = held.mask[rows]
            self.weights[rows] = mask * np.maximum(share, 1e-3) / mask.sum(axis=0).clip(min=1)
        self.weights /= self.weights.sum(axis=0).clip(min=1e-30)
        if self.encoding.ranked:
            self.weights = held.mask / held.mask.sum(axis=0).clip(min=1).astype(np.float32)

    def __len__(self) -> int:
        return len(self.held.nodes)

    @cached_property
    def _truth(self) -> np.ndarray:
        return self.encoding.slots(self.encoding.cells(self.values.without(~self.held.mask)))

    @cached_property
    def cell_weights(self) -> np.ndarray:
        """`weights` in the order of cells."""
        return self.weights[:, self.encoding.order]

    def residuals(self, estimates: np.ndarray) -> np.ndarray:
        """By slot, and zero where nothing is held out."""
        return np.where(np.isnan(self._truth), 0, estimates - self._truth)

    def squares(self, estimates: np.ndarray) -> np.ndarray:
        """Each cell's squared error; for flags and choices, its Brier score."""
        return self.encoding.by_column(self.residuals(estimates) ** 2)

    @cached_property
    def mean_squares(self) -> np.ndarray:
        return self.squares(self.encoding.prior)

    def ndcg(self, estimates: np.ndarray, k: int = 50) -> float:
        """Of the held-out words of each row, ranked among themselves."""
        truth = self._truth[:, self.encoding.flags]
        scores = np.where(np.isnan(truth), -np.inf, estimates[..., self.encoding.flags])
        rows = self.empty if self.empty.sum() >= 0.05 * len(self) else slice(None)
        return ranking(scores[rows], np.nan_to_num(truth[rows]), [k])[f"ndcg@{k}"]

    def error(self, estimates: np.ndarray) -> float:
        """What training stops on: each column's RMSE over that of its mean, averaged.

        No one cell may make up much of a column's error, or a single outlier would choose the step.
        For words, ranking matters more, but it is noisy, so the two count alike. The result is NaN
        if nothing can be said, and infinite if the estimates are not finite.
        """
        if not np.isfinite(estimates).all():
            return float("inf")
        estimates = self.encoding.bounded(estimates)
        cells = [self.cell_weights * self.squares(estimates), self.cell_weights * self.mean_squares]
        if not self.encoding.ranked:
            counts = (self.cell_weights > 0).sum(axis=0).clip(min=1)
            most = np.maximum(LARGEST_SHARE_OF_A_CELL, 10 / counts) * cells[1].sum(axis=0)
            cells = [np.minimum(part, most) for part in cells]
        ours, means = (part.sum(axis=0, dtype=np.float64) for part in cells)
        if not (varied := means > 1e-6).any():
            return float("nan")
        if self.encoding.ranked:
            error = float(np.sqrt(ours.sum() / means.sum()))
            misses = (100 - self.ndcg(estimates)) / max(100 - self._mean_ndcg, 1e-3)
            return float(np.nanmean([error, misses]))
        # A column whose held-out cells happen to be nearly all alike must not drown the others.
        usual = self.encoding.by_column(self.data.codec.spread.cpu().numpy() ** 2)
        extra = np.maximum(0.05 * usual - means, 0)
        return float(np.sqrt((ours + extra) / (means + extra))[varied].mean())

    @cached_property
    def _mean_ndcg(self) -> float:
        return self.ndcg(self.encoding.prior)


def judges(store: Store, data: Dataset, held: HeldOut, seed: int) -> tuple[Judge, Judge]:
    """Split a hold-out into the part that chooses, and the part that calibrates and reports.

    A protocol's validation cells all do both, since its test cells give the honest score.
    """
    empty_rows = int((~data.observed).sum() - (~data.observed[held.nodes]).sum())
    empty_gaps = (empty_rows / store.gap_counts.clip(min=1)).clip(max=1)
    if store.validation is not None:
        return (Judge(store, data, held, empty_gaps),) * 2
    share = CHOOSING_SHARE_OF_WORDS if data.codec.ranked else CHOOSING_SHARE_OF_TABLES
    chooses = np.random.default_rng([seed, 2]).random(len(held.nodes)) < share
    choosing, calibrating = (held.take(rows) for rows in (chooses, ~chooses))
    return Judge(store, data, choosing, empty_gaps), Judge(store, data, calibrating, empty_gaps)
