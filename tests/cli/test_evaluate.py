import json
import re
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from distimpute.cli.main import app
from distimpute.errors import UserError
from distimpute.synthetic import generate

DOCS = Path(__file__).parents[2] / "docs" / "evaluate.md"
FILES = "data/nodes.parquet data/edges.parquet"


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    generate("data", nodes=1200, columns=6, mixed=True)


def run(line):
    result = CliRunner().invoke(app, [*line.split(), "--quiet"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_one_table_compares_models_over_seeds():
    lines = run(f"evaluate {FILES} --missing 0.3 --model mean,propagation+mean --seeds 2 --seed 4")
    assert "over seeds 4, 5" in lines
    assert re.search(r"^ +mean +propagation\+mean$", lines, re.M)
    assert re.search(r"^error, where the mean fill has 1 +1\.00\d+ ± \S+ +0\.[678]", lines, re.M)


def test_a_store_is_classified_by_the_label_it_was_ingested_with():
    run(f"ingest {FILES} -o store --label category_1")
    line = "evaluate store --missing 0.5 --model propagation --json --label"
    result = json.loads(run(f"{line} category_1"))
    assert result["columns"] == 5
    assert result["methods"]["propagation"]["scores"]["accuracy_xa"]["mean"] > 35
    with pytest.raises(UserError, match="Pass --label category_1"):
        run(f"{line} flag_3")


def test_an_exported_task_filled_by_impute_scores_as_the_model_does():
    task = f"evaluate {FILES} --missing 0.3 --incomplete 0.2 --seeds 3,"
    run(f"{task} --export task")
    run("impute task/nodes.parquet task/edges.parquet -o theirs.parquet --model propagation")
    assert pd.read_parquet("task/nodes.parquet").isna().mean(axis=None) > 0.4
    methods = json.loads(run(f"{task} --filled theirs.parquet --model propagation --json"))[
        "methods"
    ]
    theirs, ours = (method["scores"]["rmse"]["mean"] for method in methods.values())
    assert theirs == pytest.approx(ours, rel=0.01)


def test_the_documented_plug_in_beats_the_mean(tmp_path, monkeypatch):
    source = re.search(r"```python\n(# neighbours\.py.*?)```", DOCS.read_text("utf-8"), re.S)[1]
    (tmp_path / "neighbours.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    name, errors = "neighbours:NeighbourMean", []
    for shrinkage in 0.5, 1000:
        line = f"evaluate {FILES} --missing 0.3 --model {name} --set {name}.shrinkage={shrinkage}"
        errors.append(
            json.loads(run(f"{line} --json"))["methods"][name]["scores"]["relative_error"]
        )
    assert errors[0]["mean"] < 0.85 < 0.95 < errors[1]["mean"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("kora --missing 0.3", "does not exist.\n.*cora"),
        ("data/nodes.parquet --missing 0.3", "Pass its edge list"),
        ("data --missing 0.3", "is not a store"),
        ("data --missing 0.3 --id id", "do not apply"),
        (f"{FILES} --missing 0.3 --seeds many", "a count such as 3"),
        (f"{FILES} --missing 0.3 --seeds 0", "a count such as 3"),
        (f"{FILES} --missing 0.3 --model mean,nope", "no model 'nope'"),
        (f"{FILES} --missing 0.3 --intervals 90", "between 0 and 1"),
        (f"{FILES} --missing 0.3 --work data", "not empty"),
        (f"{FILES} --missing 0.3 --export data", "would write over"),
        (f"{FILES} --missing 0.3 --label number_0 --model mean", "too many to be classes"),
        (f"{FILES} --missing 0.3 --filled absent.csv", "absent.csv"),
    ],
)
def test_bad_requests_are_explained(line, message):
    with pytest.raises(UserError, match=message):
        run(f"evaluate {line}")
