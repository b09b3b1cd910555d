"""Columns, and blocks of their values as they pass between files, the store and models."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np


class Kind(StrEnum):
    """A store's columns come in this order."""

    NUMERIC = "numeric"
    BINARY = "binary"
    CATEGORICAL = "categorical"


@dataclass(frozen=True)
class Column:
    """One attribute.

    Attributes:
        whole: it holds integers only.
        element: its position in the list column `name`, if it is part of one.
    """

    name: str
    kind: Kind
    categories: tuple[str, ...] = ()
    whole: bool = False
    element: int | None = None

    @property
    def title(self) -> str:
        return self.name if self.element is None else f"{self.name}[{self.element}]"


def count_kinds(columns: Sequence[Column]) -> tuple[int, int, int]:
    """How many columns are numeric, binary and categorical."""
    kinds = [column.kind for column in columns]
    return kinds.count(Kind.NUMERIC), kinds.count(Kind.BINARY), kinds.count(Kind.CATEGORICAL)


@dataclass(frozen=True)
class Values:
    """Rows of a table, by kind of column.

    Attributes:
        numbers: float64, NaN in gaps.
        flags: int8, -1 in gaps.
        codes: int32 positions in the column's categories, -1 in gaps.
    """

    numbers: np.ndarray
    flags: np.ndarray
    codes: np.ndarray

    def __len__(self) -> int:
        return len(self.numbers)

    def gaps(self) -> np.ndarray:
        """Of shape [rows, columns]."""
        return np.hstack([np.isnan(self.numbers), self.flags < 0, self.codes < 0])

    def without(self, mask: np.ndarray) -> "Values":
        """The same rows, with gaps where `mask`, of shape [rows, columns], is set."""
        numbers, flags, codes = np.hsplit(
            mask, np.cumsum([self.numbers.shape[1], self.flags.shape[1]])
        )
        return Values(
            np.where(numbers, np.nan, self.numbers),
            np.where(flags, -1, self.flags),
            np.where(codes, -1, self.codes),
        )

    def take(self, rows: np.ndarray | slice) -> "Values":
        return Values(self.numbers[rows], self.flags[rows], self.codes[rows])


@dataclass(frozen=True)
class Fill:
    """What to put in the gaps of consecutive input rows. Other cells mean nothing.

    A column that had no observed value has NaN or -1.

    Attributes:
        start: the first row.
        numbers: float64, inside the observed range, and whole in whole columns.
        flags: float32 probabilities of 1.
        codes: int32.
        low, high: bounds on `numbers`, if intervals were asked for.
        code_probabilities: float32 probabilities of `codes`, likewise.
    """

    start: int
    numbers: np.ndarray
    flags: np.ndarray
    codes: np.ndarray
    low: np.ndarray | None = None
    high: np.ndarray | None = None
    code_probabilities: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.numbers)


@dataclass(frozen=True)
class HeldOut:
    """Observed cells that models must not see.

    Attributes:
        nodes: sorted.
        mask: of shape [len(nodes), columns].
    """

    nodes: np.ndarray
    mask: np.ndarray

    def hide(self, nodes: np.ndarray, values: Values) -> Values:
        """Take the held-out cells out of `values`, the rows of `nodes`."""
        if not len(self.nodes):
            return values
        places = np.searchsorted(self.nodes, nodes).clip(max=len(self.nodes) - 1)
        rows = np.flatnonzero(self.nodes[places] == nodes)
        kept = values.take(rows).without(self.mask[places[rows]])
        result = Values(values.numbers.copy(), values.flags.copy(), values.codes.copy())
        result.numbers[rows], result.flags[rows] = kept.numbers, kept.flags
        result.codes[rows] = kept.codes
        return result

    def take(self, rows: np.ndarray) -> "HeldOut":
        return HeldOut(self.nodes[rows], self.mask[rows])
