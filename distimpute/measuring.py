"""What the visible cells say of each column, counted in parts and then put together."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

import numpy as np

from distimpute.columns import Column, Values, count_kinds

MOST_INTEGER_LEVELS = 32
ROWS_PER_INTEGER_LEVEL = 4


@dataclass(frozen=True)
class Statistics:
    """What the visible cells say of each column, in the store's order.

    Attributes:
        counts: visible cells.
        centre, scale, low, high: mean, standard deviation and range of numbers; NaN if empty.
        ones: how often each flag is set.
        levels, level_counts: the distinct integers or category codes of all columns, end to end.
        level_starts: where each column's levels begin. Other columns have none.
    """

    counts: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray
    ones: np.ndarray
    levels: np.ndarray
    level_counts: np.ndarray
    level_starts: np.ndarray

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def levels_of(self, column: int) -> slice:
        return slice(*self.level_starts[column : column + 2])


class Tally:
    """Counts over some blocks of rows.

    Attributes:
        integers: how often each value is seen in an integer column, until it has too many.
    """

    def __init__(self, columns: Sequence[Column], blocks: Iterable[Values]) -> None:
        numeric, binary, _ = count_kinds(columns)
        self.counts, self.ones = np.zeros(len(columns), np.int64), np.zeros(binary, np.int64)
        self.moments: list[list[np.ndarray]] = []
        self.integers = {c: Counter[float]() for c in range(numeric) if columns[c].whole}
        self.categories = [
            np.zeros(len(column.categories), np.int64) for column in columns[numeric + binary :]
        ]
        for values in blocks:
            self._add(values)

    def _add(self, values: Values) -> None:
        self.counts += len(values) - values.gaps().sum(axis=0)
        self.ones += (values.flags == 1).sum(axis=0)
        self.moments.append(_moments(values.numbers))
        for codes, times in zip(values.codes.T, self.categories, strict=True):
            times += np.bincount(codes[codes >= 0], minlength=len(times))
        for column, seen in self.integers.items():
            if len(seen) <= MOST_INTEGER_LEVELS:
                numbers = values.numbers[:, column]
                distinct, times = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
                seen.update(dict(zip(distinct[: MOST_INTEGER_LEVELS + 1], times, strict=False)))


def measure(columns: Sequence[Column], blocks: Iterable[Values], most_levels: int) -> Statistics:
    """Take statistics in one pass."""
    return combine([Tally(columns, blocks)], most_levels)


def combine(tallies: Sequence[Tally], most_levels: int) -> Statistics:
    """A column keeps its `most_levels` commonest categories."""
    counts = np.sum([tally.counts for tally in tallies], axis=0)
    ones = np.sum([tally.ones for tally in tallies], axis=0)
    levels: list[list[tuple[float, int]]] = [[] for _ in counts]
    for column in tallies[0].integers:
        seen = sum((tally.integers[column] for tally in tallies), Counter[float]())
        if len(seen) <= min(MOST_INTEGER_LEVELS, counts[column] / ROWS_PER_INTEGER_LEVEL):
            levels[column] = sorted(seen.items())
    for back in range(-len(tallies[0].categories), 0):
        times = np.sum([tally.categories[back] for tally in tallies], axis=0)
        commonest = np.sort(np.argsort(-times, kind="stable")[:most_levels])
        levels[back] = [(code, times[code]) for code in commonest if times[code]]
    pairs = np.array([pair for column in levels for pair in column], np.float64).reshape(-1, 2)
    starts = np.cumsum([0, *map(len, levels)])
    centre, scale, low, high = _pooled(np.array([m for tally in tallies for m in tally.moments]))
    found, how_often = pairs.T.copy()
    return Statistics(counts, centre, scale, low, high, ones, found, how_often, starts)


def _unit(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """A power of two near the largest magnitude, in which squares neither overflow nor vanish."""
    return np.ldexp(1.0, np.frexp(np.nan_to_num(np.fmax(-low, high)))[1] - 1)


def _moments(numbers: np.ndarray) -> list[np.ndarray]:
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    unit, known = _unit(low, high), ~np.isnan(numbers)
    count = known.sum(axis=0)
    scaled = np.where(known, numbers / unit, 0)
    mean = scaled.sum(axis=0) / np.maximum(count, 1)
    scaled -= mean
    scaled *= known
    variance = np.einsum("ij,ij->j", scaled, scaled) / np.maximum(count, 1)
    return [count, mean * unit, np.sqrt(variance) * unit, low, high]


def _pooled(moments: np.ndarray) -> tuple[np.ndarray, ...]:
    counts, means, deviations, lows, highs = moments.transpose(1, 0, 2)
    low, high = np.fmin.reduce(lows), np.fmax.reduce(highs)
    unit, shares = _unit(low, high), counts / np.maximum(counts.sum(axis=0), 1)
    mean = (shares * (means / unit)).sum(axis=0)
    variance = (shares * ((deviations / unit) ** 2 + (means / unit - mean) ** 2)).sum(axis=0)
    deviation = np.sqrt(variance) * unit
    return (mean * unit).clip(low, high), np.where(deviation > 0, deviation, 1.0), low, high
