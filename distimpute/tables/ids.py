"""Node ids, which match whether a file has them as 7, "7", 7.0 or "007"."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distimpute.errors import UserError
from distimpute.tables.cells import Cells, decoded, is_text, whole_array
from distimpute.tables.names import ROW_NUMBERS

BY_POSITION = f" If the edges name rows by position from 0, pass --id {ROW_NUMBERS}."
_DENSE = 16
"""A look-up table may have this many entries for each id."""


def as_typed(cells: Cells) -> pa.Array:
    """Ids as text. Whole floats are written as integers, and NaN is null."""
    cells = whole_array(decoded(cells))
    if is_opaque(cells.type) or pa.types.is_nested(cells.type):
        return pa.array(map(_spelled, cells.to_pylist()), pa.large_string())
    text = cells.cast(pa.large_string())
    if pa.types.is_floating(cells.type):
        whole = as_integers(cells).cast(pa.large_string())
        return pc.if_else(pc.is_nan(cells), None, pc.coalesce(whole, text))
    return pc.utf8_trim_whitespace(text) if is_text(cells.type) else text


def is_opaque(type: pa.DataType) -> bool:
    """Bytes, UUIDs and the like, which Arrow does not turn into text."""
    return "binary" in str(type) or isinstance(type, pa.BaseExtensionType)


def _spelled(cell: object) -> str | None:
    if not isinstance(cell, bytes):
        return None if cell is None else str(cell)
    with suppress(UnicodeError):
        return cell.decode()
    return cell.hex()


def as_text(cells: Cells) -> pa.Array:
    text = as_typed(cells)
    if not pc.ends_with(text, ".0").true_count:
        return text
    return pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1")


def as_integers(cells: Cells) -> pa.Array:
    """Int64, and null for whatever is not such an integer."""
    cells = whole_array(decoded(cells))
    if pa.types.is_floating(cells.type):
        whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**63))
        return pc.if_else(whole, cells, None).cast(pa.int64(), safe=False)
    if pa.types.is_integer(cells.type) or is_text(cells.type):
        with suppress(pa.ArrowInvalid):  # In pieces, as a cast reads on after a failure.
            starts = range(0, max(len(cells), 1), 1 << 16)
            return pa.concat_arrays([cells[i : i + (1 << 16)].cast(pa.int64()) for i in starts])
    digits = pc.extract_regex(as_typed(cells), r"^\+?(?P<digits>-?\d{1,20})(?:\.0*)?$")
    wide = pc.struct_field(digits, 0).cast(pa.decimal128(20))
    limit = pa.scalar(2**63 - 1).cast(pa.decimal128(20))
    return pc.if_else(pc.less_equal(pc.abs(wide), limit), wide, None).cast(pa.int64())


def scoped(ids: Cells, graphs: Cells) -> pa.Array:
    """Keys for ids that start again in each graph."""
    return pc.binary_join_element_wise(
        as_text(graphs), as_text(ids), pa.scalar(" / ", pa.large_string())
    )


class Ids:
    """The row of each id."""

    def __init__(self, cells: Cells) -> None:
        self._table: np.ndarray | None = None
        self.integers = as_integers(cells[:100]).null_count == 0
        if self.integers:
            self.keys = as_integers(cells)
            self.integers = not self.keys.null_count and self._index_integers()
        if not self.integers:
            self._table, self.keys = None, as_text(cells)

    def _index_integers(self) -> bool:
        """Whether they are distinct. `007` and `7` can be two nodes, but only as text."""
        keys = self.keys.to_numpy()
        self._first, self._last = int(keys.min()), int(keys.max())
        if self._last - self._first > _DENSE * len(keys):
            ordered = np.sort(keys)
            return bool((ordered[1:] != ordered[:-1]).all())
        self._table = np.full(self._last - self._first + 2, -1, np.int32)
        self._table[keys - self._first] = np.arange(len(keys), dtype=np.int32)
        return int((self._table >= 0).sum()) == len(keys)

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def is_hashed(self) -> bool:
        """Each call of `rows` then takes time in proportion to the nodes."""
        return self._table is None

    def is_distinct(self) -> bool:
        return self.integers or len(pc.unique(self.keys).drop_null()) == len(self)

    def rows(self, cells: Cells) -> np.ndarray:
        """Int32, and -1 for what is not an id."""
        keys = as_integers(cells) if self.integers else as_text(cells)
        if self._table is None:
            found = pc.index_in(keys, self.keys, skip_nulls=True).fill_null(-1)
            return np.array(found.to_numpy())
        numbers = keys.fill_null(self._first).to_numpy()
        rows = self._table.take(numbers - self._first, mode="clip")
        rows[(numbers < self._first) | (numbers > self._last)] = -1
        if keys.null_count:
            rows[keys.is_null().to_numpy(zero_copy_only=False)] = -1
        return np.asarray(rows)

    def has_any(self, cells: Sequence[str]) -> bool:
        return bool((self.rows(pa.array(cells, pa.string())) >= 0).any())

    def spell(self, cells: Cells) -> pa.Array:
        """Text that is equal where ids are."""
        text = as_text(cells)
        return pc.coalesce(as_integers(cells).cast(text.type), text) if self.integers else text

    def fault(self, column: str, table: str) -> UserError:
        """Why these are not distinct."""
        place = f"column {column!r} of {table}"
        if self.keys.null_count:
            row = pc.index(self.keys.is_null(), True).as_py() + 1
            return UserError(
                f"row {row:,} has no id in {place}.\n"
                "Give the row an id or remove it, or name another column with --id." + BY_POSITION
            )
        firsts = pc.index_in(self.keys, self.keys).to_numpy()
        repeats = np.flatnonzero(firsts != np.arange(len(firsts)))
        return UserError(
            f"{place} has duplicate ids: {self.keys[repeats[0]].as_py()!r} is in rows "
            f"{firsts[repeats[0]] + 1:,} and {repeats[0] + 1:,} ({len(repeats):,} repeated in all)."
            "\nKeep one row for each node, or name the column of ids with --id." + BY_POSITION
        )
