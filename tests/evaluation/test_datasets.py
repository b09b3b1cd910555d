from pathlib import Path

import pytest

from distimpute.errors import UserError
from distimpute.evaluation.comparison import compare
from distimpute.evaluation.datasets import load_dataset
from distimpute.evaluation.masks import Masking
from tests.graphs import config

TINY = {
    "A": "1, 2\n2, 1\n4, 5\n5, 4\n",
    "graph_indicator": "1\n1\n2\n3\n3\n4\n",
    "graph_labels": "7\n9\n7\n9\n",
    "node_attributes": "".join(f"{node}, 0.5\n" for node in range(6)),
}


def write_tiny(root, name):
    folder = Path(root, name, "raw")
    folder.mkdir(parents=True)
    for part, text in TINY.items():
        (folder / f"{name}_{part}.txt").write_text(text)


@pytest.mark.parametrize(
    ("name", "largest_component", "sizes"),
    [
        ("Cora", False, (2708, 5278, 1433)),
        ("cora", True, (2485, 5069, 1433)),
        ("citeseer", True, (2120, 3679, 3703)),
        ("photo", False, (7650, 119_081, 745)),
        ("enzymes", False, (19_580, 37_282, 18)),
        ("qm9", False, (23_425, 24_274, 10)),
    ],
)
def test_data_sets_have_their_known_sizes(data_dir, tmp_path, name, largest_component, sizes):
    store = load_dataset(name, tmp_path, data_dir, largest_component)
    assert (store.nodes, store.edges, len(store.columns)) == sizes


def test_the_commonest_words_get_their_known_score_on_cora(data_dir, tmp_path):
    store = load_dataset("cora", tmp_path, data_dir)
    result = compare(store, {"mean": config("mean")}, Masking(protocol="sat"))
    assert result.mean("mean", "ndcg@50") == pytest.approx(26.12, abs=0.02)


def test_without_a_folder_pyg_is_asked_once_for_the_files(tmp_path, monkeypatch):
    monkeypatch.delenv("DISTIMPUTE_DATA", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("torch_geometric.datasets.TUDataset", write_tiny)
    load_dataset("tu:TINY", tmp_path / "first")
    store = load_dataset("tu:TINY", tmp_path / "second")
    rows = store.node_of_row
    assert store.values(rows).numbers[:, 0].tolist() == [0, 1, 2, 3, 4, 5]
    assert store.degrees[rows].tolist() == [1, 1, 0, 1, 1, 0]
    assert store.labels[rows].tolist() == [0, 0, 1, 0, 0, 1]


def test_a_folder_that_lacks_the_files_starts_no_download(tmp_path, monkeypatch):
    monkeypatch.setattr("torch_geometric.datasets.TUDataset", write_tiny)
    with pytest.raises(UserError, match=r"TINY\.zip, which is nowhere under"):
        load_dataset("tu:TINY", tmp_path / "store", tmp_path)
