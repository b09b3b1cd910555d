"""What is particular to a format, and tables in parts."""

import datetime
import json
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from python_calamine import CalamineWorkbook

from distimpute import tables
from distimpute.errors import UserError
from tests.tables.helpers import edges_of, observed


def test_excel_output_holds_no_formula_and_rounds_nothing(desk):
    nodes = {"id": [2**60 + 1, 2], "c": ["=1+1", None], "x": [0.1 + 0.2, None]}
    sheet = openpyxl.load_workbook(desk.write(desk.ingest(nodes), "filled.xlsx")).active
    assert [(cell.value, cell.data_type) for cell in sheet[2]] == [
        (str(2**60 + 1), "s"),
        ("=1+1", "s"),
        (0.30000000000000004, "n"),
    ]
    assert sheet["B3"].data_type == "s"


def test_a_workbook_with_a_cover_a_title_and_both_tables(desk):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheets = {
        "Edges": [["from", "to"], [1, 2]],
        "Nodes": [["Towns"], [], ["id", "x", "n"], [1, 1.5, "1,200.5"], [], [2, "n/a", 7]],
    }
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path := desk.folder / "graph.xlsx")
    store = desk.ingest(path, path)
    assert (observed(store), edges_of(store)) == ({"x": [1.5, None], "n": [1200.5, 7]}, {(0, 1)})
    with pytest.raises(UserError, match=r"(?s)no sheet 'towns'.*'Edges', 'Nodes'"):
        desk.ingest(path, path, sheet="towns")


@pytest.mark.parametrize("block", [1, 1 << 20])
def test_json_types_come_from_every_line(desk, monkeypatch, block):
    monkeypatch.setattr("distimpute.tables.jsonlines.BLOCK_CHARACTERS", block)
    rows = [
        {"id": 1, "x": 1, "n": 3, "day": "2024-05-01"},
        {"id": 2, "x": 2.5, "n": "n/a", "X": 7},
        {"id": 3, "n": 5, "big": 2**64 - 1},
    ]
    store = desk.ingest(desk.put("nodes.jsonl", "\n\n".join(map(json.dumps, rows))))
    lines = desk.write(store, "filled.jsonl").read_text().splitlines()
    common = {"day": None, "X": 7, "big": 2**64 - 1}
    assert [*map(json.loads, lines)] == [
        common | rows[0],
        common | rows[1] | {"n": 3},
        common | rows[2] | {"x": 1},
    ]


def test_broken_json_is_named_by_its_line(desk):
    with pytest.raises(UserError, match=r"line 2 of nodes.jsonl is not valid JSON"):
        desk.ingest(desk.put("nodes.jsonl", '{"id": 1, "x": 2}\n{"id": 2,\n'))


def test_the_suffix_chooses_the_separator(desk):
    store = desk.ingest("id;c\n1;a,b\n2;\n")
    assert desk.write(store, "filled.tsv").read_text() == "id\tc\n1\ta,b\n2\ta,b\n"
    assert desk.text(desk.ingest(desk.folder / "filled.tsv")) == 'id,c\n1,"a,b"\n2,"a,b"\n'


@pytest.mark.parametrize("pattern", ["parts", "parts/*.parquet", "par*/part-?.parquet"])
def test_parts_in_folders_and_globs(desk, pattern):
    desk.put("parts/part-0.parquet", pa.table({"id": [1], "x": [None]}))
    desk.put("parts/part-1.parquet", pa.table({"x": [2], "id": [2]}))
    desk.put("parts/part-2.parquet", pa.table({"id": [3], "x": [3.5]}))
    desk.put("parts/_SUCCESS", "")
    desk.put("edges/a.csv", "source,target\n1,2\n")
    desk.put("edges/b.csv", "source,target\n2,3\n")
    store = desk.ingest(desk.folder / pattern, desk.folder / "edges")
    assert (observed(store), edges_of(store)) == ({"x": [None, 2, 3.5]}, {(0, 1), (1, 2)})


def test_parts_of_different_tables_are_refused(desk):
    desk.put("parts/a.csv", "id,x\n1,2\n")
    desk.put("parts/b.csv", "id,y\n2,3\n")
    with pytest.raises(UserError, match=r"a.csv and b.csv of parts differ in the columns 'x', 'y'"):
        desk.ingest(desk.folder / "parts")


def test_columns_kept_in_folder_names_are_not_lost(desk):
    nodes = pa.table({"id": [1, 2, 3], "x": [1.5, 2.5, None], "year": [2023, 2024, None]})
    root = desk.folder / "nodes"
    pa.dataset.write_dataset(
        nodes, root, format="parquet", partitioning=["year"], partitioning_flavor="hive"
    )
    assert observed(desk.ingest(root)) == {"x": [1.5, 2.5, None], "year": [2023, 2024, None]}


def test_new_parts_replace_all_old_ones(desk, monkeypatch):
    store = desk.ingest("id,x\n1,1.5\n2,\n3,2.5\n")
    with monkeypatch.context() as small:
        small.setattr("distimpute.tables.outputs.PART_BYTES", 1)
        small.setattr("distimpute.tables.writing.block_rows", lambda _: 1)
        assert len(list(desk.write(store, "out/").glob("part-*"))) == 3
    folder = desk.write(store, "out/")
    assert {path.name for path in folder.iterdir()} == {
        "_SUCCESS",
        "_distimpute",
        "part-00000.parquet",
    }
    assert pq.read_table(folder).to_pydict() == {"id": [1, 2, 3], "x": [1.5, 1.5, 2.5]}


def test_a_fingerprint_is_of_content_and_options(desk):
    def of(name, text, **options):
        return tables.fingerprint(
            desk.put(name, text), pa.table({}), tables.TableOptions(**options)
        )

    first = of("a.csv", "id,x\n1,2\n")
    assert of("elsewhere/b.csv", "id,x\n1,2\n") == first
    assert of("a.csv", "id,x\n1,3\n") != first
    assert of("a.csv", "id,x\n1,2\n", null=["2"]) != first


def test_row_groups_with_their_own_dictionaries_make_one_arrow_file(desk, monkeypatch):
    monkeypatch.setattr("distimpute.tables.writing.block_rows", lambda _: 2)
    for part, words in enumerate([["a", None], ["b", "c"]]):
        coded = pa.array(words).dictionary_encode()
        desk.put(
            f"parts/{part}.parquet", pa.table({"id": [part, part + 2], "c": coded, "d": coded})
        )
    result = desk.table(desk.ingest(desk.folder / "parts", ignore=["d"]))
    assert (result["c"].to_pylist(), result["d"].to_pylist()) == ([*"aabc"], ["a", None, "b", "c"])


def dated_workbook(desk, days):
    book = openpyxl.Workbook()
    for row in ["id", "x", "day"], *([i, i / 2, day] for i, day in enumerate(days)):
        book.active.append(row)
    book.save(path := desk.folder / "nodes.xlsx")
    return path


DAY, MOMENT = datetime.datetime(2024, 5, 1), datetime.datetime(2024, 5, 2, 3, 4, 5, 250_000)


@pytest.mark.parametrize(
    "days",
    [
        [DAY, None, DAY, DAY],
        [DAY, None, MOMENT, DAY],
        [DAY, "unknown", DAY, None, MOMENT],
        ["n/a", DAY, "n/a", None, "n/a"],
        [datetime.time(8, 30), None, datetime.time(9), "-"],
    ],
)
def test_excel_dates_stay_dates_and_are_not_filled(desk, days):
    store = desk.ingest(dated_workbook(desk, days))
    assert tables.describe(store)["passed_through"] == {"day": "dates"}
    sheet = openpyxl.load_workbook(desk.write(store, "filled.xlsx")).active
    assert [cell.value for cell in sheet["C"][1:]] == days


def test_a_date_among_categories_is_one_of_them(desk):
    store = desk.ingest(dated_workbook(desk, ["SEPT7", DAY, "TP53", None, "TP53"]))
    assert observed(store)["day"] == ["SEPT7", "2024-05-01", "TP53", None, "TP53"]


def test_excel_output_keeps_what_xml_or_excel_would_alter(desk, monkeypatch):
    monkeypatch.setattr("distimpute.tables.texts.SLICE_CELLS", 1)
    monkeypatch.setattr("distimpute.tables.texts.LEAST_SLICE_ROWS", 2)
    columns = {
        "<&>": [" <a> & b ", "c\r\nd", "_x0041_"],
        "ratio": [float("inf"), float("nan"), 1e-300],
        "born": [datetime.date(1815, 12, 10), None, DAY.date()],
        "zoned": [DAY.replace(tzinfo=datetime.UTC), None, None],
        "nanos": pa.array([MOMENT, None, None], pa.timestamp("ns")),
        "wait": [datetime.timedelta(hours=30), None, None],
        "price": [Decimal("1.25"), None, None],
    }
    store = desk.ingest({"id": [1, 2, 3], "x": [True, False, None], **columns}, ignore=[*columns])
    book = CalamineWorkbook.from_path(desk.write(store, "filled.xlsx"))
    header, *rows = book.get_sheet_by_name("nodes", load_merged_cells=False).to_python()
    assert dict(zip(header, map(list, zip(*rows, strict=True)), strict=True)) == {
        "id": [1, 2, 3],
        "x": [True, False, True],
        "<&>": columns["<&>"],
        "ratio": ["inf", "", 1e-300],
        "born": ["1815-12-10", "", DAY.date()],
        "zoned": ["2024-05-01 00:00:00+00:00", "", ""],
        "nanos": [MOMENT, "", ""],
        "wait": [datetime.timedelta(hours=30), "", ""],
        "price": [1.25, "", ""],
    }


@pytest.mark.parametrize("cell", ["a\x07", "a" * 32_768], ids=["control", "long"])
def test_a_cell_that_excel_cannot_hold_is_refused(desk, cell):
    store = desk.ingest({"id": [1, 2], "x": [1.5, None], "c": [cell, "b"]}, ignore=["c"])
    with pytest.raises(UserError, match="Excel cannot hold the cell 'a"):
        desk.write(store, "filled.xlsx")


@pytest.mark.parametrize("suffix", ["jsonl", "json"])
def test_json_output_is_what_python_would_write(desk, monkeypatch, suffix):
    monkeypatch.setattr("distimpute.tables.writing.block_rows", lambda _: 2)
    rows = [
        {"id": 1, "x": 3.0, 'a"b': "K\u00f6ln\n", "r": -float("inf"), "ok": True, "v": {"k": [1]}},
        {"id": 2, "x": -0.0, 'a"b': None, "r": None, "ok": None, "v": None},
        {"id": 3, "x": 1e22, 'a"b': "inf", "r": 0.1, "ok": False, "v": {"k": []}},
    ]
    nodes = pa.Table.from_pylist([rows[0], rows[1] | {"r": float("nan")}, rows[2]])
    store = desk.ingest(nodes, ignore=['a"b', "r", "ok"])
    lines = [json.dumps(row, ensure_ascii=False) for row in rows]
    expected = "\n".join(lines) if suffix == "jsonl" else "[\n" + ",\n".join(lines) + "\n]"
    assert desk.write(store, f"filled.{suffix}").read_text() == expected + "\n"
