"""`Imputer` in scikit-learn's manner."""

import doctest
import gc
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.base
import torch
from pandas.testing import assert_frame_equal

import distimpute.api.imputer
from distimpute import Imputer, UserError, impute


@pytest.fixture
def fitted(graph):
    return Imputer(model="propagation", intervals=0.8).fit(graph.frame, graph.edges)


def test_fit_then_transform_is_impute(graph, fitted):
    expected = impute(graph.frame, graph.edges, model="propagation")
    assert_frame_equal(fitted.transform(graph.frame, graph.edges), expected)


def test_saved_copied_and_pickled_imputers_fill_alike(cli, graph, fitted):
    expected = fitted.transform(graph.frame, graph.edges)
    for _ in "new", "again":
        fitted.save("saved")
    for other in Imputer.load("saved"), pickle.loads(pickle.dumps(fitted)):
        assert_frame_equal(other.transform(graph.frame, graph.edges), expected)
        assert_frame_equal(other.intervals_, fitted.intervals_)
        assert other.report_ == fitted.report_
    graph.frame.to_parquet("nodes.parquet", index=True)
    graph.edges.to_parquet("edges.parquet")
    assert cli("predict", "saved", "nodes.parquet", "edges.parquet", "-o", "out.parquet").code == 0
    assert_frame_equal(pd.read_parquet("out.parquet"), expected)


def test_a_report_is_saved_to_any_location(fitted, tmp_path):
    fitted.report_.save((path := tmp_path / "new" / "report.html").as_uri())
    assert path.read_text(encoding="utf-8") == fitted.report_.html


def test_saving_spares_a_folder_that_is_not_a_run(fitted, tmp_path):
    (tmp_path / "thesis.tex").write_text("")
    with pytest.raises(UserError, match="not empty"):
        fitted.save(tmp_path)


def test_transform_uses_what_training_saw():
    trained = pd.DataFrame({"x": [1.5, 2.5, 5.0], "c": ["u", "u", "v"], "n": [2, 4, 9]})
    imputer = Imputer(model="mean").fit(trained, [(0, 1)])
    later = pd.DataFrame({"n": [np.nan, 70], "c": pd.Categorical(["new", None]), "x": [100, None]})
    assert imputer.transform(later, []).to_dict("list") == {
        "n": [5, 70],
        "c": ["new", "u"],
        "x": [100, pytest.approx(3)],
    }
    single = pd.DataFrame({"n": [7], "c": [np.nan], "x": [None]})
    assert imputer.transform(single, []).to_dict("records") == [
        {"n": 7, "c": "u", "x": pytest.approx(3)}
    ]


def test_intervals_surround_the_fills(graph, fitted):
    frame = graph.frame.set_axis(graph.frame.index + 100)
    filled, gaps = fitted.transform(frame, graph.edges + 100), frame["x"].isna()
    bounds = fitted.intervals_
    assert bounds["x.low"].notna().equals(gaps)
    assert filled["x"].between(bounds["x.low"], bounds["x.high"])[gaps].all()

    x, imputer = graph.frame[["x", "word"]].to_numpy(), Imputer(model="mean", intervals=0.8)
    result = imputer.fit_transform(x, graph.pairs)
    assert ((imputer.intervals_["high"] > result)[:, 0] == np.isnan(x[:, 0])).all()


def test_notebooks_show_names_as_text(graph):
    frame = graph.frame.rename(columns={"x": "<b>x"})
    imputer = Imputer(model="propagation").fit(frame, graph.edges)
    assert imputer.scores_["<b>x"].gaps == frame["<b>x"].isna().sum()
    assert imputer.scores_["count"].error < imputer.scores_["count"].mean_error
    for shown in imputer, imputer.scores_, imputer.report_:
        assert "lt;b&" in shown._repr_html_() and "<b>x" not in shown._repr_html_()


def test_parameters_and_the_unfitted_state(fitted):
    clone = sklearn.base.clone(fitted)
    assert repr(clone.set_params(seed=3)) == "Imputer(model='propagation', seed=3, intervals=0.8)"
    assert not hasattr(clone, "scores_")
    with pytest.raises(UserError, match="has not been fitted"):
        clone.transform(np.ones((2, 2)), [])
    with pytest.raises(UserError, match="no parameter 'sed'"):
        clone.set_params(sed=3)


def test_a_run_goes_with_its_imputer_unless_it_has_a_work_folder(graph, tmp_path):
    imputer = Imputer(model="mean").fit(graph.frame, graph.edges)
    folder = Path(imputer._fitted.location)
    del imputer
    gc.collect()
    assert not folder.exists()
    expected = impute(graph.frame, graph.edges, model="mean", work=tmp_path)
    assert_frame_equal(Imputer.load(tmp_path).transform(graph.frame, graph.edges), expected)


def test_the_callers_torch_modes_and_random_numbers_are_left_alone(graph):
    options = {"model": "hopnet", "config": {"training.steps": 3}}
    expected = impute(graph.frame, graph.edges, **options)
    torch.manual_seed(5)
    state = torch.get_rng_state()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            assert_frame_equal(impute(graph.frame, graph.edges, **options), expected)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.get_rng_state().equal(state)


def test_the_docstrings_examples():
    assert doctest.testmod(distimpute.api.imputer)[:2] == (0, 2)


def test_nodes_that_only_edges_name_have_no_gaps(cli):
    Path("n.csv").write_text("id,x,y\n1,1.5,2\n2,,3\n3,2.5,4\n4,0.5,7\n")
    Path("e.csv").write_text("source,target\n1,2\n3,4\n4,5\n1,6\n")
    imputer = Imputer(model="mean").fit("n.csv", "e.csv")
    assert [column.gaps for column in imputer.scores_.values()] == [1, 0]
    assert re.search(r"<b>12(\.5)?%</b>of the cells are gaps", imputer.report_.html)
    imputer.save("run")
    cli("ingest", "n.csv", "e.csv", "-o", "store")
    for folder in "run", "store":
        assert [c["gaps"] for c in cli("inspect", folder, "--json").json["columns"]] == [1, 0]
