import gc
import json
import pickle
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from distimpute.columns import Column, HeldOut, Kind, Values
from distimpute.errors import UserError
from distimpute.store import Source, Store, adjacency, derive_store, write_store, writer
from distimpute.store.csr import edge_weights, neighbours


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a graph of hundreds of nodes take every path that one of millions does."""
    monkeypatch.setattr(writer, "PARTITION_BYTES", 8000)
    monkeypatch.setattr("distimpute.kernels.BLOCK_CELLS", 300)
    for name, size in [("RUN_EDGES", 400), ("MERGE_KEYS", 256), ("RELABEL_KEYS", 64)]:
        monkeypatch.setattr(adjacency, name, size)
    monkeypatch.setattr(adjacency, "SAMPLE_STRIDE", 8)


def random_source(seed=0, nodes=600, edges=3000, kinds=(3, 11, 2), weighted=False):
    rng = np.random.default_rng(seed)
    columns = [
        Column(f"{kind}{i}", kind, ("a", "b", "c") if kind is Kind.CATEGORICAL else ())
        for kind, count in zip(Kind, kinds, strict=True)
        for i in range(count)
    ]
    values = Values(
        rng.normal(size=(nodes, kinds[0])),
        rng.integers(0, 2, (nodes, kinds[1]), np.int8),
        rng.integers(0, 3, (nodes, kinds[2]), np.int32),
    ).without(rng.random((nodes, len(columns))) < 0.3)
    weights = rng.random(edges, np.float32) if weighted else None
    return Source(columns, nodes, [values], [(*rng.integers(0, nodes, (2, edges)), weights)])


def with_edges(source, sources, targets):
    return replace(source, edges=[(np.asarray(sources), np.asarray(targets), None)])


def assert_same(found, expected):
    for name, array in vars(expected).items():
        np.testing.assert_array_equal(getattr(found, name), array, strict=True)


def dense(store):
    matrix = np.zeros((store.nodes, store.nodes), np.float32)
    for node in range(store.nodes):
        row = neighbours(store.csr, node)
        assert (np.diff(row) > 0).all()
        matrix[node, row] = edge_weights(store.csr, node) if store.weighted else 1
    return matrix[np.ix_(store.node_of_row, store.node_of_row)]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("nodes", "edges"), [(600, 3000), (70, 9000), (600, 20), (1, 5)])
def test_edges_are_undirected_distinct_and_keep_their_largest_weight(
    tmp_path, nodes, edges, weighted
):
    source = random_source(1, nodes, edges, weighted=weighted)
    sources, targets, weights = source.edges[0]
    expected = np.zeros((nodes, nodes), np.float32)
    np.maximum.at(expected, (sources, targets), weights if weighted else 1)
    expected = np.maximum(expected, expected.T) * (1 - np.eye(nodes))

    store = write_store(tmp_path, source)

    np.testing.assert_array_equal(dense(store), expected)
    np.testing.assert_array_equal(store.degrees[store.node_of_row], (expected > 0).sum(axis=1))
    assert store.edges == np.count_nonzero(expected) // 2


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("kinds", [(3, 11, 2), (0, 8, 0), (1, 0, 0), (0, 0, 1), (0, 0, 0)])
def test_values_come_back_to_the_bit_in_any_order(tmp_path, kinds):
    source = replace(random_source(kinds=kinds), labels=np.arange(600))
    store = write_store(tmp_path, source)
    rows = np.random.default_rng(0).integers(0, 600, 900)

    assert len(store.partitions) > 2
    assert_same(store.values(store.node_of_row[rows]), source.values[0].take(rows))
    assert_same(store.values(rows[:0]), source.values[0].take(rows[:0]))
    np.testing.assert_array_equal(store.gap_counts, source.values[0].gaps().sum(axis=0))
    np.testing.assert_array_equal(store.labels[store.node_of_row], source.labels)
    assert store.columns == tuple(source.columns)
    with pytest.raises(IndexError):
        store.values(np.array([600]))


def test_nodes_beyond_the_values_have_none_and_a_graph_may_have_no_edges(tmp_path):
    source = random_source()
    listed = source.values[0].take(slice(400))
    store = write_store(tmp_path, replace(source, values=[listed], edges=[]))

    assert store.values(store.node_of_row[400:]).gaps().all()
    np.testing.assert_array_equal(store.gap_counts, listed.gaps().sum(axis=0) + 200)
    assert store.edges == 0
    assert not dense(store).any()


def test_the_fingerprint_follows_content_alone(tmp_path):
    source = random_source()
    sources, targets, _ = source.edges[0]
    store = write_store(tmp_path / "a", source)
    twice = with_edges(source, np.r_[targets, sources][::-1], np.r_[sources, targets][::-1])
    same = write_store(tmp_path / "b", replace(twice, notes={"from": "elsewhere"}))
    other_values = write_store(tmp_path / "c", replace(source, values=random_source(1).values))
    other_edges = write_store(tmp_path / "d", with_edges(source, sources[1:], targets[1:]))

    assert same.fingerprint == store.fingerprint
    assert len({store.fingerprint, other_values.fingerprint, other_edges.fingerprint}) == 3
    assert other_values.graph_fingerprint == store.graph_fingerprint
    assert other_edges.graph_fingerprint != store.graph_fingerprint


def test_renumbering_brings_communities_together_on_any_number_of_threads(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    members = rng.permutation(20_000).reshape(100, 200)
    ends = members[rng.integers(0, 100, 150_000), rng.integers(0, 200, (2, 150_000))]
    source = with_edges(random_source(nodes=20_000), *ends)
    monkeypatch.setattr("distimpute.store.renumber.GROUPS_PER_TASK", 50)
    orders = []
    for threads in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        orders.append(write_store(tmp_path / threads, source).node_of_row)

    np.testing.assert_array_equal(*orders)
    np.testing.assert_array_equal(np.sort(orders[0]), np.arange(20_000))
    assert (abs(orders[0][ends[0]] - orders[0][ends[1]]) < 200).mean() > 0.95


def test_graphs_of_a_collection_are_contiguous_and_small_ones_keep_their_order(tmp_path):
    rng = np.random.default_rng(0)
    ids = rng.permutation(np.repeat([7, 3, 90], [100, 460, 40]))
    ends = np.hstack([rng.choice(np.flatnonzero(ids == g), (2, 900)) for g in (3, 7, 90)])
    source = replace(with_edges(random_source(), *ends), graph_ids=ids)
    store = write_store(tmp_path / "a", source)

    assert store.graph_starts.tolist() == [0, 460, 560, 600]
    assert sorted(store.node_of_row[ids == 3]) == list(range(460))
    assert store.node_of_row[ids == 7].tolist() == list(range(460, 560))
    first, second = sorted([np.argmax(ids == 3), np.argmax(ids == 90)])
    with pytest.raises(UserError, match=f"rows {first + 1} and {second + 1} .* different graphs"):
        write_store(tmp_path / "b", with_edges(source, [first], [second]))


def test_a_hub_with_a_million_neighbours(tmp_path):
    leaves = np.arange(1, 1_000_001)
    source = random_source(nodes=1_000_001, kinds=(1, 0, 0))
    store = write_store(tmp_path, with_edges(source, leaves, leaves * 0))
    found = neighbours(store.csr, store.node_of_row[0])
    np.testing.assert_array_equal(found, np.sort(store.node_of_row[1:]))


def test_a_million_tiny_graphs(tmp_path):
    rows = np.arange(2_000_000)
    source = with_edges(random_source(nodes=len(rows), kinds=(1, 0, 0)), rows[::2], rows[1::2])
    store = write_store(tmp_path, replace(source, graph_ids=rows // 2))
    np.testing.assert_array_equal(store.graph_starts, np.arange(0, len(rows) + 1, 2))
    assert neighbours(store.csr, len(rows) - 1).tolist() == [len(rows) - 2]


def test_ten_thousand_flags_take_two_bits_each(tmp_path):
    source = random_source(nodes=400, kinds=(0, 10_000, 0))
    store = write_store(tmp_path, source)
    assert_same(store.values(store.node_of_row), source.values[0])
    assert store.size_bytes < 400 * 10_000 / 4 * 1.05


@pytest.mark.usefixtures("small_blocks")
def test_a_derived_store_holds_nothing_of_what_was_hidden(tmp_path):
    (tmp_path / "rows").write_bytes(b"original rows")
    source = replace(random_source(), labels=np.zeros(600), attachments={"rows": tmp_path / "rows"})
    store = write_store(tmp_path / "a", source)
    mask = np.random.default_rng(0).random((600, 16)) < 0.5
    validation = HeldOut(np.array([4, 9]), ~mask[[4, 9]])

    derived = derive_store(store, tmp_path / "b", lambda nodes: mask[nodes], validation)

    expected = store.values(np.arange(600)).without(mask)
    assert_same(derived.values(np.arange(600)), expected)
    assert_same(derived.validation, validation)
    np.testing.assert_array_equal(derived.gap_counts, expected.gaps().sum(axis=0))
    np.testing.assert_array_equal(dense(derived), dense(store))
    assert derived.labels is None
    assert store.attachment("rows").read_bytes() == b"original rows"
    assert not list((tmp_path / "b").rglob("*rows*"))
    with pytest.raises(UserError, match="attachment-rows was never written"):
        derived.attachment("rows")


def test_a_csr_outlives_its_store_and_a_store_pickles(tmp_path):
    store = write_store(tmp_path, with_edges(random_source(nodes=5), [0, 0], [3, 1]))
    csr = pickle.loads(pickle.dumps(store)).csr
    gc.collect()
    assert neighbours(csr, 0).tolist() == [1, 3]


def test_any_arrow_reader_opens_a_partition(tmp_path):
    write_store(tmp_path, with_edges(random_source(nodes=3), [2], [0]))
    table = pa.ipc.open_file(tmp_path / "data-1" / "edges-00000.arrow").read_all()
    assert table.to_pydict() == {"neighbours": [[2], [], [0]]}


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def test_altered_files_are_named_on_first_use_and_all_of_them_by_verify(tmp_path):
    write_store(tmp_path, random_source()).verify()
    for name in ("edges-00000.arrow", "values-00000.arrow"):
        flip_a_byte(tmp_path / "data-1" / name)
    store = Store(tmp_path)

    with pytest.raises(UserError, match=r"edges-00000\.arrow does not match its checksum"):
        _ = store.csr
    with pytest.raises(UserError, match=r"values-00000\.arrow does not match its checksum"):
        store.values(np.arange(3))
    with pytest.raises(UserError, match=r"edges-00000.*values-00000"):
        store.verify()


def test_truncated_and_missing_files_are_named_on_opening(tmp_path):
    write_store(tmp_path, random_source())
    (tmp_path / "data-1" / "edges-00000.arrow").write_bytes(b"ARROW1")
    (tmp_path / "data-1" / "nodes.arrow").unlink()
    with pytest.raises(UserError, match=r"edges-00000.arrow has 6 bytes.*nodes.arrow is missing"):
        Store(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 2}, "format 2.*\nUpgrade"), ({"nodes": 9000}, "manifest.json does not match")],
)
def test_a_newer_or_altered_manifest_is_refused(tmp_path, change, message):
    write_store(tmp_path, random_source())
    path = tmp_path / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(UserError, match=message):
        Store(tmp_path)


def test_a_failed_write_leaves_the_earlier_store_or_nothing(tmp_path):
    broken = replace(random_source(1), attachments={"rows": tmp_path / "absent"})
    with pytest.raises(UserError):
        write_store(tmp_path / "store", broken)
    assert not list(tmp_path.iterdir())

    earlier = write_store(tmp_path / "store", random_source())
    with pytest.raises(UserError):
        write_store(tmp_path / "store", broken)
    Store(tmp_path / "store").verify()
    assert Store(tmp_path / "store").fingerprint == earlier.fingerprint

    assert write_store(tmp_path / "store", random_source(1)).fingerprint != earlier.fingerprint
    assert [path.name for path in (tmp_path / "store").glob("data-*")] == ["data-2"]


def test_a_killed_write_never_opens_and_can_be_repeated(tmp_path):
    write_store(tmp_path, random_source())
    (tmp_path / "manifest.json").unlink()
    with pytest.raises(UserError, match="never finished"):
        Store(tmp_path)
    write_store(tmp_path, random_source()).verify()


def test_a_folder_of_somebody_elses_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text("{}")
    with pytest.raises(UserError, match="not empty"):
        write_store(tmp_path, random_source())
    assert [path.name for path in tmp_path.iterdir()] == ["manifest.json"]
