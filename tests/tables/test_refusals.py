"""Bad input gets a message with its place, cause and cure, and leaves nothing behind."""

import zipfile

import pyarrow as pa
import pytest

from distimpute import tables
from distimpute.errors import UserError
from distimpute.tables import rows
from tests.tables.helpers import first_values

NODES = "id,age,town\n1,30,Ulm\n2,,Ulm\n3,41,Bonn\n"
EDGES = "source,target\n1,2\n2,3\n"


@pytest.mark.parametrize(
    "nodes, edges, options, message",
    [
        (NODES, EDGES, {"id": "key"}, r"nodes.csv has no column 'key', which --id.*'id', 'age'"),
        (NODES, EDGES, {"ignore": ["agee"]}, r"'agee', which --ignore.*Did you mean 'age'"),
        (NODES, EDGES, {"edge_source": "x"}, r"edges.csv has no column 'x', which --edge-source"),
        (NODES, EDGES, {"numeric": ["town"]}, r"'town' of nodes.csv.*row 1 has 'Ulm'"),
        (NODES, EDGES, {"numeric": ["age"], "categorical": ["age"]}, r"named by both"),
        (NODES, EDGES, {"graph_id": "age"}, r"row 2 of nodes.csv has nothing in column 'age'"),
        (NODES, EDGES, {"encoding": "utf-9"}, r"--encoding utf-9 is not"),
        (NODES + "2,5,Ulm\n", EDGES, {}, r"duplicate ids: '2' is in rows 2 and 4"),
        (NODES + ",5,Ulm\n", EDGES, {}, r"row 4 has no id in column 'id' of nodes.csv"),
        (NODES, "a,b\n1,7\n8,9\n", {}, r"edges.csv names 4 nodes, but only 1 of them.*--id"),
        (NODES, "a,b\n7,8\n", {"id": "id"}, r"none of them are in column 'id'"),
        (NODES, "1 2 3 " * 5 + "\n" + "2 3 1 " * 5, {}, r"15 columns of numbers.*transposed"),
        (NODES, "a\n1\n2\n", {}, r"edges.csv needs two columns"),
        (NODES, "line,a,b\nx,1,2\ny,2,3\n", {}, r"pass --edge-source a --edge-target b"),
        (
            "id,key,x\n1,2,5\n2,3,\n3,4,5\n",
            "a,b\n2,3\n3,4\n",
            {},
            r"has all of them: pass --id key",
        ),
        ("town,key,x\nUlm,1,5\nUlm,2,\nBonn,3,5\n", EDGES, {}, r"duplicate ids.*pass --id key"),
        (",key,x\n0,2,5\n1,0,\n2,1,5\n", "a,b\n0,1\n1,2\n", {}, r"equally well.*--id key"),
        ("id,x,y\n1,,NA\n2,,\n", EDGES, {}, r"nodes.csv has no observed value"),
        ("id,x\n", EDGES, {}, r"nodes.csv has no rows"),
        ("", EDGES, {}, r"nodes.csv has no rows"),
        ("id,x,x\n1,2,3\n", EDGES, {}, r"more than one column named 'x'"),
    ],
)
def test_bad_tables(desk, nodes, edges, options, message):
    with pytest.raises(UserError, match=f"(?s){message}"):
        desk.ingest(nodes, edges, **options)
    assert sorted(path.name for path in desk.folder.iterdir()) == ["edges.csv", "nodes.csv"]


def test_an_id_that_is_given_may_fit_few_edges(desk, notices):
    assert desk.ingest(NODES, "a,b\n1,7\n8,9\n", id="id").nodes == 6
    assert any("only 1 of them" in notice for notice in notices)


@pytest.mark.parametrize("name", ["absent.csv", "absent/*.parquet"])
def test_a_missing_file(desk, name):
    with pytest.raises(UserError, match=r"absent.* does not exist"):
        desk.ingest(NODES, desk.folder / name)


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "jsonl", "xlsx", "csv.gz"])
def test_a_file_that_is_not_what_its_name_says(desk, suffix):
    with pytest.raises(UserError, match=f"nodes.{suffix}"):
        desk.ingest(desk.put(f"nodes.{suffix}", NODES))


def test_an_archive_is_not_taken_for_text(desk):
    with zipfile.ZipFile(path := desk.folder / "nodes.zip", "w") as archive:
        archive.writestr("nodes.csv", NODES)
    with pytest.raises(UserError, match="zip archive: unpack it"):
        desk.ingest(path)


def test_too_many_columns(desk, monkeypatch):
    monkeypatch.setattr(rows, "MOST_COLUMNS", 2)
    with pytest.raises(UserError, match="has 3 columns, and the most is 2"):
        desk.ingest(NODES)


def test_outputs_that_would_do_harm_or_cannot_be_written(desk):
    inputs = [desk.put("nodes.csv", NODES), desk.put("parts/a.csv", EDGES).parent]
    (desk.folder / "link.csv").symlink_to(inputs[0])
    desk.put("theirs/notes.txt", "")
    desk.put("folder.csv/notes.txt", "")
    refused = {
        "nodes.csv": "among the inputs",
        "parts/../nodes.csv": "among the inputs",
        "link.csv": "among the inputs",
        "parts/filled.csv": "among the inputs",
        "parts/": "among the inputs",
        "theirs/": "not empty",
        "folder.csv": "is a folder",
        "nodes.csv.d/../filled.docx": "in which format",
        "theirs/notes.txt/filled.csv": "not a writable folder",
    }
    for name, message in refused.items():
        with pytest.raises(UserError, match=message):
            tables.check_output(f"{desk.folder}/{name}", inputs)
    tables.check_output(desk.folder / "new" / "filled.csv", [*inputs, pa.table({})])


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx", "out.jsonl", "out/"])
def test_a_failure_leaves_the_earlier_output_whole(desk, monkeypatch, name):
    store = desk.ingest(NODES)
    desk.write(store, name)
    before = {path: path.read_bytes() for path in desk.folder.rglob("*") if path.is_file()}

    def failing():
        yield from first_values(store, 2, block=1)
        raise RuntimeError("the model failed")

    monkeypatch.setattr("distimpute.tables.writing.block_rows", lambda _: 1)
    with pytest.raises(RuntimeError, match="the model failed"):
        tables.write_filled(store, failing(), f"{desk.folder}/{name}")
    assert {path: path.read_bytes() for path in desk.folder.rglob("*") if path.is_file()} == before
