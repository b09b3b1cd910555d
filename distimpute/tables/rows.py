"""The node table's original rows, kept in one mapped file of Arrow streams."""

from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distimpute.errors import UserError
from distimpute.tables.inputs import Input
from distimpute.tables.names import ROW_NUMBERS, match_column

ROWS_FILE = "rows.arrows"
FOOTER_FILE = "footer.arrows"
"""The totals and notes below the nodes."""
UNLISTED_FILE = "unlisted.arrows"
"""The `id` of each node that only the edges name; in a collection, a `partner` row in its graph."""
ATTACHMENTS = ROWS_FILE, FOOTER_FILE, UNLISTED_FILE
MOST_COLUMNS = 100_000
_STROKES = "-=_–—─: \t\r\n\u00a0\u3000"


def spool(
    source: Input, path: Path, advance: Callable[[int], None], wants_index: bool
) -> tuple[pa.Table, bool]:
    """Copy a table to `path`, less its empty rows and rulers, and map it.

    With `wants_index`, a table that has no index column gets its row numbers as a last one, and
    keeps its empty rows, which are nodes. The second result says whether that happened.
    """
    numbered, count = False, 0
    with pa.OSFile(str(path), "wb") as sink:
        for schema, batches in groupby(source.batches(), lambda batch: batch.schema):
            if len(schema) > MOST_COLUMNS:
                raise UserError(
                    f"{source.name} has {len(schema):,} columns, and the most is {MOST_COLUMNS:,}."
                    "\nLeave some out, or fill them in groups."
                )
            numbered = wants_index and match_column(schema.names, ROW_NUMBERS) is None
            index = pa.field(ROW_NUMBERS, pa.int64())
            with pa.ipc.new_stream(sink, schema.append(index) if numbered else schema) as writer:
                for batch in batches:
                    if source.untyped:
                        batch = _without_fillers(batch, keeps_gaps=numbered)
                    if numbered:
                        numbers = pa.array(np.arange(count, count := count + len(batch)))
                        batch = batch.append_column(index, numbers)
                    writer.write(batch)
                    advance(len(batch))
    try:
        return map_rows(path), numbered
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise UserError(
            f"the parts of {source.name} differ in their types: {error}.\n"
            "Write each column with one type in all parts."
        ) from None


def save_rows(rows: pa.Table, path: Path) -> Path:
    with pa.ipc.new_stream(str(path), rows.schema) as writer:
        writer.write(rows)
    return path


def map_rows(path: Path) -> pa.Table:
    tables = list(_streams(path))
    return tables[0] if len(tables) == 1 else pa.concat_tables(tables, promote_options="permissive")


def _streams(path: Path) -> Iterator[pa.Table]:
    with pa.memory_map(str(path)) as source:
        while source.tell() < source.size():
            yield pa.ipc.open_stream(source).read_all()


def _without_fillers(batch: pa.RecordBatch, keeps_gaps: bool) -> pa.RecordBatch:
    """With `keeps_gaps`, rows of blanks and of short dashes stay: they are nodes without values."""
    filler, drawn = pa.repeat(True, len(batch)), pa.repeat(not keeps_gaps, len(batch))
    for position in range(batch.num_columns):
        cells = batch.column(position)
        blank = cells.is_null()
        if cells.type == pa.string():
            blank = pc.or_kleene(blank, pc.equal(pc.utf8_trim(cells, _STROKES), ""))
            long = pc.greater(pc.utf8_length(pc.utf8_trim_whitespace(cells)), 2)
            drawn = pc.or_(drawn, long.fill_null(False))
        filler = pc.and_(filler, blank)
        if not filler.true_count:
            return batch
    return batch.filter(pc.invert(pc.and_(filler, drawn)))
