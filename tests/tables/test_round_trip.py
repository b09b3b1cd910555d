"""Seeded random tables of every type: observed values, types and row order survive."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from distimpute import tables
from distimpute.columns import Kind

WORDS = ["red", "a,b", 'say "hi"', "line\nbreak", "=1+1", "Köln", "東京", "x'y", "semi;colon"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def integers(rng, rows, name):
    limits = np.iinfo(name)
    return pa.array(rng.integers(limits.min, limits.max, rows, dtype=name, endpoint=True))


def floats(rng, rows, name):
    limits = np.finfo(name)
    special = np.array([limits.max, limits.min, limits.smallest_subnormal, -0.0, np.inf], name)
    usual = rng.standard_normal(rows).astype(name)
    return pa.array(np.where(rng.random(rows) < 0.2, rng.choice(special, rows), usual))


def attributes(rng, rows):
    words = pa.array(rng.choice(WORDS, rows))
    vectors = rng.standard_normal((rows, 3)).tolist()
    return {
        **{name: integers(rng, rows, name) for name in INTEGERS},
        **{name: floats(rng, rows, name) for name in ("float16", "float32", "float64")},
        "decimal": pa.array(
            [Decimal(int(n)) / 100 for n in rng.integers(-9999, 9999, rows)], pa.decimal128(9, 2)
        ),
        "bool": pa.array(rng.random(rows) < 0.5),
        "bit": pa.array(rng.integers(2, size=rows, dtype=np.int8)),
        "string": words,
        "large_string": words.cast(pa.large_string()),
        "string_view": words,
        "dictionary": words.dictionary_encode(),
        "list": pa.array(vectors),
        "large_list": pa.array(rng.integers(9, size=(rows, 2)).tolist(), pa.large_list(pa.int16())),
        "fixed_list": pa.array(vectors, pa.list_(pa.float32(), 3)),
        "flag_list": pa.array((rng.random((rows, 4)) < 0.5).tolist()),
    }


def others(rng, rows):
    days = rng.integers(20_000, size=rows).tolist()
    return {
        "date": pa.array([datetime.date(1970, 1, 1) + datetime.timedelta(d) for d in days]),
        "timestamp": pa.array(rng.integers(2**50, size=rows), pa.timestamp("us", "Europe/Paris")),
        "duration": pa.array(days, pa.duration("ms")),
        "text": pa.array([f"note {n}" for n in rng.permutation(rows)]),
        "binary": pa.array([rng.bytes(3) for _ in range(rows)]),
        "struct": pa.array([{"a": day} for day in days]),
        "ragged": pa.array([[1.5] * (1 + row % 3) for row in range(rows)]),
        "tags": pa.array([["a", "b"]] * rows),
        "empty": pa.nulls(rows, pa.float32()),
    }


def random_graph(seed, names=None):
    """(nodes, edges, the names of the attributes), with columns and ids in a random order."""
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(40, 90))
    filled = attributes(rng, rows)
    columns = {}
    for name, cells in (filled | others(rng, rows)).items():
        if names is None or name in names:
            cells = cells.take(pa.array(np.arange(rows), mask=rng.random(rows) < 0.25))
            columns[name] = cells.cast(pa.string_view()) if name == "string_view" else cells
    ids = rng.permutation(rows) * [1, 2**55][seed % 2]
    columns["id"] = pa.array([f"{n:04}" for n in ids] if seed % 3 == 0 else ids)
    nodes = pa.table({name: columns[name] for name in rng.permutation(list(columns)).tolist()})
    ends = {end: nodes["id"].take(rng.integers(rows, size=99)) for end in ("source", "target")}
    return nodes, pa.table(ends), filled.keys() & columns.keys()


def check(nodes, result, filled):
    assert result.column_names == nodes.column_names
    for name in nodes.column_names:
        before, after = nodes[name].to_pylist(), result[name].to_pylist()
        if name in filled:
            assert None not in after, name
            first = next(v for v in before if v is not None and v != np.inf)
            fill = next(new for old, new in zip(before, after, strict=True) if old is None)
            assert fill == (pytest.approx(first) if name.endswith("int64") else first), name
            after = [None if old is None else new for old, new in zip(before, after, strict=True)]
        assert repr(after) == repr(before), name  # Tells -0.0 from 0.0, and 1 from 1.0.


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_typed_formats_keep_every_type(desk, monkeypatch, seed, suffix):
    for module in "attributes", "writing", "inputs":
        monkeypatch.setattr(f"distimpute.tables.{module}.block_rows", lambda _: 17 + seed)
    nodes, edges, filled = random_graph(seed)
    path = desk.folder / f"nodes.{suffix}"
    if suffix == "parquet":
        pq.write_table(nodes, path, row_group_size=25)
        read = pq.read_table
    else:
        with pa.ipc.new_file(path, nodes.schema) as writer:
            writer.write_table(nodes, 25)
        read = lambda path: pa.ipc.open_file(path).read_all()  # noqa: E731
    store = desk.ingest(path, edges)
    assert set(tables.describe(store)["inputs"]) == filled
    result = read(desk.write(store, f"filled.{suffix}"))
    assert result.schema == read(path).schema
    check(nodes, result, filled)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "jsonl", "json", "xlsx"])
def test_other_formats_keep_every_value_there_and_back(desk, seed, suffix):
    names = {"int64", "uint32", "float64", "bool", "bit", "string", "text", "list"}
    nodes, edges, filled = random_graph(seed, names)
    nodes = desk.table(desk.ingest(nodes, edges))
    store = desk.ingest(nodes, edges)
    back = desk.ingest(desk.write(store, f"filled.{suffix}"), edges)
    assert (back.columns, back.fingerprint) == (store.columns, store.fingerprint)
    result = desk.table(back)
    for name in *filled, "text":
        assert repr(result[name].to_pylist()) == repr(nodes[name].to_pylist()), name
    assert [*map(str, result["id"].to_pylist())] == [*map(str, nodes["id"].to_pylist())]


@pytest.mark.parametrize("seed", range(6))
def test_text_cells_are_written_as_they_were_typed(desk, seed):
    rng = np.random.default_rng(seed)
    manners = ["{:.3f}", "{:+.1f}", "{:.2e}", " {:.0f} ", "{:,.2f}", "{:.1f}%", "{:08.2f}"]
    cells = {
        manner: [manner.format(x) if rng.random() < 0.7 else "" for x in rng.normal(0, 2000, 50)]
        for manner in manners
    }
    frame = pd.DataFrame({"id": [f"{n:03}" for n in rng.permutation(50)], **cells})
    store = desk.ingest(frame.to_csv(index=False))
    assert {column.kind for column in store.columns} == {Kind.NUMERIC}
    result = pd.read_csv(desk.write(store, "filled.csv"), dtype=str)
    assert result.notna().all(axis=None)
    assert result.mask(frame == "", "").equals(frame)
