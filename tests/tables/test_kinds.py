"""What each column is taken for, and what is put in its gaps."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from distimpute import tables
from distimpute.columns import Fill, Kind
from distimpute.errors import UserError
from tests.tables.helpers import observed


def kinds(store):
    return {column.title: (column.kind.value, column.whole) for column in store.columns}


def test_kinds_in_text(desk):
    frame = pd.DataFrame({"id": range(50), "unique": np.arange(50) * 3, "real": 2.0})
    frame = frame.assign(bit=frame["id"] % 2, flag=frame["id"] > 9, zip=["01001", "94110"] * 25)
    frame = frame.assign(day="2024-05-01", name="n" + frame["id"].astype(str), none=None)
    store = desk.ingest(frame.to_csv(index=False))
    assert kinds(store) == {
        "unique": ("numeric", True),
        "real": ("numeric", False),
        "bit": ("binary", False),
        "flag": ("binary", False),
        "zip": ("categorical", False),
    }
    facts = tables.describe(store)
    assert facts["passed_through"] == {"day": "dates", "name": "free text or ids"}
    assert facts["empty_columns"] == ["none"]


def test_options_override_kinds(desk):
    text = "id,code,bit,zip,y,skip\n1,5,0,01,b,1\n2,7,1,02,,\n3,,,,a,2\n"
    options = {"categorical": ["code"], "numeric": ["bit", "zip"], "ignore": ["SKIP"]}
    store = desk.ingest(text, label="y", **options)
    assert observed(store) == {"bit": [0, 1, None], "zip": [1, 2, None], "code": ["5", "7", None]}
    assert store.columns[0].kind is Kind.NUMERIC
    assert store.labels[store.node_of_row].tolist() == [1, -1, 0]
    assert desk.table(store).to_pylist()[1:] == [
        {"id": 2, "code": 7, "bit": 1, "zip": 2, "y": None, "skip": None},
        {"id": 3, "code": 5, "bit": 0, "zip": 1, "y": "a", "skip": 2},
    ]


def test_an_empty_column_stays_in_its_place(desk):
    nodes = {"id": [1, 2], "a": [1.5, None], "b": [np.nan, None], "c": [None, 7.5]}
    result = desk.table(desk.ingest(nodes))
    assert repr(result.to_pydict()) == repr(nodes | {"a": [1.5, 1.5], "c": [7.5, 7.5]})


def test_zero_is_observed_and_infinity_is_kept_from_the_model(desk):
    store = desk.ingest("id,x\n1,2.5\n2,0\n3,-inf\n4,\n")
    assert observed(store) == {"x": [2.5, 0, None, None]}
    assert desk.text(store) == "id,x\n1,2.5\n2,0\n3,-inf\n4,2.5\n"


def test_integers_past_the_reach_of_floats_stay_inside_their_range(desk):
    for first, other in (2**53 + 1, 2**53 + 9), (2**63 - 1, 2**62):
        store = desk.ingest({"id": [1, 2, 3], "n": [first, None, other]})
        assert desk.table(store)["n"].to_pylist() == [first, first, other]


def test_gaps_inside_a_vector(desk):
    store = desk.ingest({"id": [1, 2, 3, 4], "v": [[1.5, 2.5], [None, 4.5], [], [5.5, np.nan]]})
    assert observed(store) == {"v[0]": [1.5, None, None, 5.5], "v[1]": [2.5, 4.5, None, None]}
    assert desk.table(store)["v"].to_pylist() == [[1.5, 2.5], [1.5, 4.5], [1.5, 2.5], [5.5, 2.5]]


def test_categories_that_occur_once_and_in_thousands(desk, monkeypatch):
    words = [f"c{i % 3000}" for i in range(9000)] + ["once", None]
    nodes = {"id": range(len(words)), "c": words, "x": np.ones(len(words))}
    assert observed(desk.ingest(nodes))["c"] == words
    monkeypatch.setattr("distimpute.tables.kinds.MOST_CATEGORIES", 3000)
    assert "over 3,000" in tables.describe(desk.ingest(nodes))["passed_through"]["c"]
    with pytest.raises(UserError, match="cannot be categorical: it holds over 3,000"):
        desk.ingest(nodes, categorical=["c"])


def test_probabilities_reach_pandas_as_float32(desk):
    frame = pd.DataFrame({"id": [1, 2, 3], "w": pd.array([1, None, 0], "Int8")})
    frame = frame.assign(b=frame["w"].astype("boolean"), n=frame["w"] * 5)
    frame.to_parquet(path := desk.folder / "nodes.parquet")
    result = pd.read_parquet(desk.write(desk.ingest(path), "filled.parquet", probabilities=True))
    assert result["w"].tolist() == result["b"].tolist() == [1, 0.75, 0]
    assert result.dtypes.astype(str).tolist() == ["int64", "float32", "float32", "Int8"]


def test_the_companions_speak_only_of_filled_cells(desk):
    store = desk.ingest("id,c,x,b,note\n1,u,1.5,0,\n2,,,,\n3,v,inf,1,\n")
    ones = np.ones((3, 1))
    fill = Fill(0, 2 * ones, 0.25 * ones, ones.astype(np.int32), ones, 3 * ones, 0.5 * ones)
    output, mask = desk.folder / "filled.csv", desk.folder / "mask.csv"
    assert tables.write_filled(store, [fill], output, mask_output=mask)["filled_cells"] == 3
    assert output.read_text() == "id,c,x,b,note\n1,u,1.5,0,\n2,v,2,0,\n3,v,inf,1,\n"
    assert (
        mask.read_text() == "id,c,x,b\n1,false,false,false\n2,true,true,true\n3,false,false,false\n"
    )
    assert (desk.folder / "filled.intervals.csv").read_text() == (
        "id,c.probability,x.low,x.high,b.probability\n1,,,,\n2,0.5,1,3,0.75\n3,,,,\n"
    )


TRAINED = "id,x,n,c,code,b\n1,1.5,3,u,07,true\n2,2.5,4,v,10,false\n3,3.5,5,u,10,true\n"


@pytest.fixture(params=["ingest", "recode"])
def later(request, desk):
    """Reads a table as the run of TRAINED would, by either way; returns it and that run."""
    trained = desk.ingest(TRAINED)

    def read(nodes):
        if request.param == "ingest":
            return desk.ingest(nodes, like=trained), trained
        return tables.recode(desk.ingest(nodes), trained, desk.folder / "recoded"), trained

    return read


def test_later_columns_are_found_by_name_and_new_categories_are_kept(desk, later):
    store, trained = later("b,extra,code,c,n,x,id\n,1,10,new,,2,8\nfalse,,,,9,,9\n")
    assert store.columns == trained.columns
    assert (observed(store)["c"], observed(store)["code"]) == ([None, None], ["10", None])
    assert desk.text(store, like=trained) == (
        "b,extra,code,c,n,x,id\ntrue,1,10,new,3,2,8\nfalse,,07,u,9,1.5,9\n"
    )


@pytest.mark.parametrize("type", [pa.null(), pa.float64(), pa.string()])
def test_a_single_later_row_whose_gaps_have_any_type(desk, later, type):
    gaps = {name: pa.nulls(1, type) for name in ("x", "c", "code", "b")}
    store, trained = later({"id": [8], "n": [4], **gaps})
    row = desk.table(store, like=trained).to_pylist()[0]
    as_text = {"x": "1.5", "b": "true"} if type == pa.string() else {}
    assert row == {"id": 8, "n": 4, "x": 1.5, "c": "u", "code": "07", "b": True} | as_text


def test_later_tables_that_do_not_fit_are_refused(later):
    with pytest.raises(UserError, match=r"lacks columns that the run was trained on: 'n'"):
        later("id,x,c,code,b\n1,1.5,u,07,true\n")
    with pytest.raises(UserError, match=r"column 'n' of nodes.csv holds numbers, but row 1"):
        later("id,x,n,c,code,b\n1,1.5,many,u,07,true\n")


def test_recoding_keeps_the_graph(desk):
    trained = desk.ingest(TRAINED)
    edges = "a,b,w\n1,2,0.5\n2,3,2\n"
    store = desk.ingest(TRAINED.replace(",v,", ",w,"), edges, edge_weight="w")
    assert tables.recode(trained, trained, desk.folder / "unused") is trained
    recoded = tables.recode(store, trained, desk.folder / "recoded")
    assert (recoded.columns, recoded.graph_fingerprint) == (
        trained.columns,
        store.graph_fingerprint,
    )
