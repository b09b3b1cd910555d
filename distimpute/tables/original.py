"""A store's original rows, filled a block at a time, with their mask and their intervals."""

import json
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from distimpute.columns import Fill, Kind
from distimpute.kernels import in_parallel
from distimpute.store import Store
from distimpute.tables.attributes import key_field
from distimpute.tables.cells import decoded
from distimpute.tables.fields import Field, place, task_size, transposed
from distimpute.tables.files import Format
from distimpute.tables.filling import Filler, as_lists
from distimpute.tables.ids import as_typed
from distimpute.tables.layout import Layout
from distimpute.tables.rows import FOOTER_FILE, ROWS_FILE, UNLISTED_FILE, map_rows

FILLED, MASK, INTERVALS = "filled", "mask", "intervals"


class Original:
    """The rows to write in one format, and the fillers of their columns.

    Attributes:
        footer: the totals and notes below the nodes.
    """

    def __init__(self, store: Store, format: Format, probabilities: bool, add_nodes: bool) -> None:
        notes = store.notes
        self.rows = map_rows(store.attachment(ROWS_FILE))
        self.footer = map_rows(store.attachment(FOOTER_FILE))
        self.layout = notes["layout"] and Layout(**notes["layout"])
        self._key, self._numbered = notes["id"], notes.get("numbered", False)
        fields = {name: Field.from_note(note) for name, note in notes["fields"].items()}
        if add_nodes and store.nodes > len(self.rows):
            self.rows = _with_unlisted(self.rows, store)
            untyped = self._key in notes["untyped"]
            fields[self._key] = key_field(self._key, self.rows[self._key], untyped)
        if format is Format.ARROW:  # Its files have one dictionary for each column.
            self.rows = self.rows.unify_dictionaries()
        as_text = format is Format.TEXT
        slots = {slot.field.name: slot for slot in place(fields, store.columns)}
        self._fillers = {
            name: Filler(slots[name], cells, as_text, probabilities)
            for name, cells in zip(self.rows.column_names, self.rows.columns, strict=True)
            if name in slots
        }
        copied = (fields[name] for name in notes["passed"])
        self._typed = [field for field in copied if field.spelling and not as_text]
        self._schema: pa.Schema | None = None

    def fill(self, fill: Fill, with_mask: bool) -> tuple[dict[str, pa.Table], int]:
        """A block of each output, and the number of cells filled."""
        block = self.rows.slice(fill.start, len(fill))
        cells = dict(zip(block.column_names, block.columns, strict=True))
        arrays = map(transposed, (fill.numbers, fill.flags, fill.codes))
        planes = dict(zip(Kind, arrays, strict=True))
        names, gaps = list(self._fillers), dict[str, np.ndarray]()

        def work(start: int, stop: int) -> None:
            for name in names[start:stop]:
                filler = self._fillers[name]
                estimates = planes[filler.slot.column.kind][filler.slot.span].T
                cells[name], gaps[name] = filler.fill(cells[name], estimates)

        in_parallel(work, len(names), task_size(len(names), len(fill)))
        cells |= {field.name: field.read(cells[field.name]) for field in self._typed}
        key = {self._key: cells.pop(self._key) if self._numbered else cells[self._key]}
        if self._schema is None:
            self._schema = self._retyped([column.type for column in cells.values()])
        blocks = {FILLED: pa.Table.from_arrays([*cells.values()], schema=self._schema)}
        if with_mask:
            masks = {name: _shaped(self._fillers[name], pa.array(gaps[name])) for name in names}
            blocks[MASK] = pa.table(key | masks)
        if fill.low is not None or fill.code_probabilities is not None:
            bounds = (_bounds(fill, self._fillers[name], gaps[name]) for name in names)
            blocks[INTERVALS] = pa.table(key | dict(chain.from_iterable(bounds)))
        return blocks, int(sum(map(np.count_nonzero, gaps.values())))

    def _retyped(self, types: list[pa.DataType]) -> pa.Schema:
        """The original schema, except for the types that changed."""
        pairs = list(zip(self.rows.schema, types, strict=not self._numbered))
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
