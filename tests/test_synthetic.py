import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from distimpute.errors import UserError
from distimpute.synthetic import generate, structure


def generated(folder, **options):
    generate(folder, **options)
    return [pd.read_parquet(folder / f"{name}.parquet") for name in ("nodes", "edges", "truth")]


@pytest.mark.parametrize(("nodes", "edges"), [(1, 0), (10, 22), (300, 20_000), (5000, 50_000)])
def test_edges_are_distinct_and_as_many_as_asked(tmp_path, monkeypatch, nodes, edges):
    monkeypatch.setattr(structure, "BLOCK_EDGES", 4096)
    _, pairs, _ = generated(tmp_path, nodes=nodes, edges=edges, columns=1)
    distinct = {frozenset(pair) for pair in pairs.to_numpy().tolist()}
    assert len(pairs) == len(distinct) == edges
    assert all(len(pair) == 2 for pair in distinct)


def test_nodes_are_the_truth_with_gaps(tmp_path):
    nodes, _, truth = generated(tmp_path, nodes=4000, mixed=True, missing=0.3, incomplete=0.2)
    gaps = nodes.drop(columns="id").isna()
    assert not truth.isna().any(axis=None)
    assert ((nodes == truth) | nodes.isna()).all(axis=None)
    assert gaps.all(axis=1).mean() == pytest.approx(0.3, abs=0.03)
    assert gaps[~gaps.all(axis=1)].mean(axis=None) == pytest.approx(0.2, abs=0.02)
    assert {dtype.kind for dtype in truth.dtypes} == set("fibO")


def test_a_seed_repeats_its_graph(tmp_path):
    first, again, other = (
        generated(tmp_path / name, nodes=200, seed=seed)
        for name, seed in [("a", 1), ("b", 1), ("c", 2)]
    )
    assert all(a.equals(b) for a, b in zip(first, again, strict=True))
    assert not first[2].equals(other[2])


def test_diffusion_has_a_fifth_to_two_fifths_less_error_than_the_mean(tmp_path):
    nodes, edges, truth = generated(tmp_path)
    seen, true = (table.set_index("id").sort_index().to_numpy() for table in (nodes, truth))
    gaps, centre = np.isnan(seen), np.nanmean(seen, axis=0)
    adjacency = sp.coo_array((np.ones(len(edges)), edges.to_numpy().T), (len(seen),) * 2)
    adjacency = (adjacency + adjacency.T).tocsr()
    degrees = adjacency.sum(axis=1)
    filled = np.where(gaps, 0, seen - centre)
    for _ in range(20):
        filled = np.where(gaps, adjacency @ filled / degrees.clip(1)[:, None], filled)
    error, naive = ((((fill + centre - true) * gaps) ** 2).sum(axis=0) for fill in (filled, 0))
    assert 0.6 < np.sqrt(error / naive).mean() < 0.8
    assert degrees.max() > 5 * degrees.mean()


def test_no_edge_joins_two_graphs_of_a_collection(tmp_path):
    nodes, edges, _ = generated(tmp_path, nodes=2000, graphs=100)
    graph = nodes.set_index("id")["graph"]
    assert graph.nunique() == 100
    assert (graph[edges["source"]].to_numpy() == graph[edges["target"]].to_numpy()).all()


@pytest.mark.parametrize("options", [{"nodes": 10, "edges": 40}, {"missing": 1}, {"graphs": 0}])
def test_impossible_requests_leave_no_file(tmp_path, options):
    with pytest.raises(UserError):
        generate(tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_only_an_earlier_graph_of_ours_is_overwritten(tmp_path):
    generate(tmp_path / "ours", nodes=50)
    assert len(generated(tmp_path / "ours", nodes=60)[0]) == 60
    (tmp_path / "nodes.parquet").write_text("precious")
    with pytest.raises(UserError, match="not empty"):
        generate(tmp_path, nodes=50)
    assert (tmp_path / "nodes.parquet").read_text() == "precious"
