"""Writing a workbook of one sheet, with whatever Excel would alter kept as text.

openpyxl makes the workbook and its styles. It builds an object for every cell, which takes longer
than the rest of a job, so the sheet's XML is made here, a column at a time.
"""

import datetime
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distimpute.errors import UserError
from distimpute.scratch import scratch_folder
from distimpute.tables.cells import whole_array
from distimpute.tables.excel import holds_dates, parse_date
from distimpute.tables.texts import characters, flat, joined, slices

MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS = 1_048_575, 16_384, 32_767
_MOST_INTEGER = 1e15
_FIRST_YEAR = 1900
_SHEET = "xl/worksheets/sheet1.xml"
_START = b'<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"><sheetData>'
_END = b"</sheetData></worksheet>"
_ILLEGAL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]"
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
_MOMENTS = datetime.datetime.max, datetime.date.max, datetime.time(), datetime.timedelta()
"""One of each type that has a style. A datetime is a date too, so it comes first."""


@contextmanager
def writing_sheet(path: Path, names: Sequence[str]) -> Iterator[Callable[[pa.Table], None]]:
    """Yield what appends a block below the header."""
    from openpyxl import Workbook

    book, frame = Workbook(), io.BytesIO()
    book.active.title = "nodes"
    book.active.append(_MOMENTS)
    styles = {type(cell.value): cell.style_id for cell in book.active[1]}
    book.save(frame)
    with scratch_folder() as scratch:
        with (scratch / "sheet").open("wb") as xml:
            xml.write(_START)
            sheet = _Sheet(xml, styles)
            sheet.extend(pa.table([[name] for name in names], names=names))
            yield sheet.extend
            xml.write(_END)
        with ZipFile(frame) as parts, ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            for name in parts.namelist():
                if name != _SHEET:
                    archive.writestr(name, parts.read(name))
            archive.write(scratch / "sheet", _SHEET)


class _Sheet:
    """Appends rows to a sheet's XML. `styles` has the number of the style for each type of date."""

    def __init__(self, xml: IO[bytes], styles: dict[type, int]) -> None:
        self._xml, self._styles, self._rows = xml, styles, 0

    def extend(self, block: pa.Table) -> None:
        from openpyxl.utils import get_column_letter

        for part in slices(block):
            numbers = pa.array(np.arange(len(part)) + self._rows + 1).cast(pa.large_string())
            cells = [
                joined(f'<c r="{get_column_letter(place)}', numbers, '"', self._bodies(*column))
                for place, column in enumerate(zip(part.schema, part.columns, strict=True), 1)
            ]
            rows = joined('<row r="', numbers, '">', *cells, "</row>", null_handling="replace")
            self._xml.write(characters(rows))
            self._rows += len(part)

    def _bodies(self, field: pa.Field, column: pa.ChunkedArray) -> pa.Array:
        """Each cell's element from after its reference; null for an empty cell."""
        values = whole_array(flat(column))
        if holds_dates(field):
            return self._dates([text and parse_date(text) for text in values.to_pylist()])
        if pa.types.is_temporal(values.type):
            return self._dates(values.to_pylist())
        if pa.types.is_boolean(values.type):
            return joined(' t="b"><v>', values.cast(pa.int8()), "</v></c>")
        if pa.types.is_floating(values.type):
            values = pc.if_else(pc.is_nan(values), None, values.cast(pa.float64()))
            fits = pc.is_finite(values)
        elif pa.types.is_integer(values.type):
            fits = pc.less(pc.abs(values.cast(pa.float64(), safe=False)), _MOST_INTEGER)
        elif pa.types.is_decimal(values.type):
            fits = values.is_valid()
        else:
            return _texts(values)
        return pc.coalesce(
            joined("><v>", pc.if_else(fits, values, None), "</v></c>"),
            _texts(pc.if_else(fits, None, values)),
        )

    def _dates(self, values: list[Any]) -> pa.Array:
        """Excel has no time zones, and no days before 1900."""
        from openpyxl.utils.datetime import to_excel

        dates: list[str | None] = []
        for value in values:
            is_early = getattr(value, "year", _FIRST_YEAR) < _FIRST_YEAR
            style = next((s for kind, s in self._styles.items() if isinstance(value, kind)), None)
            fits = style and not is_early and getattr(value, "tzinfo", None) is None
            dates.append(f' s="{style}"><v>{to_excel(value)}</v></c>' if fits else None)
        others = [None if d or v is None else str(v) for d, v in zip(dates, values, strict=True)]
        return pc.coalesce(pa.array(dates, pa.large_string()), _texts(pa.array(others)))


def _texts(values: pa.Array) -> pa.Array:
    texts = values.cast(pa.large_string())
    if texts.null_count == len(texts):
        return texts
    is_long = pc.greater(pc.utf8_length(texts), MOST_CHARACTERS)
    if unfit := texts.filter(pc.or_(is_long, pc.match_substring_regex(texts, _ILLEGAL))):
        raise UserError(
            f"Excel cannot hold the cell {unfit[0].as_py()[:40]!r}: it is too long, or has control "
            "characters.\nWrite .csv or .parquet instead."
        )
    for character, escape in _ESCAPES.items():
        texts = pc.replace_substring(texts, character, escape)
    if pc.match_substring(texts, "_x").true_count:  # Excel would read _x0041_ as "A".
        texts = pc.replace_substring_regex(texts, r"_(x[[:xdigit:]]{4}_)", r"_x005F_\1")
    return joined(' t="inlineStr"><is><t xml:space="preserve">', texts, "</t></is></c>")
