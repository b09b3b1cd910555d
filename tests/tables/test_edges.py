"""Edge lists as other tools write them, and how their ends find their nodes."""

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest

from distimpute import tables
from distimpute.errors import UserError
from distimpute.tables import numbering
from tests.tables.helpers import edges_of, observed

NODES = "id,x\n1,0.5\n2,\n3,1.5\n4,\n"
PAIRS = {(0, 1), (1, 2)}


@pytest.mark.parametrize(
    "text",
    [
        "# Directed graph: a.txt\n# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n",
        "1 2\n2 3\n",
        "% sym unweighted\n% 2 3 3\n 1   2 \n 2\t3\n",
        "1,2\n2,3",
        "Id,Source,Target,Type,Label,Weight\n0,1,2,Undirected,,1.0\n1,2,3,Undirected,,1.0\n",
        ":TYPE,:START_ID(Person),:END_ID(Person)\nKNOWS,1,2\nKNOWS,2,3\n",
        '"_type","_start","_end"\n"KNOWS","1","2"\n"KNOWS","2","3"\n',
        "when,TARGET,SOURCE\n2020,2,1\n2021,3,2\n",
        ",a,b\n0,1,2\n1,2,3\n",
        ",0,1\n0,1,2\n1,2,3\n",
        "a,b\n1.0,2.0\n2.0,3.0\n",
        "a,b\n1,2\n2,1\n2,3\n2,3\n3,3\n",
        "a,b\n1,2\n\\N,4\n4,\n2,3\n",
    ],
)
def test_edge_lists_of_other_tools(desk, text):
    store = desk.ingest(NODES, text)
    assert (store.nodes, edges_of(store)) == (4, PAIRS)


@pytest.mark.parametrize("write", [nx.write_edgelist, nx.write_weighted_edgelist])
def test_networkx_files(desk, write):
    graph = nx.Graph([(1, 2, {"note": "a, b", "weight": 0.5}), (2, 3, {"weight": np.float64(2)})])
    write(graph, path := desk.folder / "graph.edgelist")
    assert edges_of(desk.ingest(NODES, path)) == PAIRS
    weight = "weight" if write is nx.write_edgelist else "3"
    assert edges_of(desk.ingest(NODES, path, edge_weight=weight)) == {(0, 1): 0.5, (1, 2): 2}


def test_neo4j_nodes(desk):
    store = desk.ingest("age:int,person:ID(Person),:LABEL\n30,a,P\n,b,P\n", "a b\n")
    assert (store.notes["id"], edges_of(store)) == ("person:ID(Person)", {(0, 1)})


@pytest.mark.parametrize("header", ["", "one,other\n"])
def test_a_first_edge_between_words_is_not_a_header(desk, header):
    store = desk.ingest("name,x\nann,1.5\nbo,\ncy,2\n", f"{header}ann,bo\nbo,cy\n")
    assert (store.nodes, edges_of(store)) == (3, PAIRS)


@pytest.mark.parametrize(
    "ids, ends",
    [
        (["007", "008", "009"], [7, 8, 9]),
        ([7, 8, 9], ["007", "8.0", " 9"]),
        ([7.0, 8.0, 9.0], ["7", "8", "9"]),
        (["7", "x", "9.0"], ["7.0", "x", "9"]),
        (["007", "7", "07"], ["007", "7", "07"]),
        (["NA", "null", "ZA"], ["NA", "null", "ZA"]),
        ([2**63 - 1, 2**63 - 2, -(2**63) + 1], [str(2**63 - 1), str(2**63 - 2), str(-(2**63) + 1)]),
        (pa.array([2**64 - 1, 2**64 - 2, 1], pa.uint64()), [str(2**64 - 1), str(2**64 - 2), "1"]),
        ([b"\xff\x01", b"\xff\x02", b"a"], [b"\xff\x01", b"\xff\x02", b"a"]),
    ],
)
def test_ids_match_between_files_and_are_not_changed(desk, ids, ends):
    nodes = pa.table({"id": ids, "x": [1.5, None, 2.5]})
    store = desk.ingest(nodes, {"source": ends[:2], "target": ends[1:]})
    assert (store.nodes, edges_of(store)) == (3, PAIRS)
    assert desk.table(store)["id"].equals(nodes["id"])


def test_ids_in_text_keep_their_zeros_and_bits(desk):
    for ids, kept in (["01", "2"], ["01", "2"]), ([2**62 + 1, 3], [2**62 + 1, 3]):
        store = desk.ingest("id,x\n{},1.5\n{},\n".format(*ids))
        assert desk.table(store)["id"].to_pylist() == kept


def test_nodes_that_only_the_edges_name(desk, monkeypatch):
    monkeypatch.setattr(numbering, "BLOCK_EDGES", 2)
    store = desk.ingest(NODES, "a,b\n1,2\n2,3\n09,3\n9,x\n\\N,77\n4,x\n3,4\n")
    facts = tables.describe(store)
    assert (facts["unlisted_nodes"], facts["skipped_edges"]) == (2, 1)
    assert edges_of(store) == {*PAIRS, (2, 4), (4, 5), (3, 5), (2, 3)}
    assert desk.text(store).endswith("\n4,0.5\n")
    assert desk.text(store, add_nodes=True).endswith("\n4,0.5\n09,0.5\nx,0.5\n")
    assert desk.table(store, add_nodes=True)["id"].to_pylist() == ["1", "2", "3", "4", "09", "x"]


def test_ids_may_start_again_in_each_graph(desk):
    nodes = "graph,id,x\na,0,1.5\na,1,\nb,0,2.5\nb,1,\n"
    store = desk.ingest(nodes, "graph,u,v\na,0,1\nb,0,1\nb,1,2\n", graph_id="graph")
    assert edges_of(store) == {(0, 1), (2, 3), (3, 4)}
    assert store.graph_starts.tolist() == [0, 2, 5]
    assert desk.text(store, add_nodes=True).endswith("b,1,1.5\nb,2,1.5\n")


def test_weights_only_when_asked_and_zero_is_no_edge(desk):
    text = "a;b;w\n1;2;0,5\n2;1;1,5\n2;3;0\n"
    assert edges_of(desk.ingest(NODES, text)) == PAIRS
    assert edges_of(desk.ingest(NODES, text, edge_weight="W")) == {(0, 1): 1.5}


@pytest.mark.parametrize("weight", ["-1", "", "inf"])
def test_a_bad_weight_is_named_by_its_row(desk, weight):
    with pytest.raises(UserError, match=r"row 2 of edges.csv has (no|the) weight"):
        desk.ingest(NODES, f"a,b,w\n1,2,1\n2,3,{weight}\n", edge_weight="w")


@pytest.mark.parametrize("text", ["", "source,target\n", "# nothing\n"])
def test_no_edges_at_all(desk, notices, text):
    assert desk.ingest(NODES, text).edges == 0
    assert any("has no edges" in notice for notice in notices)


def test_rows_without_ids_are_named_by_position(desk):
    nodes, edges = "x,y\n0.5,1.5\n,\n2.5,\n", "a,b\n0,1\n1,2\n"
    with pytest.raises(UserError, match="pass --id index"):
        desk.ingest(nodes, edges)
    store = desk.ingest(nodes, edges, id="index")
    assert edges_of(store) == PAIRS
    assert desk.text(store) == "x,y\n0.5,1.5\n0.5,1.5\n2.5,1.5\n"
    assert desk.table(desk.ingest(nodes, edges, like=store)).column_names == ["x", "y"]


@pytest.mark.parametrize("nodes", ["x\n\n1.5\n\n2.5\n", ",\n1.5,1.5\n,\n2.5,2.5\n"])
def test_rows_of_gaps_keep_their_positions(desk, nodes):
    assert observed(desk.ingest(nodes, id="index")).popitem()[1] == [None, 1.5, None, 2.5]
