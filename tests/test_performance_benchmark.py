import json
import subprocess
import sys
from pathlib import Path

BENCHMARK = Path(__file__).parents[1] / "benchmarks" / "performance"


def test_the_benchmark_measures_a_feature_and_writes_its_table(tmp_path):
    page, results = tmp_path / "page.md", tmp_path / "results.json"
    page.write_text("Before.\n<!-- results: models -->\nstale\n<!-- end -->\nAfter.\n")
    command = [sys.executable, BENCHMARK, "--sizes", "400", "--only", "models/mean"]
    subprocess.run([*command, "--page", page, "--results", results], check=True)
    found = json.loads(results.read_text())["features"]["models/mean"]["400"]
    assert abs(found["error"] - 1) < 0.01
    lines = page.read_text().splitlines()
    assert lines[2] == "| | 400 nodes |"
    assert lines[4].startswith(f"| mean | {found['seconds']:.3g} s, ")
    assert (lines[0], lines[-1], len(lines)) == ("Before.", "After.", 7)
