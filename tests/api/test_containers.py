"""What is particular to a container."""

import subprocess
import sys
from decimal import Decimal

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from pandas.testing import assert_frame_equal
from torch_geometric.data import Data
from torch_geometric.transforms import Compose, ToUndirected

from distimpute import ImputeFeatures, UserError, impute

PATH = [(0, 1), (1, 2), (2, 3)]
DTYPES = [
    *[
        (dtype, 7, 9, 8)
        for dtype in ("Int8", "UInt64", "Float32", "float16", "int64[pyarrow]", object)
    ],
    *[(dtype, "a", "b", "a") for dtype in ("str", "string", "string[python]", "category", object)],
    *[(dtype, True, False, True) for dtype in ("boolean", "bool[pyarrow]", object)],
    ("Sparse[float]", 1.5, 3.0, 2.0),
    (pd.ArrowDtype(pa.large_string()), "a", "b", "a"),
    (pd.ArrowDtype(pa.list_(pa.float32())), [1.5, 0], [3, 3], [2, 1]),
    (pd.CategoricalDtype([9, 5, 7], ordered=True), 7, 9, 7),
    (
        pd.CategoricalDtype(pd.interval_range(0, 3)),
        pd.Interval(1, 2),
        pd.Interval(0, 1),
        pd.Interval(1, 2),
    ),
    (object, 1, "many", 1),
    (object, Decimal("1.50"), Decimal("3.00"), Decimal("2.00")),
    (object, (1.5, 0.0), (3.0, 3.0), (2.0, 1.0)),
]


@pytest.mark.parametrize("dtype, usual, other, fill", DTYPES)
def test_pandas_dtypes_are_kept(dtype, usual, other, fill):
    def frame(gap):
        return pd.DataFrame(
            {"id": range(4), "a": pd.Series([usual, gap, usual, other], dtype=dtype)}
        )

    given = frame(np.nan if dtype == "Sparse[float]" else None)
    result = impute(given, PATH, model="mean")
    if fill == 8:
        fill = pytest.approx(23 / 3, abs=0.01) if "loat" in str(dtype) else fill
        assert (result.dtypes.equals(given.dtypes), result["a"].tolist()) == (True, [7, fill, 7, 9])
    else:
        assert_frame_equal(result, frame(fill))
    assert pd.isna(given["a"][1])


def test_all_of_pandas_gaps_in_one_column_and_what_passes_through():
    frame = pd.DataFrame({"a": [1.5, pd.NA, None, np.nan, pd.NaT, 2.5]}, dtype=object)
    frame["when"] = pd.to_datetime(["2024-01-01", None] * 3, utc=True)
    frame["month"] = pd.period_range("2024-01", periods=6, freq="M")
    frame["thing"] = [object() for _ in range(6)]
    frame["complex"], frame["empty"] = 1j, None
    frame.attrs["source"] = "survey"
    result = impute(frame, PATH, model="mean")
    assert_frame_equal(
        result, frame.assign(a=pd.Series([1.5, 2.0, 2.0, 2.0, 2.0, 2.5], dtype=object))
    )
    assert result.attrs == frame.attrs


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([3, 2, 1, 0]),
        pd.Index([40, 10, 30, 20], name="key"),
        pd.Index(list("wxyz")),
        pd.MultiIndex.from_product([["a", "b"], [1, 2]]),
        pd.date_range("2024", periods=4),
    ],
)
def test_edges_name_the_index_and_labels_are_kept(index):
    labels = [0, 'say "a.b"', ("x", 1), "index"]
    frame = pd.DataFrame(np.tile([[1.5], [np.nan], [8.5], [np.nan]], 4), index, labels)
    edges = [(index[0], index[1]), (index[2], index[3])]
    result = impute(frame, edges, model="propagation", ignore=[0])
    assert result.index.equals(index) and list(result.columns) == labels
    assert result[0].isna().sum() == 2
    assert (result.iloc[1, 1:] < 5).all() and (result.iloc[3, 1:] > 5).all()


def test_row_numbers_are_not_taken_for_ids_when_a_column_fits_as_well():
    frame = pd.DataFrame({"x": [1.5, None, 8.5, None], "key": [3, 1, 2, 0]})
    with pytest.raises(UserError, match=r"id='index' or id='key'"):
        impute(frame, [(0, 1), (2, 3)])
    assert impute(frame, [(0, 1), (2, 3)], id="index", model="propagation")["x"][1] < 5


def test_a_first_column_of_ids_is_not_outvoted_by_row_numbers():
    frame = pd.DataFrame({"key": [3, 1, 2, 7], "x": [1.5, None, 8.5, None]})
    assert impute(frame, [(1, 2), (0, 3), (0, 7)], model="propagation")["x"][1] > 5
    with pytest.raises(UserError, match=r"id='index' or id='key'"):
        impute(frame, [(1, 2), (0, 3)])


def test_a_series_and_a_word_among_its_numbers():
    result = impute(pd.Series([1.5, "?", 2.5], name="a"), [], model="mean")
    assert (result.name, result.tolist()) == ("a", [1.5, 2.0, 2.5])


def test_polars_dtypes_are_kept():
    def frame(*row):
        schema = {
            "e": pl.Enum(["z", "a", "b"]),
            "c": pl.Categorical,
            "v": pl.Array(pl.Float32, 2),
            "n": pl.UInt8,
        }
        return pl.DataFrame(
            [("a", "u", [1, 2], 4), row, ("a", "u", [3, 4], 8)], schema, orient="row"
        )

    result = impute(frame(None, None, None, None), PATH[:2], model="mean")
    assert result.schema == frame(None, None, None, None).schema
    assert result.equals(frame("a", "u", [2, 3], 6))


def test_masked_integers_and_single_columns():
    masked = np.ma.masked_array([[2, 5], [99, 0], [4, 0]], [[0, 1], [1, 1], [0, 1]])
    assert impute(masked, PATH[:2], model="mean").tolist() == [[2, None], [3, None], [4, None]]
    assert impute(np.array([1, 0, 1]), [], model="mean").dtype == np.int64
    assert impute(np.array([1.5, np.nan], ">f8"), [], model="mean").tolist() == [1.5, 1.5]
    half = torch.tensor([1.5, torch.nan, 2.5], dtype=torch.bfloat16)
    assert impute(half, [], model="mean").equal(half.nan_to_num(2))


def test_what_no_observed_node_reaches_gets_the_prior_and_zero_is_a_value():
    x = np.array([[0.0], [np.nan], [90.0], [np.nan], [np.nan], [np.nan]])
    result = impute(x, [(0, 1), (3, 4)], model="propagation")
    assert result[0] == 0 and result[1] < 30
    np.testing.assert_allclose(result[3:], 45)


@pytest.mark.parametrize("scale", [1.7e308, 1e-300])
def test_values_near_the_limits_of_floats_beside_an_infinity(scale):
    x = np.array([scale, np.nan, scale / 2, np.inf, -scale / 2, 0])
    result = impute(x, [], model="mean")
    assert result[1] == pytest.approx(scale / 4, rel=1e-3, abs=0)
    assert np.delete(result, 1).tolist() == np.delete(x, 1).tolist()


@pytest.mark.parametrize(
    "nodes, edges, message",
    [
        (np.ones((3, 2)), PATH, "name node 3, and the attributes have 3 rows"),
        (np.ones((3, 2)), None, "no edges were given"),
        (np.ones((3, 2)), np.ones((5, 5)), r"edges have shape \(5, 5\)"),
        (np.array([["a"]]), [], "or a DataFrame for other types"),
        (np.full((3, 2), np.nan), [], "no observed value"),
        ({"a": [1]}, [], "cannot take nodes from a dict"),
        (Data(torch.ones(3, 2)), [], "Pass the graph alone"),
        (Data(), None, "has no `x`"),
        (pd.DataFrame([[1.5, 2]], columns=["a", "a"]), [], "more than one column named 'a'"),
    ],
)
def test_bad_arguments(nodes, edges, message):
    with pytest.raises(UserError, match=message):
        impute(nodes, edges)


def test_the_transform_never_reads_behind_its_mask():
    x = torch.tensor([[1.0, 5, 3], [2, 0, 4], [0, 7, 5], [4, 0, 6]])
    mask = torch.tensor([[0, 0, 1], [1, 0, 1], [0, 1, 1], [0, 0, 1]], dtype=torch.bool)
    transform = Compose([ToUndirected(), ImputeFeatures(mask, model="propagation")])
    given = Data(x.clone(), torch.tensor(PATH).T)
    result = transform(given).x
    assert given.x.equal(x) and result[~mask].equal(x[~mask])
    assert result.equal(transform(Data(x.masked_fill(mask, -1e9), given.edge_index)).x)
    assert 0 < result[1, 0] < 4 and not result[:, 2].any()


def test_importing_the_package_loads_nothing_heavy():
    code = "import distimpute, sys; sys.exit(bool({'torch', 'ray', 'numpy'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
def test_a_networkx_result_is_a_copy_that_networkx_can_change(kind):
    graph = kind([("a", "b", {"w": 1}), ("c", "a", {"w": 2}), ("a", "c", {"w": 3}), ("b", "b")])
    graph.add_nodes_from([("a", {"x": 1.5}), ("b", {"x": 2.5}), "alone"])
    before, expected = graph.copy(), graph.copy()
    expected.add_nodes_from(["c", "alone"], x=2.0)
    result = impute(graph, model="mean")
    assert list(result.edges(data=True)) == list(graph.edges(data=True))
    for each in result, expected:
        each.edges["a", "b"]["w"] = 9
        each.remove_edge("c", "a")
    assert nx.utils.graphs_equal(result, expected)
    assert not graph.is_directed() or result.pred == expected.pred
    assert nx.utils.graphs_equal(graph, before)


@pytest.mark.parametrize("nodes", [(2, 0, 3, 1), (10**15, -7, 3, 0), (2**70, 0, 3, 1), "dacb"])
def test_networkx_edges_join_the_right_rows(nodes):
    graph = nx.Graph()
    graph.add_nodes_from(
        (node, {"x": x}) for node, x in zip(nodes, [1.5, 9.5, None, None], strict=True)
    )
    graph.add_edges_from([(nodes[0], nodes[3]), (nodes[2], nodes[1])])
    result = impute(graph, model="propagation")
    assert result.nodes[nodes[3]]["x"] < 5.5 < result.nodes[nodes[2]]["x"]
