import numpy as np
import pytest

from distimpute import interrupts
from distimpute.errors import UserError
from distimpute.telemetry import Checked, Notice, Resumed, listening
from distimpute.training import tasks
from distimpute.training.run import Run
from tests.graphs import Gloo, communities, config, filled, make_store

MEMO = "tests.training.plugins:Memo"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("store"), *communities()[:2])


def steady(model, **settings):
    fixed = {"steps": 40, "check_every": 8, "patience": 99, "precision": "float32"}
    return config(model, **{f"training__{key}": value for key, value in fixed.items()} | settings)


def interrupt(store, run, settings, step):
    def ask(event):
        if isinstance(event, Checked) and event.step == step - 8:  # Heard at the next check.
            interrupts.requested.set()

    with listening(ask), pytest.raises(interrupts.Interrupted):
        tasks.train(store.location, run, settings, gpu=False)


def errors(run):
    return [entry["error"] for entry in Run(run).metrics()]


@pytest.mark.parametrize("model", [MEMO, "hopnet", "ritr", "dpgan"])
def test_a_resumed_run_equals_an_unbroken_one_to_the_bit(store, tmp_path, model):
    settings, events = steady(model), []
    interrupt(store, tmp_path / "broken", settings, 24)
    assert not Run(tmp_path / "broken").finished
    with listening(events.append):
        resumed = filled(store, tmp_path / "broken", settings)
    assert Resumed(model, 24) in events
    np.testing.assert_array_equal(resumed, filled(store, tmp_path / "whole", settings))
    assert errors(tmp_path / "broken") == errors(tmp_path / "whole")


@pytest.mark.parametrize(("model", "workers"), [(MEMO, 2), (MEMO, 3), ("auto", 2), ("auto", 3)])
def test_any_number_of_workers_agree(store, tmp_path, model, workers):
    settings = steady(model, training__slots=2)
    together = filled(store, tmp_path / "many", settings, launch=Gloo(workers))
    alone = filled(store, tmp_path / "one", settings)
    np.testing.assert_allclose(errors(tmp_path / "many"), errors(tmp_path / "one"), rtol=1e-4)
    np.testing.assert_allclose(together, alone, rtol=1e-3, atol=1e-2)
    assert not list((tmp_path / "many").glob("fills*"))


def test_a_run_resumes_on_another_number_of_workers(store, tmp_path):
    interrupt(store, tmp_path / "moved", steady(MEMO), 16)
    tasks.train(store.location, tmp_path / "moved", steady(MEMO), launch=Gloo(2))
    expected = filled(store, tmp_path / "whole", steady(MEMO))
    np.testing.assert_allclose(errors(tmp_path / "moved"), errors(tmp_path / "whole"), rtol=1e-5)
    np.testing.assert_allclose(filled(store, tmp_path / "moved"), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "file", ["tensors.safetensors", "nodes-0-400.safetensors", "snapshot.json"]
)
def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(store, tmp_path, file):
    settings, events = steady(MEMO, training__checkpoint_seconds=0), []
    interrupt(store, tmp_path / "run", settings, 24)
    (path,) = (tmp_path / "run").glob(f"**/*24/{file}")
    path.write_bytes(path.read_bytes()[:-4] + b"\1\2\3\4")
    with listening(events.append):
        resumed = filled(store, tmp_path / "run", settings)
    assert any(isinstance(event, Notice) and str(path) in event.text for event in events)
    assert Resumed(MEMO, 16) in events
    np.testing.assert_array_equal(resumed, filled(store, tmp_path / "whole", settings))


@pytest.mark.parametrize("file", ["tensors.safetensors", "columns.safetensors", "summary.json"])
def test_a_damaged_run_is_never_used(store, tmp_path, file):
    tasks.train(store.location, tmp_path, steady(MEMO), gpu=False)
    (path,) = tmp_path.glob(f"**/{file}")
    path.write_bytes(path.read_bytes()[:-4] + b"\1\2\3\4")
    with pytest.raises(UserError, match=f"{file} is damaged"):
        filled(store, tmp_path)


def test_a_diverging_run_ends_on_its_best_weights_and_says_so(store, tmp_path):
    events = []
    with listening(events.append):
        broken = filled(store, tmp_path / "run", steady(MEMO, **{f"{MEMO}__breaks_at": 10}))
    (summary,) = Run(tmp_path / "run").summary.models
    assert (summary.diverged, summary.best_step, summary.steps) == (True, 8, 16)
    assert any(isinstance(event, Notice) and "diverged" in event.text for event in events)
    stopped = filled(store, tmp_path / "short", steady(MEMO, training__steps=8))
    np.testing.assert_array_equal(broken, stopped)


def test_running_out_of_memory_halves_the_batch_and_goes_on_from_the_checkpoint(store, tmp_path):
    settings = steady(MEMO, training__checkpoint_seconds=0, **{f"{MEMO}__most_rows": 44})
    events = []
    with listening(events.append):
        (summary,) = tasks.train(store.location, tmp_path, settings, gpu=False).summary.models
    notices = [event.text for event in events if isinstance(event, Notice)]
    assert [text.split()[-4] for text in notices if "memory" in text] == ["1/2", "1/4"]
    assert Resumed(MEMO, 16) in events
    assert summary.steps == 40


def test_a_model_that_never_fits_is_refused(store, tmp_path):
    with pytest.raises(UserError, match="even with 1/16 of its batch"):
        tasks.train(store.location, tmp_path, steady(MEMO, **{f"{MEMO}__most_rows": 0}), gpu=False)


def test_training_stops_when_patience_or_time_runs_out(store, tmp_path):
    patient = steady(MEMO, training__steps=4000, training__patience=2)
    (summary,) = tasks.train(store.location, tmp_path / "patience", patient).summary.models
    assert summary.steps == summary.best_step + 2 * 8 < 4000
    hurried = steady("hopnet", training__steps=4000, training__time_limit=1e-3)
    assert tasks.train(store.location, tmp_path / "time", hurried).summary.models[0].steps == 8


def test_the_hold_out_is_hidden_from_the_inputs(store, tmp_path):
    run = tasks.train(store.location, tmp_path, config("tests.training.plugins:Copier"))
    assert run.summary.error == pytest.approx(1)


def test_a_folder_with_another_job_or_a_newer_format_is_refused(store, tmp_path):
    tasks.train(store.location, tmp_path, config("mean"))
    with pytest.raises(UserError, match="other data or settings"):
        tasks.train(store.location, tmp_path, config("mean", seed=1))
    file = tmp_path / "run.json"
    file.write_text(file.read_text().replace('"format_version":1', '"format_version":99'))
    with pytest.raises(UserError, match="Upgrade distimpute"):
        Run(tmp_path)
