"""Where a table starts among the first rows of a text file or a sheet, and what names it has."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from distimpute.tables.names import is_key_name, unnamed
from distimpute.tables.spelling import NUMBER_GAPS

Row = Sequence[str]
KnownIds = Callable[[Row], bool]
"""Whether any of these cells is a node's id."""

MOST_ROWS_ABOVE = 50
_VALUE = re.compile(r"[-+−($€£]*[\d.,\s]*\d([eE][-+]?\d+)?[\s%)€]*|true|false|-?inf", re.I)


@dataclass(frozen=True)
class Start:
    """The first row of data, and the row with the columns' names if there is one."""

    data: int
    header: int | None


def is_comment(row: Row, width: int) -> bool:
    """A first cell such as `#python` is a value if the row is as wide as the table."""
    mark = re.match(r"\s*(#+|%+)(\s|$)?", row[0]) if row else None
    return mark is not None and (mark[2] is not None or len(row) != width)


def is_ruler(line: str) -> bool:
    """A line drawn across a table, such as `---,---`, `====` or `|:--|--:|`."""
    return bool(re.fullmatch(r'[-=_–—─:+|,;"\s]*', line) and re.search(r"[-=_–—─]{3}", line))


def find_start(
    rows: Sequence[Row], width: int, header: bool | None, known: KnownIds | None
) -> Start:
    """Pass over titles, comments, rulers and empty rows.

    Args:
        rows: the first ones, with their cells trimmed.
        width: how many cells most rows have.
        header: whether there is one, if the user said so.
        known: given for an edge list.
    """
    rulers = {i for i, row in enumerate(rows) if is_ruler(" ".join(row))}
    lines = [i for i, row in enumerate(rows) if any(row) and not is_comment(row, width)]
    lines = [i for i in lines if i not in rulers]
    if not lines:
        return Start(len(rows), None)
    if header is not False:
        found = _find_header(rows, lines, width, known, sure=bool(header))
        if found is not None:
            return Start(found + 1 + (found + 1 in rulers), found)
    first = next((i for i in lines if len(rows[i]) > 1 or width == 1), lines[0])
    while first and len(rows[first - 1]) == width and not any(rows[first - 1]):
        first -= 1  # Where ids are positions, a row of gaps is a node.
    above = rows[first - 1] if first else ()
    commented = is_comment(above, width) and len(above) == width and all(above)
    return Start(first, first - 1 if commented and header is not False else None)


def _find_header(
    rows: Sequence[Row], lines: list[int], width: int, known: KnownIds | None, sure: bool
) -> int | None:
    used = max(sum(map(bool, rows[i])) for i in lines)
    full = [i for i in lines if len(rows[i]) == width]
    for i in lines[:MOST_ROWS_ABOVE]:
        row = rows[i]
        if 2 * sum(map(bool, row)) <= used and not (len(row) == used == 2 and row[1]):
            continue  # A title, or a line such as "Source: census".
        named = any(map(is_key_name, row))
        if not named and not (width - 1 <= len(row) <= width and len(row) >= min(width, 2)):
            continue
        body = [rows[j] for j in full if j > i]
        if not (named or sure or _heads(row, body, known)):
            return None
        # A line such as "Exported,2024-05-01" is as wide as a narrow table.
        later = [j for j in full if i < j <= i + 5 and _has_only_names(rows[j], rows[j + 1 :])]
        return later[0] if later and not named else i
    return lines[0] if sure else None


def _has_only_names(row: Row, body: Sequence[Row]) -> bool:
    return any(map(is_key_name, row)) and all(row) and _names_over_numbers(row, body) > 0


def _heads(row: Row, body: Sequence[Row], known: KnownIds | None) -> bool:
    """Whether a row is unlike those below it."""
    if known and known(row):
        return not row[0] and all(row[1:])  # As pandas writes an edge array: ",0,1".
    if known and not any(map(_VALUE.fullmatch, row)):
        return True
    if _names_over_numbers(row, body) or (not row[0] and all(row[1:])):
        return True
    numbers = [cell for cell in row if _VALUE.fullmatch(cell)]
    if numbers:
        return not _VALUE.fullmatch(row[0]) and _counts_up(numbers)
    pairs = (pair for below in body for pair in zip(row, below, strict=False))
    return not any(cell and cell == other for cell, other in pairs)


def _counts_up(numbers: Row) -> bool:
    """Whether these are years or positions, which may name columns."""
    if len(numbers) < 3 or not all(map(str.isdecimal, numbers)):
        return False
    return {int(later) - int(earlier) for earlier, later in pairwise(numbers)} in ({1}, {5}, {10})


def _names_over_numbers(row: Row, body: Sequence[Row]) -> int:
    """In how many of the first columns the row has a word, and the rows below have numbers."""
    count = 0
    for position, cell in enumerate(row[:100]):
        if cell.lower() not in NUMBER_GAPS and not _VALUE.fullmatch(cell):
            below = [other[position] for other in body[:50] if position < len(other)]
            below = [value for value in below if value.lower() not in NUMBER_GAPS]
            count += bool(below) and sum(map(bool, map(_VALUE.fullmatch, below))) > 0.8 * len(below)
    return count


def column_names(header: Row | None, width: int) -> list[str]:
    cells = [*(header or ()), *[""] * width][:width]
    cells[0] = re.sub(r"^[#%]+\s+", "", cells[0])
    return [cell or unnamed(position) for position, cell in enumerate(cells)]
