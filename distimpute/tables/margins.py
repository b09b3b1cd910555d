"""Rows of a node table that are not nodes: units, totals and notes."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distimpute.errors import UserError
from distimpute.tables.cells import Cells, decoded, is_text
from distimpute.tables.edges import BLOCK_EDGES, EdgeList
from distimpute.tables.ids import Ids, as_integers, as_typed
from distimpute.tables.inputs import Table
from distimpute.tables.options import TableOptions
from distimpute.telemetry import Notice, emit

MOST_FOOTER_ROWS = 20
_TOTALS = (
    r"(?i)^\s*((\S+ |sub-?)?totals?( \(.*\))?|sum(me|ma)?|(ins)?gesamt|average|mean|median):?\s*$"
)


def count_nodes(
    rows: pa.Table, table: str, key: str, edges: Table, options: TableOptions, has_footer: bool
) -> int:
    """How many rows stand above the totals and notes. A row that an edge names is a node.

    Args:
        key: the id column.
        has_footer: whether the table's format may have one. If not, such rows are refused.
    """
    count = len(rows)
    while count > max(len(rows) - MOST_FOOTER_ROWS, 1) and _label(rows, key, count - 1):
        count -= 1
    doubtful = {*range(count, len(rows)), *_subtotals(rows[key][:count])}
    if count > 1 and _label(rows, key, 0):
        doubtful.add(0)
    if not doubtful:
        return count
    named = _named_rows(rows[key], doubtful, edges, options)
    ids = as_typed(rows[key])
    for row in sorted(doubtful - named):
        own = ids[row].as_py() or ""
        label = _label(rows, key, row) or own
        is_total = not own or (bool(re.match(_TOTALS, own)) and _have_digits(ids))
        is_last = row >= count and row > max(named, default=0)
        if not (has_footer and is_last and (is_total or _is_note(rows, key, row))):
            raise UserError(
                f"row {row + 1:,} of {table}, {label[:60]!r}, looks like totals, units or a note, "
                "and no edge names it.\nRemove the row. If it is a node, give it an edge, if only "
                "to itself."
            )
        emit(Notice(f"{table}: row {row + 1:,}, {label[:60]!r}, is not taken for a node."))
    return min(doubtful - named, default=len(rows))


def _label(rows: pa.Table, key: str, row: int) -> str | None:
    """The cell that suggests that a first or last row is not a node, if one does."""
    for name in key, rows.column_names[0]:
        cell = _word(rows[name], row)
        is_total = re.match(_TOTALS, cell)
        if is_total and pc.sum(pc.equal(decoded(rows[name]), cell)).as_py() == 1:
            return cell.strip()
    if not (own := _word(rows[key], row).strip()):
        return None
    is_word = not re.search(r"\d", own) and _are_integers(rows[key])
    is_odd = is_word or not own.strip("-–—") or _is_note(rows, key, row)
    return own if is_odd else None


def _is_note(rows: pa.Table, key: str, row: int) -> bool:
    """A remark that stands alone in its row, such as `Source: census`."""
    own = _word(rows[key], row).strip()
    if not (re.match(r"(?i)(source|note)s?: ", own) or (" " in own and _are_integers(rows[key]))):
        return False
    return not any(rows[name][row].is_valid for name in rows.column_names if name != key)


def _word(cells: Cells, row: int) -> str:
    cell = decoded(cells[row : row + 1])
    return (cell[0].as_py() or "") if is_text(cell.type) else ""


def _subtotals(cells: Cells) -> list[int]:
    """Among ids that are words, `total` or `mean` in lower case may as well be one."""
    if not is_text(decoded(cells[:0]).type):
        return []
    found = pc.match_substring_regex(decoded(cells), _TOTALS).fill_null(False)
    rows: list[int] = pc.indices_nonzero(found).to_pylist()
    if _have_digits(cells):
        return rows
    return [row for row in rows if not (word := _word(cells, row)).islower() or "sub" in word]


def _sample(ids: Cells) -> pa.Array:
    """Ids from the upper half, which no footer reaches, less the first."""
    return as_typed(ids[1 : min(len(ids) // 2 + 1, 1000)])


def _are_integers(ids: Cells) -> bool:
    return len(sample := _sample(ids)) > 1 and not as_integers(sample).null_count


def _have_digits(ids: Cells) -> bool:
    return bool(
        2 * pc.match_substring_regex(sample := _sample(ids), r"\d").true_count > len(sample)
    )


def _named_rows(cells: Cells, rows: set[int], edges: Table, options: TableOptions) -> set[int]:
    ids = Ids(cells)
    listed = EdgeList(edges, options, ids.has_any)
    named: set[int] = set()
    for block in listed.blocks(BLOCK_EDGES):
        for end in listed.ends:
            found = ids.rows(block[end])
            named.update(found[np.isin(found, list(rows))].tolist())
    return named
