"""Reading a sheet of an Excel workbook."""

import datetime
import re
from contextlib import suppress
from functools import partial
from typing import Any
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from distimpute.errors import UserError
from distimpute.tables.files import File
from distimpute.tables.header import KnownIds, column_names, find_start
from distimpute.tables.layout import SAMPLE_LINES
from distimpute.tables.names import listing, match_column
from distimpute.tables.options import TableOptions
from distimpute.tables.spelling import NUMBER_GAPS
from distimpute.telemetry import Notice, emit

_EXACT = 2**53
_DATES = b"distimpute.dates"
_DAY, _TIME = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d:\d\d(\.\d{6})?"
_MOMENTS: dict[str, Any] = {
    _DAY: datetime.date,
    f"{_DAY} {_TIME}": datetime.datetime,
    _TIME: datetime.time,
}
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
    fields, columns = [], []
    for position, name in enumerate(names):
        cells = [None if row[position] == "" else row[position] for row in rows[start.data :]]
        columns.append(_column(cells))
        is_dated = columns[-1].type == pa.string() and _are_mostly_dates(cells)
        fields.append(
            pa.field(name, columns[-1].type, metadata={_DATES: b""} if is_dated else None)
        )
    return pa.table(columns, schema=pa.schema(fields))


def holds_dates(field: pa.Field) -> bool:
    """Whether a column of text was a sheet's dates, with a few other cells among them."""
    return _DATES in (field.metadata or {})


def parse_date(text: str) -> Any:
    """What a cell of such a column was: a date, a time, both, or just this text."""
    for pattern, kind in _MOMENTS.items():
        if re.fullmatch(pattern, text):
            with suppress(ValueError):
                return kind.fromisoformat(text)
    return text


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


def _are_mostly_dates(cells: list[Any]) -> bool:
    """Words for a gap have no say, however many they are."""
    dates = sum(isinstance(cell, datetime.date | datetime.time) for cell in cells)
    texts = (str(cell).strip().lower() for cell in cells if cell is not None)
    return dates > 0 and 2 * dates > sum(text not in NUMBER_GAPS for text in texts)


def _column(cells: list[Any]) -> pa.Array:
    types = set(map(type, cells)) - {type(None)}
    if types and types <= {int, float}:
        whole = all(_is_whole(cell) for cell in cells if isinstance(cell, float))
        return pa.array(cells, pa.float64()).cast(pa.int64() if whole else pa.float64())
    if types == {datetime.date, datetime.datetime}:
        return pa.array([cell and datetime.datetime.fromisoformat(str(cell)) for cell in cells])
    if len(types) == 1:
        return pa.array(cells)
    return pa.array([None if cell is None else _text(cell) for cell in cells], pa.string())
