"""Excel workbooks."""

import datetime
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from distimpute.errors import UserError
from distimpute.tables.files import File
from distimpute.tables.header import KnownIds, column_names, find_start
from distimpute.tables.layout import SAMPLE_LINES
from distimpute.tables.names import listing, match_column
from distimpute.tables.options import TableOptions
from distimpute.telemetry import Notice, emit

MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS = 1_048_575, 16_384, 32_767
_EXACT = 2**53
_NO_RESULT = re.compile(rb'<c r="(\w+)"(?: s="\d+")?><f>[^<]*</f>(<v ?/>|<v></v>)?</c>')


def read_sheet(file: File, options: TableOptions, known: KnownIds | None) -> pa.Table:
    """The table on a sheet. A column that mixes text and numbers comes as text."""
    rows = _sheet_rows(file, options.sheet, "nodes" if known is None else "edges")
    if not rows:
        return pa.table({})
    sample = [[_text(cell).strip() for cell in row] for row in rows[:SAMPLE_LINES]]
    start = find_start(sample, len(rows[0]), options.header, known)
    header = None if start.header is None else sample[start.header]
    names = column_names(header, len(rows[0]))
    columns = [_column([row[i] for row in rows[start.data :]]) for i in range(len(names))]
    return pa.table(columns, names=names)


def _sheet_rows(file: File, wanted: str | None, usual: str) -> list[list[Any]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(file.path) as book:
            names = book.sheet_names
            sheet = partial(book.get_sheet_by_name, load_merged_cells=False)
            if wanted is not None:
                if match_column(names, wanted) is None:
                    raise UserError(
                        f"{file} has no sheet {wanted!r}.\n"
                        f"Pass --sheet with one of {listing(names)}."
                    )
                chosen = match_column(names, wanted) or wanted
                _check_formulas(file, names.index(chosen))
                return sheet(chosen).to_python()
            names = [name for name in names if name.strip().lower() == usual] or names
            sheets = {name: sheet(name) for name in names}
            tables = [name for name in names if min(sheets[name].height, sheets[name].width) > 1]
            chosen = (tables or names)[0]
            if len(tables) > 1:
                emit(Notice(f"{file}: read the sheet {chosen!r} of {listing(tables)} as {usual}."))
            _check_formulas(file, book.sheet_names.index(chosen))
            return sheets[chosen].to_python()
    except CalamineError as error:
        raise pa.ArrowInvalid(str(error)) from None


def _check_formulas(file: File, sheet: int) -> None:
    """Libraries such as openpyxl save formulas without results, which would be read as gaps."""
    with suppress(BadZipFile, KeyError), ZipFile(file.path) as book:  # Or it is not .xlsx.
        xml = book.read(f"xl/worksheets/sheet{sheet + 1}.xml")
        if b"</f>" in xml and (found := _NO_RESULT.search(xml)):
            raise UserError(
                f"cell {found[1].decode()} of {file} is a formula with no saved result.\n"
                "Open the workbook in a spreadsheet program and save it, or store the cell as text."
            )


def _is_whole(cell: object) -> bool:
    return isinstance(cell, float) and cell.is_integer() and abs(cell) <= _EXACT


def _text(cell: Any) -> str:
    return f"{cell:.0f}" if _is_whole(cell) else str(cell)


def _column(cells: list[Any]) -> pa.Array:
    cells = [None if cell == "" else cell for cell in cells]
    types = set(map(type, cells)) - {type(None)}
    if types and types <= {int, float}:
        whole = all(not isinstance(cell, float) or _is_whole(cell) for cell in cells)
        return pa.array(cells, pa.float64()).cast(pa.int64() if whole else pa.float64())
    if types == {datetime.date, datetime.datetime}:
        return pa.array([cell and datetime.datetime(*cell.timetuple()[:6]) for cell in cells])
    if len(types) == 1:
        return pa.array(cells)
    return pa.array([None if cell is None else _text(cell) for cell in cells], pa.string())


class SheetWriter:
    """Appends rows to a new workbook, and keeps what Excel would alter as text."""

    def __init__(self, sheet: Any) -> None:
        from openpyxl.cell import WriteOnlyCell
        from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

        self._sheet, self._new_cell, self._illegal = sheet, WriteOnlyCell, ILLEGAL_CHARACTERS_RE

    def append(self, row: Sequence[Any]) -> None:
        self._sheet.append([self._cell(value) for value in row])

    def extend(self, columns: Iterable[pa.Array]) -> None:
        for row in zip(*(cells.to_pylist() for cells in columns), strict=True):
            self.append(row)

    def _cell(self, value: Any) -> Any:
        if value is None or isinstance(value, bool) or (type(value) is int and abs(value) < 1e15):
            return value
        if type(value) is float and math.isfinite(value) and float(f"{value:.16g}") == value != 0:
            return value
        if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
            return value if getattr(value, "tzinfo", None) is None else str(value)
        text = str(value)
        if len(text) > MOST_CHARACTERS or self._illegal.search(text):
            raise UserError(
                f"Excel cannot hold the cell {text[:40]!r}: it is too long, or has control "
                "characters.\nWrite .csv or .parquet instead."
            )
        cell = self._new_cell(self._sheet, text)
        # Left alone, openpyxl rounds to 16 digits and takes a leading "=" for a formula.
        is_number = isinstance(value, float | Decimal) and math.isfinite(value)
        cell.data_type = "n" if is_number else "s"
        return cell


@contextmanager
def writing_sheet(path: Path) -> Iterator[SheetWriter]:
    from openpyxl import Workbook

    book = Workbook(write_only=True)
    try:
        yield SheetWriter(book.create_sheet("nodes"))
    finally:
        book.save(path)  # Only saving removes its temporary file.
