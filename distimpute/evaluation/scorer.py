"""Compare fills with the hidden truth, block by block."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from distimpute.columns import Fill, count_kinds
from distimpute.encoding import Encoding
from distimpute.evaluation.walks import as_matrix, blocks, evenly, fill_matrix
from distimpute.graph.dataset import visible_values
from distimpute.measuring import measure
from distimpute.scores import ranking
from distimpute.store import Store

CONTINUOUS_VALUES = 50
"""A numeric column with more distinct values than this counts as continuous."""
SAMPLE_CELLS = 1 << 22


@dataclass(frozen=True)
class Reference:
    """What errors are measured against.

    Attributes:
        naive: each column's mean or mode over the visible cells; NaN if it has none.
        ranges: each numeric column's true range.
        continuous: for each numeric column.
        words: the table is a bag of words.
    """

    naive: np.ndarray
    ranges: np.ndarray
    continuous: np.ndarray
    words: bool

    @classmethod
    def of(cls, truth: Store, training: Store) -> "Reference":
        columns = truth.columns
        numbers, flags, _ = count_kinds(columns)
        seen = (visible_values(training, training.validation, n) for n in blocks(training))
        visible = measure(columns, seen, most_levels=1)
        naive = np.full(len(columns), np.nan)
        naive[:numbers] = visible.centre
        naive[numbers:][:flags] = _ratio(visible.ones, visible.counts[numbers:][:flags])
        for column in range(numbers + flags, len(columns)):
            naive[column] = next(iter(visible.levels[visible.levels_of(column)]), np.nan)
        ranges, continuous = np.ones(0), np.ones(0, bool)
        if numbers:
            true = measure(columns, map(truth.values, blocks(truth)), most_levels=1)
            ranges = np.where(true.high > true.low, true.high - true.low, 1)
            sample = truth.values(evenly(truth.node_of_row, SAMPLE_CELLS // len(columns))).numbers
            continuous = (np.diff(np.sort(sample, axis=0), axis=0) > 0).sum(0) >= CONTINUOUS_VALUES
        return cls(naive, ranges, continuous, Encoding(columns, visible).ranked)


class Errors:
    """Per column, the sums that the scores of one fill are made of."""

    def __init__(self, columns: int) -> None:
        self.squares, self.absolutes, self.wrong = np.zeros((3, columns))

    def add(self, guess: np.ndarray, truth: np.ndarray, scored: np.ndarray) -> None:
        distance = np.where(scored, np.abs(guess - truth), 0)
        self.squares += np.einsum("rc,rc->c", distance, distance)
        self.absolutes += distance.sum(axis=0)
        # A probability of exactly one half stands for 0.
        self.wrong += ((distance > 0.5) | ((distance == 0.5) & (truth == 1))).sum(axis=0)


class Scorer:
    """Scores of one set of hidden cells."""

    def __init__(self, truth: Store, reference: Reference) -> None:
        self.truth, self.reference = truth, reference
        self.numbers, self.flags, _ = count_kinds(truth.columns)
        self.binary = slice(self.numbers, self.numbers + self.flags)
        self.cells = np.zeros(len(truth.columns), np.int64)
        self.fill, self.naive = Errors(len(self.cells)), Errors(len(self.cells))
        self.rankings: list[tuple[int, dict[str, float]]] = []
        self.bounded = {"partial_rows": np.zeros(2, int), "empty_rows": np.zeros(2, int)}
        self.samples: list[np.ndarray] = []

    def add(self, fill: Fill, rows: np.ndarray, nodes: np.ndarray, unseen: np.ndarray) -> None:
        """Score `rows` of a fill, which are `nodes`, where `unseen` says the model saw no value."""
        truth, guess = as_matrix(self.truth.values(nodes)), fill_matrix(fill, rows)
        scored = unseen & ~np.isnan(truth) & ~np.isnan(self.reference.naive)
        empty = unseen.all(axis=1)
        self.cells += scored.sum(axis=0)
        self.fill.add(guess, truth, scored)
        self.naive.add(self.reference.naive, truth, scored)
        if self.reference.words:
            words = truth[empty, self.binary] > 0
            if count := words.any(axis=1).sum():
                self.rankings.append((count, ranking(guess[empty, self.binary], words)))
        truth, guess, scored = (part[:, : self.numbers] for part in (truth, guess, scored))
        if sum(sample.size for sample in self.samples) < SAMPLE_CELLS:
            self.samples.append(np.where(scored, [guess, truth], np.nan))
        if fill.low is not None and fill.high is not None:
            scored = scored & self.reference.continuous
            covered = scored & (fill.low[rows] <= truth) & (truth <= fill.high[rows])
            for name, which in ("partial_rows", ~empty), ("empty_rows", empty):
                self.bounded[name] += covered[which].sum(), scored[which].sum()

    def scores(self) -> dict[str, float]:
        """Those that apply to these columns and cells."""
        if not self.cells.any():
            return {}
        scores = self._ranking() | self._distances()
        error, naive = self.column_errors(self.fill), self.column_errors(self.naive)
        if self.reference.words:  # A rare word's own ratio is mostly noise.
            pooled = [e.squares[self.binary].sum() for e in (self.fill, self.naive)]
            error, naive = np.sqrt(pooled)[:, None]
        elif others := self.cells[self.numbers :].sum():
            scores["accuracy"] = 100 * (1 - self.fill.wrong[self.numbers :].sum() / others)
        if (naive > 0).any():
            scores["relative_error"] = (error[naive > 0] / naive[naive > 0]).mean()
        if distances := list(self._wasserstein()):
            scores["wasserstein"] = float(np.mean(distances))
        for name, (covered, cells) in self.bounded.items():
            if cells:
                scores |= {f"coverage_{name}": 100 * covered / cells, f"cells_{name}": cells}
        return {name: float(value) for name, value in scores.items()}

    def column_errors(self, errors: Errors) -> np.ndarray:
        """The RMSE of numbers and of words' probabilities, and the error rate of the rest."""
        measured = self.binary.stop if self.reference.words else self.numbers
        rmse, rate = np.sqrt(_ratio(errors.squares, self.cells)), _ratio(errors.wrong, self.cells)
        return np.r_[rmse[:measured], rate[measured:]]

    def columns(self) -> list[dict[str, Any]]:
        errors = self.column_errors(self.fill), self.column_errors(self.naive)
        return [
            {"name": column.title, "cells": int(cells), "error": error, "mean_error": naive}
            for column, cells, error, naive in zip(
                self.truth.columns, self.cells, *(e.tolist() for e in errors), strict=True
            )
            if cells
        ]

    def _ranking(self) -> dict[str, float]:
        total = sum(rows for rows, _ in self.rankings)
        return {
            name: sum(rows * scores[name] for rows, scores in self.rankings) / total
            for name in (self.rankings[0][1] if total else ())
        }

    def _distances(self) -> dict[str, float]:
        """Over numbers scaled to [0, 1] or, where there are none, over probabilities."""
        ranges = self.reference.ranges if self.numbers else np.ones(self.flags)
        cells = self.cells[: len(ranges)].sum()
        if not cells:
            return {}
        return {
            "rmse": np.sqrt((self.fill.squares[: len(ranges)] / ranges**2).sum() / cells),
            "mae": (self.fill.absolutes[: len(ranges)] / ranges).sum() / cells,
        }

    def _wasserstein(self) -> Iterable[float]:
        """Per numeric column, between the filled and true values, in standard deviations."""
        for pairs in np.concatenate(self.samples, axis=1).transpose(2, 0, 1):
            guess, truth = np.sort(pairs[:, ~np.isnan(pairs[1])], axis=1)
            if len(truth) and truth[-1] > truth[0]:
                yield np.abs(guess - truth).mean() / truth.std()


def _ratio(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.divide(sums, counts, out=np.full(len(sums), np.nan), where=counts > 0)
