"""Text files with separators, read as strings so that cells stay as typed."""

import csv
import re
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv

from distimpute.errors import UserError
from distimpute.tables.files import File
from distimpute.tables.header import is_comment, is_ruler
from distimpute.tables.layout import SPACES, Layout

BLOCK_BYTES = 1 << 23
"""Also the longest row that is sure to be read."""
BLOCK_CELLS = 1 << 20
_NO_SEPARATOR = "\x1f"


def read_text(file: File, layout: Layout, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """The rows of a file. Empty cells are null."""
    if layout.separator != SPACES or _has_quotes(file, layout):
        checked = False
        batches = (
            _read_spaced(file, layout, names)
            if layout.spaced
            else _read_cells(file, layout, names, layout.separator)
        )
        for batch in batches:
            if not checked and any(map(_has_line_ends, batch.columns)):
                _check_quotes(file, layout)
                checked = True
            yield _without_headers(batch)
        return
    for batch in _read_cells(file, layout, ["line"], _NO_SEPARATOR):
        lines = pc.ascii_trim_whitespace(batch["line"])
        comments = pc.or_(pc.starts_with(lines, "# "), pc.starts_with(lines, "% "))
        if pc.any(pc.ends_with(lines, "---")).as_py():
            comments = pc.or_(comments, pc.match_substring_regex(lines, r"^[-\s]*$"))
        lines = lines.filter(pc.and_(pc.invert(comments), pc.greater(pc.binary_length(lines), 1)))
        yield _without_headers(
            pa.record_batch(_split_lines(file, lines, layout, names), names=names)
        )


def dictionary_keys(file: File, layout: Layout) -> list[str]:
    """The attributes that the first lines of a NetworkX edge list have."""
    with file.open_text(layout.encoding) as text:
        keys = re.findall(r"[{ ]'([^']+)': ", "".join(islice(text, 10_000)))
    return list(dict.fromkeys(keys))


def _without_headers(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Files that were joined end to end repeat their header."""
    names = batch.schema.names
    if len(names) < 2 or not pc.ends_with(batch.column(0), names[0]).true_count:
        return batch
    trimmed = (pc.utf8_trim(cells, " \ufeff") for cells in batch.columns)
    is_header = reduce(pc.and_, map(pc.equal, trimmed, names))
    return batch.filter(pc.invert(is_header.fill_null(False)))


def _has_quotes(file: File, layout: Layout) -> bool:
    with file.open_text(layout.encoding) as text:
        lines = islice(text, layout.lines_above, layout.lines_above + 1000)
        return not layout.dictionaries and any('"' in line for line in lines)


def _has_line_ends(cells: pa.Array) -> bool:
    text = bytes(cells.buffers()[2] or b"")
    return b"\n" in text or b"\r" in text


def _check_quotes(file: File, layout: Layout) -> None:
    """Arrow lets a stray quote swallow the lines below it."""
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 30))
    with file.open_text(layout.encoding) as text:
        lines = islice(text, layout.lines_above, None)
        reader = csv.reader(
            lines, delimiter=layout.separator, skipinitialspace=layout.spaced, strict=True
        )
        while True:
            start = reader.line_num + 1
            try:
                next(reader)
            except StopIteration:
                return
            except csv.Error:
                if reader.line_num > start:
                    raise UserError(
                        f"line {layout.lines_above + start:,} of {file} opens a quote that does "
                        'not close at the end of a cell.\nClose it, and write "" for a quote '
                        "inside quotes."
                    ) from None


def _split_lines(
    file: File, lines: pa.Array, layout: Layout, names: Sequence[str]
) -> list[pa.Array]:
    cells = pc.ascii_split_whitespace(lines, max_splits=2 if layout.dictionaries else None)
    width = 3 if layout.dictionaries else len(names)
    wrong = pc.not_equal(pc.list_value_length(cells), width)
    if wrong.true_count:
        row = pc.index(wrong, True).as_py()
        raise _ragged(file, layout, lines[row].as_py(), len(cells[row]), width)
    columns = [pc.list_element(cells, position) for position in range(width)]
    if layout.dictionaries:
        value = r"': (?:np\.\w+\()?'?(?P<value>[^,}')]*)"
        found = [pc.extract_regex(columns[2], f"'{re.escape(key)}{value}") for key in names[2:]]
        columns[2:] = [pc.struct_field(each, 0) for each in found]
    return columns


def _is_filler(line: str, separator: str) -> bool:
    """Whether a line that is not as wide as the table may be passed over."""
    return not line.replace(separator, "").strip() or is_comment([line], 0) or is_ruler(line)


def _read_spaced(file: File, layout: Layout, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """Arrow takes a quote after a space for part of the cell, and Python's reader does not."""

    def rows() -> Iterator[list[str | None]]:
        with file.open_text(layout.encoding) as text:
            lines = islice(text, layout.lines_above, None)
            reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=True)
            for row in reader:
                if len(row) == len(names):
                    yield [cell or None for cell in row]
                elif not _is_filler(line := layout.separator.join(row), layout.separator):
                    number = layout.lines_above + reader.line_num
                    raise _ragged(file, layout, line, len(row), len(names), number)

    pending = rows()
    while block := list(islice(pending, max(BLOCK_CELLS // len(names), 1))):
        columns = [pa.array(cells, pa.string()) for cells in zip(*block, strict=True)]
        yield pa.record_batch(columns, names=names)


def _read_cells(
    file: File, layout: Layout, names: Sequence[str], separator: str
) -> Iterator[pa.RecordBatch]:
    ragged: list[pacsv.InvalidRow] = []

    def judge(row: pacsv.InvalidRow) -> str:
        if _is_filler(row.text, separator):
            return "skip"
        ragged.append(row)
        return "error"

    with file.open_text(layout.encoding) as text:
        if not any(line.strip() for line in islice(text, layout.lines_above, None)):
            return
    try:
        with file.open() as stream:
            yield from pacsv.open_csv(
                stream,
                pacsv.ReadOptions(
                    column_names=names,
                    skip_rows=layout.lines_above,
                    encoding="utf8" if layout.encoding == "utf-8" else layout.encoding,
                    block_size=BLOCK_BYTES * (1 + len(names) // 1000),
                    use_threads=False,  # Its threads would call `judge` as the interpreter exits.
                ),
                pacsv.ParseOptions(
                    delimiter=separator,
                    quote_char=separator != _NO_SEPARATOR and '"',
                    newlines_in_values=True,
                    ignore_empty_lines=len(names) > 1,  # In one column, they are gaps.
                    invalid_row_handler=judge,
                ),
                pacsv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
    except pa.ArrowInvalid as error:
        if ragged:
            row = ragged[0]
            raise _ragged(file, layout, row.text, row.actual_columns, len(names)) from None
        if "UTF8" in str(error):
            raise UnicodeError from None
        if "straddl" in str(error):
            raise UserError(
                f"{file} has a row of over {BLOCK_BYTES >> 20} MB, or a quote that never closes.\n"
                "Close the quote, or convert the table to Parquet."
            ) from None
        raise


def _ragged(
    file: File, layout: Layout, row: str, cells: int, width: int, number: int = 0
) -> UserError:
    start = row.strip().splitlines()[0]
    with file.open_text(layout.encoding) as text:
        number = number or next((n for n, line in enumerate(text, 1) if line.strip() == start), 0)
    place = f"line {number:,} of {file}" if number else f"a line of {file}"
    return UserError(
        f"{place} has {cells} cells where the table has {width}: {start[:80]!r}.\n"
        f"Give every row all its cells, put quotes around cells that hold {layout.separator!r}, "
        "and start notes with '# '. If that is not the separator, pass --separator."
    )
