"""From the cells of an original column to the store's values, and back."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distimpute.columns import Column, Kind, Values, count_kinds
from distimpute.kernels import in_parallel
from distimpute.tables.cells import (
    Cells,
    as_floats,
    decoded,
    is_blank,
    is_list,
    is_number,
    is_text,
    whole_array,
)
from distimpute.tables.spelling import Spelling, category_key, without

COLUMNS_PER_TASK = 4


@dataclass(frozen=True)
class Field:
    """How one original column is read.

    Attributes:
        spelling: if its text spells values.
        untyped: its file has no types, so typed output gets the values and not the text.
        nulls: values that the user says are gaps.
        type: the name of the Arrow type that it takes, when its own cannot hold a run's fills.
    """

    name: str
    spelling: Spelling | None = None
    untyped: bool = False
    nulls: tuple[str, ...] = ()
    type: str | None = None

    def read(self, cells: Cells) -> Cells:
        """Typed values, with null or NaN in gaps."""
        values = decoded(cells)
        if self.spelling:
            values = self.spelling.read(values)
        if self.nulls and not is_list(values.type):
            values = self.without_nulls(values)
        if self.type is None:
            return values
        type = pa.type_for_alias(self.type)
        blank = is_blank(values) or is_list(values.type)
        return pa.nulls(len(values), type) if blank else values.cast(type)

    def without_nulls(self, values: Cells) -> Cells:
        if is_text(values.type):
            return without(values, self.nulls)
        for null in self.nulls if is_number(values.type) else ():
            with suppress(pa.ArrowException):  # This type cannot hold that value.
                is_null = pc.equal(values, pa.scalar(null).cast(values.type))
                values = pc.if_else(is_null, None, values)
        return values

    def as_note(self) -> dict[str, Any]:
        spelling = {"spelling": _unusual(self.spelling)} if self.spelling else {}
        return _unusual(self) | spelling

    @classmethod
    def from_note(cls, note: Mapping[str, Any]) -> "Field":
        spelling = Spelling(**_tupled(note["spelling"])) if "spelling" in note else None
        return replace(cls(**_tupled(note)), spelling=spelling)


def _unusual(item: Any) -> dict[str, Any]:
    return {f.name: vars(item)[f.name] for f in fields(item) if vars(item)[f.name] != f.default}


def _tupled(note: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in note.items()}


@dataclass(frozen=True)
class Slot:
    """Where a field lies among the store's columns of its kind: a list takes several."""

    field: Field
    column: Column
    span: slice

    @property
    def width(self) -> int:
        return int(self.span.stop - self.span.start)

    def read(self, cells: Cells) -> pa.Array:
        """The values; of a list column, `width` of them for each row in turn."""
        values = whole_array(self.field.read(cells))
        if self.column.element is None:
            return values
        if not is_list(values.type):
            return pa.nulls(len(values) * self.width, values.type)
        present = pc.equal(pc.list_value_length(values), self.width).fill_null(False)
        if present.false_count:
            absent = np.repeat(~present.to_numpy(zero_copy_only=False), self.width)
            places = pa.array(np.cumsum(~absent) - 1, mask=absent)
            flat = decoded(values.filter(present).flatten()).take(places)
        else:
            flat = decoded(values.flatten())
        return self.field.without_nulls(flat)

    def encode(self, cells: Cells) -> np.ndarray:
        """Of shape [width, rows]. What a model cannot take, such as a new category, is a gap."""
        values = self.read(cells)
        if self.column.kind is Kind.CATEGORICAL:
            codes = _codes(values.cast(pa.large_string()), self.column.categories)
            return np.asarray(codes.fill_null(-1).to_numpy()[None])
        numbers = as_floats(values)
        if self.column.kind is Kind.BINARY:
            numbers = (numbers == 1).view(np.int8) * 2 + (numbers == 0) - 1
        elif (infinite := np.isinf(numbers)).any():
            numbers = np.where(infinite, math.nan, numbers)
        return numbers.reshape(-1, self.width).T


def _codes(words: pa.Array, categories: Sequence[str]) -> pa.Array:
    """Each word's category: its own, or else one that is the same word typed in another way."""
    codes = pc.index_in(words, pa.array(categories, pa.large_string()))
    if codes.null_count == words.null_count:
        return codes
    others = pc.unique(words.filter(codes.is_null())).drop_null()
    known = {category_key(word): code for code, word in enumerate(categories)}
    found = pa.array([known.get(category_key(word)) for word in others.to_pylist()], codes.type)
    return pc.coalesce(codes, found.take(pc.index_in(words, others)))


def place(fields: Mapping[str, Field], columns: Sequence[Column]) -> list[Slot]:
    """A slot for each field that the columns come from."""
    counts = dict.fromkeys(Kind, 0)
    firsts: dict[str, tuple[Column, int]] = {}
    stops = {}
    for column in columns:
        firsts.setdefault(column.name, (column, counts[column.kind]))
        stops[column.name] = counts[column.kind] = counts[column.kind] + 1
    return [
        Slot(fields[name], column, slice(start, stops[name]))
        for name, (column, start) in firsts.items()
    ]


def encode(rows: pa.Table, slots: Sequence[Slot], columns: Sequence[Column]) -> Values:
    """A block of original rows as the store takes them."""
    types = zip(Kind, count_kinds(columns), (np.float64, np.int8, np.int32), strict=True)
    planes = {kind: np.empty((count, len(rows)), dtype) for kind, count, dtype in types}

    def work(start: int, stop: int) -> None:
        for slot in slots[start:stop]:
            planes[slot.column.kind][slot.span] = slot.encode(rows[slot.field.name])

    in_parallel(work, len(slots), task_size(len(slots), len(rows)))
    return Values(*map(transposed, planes.values()))


def task_size(columns: int, rows: int) -> int:
    """Columns for each thread. Short ones go to one, as threads would only queue for the GIL."""
    return COLUMNS_PER_TASK if rows > 20_000 else max(columns, 1)


def transposed(matrix: np.ndarray) -> np.ndarray:
    """A transposed copy, made in tiles that stay in the processor's cache."""
    result = np.empty(matrix.shape[::-1], matrix.dtype)
    tall = min(len(matrix), max(256, (1 << 16) // max(matrix.shape[1], 1))) or 1
    wide = (1 << 16) // tall or 1
    for top in range(0, len(matrix), tall):
        for left in range(0, matrix.shape[1], wide):
            tile = matrix[top : top + tall, left : left + wide]
            result[left : left + wide, top : top + tall] = tile.T
    return result
