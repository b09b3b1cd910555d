"""A user's table as a stream of Arrow batches, whatever it is kept in."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from distimpute.errors import UserError
from distimpute.resources import memory_budget
from distimpute.storage import Location, checksum, split
from distimpute.tables.delimited import dictionary_keys, read_text
from distimpute.tables.excel import read_sheet
from distimpute.tables.files import File, Format, find_files
from distimpute.tables.header import KnownIds
from distimpute.tables.jsonlines import open_json
from distimpute.tables.layout import Layout, sniff
from distimpute.tables.names import check_names, listing
from distimpute.tables.options import TableOptions

Table: TypeAlias = Location | pa.Table
"""A file, a folder or glob of parts, or a table in memory."""


def block_rows(columns: int) -> int:
    """How many rows of a table to work on at a time."""
    cells = min(memory_budget() // 256, max(1 << 23, columns << 12))
    return min(max(cells // max(columns, 1), 1), 1 << 19)


class Input:
    """A table that is read once. Its attributes are known after the first batch.

    Attributes:
        untyped: the columns of text that may spell numbers and gaps.
        layout: of a text file.
        formats: of its files.
    """

    def __init__(self, table: Table, options: TableOptions, known: KnownIds | None = None) -> None:
        """`known` is given for an edge list, to tell a header from a first edge."""
        self._table, self._options, self._known = table, options, known
        self.untyped: set[str] = set()
        self.layout: Layout | None = None
        self.formats: set[Format] = set()
        if isinstance(table, pa.Table):
            self.name = "the node table" if known is None else "the edge list"
        else:
            self.name, self._files = split(table)[1], find_files(table)

    @property
    def separator(self) -> str | None:
        return None if self.layout is None else self.layout.separator

    def batches(self) -> Iterator[pa.RecordBatch]:
        """At least one for each part, though it may be empty. Parts may differ in their types."""
        if isinstance(self._table, pa.Table):
            check_names(self.name, self._table.column_names)
            yield from _at_least_one(self._table.to_batches(), self._table.schema)
            return
        names: list[str] = []
        for file in self._files:
            with _explained(file, self._options.encoding):
                for batch in self._read(file):
                    batch = self._with_partition(batch, file)
                    if not names:
                        names = batch.schema.names
                        check_names(file.name, names)
                    yield self._in_order(batch, names, file)

    def _in_order(self, batch: pa.RecordBatch, names: list[str], file: File) -> pa.RecordBatch:
        if len(self._files) == 1 or batch.schema.names == names:
            return batch
        if different := sorted(set(names) ^ set(batch.schema.names)):
            raise UserError(
                f"the parts {self._files[0]} and {file} of {self.name} differ in the columns "
                f"{listing(different)}.\nName only the parts of one table, with a glob if need be."
            )
        return batch.select(names)

    def _with_partition(self, batch: pa.RecordBatch, file: File) -> pa.RecordBatch:
        for name, value in file.partition(self._table).items():
            if name not in batch.schema.names:
                batch = batch.append_column(name, pa.repeat(pa.scalar(value, "string"), len(batch)))
                self.untyped.add(name)
        return batch

    def _read(self, file: File) -> Iterator[pa.RecordBatch]:
        self.formats.add(file.format)
        match file.format:
            case Format.TEXT:
                layout, names = sniff(file, self._options, self._known)
                if layout.dictionaries:
                    names = ["source", "target", *dictionary_keys(file, layout)]
                check_names(file.name, names)
                self.layout = self.layout or layout
                self.untyped.update(names)
                schema = pa.schema(dict.fromkeys(names, pa.string()))
                yield from _at_least_one(read_text(file, layout, names), schema)
            case Format.PARQUET:
                with pq.ParquetFile(file.path, buffer_size=1 << 16, pre_buffer=False) as parquet:
                    rows = block_rows(parquet.metadata.num_columns)
                    yield from _at_least_one(parquet.iter_batches(rows), parquet.schema_arrow)
            case Format.ARROW:
                with pa.memory_map(str(file.path)) as source:
                    is_file = source.read_at(6, 0) == b"ARROW1"
                    reader = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(source)
                    count = reader.num_record_batches if is_file else 0
                    batches = map(reader.get_batch, range(count)) if is_file else reader
                    yield from _at_least_one(batches, reader.schema)
            case Format.JSON:
                with open_json(file, self._options.encoding) as (blocks, mixed):
                    self.untyped.update(mixed)
                    for block in blocks:
                        yield from _at_least_one(block.to_batches(), block.schema)
            case Format.EXCEL:
                table = read_sheet(file, self._options, self._known)
                self.untyped.update(f.name for f in table.schema if f.type == pa.string())
                yield from _at_least_one(table.to_batches(), table.schema)


def content_digest(table: Table) -> str:
    """The same for the same content read in the same way, wherever it is."""
    digest = xxhash.xxh3_128()
    if isinstance(table, pa.Table):
        for batch in _at_least_one(table.to_batches(1 << 16), table.schema):
            with pa.BufferOutputStream() as sink:
                with pa.ipc.new_stream(sink, table.schema) as writer:
                    writer.write(batch)
                digest.update(sink.getvalue())
        return digest.hexdigest()
    for file in find_files(table):
        digest.update(f"{file.format} {file.partition(table)} {checksum(file.path)}".encode())
    return digest.hexdigest()


def _at_least_one(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    empty = True
    for batch in batches:
        empty = False
        yield batch
    if empty:
        yield pa.record_batch([pa.nulls(0, field.type) for field in schema], schema=schema)


@contextmanager
def _explained(file: File, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise UserError(
            f"{file} is not {encoding} text.\nPass the --encoding that it was saved in, such as "
            "cp1252 (Excel's CSV on Windows) or utf-16 (Excel's Unicode text)."
        ) from None
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        raise UserError(
            f"cannot read {file}: {str(error).strip().rstrip('.')}.\n"
            "Check that the file is complete, and that its suffix fits its format."
        ) from None
