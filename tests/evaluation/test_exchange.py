import numpy as np
import pandas as pd
import pytest

from distimpute.errors import UserError
from distimpute.evaluation.comparison import compare, export
from distimpute.evaluation.masks import Masking

SAT = Masking(incomplete=0.3, protocol="sat")


@pytest.fixture
def exported(labelled, tmp_path):
    """The store, and the exported nodes as a program that knows the truth would fill them."""
    store = labelled()
    export(store, SAT, [0], str(tmp_path / "task"))
    truth = store.values(store.node_of_row)
    filled = pd.read_parquet(tmp_path / "task/nodes.parquet")
    filled[["n0", "n1", "n2"]], filled[["f0", "f1"]] = truth.numbers, truth.flags
    filled["c0"] = [f"v{code}" for code in truth.codes[:, 0]]
    return store, filled


def score(store, path, seed=0):
    return compare(store, {}, SAT, [seed], filled=[str(path)]).outcomes[str(path)][0].scores


def test_exported_files_hold_the_graph_and_no_test_value(exported, tmp_path):
    store, truth = exported
    nodes, edges, split, validation = (
        pd.read_parquet(tmp_path / f"task/{name}.parquet")
        for name in ("nodes", "edges", "split", "validation")
    )
    assert ((nodes == truth) | nodes.isna()).all(axis=None)
    assert nodes[split["role"] != "train"].drop(columns="id").isna().all(axis=None)
    assert split["role"].value_counts().to_dict() == {"test": 200, "train": 160, "validation": 40}
    assert (validation.to_numpy() == truth[split["role"] == "validation"].to_numpy()).all()
    degrees = np.bincount(edges.to_numpy().ravel(), minlength=400)
    assert (degrees == store.degrees[store.node_of_row]).all()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_truth_scores_perfectly_in_any_order(exported, tmp_path, suffix):
    store, truth = exported
    path = tmp_path / f"filled.{suffix}"
    getattr(truth.sample(frac=1, random_state=0), f"to_{suffix}")(path, index=False)
    scores = score(store, path)
    assert (scores["relative_error"], scores["accuracy"]) == (0, 100)


def test_a_fill_of_another_mask_is_refused(exported, tmp_path):
    store, _ = exported
    nodes = pd.read_parquet(tmp_path / "task/nodes.parquet")
    nodes.fillna(nodes.mode().iloc[0]).to_parquet(tmp_path / "modes.parquet")
    assert score(store, tmp_path / "modes.parquet")["relative_error"] >= 1
    with pytest.raises(UserError, match="same mask options and seed"):
        score(store, tmp_path / "modes.parquet", seed=1)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.drop(columns="n1"), "no column 'n1'"),
        (lambda t: t[1:], "each of the 400 exported nodes"),
        (lambda t: t.assign(n2=t["n2"].where(t["id"] != 7)), "'n2' of node 7 still has a gap"),
        (lambda t: t.assign(c0="new"), "unknown category 'new'"),
        (lambda t: t.assign(n0="text"), "cannot read column 'n0'"),
    ],
)
def test_faults_in_a_filled_file_are_named(exported, tmp_path, spoil, message):
    store, truth = exported
    spoil(truth).to_parquet(tmp_path / "filled.parquet")
    with pytest.raises(UserError, match=message):
        score(store, tmp_path / "filled.parquet")


def test_each_seed_is_exported_to_a_place_of_its_own(labelled, tmp_path):
    store = labelled()
    with pytest.raises(UserError, match=r"Put \{seed\} in the path"):
        export(store, SAT, [0, 1], str(tmp_path / "task"))
    with pytest.raises(UserError, match="not empty"):
        export(store, SAT, [0], str(tmp_path))
    export(store, SAT, [0, 1], str(tmp_path / "task{seed}"))
    first, second = (pd.read_parquet(tmp_path / f"task{seed}/nodes.parquet") for seed in (0, 1))
    assert not first.equals(second)
