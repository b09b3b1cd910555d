"""Give a task to another program as files, and read its fill back."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from distimpute.columns import Column, Fill, Kind, count_kinds
from distimpute.errors import UserError
from distimpute.evaluation.masks import Role, draw_roles
from distimpute.evaluation.tasks import Task
from distimpute.evaluation.walks import as_matrix, blocks, edges_among, graph_of
from distimpute.graph.dataset import visible_values
from distimpute.storage import Folder, Location, split
from distimpute.store import Store

SPLIT_FILE = "split.parquet"
OBSERVED_TOLERANCE = 1e-4
"""As a share of a column's largest value; it lets a method work in float32."""


def export_task(task: Task, location: Location) -> None:
    """Write `nodes`, `edges` and `split`, and `validation` if there is any, as Parquet.

    Nodes are named by their input row. Validation cells are gaps in `nodes`.
    """
    store, folder = Store(task.visible), Folder(location)
    folder.claim(SPLIT_FILE)
    key = _free_name("id", store)
    roles = draw_roles(store, task.masking, task.seed)[store.node_of_row]
    names = pa.array([role.name.lower() for role in Role]).take(roles)
    _write(folder, SPLIT_FILE, [pa.table({key: np.arange(store.nodes), "role": names})])
    _write(folder, "edges.parquet", _edge_tables(store))

    def table(rows: np.ndarray, validation: bool) -> pa.Table:
        nodes = store.node_of_row[rows]
        values = visible_values(store, store.validation, nodes)
        if validation:
            values = store.values(nodes).without(~values.gaps())
        keys = {key: rows}
        if (graphs := graph_of(store, nodes)) is not None:
            keys[_free_name("graph", store)] = graphs
        cells = zip(store.columns, as_matrix(values).T, strict=True)
        return pa.table(keys | {column.title: _encode(column, cell) for column, cell in cells})

    _write(folder, "nodes.parquet", (table(rows, validation=False) for rows in blocks(store)))
    folder.remove("validation.parquet")
    if store.validation is not None:
        parts = blocks(store, np.flatnonzero(roles == Role.VALIDATION))
        _write(folder, "validation.parquet", (table(rows, validation=True) for rows in parts))


def read_fills(task: Task, location: Location) -> Iterator[Fill]:
    """Read the exported nodes, filled by another program, from Parquet or CSV, in any order."""
    store, place = Store(task.visible), Folder(location)
    table = _read_table(store, location)
    numbers, flags, _ = count_kinds(store.columns)
    for rows in blocks(store):
        seen = as_matrix(visible_values(store, store.validation, store.node_of_row[rows]))
        part = table.slice(rows[0], len(rows))
        cells = np.column_stack([_decode(c, part[c.title], place) for c in store.columns])
        tolerance = OBSERVED_TOLERANCE * np.fmax.reduce(np.abs(seen), axis=0, initial=1)
        tolerance[numbers:] = OBSERVED_TOLERANCE
        faults = {
            "still has a gap.\nFill every gap.": (
                ~np.isfinite(cells) & (store.gap_counts < store.nodes)
            ),
            "is not the value that was exported.\nKeep observed values as they are, and pass the "
            "same mask options and seed as to --export.": np.abs(cells - seen) > tolerance,
        }
        for message, wrong in faults.items():
            if wrong.any():
                row, column = np.argwhere(wrong)[0]
                title = store.columns[column].title
                raise UserError(f"in {place}, column '{title}' of node {rows[row]} {message}")
        real, binary, codes = np.hsplit(cells, [numbers, numbers + flags])
        codes = np.nan_to_num(codes, nan=-1).astype(np.int32)
        yield Fill(int(rows[0]), real, binary.astype(np.float32), codes)


def _free_name(name: str, store: Store) -> str:
    taken = any(column.title == name for column in store.columns)
    return _free_name(f"_{name}", store) if taken else name


def _edge_tables(store: Store) -> Iterator[pa.Table]:
    for sources, targets, weights in edges_among(store, store.node_of_row):
        table = pa.table({"source": sources, "target": targets, "weight": weights})
        yield table if store.weighted else table.drop_columns("weight")


def _write(folder: Folder, name: str, tables: Iterable[pa.Table]) -> None:
    first = next(rest := iter(tables))
    with folder.writing(name) as path, pq.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], rest):
            writer.write_table(table)


def _encode(column: Column, cells: np.ndarray) -> pa.Array:
    array = pa.array(cells, from_pandas=True)
    if column.kind == Kind.CATEGORICAL:
        return pa.array(column.categories, pa.string()).take(array.cast(pa.int32()))
    if column.kind == Kind.BINARY:
        return array.cast(pa.int8())
    return array.cast(pa.int64(), safe=False) if column.whole else array


def _decode(column: Column, array: pa.ChunkedArray, place: Folder) -> np.ndarray:
    try:
        if column.kind != Kind.CATEGORICAL:
            return array.cast(pa.float64(), safe=False).to_numpy()
        codes = pc.index_in(array.cast(pa.string()), pa.array(column.categories, pa.string()))
    except pa.ArrowException as error:
        raise UserError(
            f"cannot read column '{column.title}' of {place}: {error}.\n"
            "Give it the type that it has in the exported file."
        ) from None
    if unknown := array.filter(pc.and_(codes.is_null(), array.is_valid()))[:1].to_pylist():
        raise UserError(
            f"column '{column.title}' of {place} has the unknown category {unknown[0]!r}.\n"
            "Fill it with values that it has in the exported file."
        )
    return codes.cast(pa.float64()).to_numpy()


def _read_table(store: Store, location: Location) -> pa.Table:
    """The file's rows, in the order of their ids."""
    (folder, name), place = split(location), Folder(location)
    key, path = _free_name("id", store), folder.fetch(name)
    try:
        if ".csv" in path.suffixes:
            texts = {c.title: pa.string() for c in store.columns if c.kind == Kind.CATEGORICAL}
            options = pyarrow.csv.ConvertOptions(
                column_types=texts, null_values=[""], strings_can_be_null=True
            )
            table = pyarrow.csv.read_csv(path, convert_options=options)
        else:
            table = pq.read_table(path)
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"cannot read {place}: {error}\nGive a Parquet or .csv file.") from None
    present = set(table.column_names)
    if absent := [n for n in (key, *(c.title for c in store.columns)) if n not in present]:
        raise UserError(f"{place} has no column '{absent[0]}'.\nKeep every exported column.")
    table = table.sort_by(key)
    if not np.array_equal(table[key].to_numpy(), np.arange(store.nodes)):
        raise UserError(
            f"column '{key}' of {place} does not name each of the {store.nodes:,} exported nodes "
            "once.\nKeep every exported row, with its id."
        )
    return table
