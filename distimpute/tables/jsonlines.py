"""Reading JSON Lines, and files that hold one JSON array of objects."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from distimpute.errors import UserError
from distimpute.scratch import scratch_folder
from distimpute.tables.files import File
from distimpute.tables.texts import json_text

BLOCK_CHARACTERS = 1 << 24
_SIMPLE_TYPES = {pa.null(), pa.bool_(), pa.int64(), pa.float64(), pa.string()}


@contextmanager
def open_json(file: File, encoding: str) -> Iterator[tuple[Iterator[pa.Table], set[str]]]:
    """Blocks of rows with one schema, and the keys that mix text and numbers, which come as text.

    Types are taken from every line, so the blocks wait on disk until the last is read.
    """
    mixed: set[str] = set()
    types: dict[str, set[pa.DataType]] = defaultdict(set)
    with scratch_folder() as scratch:
        paths: list[str] = []
        for block in _blocks(file, "utf-8-sig" if encoding == "utf-8" else encoding, mixed):
            paths.append(str(scratch / str(len(paths))))
            with pa.ipc.new_stream(paths[-1], block.schema) as writer:
                writer.write(block)
            for field in block.schema:
                types[field.name].add(field.type)
        schema = pa.schema({name: _common(name, found, mixed) for name, found in types.items()})
        blocks = (_conformed(path, schema) for path in paths)
        yield chain(blocks, [schema.empty_table()]), mixed


def _blocks(file: File, encoding: str, mixed: set[str]) -> Iterator[pa.Table]:
    with file.open_text(encoding) as text:
        before = 0
        while lines := text.readlines(BLOCK_CHARACTERS):
            if (
                not before
                and next((line for line in lines if line.strip()), "").lstrip()[:1] == "["
            ):
                yield _from_objects(file, _parsed(file, "".join(lines) + text.read(), 0), mixed)
            elif (simple := _read_simple("".join(lines).encode())) is not None:
                yield simple
            else:
                numbered = enumerate(lines, before)
                rows = [_parsed(file, line, number) for number, line in numbered if line.strip()]
                yield _from_objects(file, rows, mixed)
            before += len(lines)


def _read_simple(lines: bytes) -> pa.Table | None:
    """Arrow's reader, which is several times faster, for blocks that it reads without loss."""
    options = pyarrow.json.ReadOptions(block_size=len(lines) + 1)
    try:
        table = pyarrow.json.read_json(pa.BufferReader(lines), options)
        if dates := {f.name: pa.string() for f in table.schema if pa.types.is_timestamp(f.type)}:
            as_text = pyarrow.json.ParseOptions(pa.schema(dates))
            again = pyarrow.json.read_json(pa.BufferReader(lines), options, as_text)
            table = again.select(table.column_names)
    except pa.ArrowInvalid:
        return None
    for cells in table.columns:
        cells = pc.list_flatten(cells) if pa.types.is_list(cells.type) else cells
        if cells.type not in _SIMPLE_TYPES:
            return None
        if cells.type == pa.float64() and (pc.max(pc.abs(cells)).as_py() or 0) >= 2**53:
            return None  # These may have been integers.
    return table


def _parsed(file: File, text: str, lines_above: int) -> Any:
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        raise UserError(
            f"line {lines_above + error.lineno:,} of {file} is not valid JSON: {error.msg}, at "
            f"character {error.colno}.\nGive one object on each line, or one array of objects."
        ) from None


def _from_objects(file: File, rows: Sequence[Any], mixed: set[str]) -> pa.Table:
    if not all(isinstance(row, dict) for row in rows):
        stray = json_text(next(row for row in rows if not isinstance(row, dict)))
        raise UserError(
            f"{file} has {stray[:60]} where an object is expected.\n"
            'Give each row as one, such as {"id": 7, "age": 30}.'
        )
    names = dict.fromkeys(chain.from_iterable(rows))
    return pa.table({name: _column(name, [row.get(name) for row in rows], mixed) for name in names})


def _column(name: str, cells: list[Any], mixed: set[str]) -> pa.Array:
    for type in None, pa.uint64():
        with suppress(pa.ArrowException, OverflowError, TypeError):
            if type is None or not any(isinstance(cell, float) for cell in cells):
                array = pa.array(cells, type)
                if "struct<>" not in str(array.type):  # Parquet cannot hold it.
                    return array
    mixed.add(name)
    return _as_text(cells)


def _as_text(cells: list[Any]) -> pa.Array:
    texts = [cell if cell is None or isinstance(cell, str) else json_text(cell) for cell in cells]
    return pa.array(texts, pa.string())


def _common(name: str, types: set[pa.DataType], mixed: set[str]) -> pa.DataType:
    if types - {pa.null()} == {pa.int64(), pa.uint64()}:
        mixed.add(name)
        return pa.string()
    schemas = [pa.schema({name: type}) for type in sorted(types, key=str)]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        mixed.add(name)
        return pa.string()


def _conformed(path: str, schema: pa.Schema) -> pa.Table:
    with pa.OSFile(path) as source:
        block = pa.ipc.open_stream(source).read_all()
    found = dict(zip(block.column_names, block.columns, strict=True))
    columns = []
    for field in schema:
        cells = found[field.name] if field.name in found else pa.nulls(len(block))
        as_text = field.type == pa.string() and cells.type != field.type
        columns.append(_as_text(cells.to_pylist()) if as_text else cells.cast(field.type))
    return pa.table(columns, schema=schema)
