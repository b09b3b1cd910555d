"""Writing a table in any format, so that it appears whole or not at all."""

import gzip
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from distimpute.errors import UserError
from distimpute.storage import Folder, Location, split
from distimpute.tables.files import COMPRESSIONS, FORMATS, Format, endings, find_files
from distimpute.tables.inputs import Table
from distimpute.tables.layout import Layout
from distimpute.tables.lines import delimited_writer, writing_json
from distimpute.tables.workbooks import MOST_COLUMNS, MOST_ROWS, writing_sheet

PART_BYTES = 256 << 20
SUCCESS_FILE = "_SUCCESS"
MARKER_FILE = "_distimpute"
_COMPRESSIBLE = Format.TEXT, Format.JSON
Write = Callable[[pa.Table], None]


class Output:
    """A file, or with a slash at the end a folder of Parquet parts."""

    def __init__(self, location: Location) -> None:
        self.location = os.fspath(location)
        self.folder, self.name = split(location)
        self.suffix, self.compression = endings(self.name)
        self.is_folder = self.location.partition("?")[0].endswith(("/", os.sep))
        format = Format.PARQUET if self.is_folder else FORMATS.get(self.suffix)
        unwritable = format is Format.EXCEL and self.suffix != ".xlsx"
        if format is None or unwritable or (self.compression and format not in _COMPRESSIBLE):
            raise UserError(
                f"cannot tell from its name in which format to write {self}.\nEnd it in .parquet, "
                ".csv, .tsv, .csv.gz, .arrow, .jsonl or .xlsx, or in / for a folder of parts."
            )
        self.format = format

    def __str__(self) -> str:
        return str(self.folder / self.name) + "/" * self.is_folder

    def companion(self, word: str) -> "Output":
        """`filled.intervals.parquet` beside `filled.parquet`."""
        if self.is_folder:
            path, mark, query = (self.folder / f"{self.name}.{word}").location.partition("?")
            return Output(f"{path}/{mark}{query}")
        cut = len(self.name) - len(self.suffix + self.compression)
        return Output((self.folder / f"{self.name[:cut]}.{word}{self.name[cut:]}").location)

    def check_size(self, rows: int, columns: int) -> None:
        if self.format is Format.EXCEL and (rows > MOST_ROWS or columns > MOST_COLUMNS):
            raise UserError(
                f"{self} would have {rows:,} rows and {columns:,} columns, and a sheet holds "
                f"{MOST_ROWS:,} and {MOST_COLUMNS:,}.\nWrite .csv or .parquet instead."
            )

    @contextmanager
    def writing(self, schema: pa.Schema, layout: Layout | None = None) -> Iterator[Write]:
        """Yield what appends a block. Text is laid out like `layout`, if the suffix allows."""
        if self.is_folder:
            with _writing_parts(self.folder / self.name, schema) as write:
                yield write
            return
        with self.folder.writing(self.name) as path, ExitStack() as stack:
            if self.format is Format.PARQUET:
                yield stack.enter_context(_parquet_writer(path, schema)).write_table
            elif self.format is Format.ARROW:
                start = pa.ipc.new_stream if self.suffix == ".arrows" else pa.ipc.new_file
                yield stack.enter_context(start(str(path), schema)).write_table
            elif self.format is Format.EXCEL:
                yield stack.enter_context(writing_sheet(path, schema.names))
            elif self.format is Format.TEXT:
                yield delimited_writer(self._open(path, stack), self.suffix, schema.names, layout)
            else:
                with writing_json(self._open(path, stack), self.suffix == ".json") as write:
                    yield write

    def _open(self, path: Path, stack: ExitStack) -> pa.NativeFile:
        if self.compression != ".gz":
            compression = COMPRESSIONS.get(self.compression)
            return stack.enter_context(pa.output_stream(path, compression=compression))
        # Arrow's own gzip stream works at level 9, which takes far longer than all the rest.
        file = stack.enter_context(path.open("wb"))
        return stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0))


def check_output(output: Location, inputs: Sequence[Table]) -> None:
    """Refuse, before any work is done, an output that cannot be written or would harm something."""
    target = Output(output)
    place = target.folder / target.name
    for table in inputs:
        if not isinstance(table, pa.Table) and _overlaps(place, table):
            raise UserError(
                f"the output {target} is, holds or lies among the inputs ({Folder(table)}).\n"
                "Choose another path, so that the original stays as it is."
            )
    if target.is_folder:
        place.claim(MARKER_FILE)
    elif place.exists() and place.size() is None:
        raise UserError(f"the output {target} is a folder.\nName a file, or end a new name in /.")
    if place.is_local:
        parent = next(path for path in Path(place.location).parents if path.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise UserError(
                f"cannot write {target}: {parent} is not a writable folder.\nChoose another."
            )


def _overlaps(place: Folder, table: Location) -> bool:
    def resolved(folder: Folder) -> str:
        return Path(folder.location).resolve().as_posix() if folder.is_local else str(folder)

    target, named = resolved(place), resolved(Folder(table))
    if target.startswith(f"{named}/") or fnmatchcase(target, named):
        return True
    files = [file.folder / file.name for file in find_files(table)]
    if place.is_local and place.exists():
        local = (file.location for file in files if file.is_local)
        if any(map(Path(place.location).samefile, local)):
            return True
    return any(f"{resolved(file)}/".startswith(f"{target}/") for file in files)


def _parquet_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    """Measurements neither repeat nor compress, and trying costs most of the time."""
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    return pq.ParquetWriter(path, schema, use_dictionary=repeating)


@contextmanager
def _writing_parts(folder: Folder, schema: pa.Schema) -> Iterator[Write]:
    """Old parts stay until all new ones are written, and the marker is absent while they mix."""
    folder.claim(MARKER_FILE)
    names: list[str] = []
    size, writer = PART_BYTES, None
    with ExitStack() as parts, ExitStack() as current:

        def write(block: pa.Table) -> None:
            nonlocal size, writer
            if writer is None or size >= PART_BYTES:
                current.close()
                names.append(f"part-{len(names):05}.parquet")
                path = parts.enter_context(folder.writing(names[-1]))
                size, writer = 0, current.enter_context(_parquet_writer(path, schema))
            writer.write_table(block)
            size += block.nbytes

        yield write
        current.close()
        folder.write_bytes(MARKER_FILE, b"")
        folder.remove(SUCCESS_FILE)
    for name in set(folder.names()) - set(names):
        if fnmatchcase(name, "part-*.parquet"):
            folder.remove(name)
    folder.write_bytes(SUCCESS_FILE, b"")
