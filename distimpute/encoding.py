"""Between a table's values and the numbers that models work with.

*Cells* are float32 of shape [rows, columns] with NaN in gaps: first standardised numbers, then 0/1
flags, then choices, which hold a position among the column's levels. *Slots* are the same with each
choice spread over one slot per level. A model's *estimates* are the expected values of the slots.

A choice is a categorical column, or an integer column with so few values that they may be codes.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from distimpute.columns import Column, Kind, Values, count_kinds
from distimpute.kernels import kernel
from distimpute.measuring import Statistics

MOST_INTEGER_CHOICES = 64
FARTHEST_STANDARD_SCORE = 5e3
BAND_CELLS, NARROWEST_BAND = 1 << 22, 64


@kernel
def _encode(
    numbers: np.ndarray, centre: np.ndarray, scale: np.ndarray, flags: np.ndarray, cells: np.ndarray
) -> None:
    limit, count = FARTHEST_STANDARD_SCORE, numbers.shape[1]
    for row in range(len(cells)):
        for column in range(count):
            # Halves first, so that no difference overflows.
            score = (numbers[row, column] / 2 - centre[column] / 2) / scale[column]
            score = limit if score > limit else -limit if score < -limit else score
            cells[row, column] = 2 * score
        for column in range(flags.shape[1]):
            flag = flags[row, column]
            cells[row, count + column] = np.float32(flag if flag >= 0 else np.nan)


class Encoding:
    """The layout of cells and slots for some columns, and the way in and out of it.

    Attributes:
        order: the store's position of each column of cells.
        numbers, flags, choices: where each sort lies among the cells. The first two lie at the
            same place among the slots.
        spans: the slots of each choice.
        level_of_slot: the position among its choice's levels that a slot stands for, or -1.
        prior: the estimates of a model that knows only the statistics.
    """

    def __init__(self, columns: Sequence[Column], statistics: Statistics) -> None:
        self.columns, self.statistics = tuple(columns), statistics
        self._numeric, binary, _ = count_kinds(columns)
        level_counts = np.diff(statistics.level_starts)
        self._snapped = np.flatnonzero(level_counts[: self._numeric])
        coded = np.flatnonzero(level_counts[: self._numeric] > 1)
        self.coded = coded if len(coded) <= MOST_INTEGER_CHOICES else coded[:0]
        self._plain = np.setdiff1d(np.arange(self._numeric), self.coded)
        flags, categorical = np.split(np.arange(self._numeric, len(columns)), [binary])
        self.order = np.concatenate([self._plain, flags, self.coded, categorical])
        self.numbers = slice(0, len(self._plain))
        self.flags = slice(self.numbers.stop, self.numbers.stop + binary)
        self.choices = slice(self.flags.stop, len(columns))

        sizes = np.ones(len(columns), np.int64)
        sizes[self.choices] = level_counts[self.order[self.choices]].clip(min=1)
        self.column_of_slot = np.repeat(np.arange(len(columns)), sizes)
        self.first_slots = sizes.cumsum() - sizes
        self.width = len(self.column_of_slot)
        self.level_of_slot = np.arange(self.width) - self.first_slots[self.column_of_slot]
        self.level_of_slot[: self.choices.start] = -1
        firsts, sizes = self.first_slots[self.choices].tolist(), sizes[self.choices].tolist()
        self.spans = [slice(at, at + size) for at, size in zip(firsts, sizes, strict=True)]

        self.prior = np.ones(self.width, np.float32)
        self.prior[self.numbers] = 0
        self.prior[self.flags] = statistics.ones / statistics.counts[flags].clip(min=1)
        for column, span in self._choice_spans():
            if len(counts := statistics.level_counts[statistics.levels_of(column)]):
                self.prior[span] = counts / counts.sum()

    @property
    def ranked(self) -> bool:
        """Whether the table is a bag of words, where the order of a row's guesses matters."""
        shares = self.prior[self.flags]
        return bool(len(shares) >= max(50, 0.9 * len(self.columns)) and shares.mean() < 0.45)

    def _choice_spans(self) -> Iterable[tuple[int, slice]]:
        return zip(self.order[self.choices], self.spans, strict=True)

    def _levels(self, column: int) -> np.ndarray:
        return self.statistics.levels[self.statistics.levels_of(column)]

    def cells(self, values: Values) -> np.ndarray:
        """Encode rows. A category that has no level, and any value of an empty column, is a gap."""
        statistics, plain = self.statistics, self._plain
        cells = np.empty((len(values), len(self.columns)), np.float32)
        numbers = np.ascontiguousarray(
            values.numbers[:, plain] if len(self.coded) else values.numbers
        )
        flags = np.ascontiguousarray(values.flags)
        _encode(numbers, statistics.centre[plain], statistics.scale[plain], flags, cells)
        given = [*values.numbers.T[self.coded], *values.codes.T]
        for place, raw in enumerate(given, self.choices.start):
            if len(levels := self._levels(self.order[place])):
                found = np.searchsorted(levels, raw).clip(max=len(levels) - 1)
                cells[:, place] = np.where(levels[found] == raw, found, np.nan)
        cells[:, statistics.counts[self.order] == 0] = np.nan
        return cells

    def slots(self, cells: np.ndarray) -> np.ndarray:
        """Spread each choice over its slots. Gaps stay NaN."""
        if not self.spans:
            return cells
        slots = cells[:, self.column_of_slot]
        chosen = slots[:, self.choices.start :]
        level = self.level_of_slot[self.choices.start :]
        chosen[:] = np.where(np.isnan(chosen), np.nan, chosen == level)
        return slots

    def bands(self, nodes: int) -> list[tuple[slice, slice]]:
        """The columns and slots of each part of a table too large to be propagated at once."""
        count = max(round(self.width / max(BAND_CELLS // nodes, NARROWEST_BAND)), 1)
        firsts = np.unique(self.first_slots * count // self.width, return_index=True)[1].tolist()
        slots = pairwise([*self.first_slots[firsts].tolist(), self.width])
        columns = pairwise([*firsts, len(self.columns)])
        return [(slice(*some), slice(*theirs)) for some, theirs in zip(columns, slots, strict=True)]

    def by_column(self, slots: np.ndarray) -> np.ndarray:
        """Add up the slots of each column, along the last axis."""
        return np.add.reduceat(slots, self.first_slots, axis=-1) if self.spans else slots

    def bounded(self, estimates: np.ndarray) -> np.ndarray:
        """Estimates with the prior for whatever is not finite, and numbers inside their range."""
        statistics, plain = self.statistics, self._plain
        ends = np.stack([statistics.low, statistics.high])[:, plain]
        low, high = np.nan_to_num(
            (ends / 2 - statistics.centre[plain] / 2) / statistics.scale[plain]
        )
        estimates = np.where(np.isfinite(estimates), estimates, self.prior)
        numbers = estimates[:, self.numbers]
        numbers.clip(2 * low.astype(np.float32), 2 * high.astype(np.float32), out=numbers)
        return estimates

    def decode(
        self, estimates: np.ndarray, nominal: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Turn estimates into values that the columns could hold.

        Args:
            nominal: for each column of the store, whether its integers are codes. Those get their
                likeliest value, and other integers the one nearest to their expectation.

        Returns:
            Numbers, probabilities of flags, category codes and the probabilities of those.
        """
        statistics, plain, rows = self.statistics, self._plain, len(estimates)
        numbers = np.empty((rows, self._numeric))
        with np.errstate(over="ignore"):
            offsets = estimates[:, self.numbers] * 0.5 * statistics.scale[plain]
            numbers[:, plain if len(self.coded) else slice(None)] = 2 * (
                statistics.centre[plain] * 0.5 + offsets
            )
        codes = np.full((rows, len(self.spans) - len(self.coded)), -1, np.int32)
        chances = np.full(codes.shape, np.nan, np.float32)
        for place, (column, span) in enumerate(self._choice_spans(), -len(self.coded)):
            shares, levels = estimates[:, span].clip(min=1e-12), self._levels(column)
            shares /= shares.sum(axis=1, keepdims=True)
            if self.columns[column].kind == Kind.NUMERIC:
                likeliest = levels[shares.argmax(axis=1)]
                expected = levels[0] + shares @ (levels - levels[0])
                numbers[:, column] = likeliest if nominal[column] else expected
            elif len(levels):
                covered = statistics.level_counts[statistics.levels_of(column)].sum()
                codes[:, place] = levels[shares.argmax(axis=1)]
                chances[:, place] = shares.max(axis=1) * covered / statistics.counts[column]
        numbers.clip(statistics.low, statistics.high, out=numbers)
        for column in self._snapped.tolist():
            levels = self._levels(column)
            midpoints = levels[1:] / 2 + levels[:-1] / 2
            numbers[:, column] = levels[np.searchsorted(midpoints, numbers[:, column])]
        whole = [c for c in range(self._numeric) if self.columns[c].whole]
        numbers[:, whole] = numbers[:, whole].round()
        flags = estimates[:, self.flags].clip(0, 1)
        flags[:, statistics.counts[self.order[self.flags]] == 0] = np.nan
        return numbers, flags, codes, chances
