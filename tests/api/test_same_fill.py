"""Every container and every file format gives the fill that the command line gives on Parquet."""

import copy
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import torch
from pandas.testing import assert_frame_equal
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data

from distimpute import impute

MODEL = {"model": "propagation"}
NUMBERS = ["x", "y", "word"]


@pytest.fixture
def command(cli):
    """Runs `distimpute impute` on Parquet files of these frames."""

    def run(nodes, edges, *options):
        nodes.reset_index(names="id").to_parquet("in.parquet")
        edges.to_parquet("edges.parquet")
        files = "in.parquet", "edges.parquet", "-o", "out.parquet"
        assert cli("impute", *files, "--model", "propagation", *options).code == 0
        filled = pd.read_parquet("out.parquet").drop(columns="id")
        assert filled.notna().all(axis=None)
        assert filled["x"][nodes["x"].isna()].nunique() > 9  # The edges matter.
        return filled

    return run


def assert_same(result, expected):
    assert result[list(expected)].to_dict("list") == expected.to_dict("list")


def csv(sep):
    return (
        lambda frame, path: frame.to_csv(path, sep=sep, index=False),
        lambda path: pl.read_csv(path, separator=sep).to_pandas(),
    )


def write_excel(frame, path):
    """As text, because pandas rounds floats to 16 digits."""
    frame.astype(object).map(str).mask(frame.isna()).to_excel(path, index=False)


FORMATS = {
    "csv": csv(","),
    "tsv": csv("\t"),
    "csv.gz": csv(","),
    "tsv.gz": csv("\t"),
    "arrow": (pd.DataFrame.to_feather, pd.read_feather),
    "jsonl": (
        lambda frame, path: pl.from_pandas(frame).write_ndjson(path),
        lambda path: pl.read_ndjson(path).to_pandas(),
    ),
    "xlsx": (write_excel, lambda path: pd.read_excel(path, engine="openpyxl")),
}


@pytest.mark.parametrize("suffix", FORMATS)
def test_formats(cli, command, graph, suffix):
    write, read = FORMATS[suffix]
    write(graph.frame.reset_index(names="id"), f"nodes.{suffix}")
    write(graph.edges, f"edges.{suffix}")
    files = f"nodes.{suffix}", f"edges.{suffix}", "-o", f"filled.{suffix}"
    assert cli("impute", *files, "--model", "propagation").code == 0
    assert_same(read(f"filled.{suffix}"), command(graph.frame, graph.edges))


@pytest.mark.parametrize(
    "convert",
    [pd.DataFrame, pl.from_pandas, lambda frame: pl.from_pandas(frame).lazy(), pa.table],
    ids=["pandas", "polars", "lazy polars", "arrow"],
)
@pytest.mark.parametrize("has_ids", [True, False])
def test_frames(command, graph, convert, has_ids):
    frame = graph.frame.reset_index(names="id", drop=not has_ids)
    nodes = convert(frame.copy())
    result = impute(nodes, convert(graph.edges), **MODEL)
    assert type(result) is type(nodes)
    if isinstance(nodes, pl.LazyFrame):
        nodes, result = nodes.collect(), result.collect()
    assert pa.table(result).schema == pa.table(nodes).schema
    assert pa.table(nodes).to_pydict() == pa.table(frame).to_pydict()
    assert_same(pa.table(result).to_pandas(), command(graph.frame, graph.edges))


def adjacency(pairs):
    return scipy.sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), (90, 90))


EDGES = {
    "pairs": np.copy,
    "two rows": np.transpose,
    "list": lambda pairs: [tuple(pair) for pair in pairs.tolist()],
    "two lists": lambda pairs: pairs.T.tolist(),
    "both directions": lambda pairs: np.vstack([pairs, pairs[:, ::-1]]),
    "twice": lambda pairs: np.vstack([pairs, pairs]),
    "scipy": lambda pairs: adjacency(pairs).tocsr(),
    "dense": lambda pairs: adjacency(pairs).toarray(),
    "tensor": lambda pairs: torch.tensor(pairs.T),
    "networkx": lambda pairs: nx.Graph(pairs.tolist()),
}


@pytest.mark.parametrize("form", EDGES)
def test_numpy(command, graph, form):
    x = graph.frame[NUMBERS].to_numpy()
    x.flags.writeable = False
    expected = command(graph.frame[NUMBERS], graph.edges, "--probabilities")
    result = impute(x, EDGES[form](graph.pairs), **MODEL)
    np.testing.assert_array_equal(result, expected.to_numpy(), strict=True)
    assert 0 < result[np.isnan(x[:, 2]), 2].mean() < 1


def as_data(frame, pairs):
    return Data(torch.tensor(frame.to_numpy()), torch.tensor(pairs.T), y=torch.arange(len(frame)))


@pytest.mark.parametrize("form", ["edge_index", "EdgeIndex", "adj_t"])
def test_pyg(command, graph, form):
    frame = graph.frame[NUMBERS].astype(np.float32)
    data = as_data(frame, graph.pairs)
    if form == "EdgeIndex":
        data.edge_index = EdgeIndex(data.edge_index.contiguous())
    elif form == "adj_t":
        data.adj_t = torch.tensor(adjacency(graph.pairs).toarray()).to_sparse()
        del data.edge_index
    result = impute(data, **MODEL)
    np.testing.assert_array_equal(data.x, frame)
    assert (type(result), result.keys(), result.x.dtype) == (Data, data.keys(), torch.float32)
    np.testing.assert_array_equal(result.x, command(frame, graph.edges, "--probabilities"))


def test_pyg_lists_and_batches(command, graph):
    frames = [graph.frame[NUMBERS], graph.frame[NUMBERS][::-1]]
    graphs = [as_data(frames[0], graph.pairs), as_data(frames[1].copy(), 89 - graph.pairs[:99])]
    batch = Batch.from_data_list(graphs)
    nodes = pd.DataFrame(batch.x.numpy(), columns=NUMBERS).assign(graph=batch.batch)
    edges = pd.DataFrame(batch.edge_index.T, columns=["source", "target"])
    expected = command(nodes, edges, "--probabilities", "--graph-id", "graph")[NUMBERS]
    np.testing.assert_array_equal(torch.cat([data.x for data in impute(graphs, **MODEL)]), expected)
    np.testing.assert_array_equal(impute(batch, **MODEL).x, expected)
    assert graphs[0].x.isnan().any() and batch.x.isnan().any()


@pytest.mark.parametrize("kind", [nx.Graph, nx.MultiDiGraph])
def test_networkx(command, graph, kind):
    network = kind(name="towns")
    for row, values in enumerate(graph.frame.to_dict("records")):
        network.add_node(
            ("town", row), **{k: v for k, v in values.items() if row < 2 or not pd.isna(v)}
        )
    network.add_edges_from((("town", u), ("town", v)) for u, v in graph.pairs.tolist())
    before = pickle.dumps(copy.deepcopy(network).nodes(data=True))
    result = impute(network, **MODEL)
    assert pickle.dumps(copy.deepcopy(network).nodes(data=True)) == before
    assert (type(result), result.name, result.size()) == (kind, "towns", network.size())
    assert_same(pd.DataFrame(result.nodes.values()), command(graph.frame, graph.edges))


def test_weights_in_each_container(command, graph):
    frame, pairs = graph.frame[["x"]], np.unique(np.sort(graph.pairs), axis=0)
    weights = np.random.default_rng(1).random(len(pairs))
    edges = pd.DataFrame(pairs).add_prefix("end").assign(w=weights)
    expected = command(frame, edges, "--edge-weight", "w")
    assert not expected.equals(command(frame, edges))
    assert_frame_equal(impute(frame, edges, edge_weight="w", **MODEL), expected)
    matrix = scipy.sparse.coo_array((weights, tuple(pairs.T)), (90, 90))
    for given in matrix, list(edges.itertuples(index=False)):
        np.testing.assert_array_equal(
            impute(frame.to_numpy(), given, edge_weight=True, **MODEL), expected
        )
    data = as_data(frame, pairs).update({"w": torch.tensor(weights)})
    np.testing.assert_array_equal(impute(data, edge_weight="w", **MODEL).x, expected)
    network = nx.Graph()
    network.add_nodes_from(frame.to_dict("index").items())
    network.add_weighted_edges_from(edges.itertuples(index=False), "w")
    assert_same(pd.DataFrame(impute(network, edge_weight="w", **MODEL).nodes.values()), expected)
