"""The filled table: the original rows in their order, with a model's values in their gaps."""

import json
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import fields
from typing import Any

import numpy as np
import pyarrow as pa

from distimpute.columns import Column, Fill, Kind
from distimpute.errors import UserError
from distimpute.kernels import in_parallel
from distimpute.storage import Location
from distimpute.store import Store
from distimpute.tables.attributes import key_field
from distimpute.tables.fields import Field, decoded, place, task_size, transposed
from distimpute.tables.files import Format
from distimpute.tables.filling import Filler, as_lists
from distimpute.tables.ids import as_typed
from distimpute.tables.inputs import block_rows
from distimpute.tables.layout import Layout
from distimpute.tables.outputs import Output, Write
from distimpute.tables.rows import ROWS_FILE, UNLISTED_FILE, map_rows
from distimpute.telemetry import stage


def write_filled(
    store: Store,
    fills: Iterable[Fill],
    output: Location,
    probabilities: bool = False,
    add_nodes: bool = False,
    mask_output: Location | None = None,
    columns: Sequence[Column] | None = None,
) -> dict[str, Any]:
    """Write the store's original rows with their gaps filled, and return what was written.

    Fills that have bounds also give a companion, such as `filled.intervals.parquet`.

    Args:
        fills: for consecutive rows from the first.
        probabilities: 0/1 columns become float32, with the probability of 1 in their gaps.
        add_nodes: also write the nodes that only the edges name.
        mask_output: where to write which cells were filled.
        columns: those of the fills, if they are not the store's.
    """
    target = Output(output)
    table = _Original(store, columns or store.columns, target.format, probabilities, add_nodes)
    target.check_size(len(table.rows), table.rows.num_columns)
    outputs = {"filled": target} | ({} if mask_output is None else {"mask": Output(mask_output)})
    if len({str(each) for each in outputs.values()}) < len(outputs):
        raise UserError(f"{target} is both the output and --mask-output.\nGive each its own path.")
    layout = store.notes["layout"] and Layout(**store.notes["layout"])
    writers: dict[str, Write] = {}
    schemas: dict[str, pa.Schema] = {}
    filled = 0
    with ExitStack() as stack, stage("Writing", len(table.rows)) as advance:

        def write(blocks: dict[str, pa.Table]) -> None:
            for role, block in blocks.items():
                writers[role](pa.Table.from_arrays(block.columns, schema=schemas[role]))

        with ThreadPoolExecutor(1) as background:
            pending: Future[None] | None = None
            for fill in _regrouped(fills, block_rows(len(store.columns)), len(table.rows)):
                blocks, count = table.fill(fill, with_mask="mask" in outputs)
                for role in [role for role in blocks if role not in writers]:
                    is_main = role == "filled"
                    schema = schemas[role] = (
                        table.schema(blocks[role]) if is_main else blocks[role].schema
                    )
                    opened = outputs.setdefault(role, target.companion(role))
                    writers[role] = stack.enter_context(
                        opened.writing(schema, layout if is_main else None)
                    )
                if pending:
                    pending.result()
                pending = background.submit(write, blocks)
                filled += count
                advance(len(fill))
            if pending:
                pending.result()
    written = {role: str(each) for role, each in outputs.items()}
    return {
        "output": written.pop("filled"),
        "rows": len(table.rows),
        "filled_cells": filled,
        "added_nodes": len(table.rows) - store.notes["rows"],
        **written,
    }


class _Original:
    """A store's original rows, and the fillers of their columns."""

    def __init__(
        self,
        store: Store,
        columns: Sequence[Column],
        format: Format,
        probabilities: bool,
        add_nodes: bool,
    ) -> None:
        notes = store.notes
        self.rows, self._key = map_rows(store.attachment(ROWS_FILE)), notes["id"]
        self._numbered = notes.get("numbered", False)
        fields = {name: Field.from_note(note) for name, note in notes["fields"].items()}
        if add_nodes and store.nodes > len(self.rows):
            self.rows = _with_unlisted(self.rows, store)
            untyped = self._key in notes["untyped"]
            fields[self._key] = key_field(self._key, self.rows[self._key], untyped)
        if format is Format.ARROW:  # Its files have one dictionary for each column.
            self.rows = self.rows.unify_dictionaries()
        as_text = format is Format.TEXT
        self._fillers = [
            Filler(slot, self.rows[slot.field.name], as_text, probabilities)
            for slot in place(fields, columns)
        ]
        copied = (fields[name] for name in notes["passed"])
        self._typed = [field for field in copied if field.spelling and not as_text]

    def fill(self, fill: Fill, with_mask: bool) -> tuple[dict[str, pa.Table], int]:
        """The blocks of each output, and the number of cells filled."""
        block = self.rows.slice(fill.start, len(fill))
        cells = dict(zip(block.column_names, block.columns, strict=True))
        arrays = map(transposed, (fill.numbers, fill.flags, fill.codes))
        planes = dict(zip(Kind, arrays, strict=True))

        def work(start: int, stop: int) -> list[tuple[pa.Array, np.ndarray]]:
            return [
                filler.fill(
                    cells[filler.slot.field.name],
                    planes[filler.slot.column.kind][filler.slot.span].T,
                )
                for filler in self._fillers[start:stop]
            ]

        count = len(self._fillers)
        parts = in_parallel(work, count, task_size(count, len(fill)))
        results = [result for part in parts for result in part]
        gaps = {}
        for filler, (values, mask) in zip(self._fillers, results, strict=True):
            cells[filler.slot.field.name], gaps[filler.slot.field.name] = values, mask
        cells |= {field.name: field.read(cells[field.name]) for field in self._typed}
        key = {self._key: cells.pop(self._key) if self._numbered else cells[self._key]}
        blocks = {"filled": pa.table(cells)}
        by_name = {filler.slot.field.name: filler for filler in self._fillers}
        ordered = [(by_name[name], gaps[name]) for name in cells if name in gaps]
        if with_mask:
            masks = {f.slot.field.name: _shaped(f, pa.array(mask)) for f, mask in ordered}
            blocks["mask"] = pa.table(key | masks)
        if fill.low is not None or fill.code_probabilities is not None:
            bounds = (item for each in ordered for item in _bounds(fill, *each))
            blocks["intervals"] = pa.table(key | dict(bounds))
        return blocks, int(sum(map(np.count_nonzero, gaps.values())))

    def schema(self, block: pa.Table) -> pa.Schema:
        """The original's, except for the types that changed."""
        pairs = list(zip(self.rows.schema, block.schema.types, strict=not self._numbered))
        changed = {field.name for field, type in pairs if field.type != type}
        metadata = dict(self.rows.schema.metadata or {})
        if changed and b"pandas" in metadata:  # pandas would cast them back to what this says.
            record = json.loads(metadata[b"pandas"])
            for entry in record["columns"]:
                if entry.get("field_name") in changed:
                    entry.update(numpy_type="object", pandas_type="object", metadata=None)
            metadata[b"pandas"] = json.dumps(record).encode()
        fields = [
            field.with_type(type) if field.name in changed else field for field, type in pairs
        ]
        return pa.schema(fields, metadata or None)


def _shaped(filler: Filler, values: pa.Array) -> pa.Array:
    if filler.slot.column.element is None:
        return values
    return as_lists(values, filler.slot.width).cast(pa.list_(values.type))


def _bounds(fill: Fill, filler: Filler, gaps: np.ndarray) -> Iterator[tuple[str, pa.Array]]:
    """Bounds on each filled number, and the probability of each filled category or flag."""
    slot = filler.slot
    planes = {
        Kind.NUMERIC: {"low": fill.low, "high": fill.high},
        Kind.BINARY: {"probability": None if filler.gives_probabilities else fill.flags},
        Kind.CATEGORICAL: {"probability": fill.code_probabilities},
    }
    for word, plane in planes[slot.column.kind].items():
        if plane is not None:
            values = plane[:, slot.span].ravel()
            if slot.column.kind is Kind.BINARY:
                values = np.maximum(values, 1 - values)
            yield f"{slot.field.name}.{word}", _shaped(filler, pa.array(values, mask=~gaps))


def _with_unlisted(rows: pa.Table, store: Store) -> pa.Table:
    """Add rows that have only an id, and in a collection a graph."""
    unlisted, key = map_rows(store.attachment(UNLISTED_FILE)), store.notes["id"]
    try:
        added = {key: unlisted["id"].cast(rows[key].type)}
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # Such as a word among integers.
        added = {key: unlisted["id"]}
        rows = rows.set_column(rows.column_names.index(key), key, as_typed(rows[key]))
    for name, option in store.notes["named"].items():
        if option == "--graph-id":
            added[name] = decoded(rows[name]).take(unlisted["partner"]).cast(rows[name].type)
    schema = pa.schema([field.with_nullable(True) for field in rows.schema], rows.schema.metadata)
    extra = [added.get(f.name, pa.nulls(len(unlisted), f.type)) for f in schema]
    tables = (pa.Table.from_arrays(arrays, schema=schema) for arrays in (rows.columns, extra))
    return pa.concat_tables(tables)


def _regrouped(fills: Iterable[Fill], size: int, rows: int) -> Iterator[Fill]:
    """The first `rows` rows, in blocks of `size`. All fills are drawn, so that their maker ends."""
    held: list[list[np.ndarray | None]] = []
    start = stop = 0
    for fill in fills:
        arrays = [getattr(fill, field.name) for field in fields(Fill)[1:]]
        used = 0
        while used < len(fill) and stop < rows:
            count = min(len(fill) - used, start + size - stop, rows - stop)
            held.append([None if a is None else a[used : used + count] for a in arrays])
            used, stop = used + count, stop + count
            if stop in (start + size, rows):
                yield Fill(start, *map(_joined, zip(*held, strict=True)))
                held, start = [], stop
    if stop < rows:
        raise ValueError(f"fills for {stop} of {rows} rows")


def _joined(pieces: Sequence[Any]) -> Any:
    return pieces[0] if len(pieces) == 1 or pieces[0] is None else np.concatenate(pieces)
