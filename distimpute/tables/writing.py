"""The filled table: the original rows in their order, with a model's values in their gaps."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import fields
from typing import Any

import numpy as np
import pyarrow as pa

from distimpute.columns import Fill
from distimpute.storage import Location
from distimpute.store import Store
from distimpute.tables.files import Format
from distimpute.tables.inputs import block_rows
from distimpute.tables.original import FILLED, MASK, Original
from distimpute.tables.outputs import Output, Write
from distimpute.telemetry import stage


def write_filled(
    store: Store,
    fills: Iterable[Fill],
    output: Location,
    probabilities: bool = False,
    add_nodes: bool = False,
    mask_output: Location | None = None,
) -> dict[str, Any]:
    """Write the store's original rows with their gaps filled, and return what was written.

    Fills that have bounds also give a companion, such as `filled.intervals.parquet`.

    Args:
        fills: for consecutive rows from the first.
        probabilities: 0/1 columns become float32, with the probability of 1 in their gaps.
        add_nodes: also write the nodes that only the edges name.
        mask_output: where to write which cells were filled.
    """
    target = Output(output)
    original = Original(store, target.format, probabilities, add_nodes)
    rows, filled = len(original.rows), 0
    target.check_size(rows, original.rows.num_columns)
    outputs = {FILLED: target} | ({} if mask_output is None else {MASK: Output(mask_output)})
    writers: dict[str, Write] = {}

    def write(blocks: dict[str, pa.Table]) -> None:
        for role, block in blocks.items():
            writers[role](block)

    # One block is written while the next is made.
    with ExitStack() as files, stage("Writing", rows) as advance, ThreadPoolExecutor(1) as writing:
        pending = writing.submit(write, {})
        for fill in _regrouped(fills, block_rows(len(store.columns)), rows):
            blocks, count = original.fill(fill, with_mask=MASK in outputs)
            for role in [role for role in blocks if role not in writers]:
                place = outputs.setdefault(role, target.companion(role))
                layout = original.layout if role == FILLED else None
                writers[role] = files.enter_context(place.writing(blocks[role].schema, layout))
            pending.result()
            pending = writing.submit(write, blocks)
            filled += count
            advance(len(fill))
        pending.result()
        if len(original.footer) and target.format in (Format.TEXT, Format.EXCEL):
            write({FILLED: original.footer})
    written = {role: str(place) for role, place in outputs.items()}
    return {
        "output": written.pop(FILLED),
        "rows": rows,
        "filled_cells": filled,
        "added_nodes": rows - store.notes["rows"],
        **written,
    }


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
