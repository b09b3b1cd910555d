"""From a user's two tables to a store."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from distimpute.errors import UserError
from distimpute.scratch import scratch_folder
from distimpute.storage import Location
from distimpute.store import Source, Store, write_store
from distimpute.tables.attributes import Trained, choose_attributes, make_judge, named_columns
from distimpute.tables.cells import Cells, whole_array
from distimpute.tables.edges import EdgeList
from distimpute.tables.fields import Field
from distimpute.tables.files import Format
from distimpute.tables.guessing import decimal_mark
from distimpute.tables.ids import Ids, as_text
from distimpute.tables.inputs import Input, Table, content_digest
from distimpute.tables.keys import Key, check_key, id_column
from distimpute.tables.kinds import EMPTY, Judge
from distimpute.tables.margins import count_nodes
from distimpute.tables.names import ROW_NUMBERS, listing, match_column
from distimpute.tables.numbering import NumberedEdges, number_edges
from distimpute.tables.options import TableOptions
from distimpute.tables.rows import (
    ATTACHMENTS,
    FOOTER_FILE,
    ROWS_FILE,
    UNLISTED_FILE,
    save_rows,
    spool,
)
from distimpute.telemetry import stage


def fingerprint(nodes: Table, edges: Table, options: TableOptions) -> str:
    """Equal for equal content and options, wherever the tables are."""
    described = f"{content_digest(nodes)} {content_digest(edges)} {options}"
    return xxhash.xxh3_128_hexdigest(described.encode())


def ingest(
    nodes: Table,
    edges: Table,
    location: Location,
    options: TableOptions,
    like: Trained | None = None,
) -> Store:
    """Write a store. With `like`, a run, its columns are found by name and encoded as it does."""
    source = Input(nodes, options)
    if not isinstance(edges, pa.Table):
        Input(edges, options)  # A wrong path is refused before the long work.
    asked = options.id, None if like is None or options.id else like.notes["id"]
    with scratch_folder() as scratch:
        with stage("Reading nodes") as advance:
            rows, numbered_rows = spool(source, scratch / ROWS_FILE, advance, ROW_NUMBERS in asked)
        if not len(rows) or not rows.num_columns:
            raise UserError(f"{source.name} has no rows.\nGive a table with a row for each node.")
        named = named_columns(rows.column_names, options, source.name, lenient=like is not None)
        graph = next((name for name, option in named.items() if option == "--graph-id"), None)
        wanted = options.id
        if wanted is None and like is not None:
            wanted = match_column(rows.column_names, like.notes["id"])
        name = id_column(rows, source.name, wanted, set(named))
        has_footer = source.formats & {Format.TEXT, Format.EXCEL}
        count = count_nodes(rows, source.name, name, edges, options, bool(has_footer))
        files = {name: scratch / name for name in ATTACHMENTS}
        save_rows(rows[count:] if count < len(rows) else pa.table({}), files[FOOTER_FILE])
        if count < len(rows):
            rows = rows[:count]
            files[ROWS_FILE] = save_rows(rows, scratch / f"upper-{ROWS_FILE}")
        key = Key(name, Ids(rows[name]))
        edge_list = EdgeList(edges, options, key.ids.has_any)
        key = check_key(rows, source.name, key, graph, edge_list, guessed=wanted is None)

        untyped = [f.name for f in rows.schema if f.name in source.untyped and f.type == "string"]
        decimal = options.decimal or decimal_mark(rows, untyped, source.separator)
        judge = make_judge(source.name, options.null, decimal, untyped, like)
        judge = replace(judge, loose=bool(source.formats & {Format.JSON, Format.EXCEL}))
        with stage("Looking at columns"):
            attributes = choose_attributes(rows, judge, key.name, named, like)
        if not attributes.columns:
            raise _nothing_to_fill(source.name, attributes.passed)
        with stage("Reading edges") as advance:
            numbered = number_edges(edge_list, key.ids, key.by_graph, scratch, advance)

        total = len(rows) + len(numbered.unlisted)
        graph_ids, unlisted = None, pa.table({"id": numbered.unlisted})
        if graph is not None:
            listed = _graph_ids(rows[graph], graph, source.name)
            partners = _partners(numbered, len(rows))
            alone = partners >= len(rows)
            graph_ids = np.r_[listed, np.where(alone, partners, listed.take(partners, mode="clip"))]
            unlisted = unlisted.append_column("partner", pa.array(partners, mask=alone))
        save_rows(unlisted, files[UNLISTED_FILE])
        label = next((name for name, option in named.items() if option == "--label"), None)
        notes = attributes.as_notes() | {
            "table": source.name,
            "rows": len(rows),
            "id": key.name,
            "numbered": numbered_rows,
            "label": label,
            "named": named,
            "null": judge.speller.nulls,
            "decimal": decimal,
            "untyped": untyped,
            "layout": source.layout and asdict(source.layout),
            "skipped_edges": numbered.skipped,
        }
        contents = Source(
            attributes.columns,
            total,
            attributes.values(),
            numbered,
            graph_ids,
            None if label is None else _labels(judge, label, rows[label], total),
            files,
            notes,
        )
        del key, edge_list  # The index of ids is large, and sorting the edges needs the room.
        return write_store(location, contents)


def _nothing_to_fill(table: str, passed: dict[str, str]) -> UserError:
    found = listing([f"{name}: {reason}" for name, reason in passed.items()])
    return UserError(
        f"{table} has no observed value to learn from. Its columns are {found}.\nGive it a column "
        "with some numbers or categories, or name one with --categorical or --numeric."
    )


def _ranks(values: Cells) -> np.ndarray:
    """Each value's place among the sorted distinct ones; -1 for null."""
    distinct = pc.unique(values).drop_null().sort()
    return np.asarray(whole_array(pc.index_in(values, distinct).fill_null(-1)).to_numpy())


def _graph_ids(cells: Cells, name: str, table: str) -> np.ndarray:
    """Graphs are numbered as they first appear, so the type of their ids does not matter."""
    codes = as_text(cells).dictionary_encode().indices
    if codes.null_count:
        raise UserError(
            f"row {pc.index(codes.is_null(), True).as_py() + 1:,} of {table} has nothing in column "
            f"{name!r}, which --graph-id names.\nGive every node its graph."
        )
    return np.asarray(codes.to_numpy())


def _partners(edges: NumberedEdges, rows: int) -> np.ndarray:
    """For each unlisted node, the first node that a path joins it to: a listed one if any is."""
    if not len(edges.unlisted):
        return np.zeros(0, np.int64)
    from scipy.sparse import coo_array, csgraph

    pairs = np.hstack([np.stack([u, v])[:, np.maximum(u, v) >= rows] for u, v, _ in edges])
    shape = (rows + len(edges.unlisted),) * 2
    _, component = csgraph.connected_components(coo_array((pairs[0] >= 0, tuple(pairs)), shape))
    return np.unique(component, return_index=True)[1][component[rows:]]


def _labels(judge: Judge, name: str, cells: Cells, nodes: int) -> np.ndarray:
    spelling = judge.speller.guess(name, cells, numeric=False) if name in judge.untyped else None
    values = Field(name, spelling, nulls=judge.speller.nulls).read(cells)
    if pa.types.is_nested(values.type) or values.type == pa.null():
        raise UserError(
            f"column {name!r} of {judge.speller.table} holds no single labels.\n"
            "Pass it to --ignore instead of --label."
        )
    values = pc.if_else(values.is_null(nan_is_null=True), None, values)
    return np.pad(_ranks(values), (0, nodes - len(values)), constant_values=-1)


def describe(store: Store) -> dict[str, Any]:
    """What became of the tables' rows and columns."""
    notes = store.notes
    passed = notes.get("passed", {})
    return {
        "rows": notes.get("rows", store.nodes),
        "id": notes.get("id"),
        "inputs": list(dict.fromkeys(column.name for column in store.columns)),
        "passed_through": {name: why for name, why in passed.items() if why not in ("id", EMPTY)},
        "empty_columns": [name for name, why in passed.items() if why == EMPTY],
        "unlisted_nodes": store.nodes - notes.get("rows", store.nodes),
        "skipped_edges": notes.get("skipped_edges", 0),
    }
