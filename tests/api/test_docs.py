"""The docs' code runs."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def run_page(name):
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (DOCS / name).read_text("utf-8"), re.DOTALL):
        exec(block, names)
    return names


def test_the_api_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    filled = run_page("api.md")["filled"]
    assert 31 <= filled["age"]["eve"] <= 61
    assert filled["town"]["fay"] in ("Ulm", "Bonn")


def test_the_tutorial(tmp_path, monkeypatch, data_dir):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data" / "Cora").mkdir(parents=True)
    (tmp_path / "data" / "Cora" / "raw").symlink_to(data_dir / "planetoid")  # Nothing to download.
    results = run_page("tutorial.md")["results"]
    for missing in 0.9, 0.99:
        ours = results[missing, "ImputeFeatures"]
        assert ours > results[missing, "zeros"] + 0.05
        assert ours > results[missing, "FeaturePropagation"] - 0.03
