"""Public files as they are found, through the command line."""

import csv
from pathlib import Path

import pytest


def cells(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


@pytest.fixture
def run(cli, data_dir):
    def impute(nodes, edges, *options):
        files = data_dir / nodes, data_dir / edges, "-o", "filled.csv"
        return cli("impute", *files, "--model", "propagation", "--json", *options)

    return impute


def changes(before, after):
    """(column, old, new) of each cell that differs."""
    rows = zip(cells(before), cells(after), strict=True)
    return [
        (i, *pair)
        for old, new in rows
        for i, pair in enumerate(zip(old, new, strict=True))
        if pair[0] != pair[1]
    ]


def test_openflights(run, data_dir):
    files = "openflights/airports.dat", "openflights/routes.dat"
    assert "--edge-source column4 --edge-target column6" in run(*files).err
    facts = run(*files, "--edge-source", "column4", "--edge-target", "column6").json
    assert (facts["rows"], facts["unlisted_nodes"], facts["skipped_edges"]) == (7698, 112, 423)
    changed = changes(data_dir / files[0], "filled.csv")
    assert sum(column["gaps"] for column in facts["columns"]) == len(changed)
    assert {(column, old) for column, old, _ in changed} == {(9, "\\N"), (10, "\\N"), (11, "\\N")}
    lines = (Path(path).read_bytes().splitlines() for path in (data_dir / files[0], "filled.csv"))
    assert all(old == new or b"\\N" in old for old, new in zip(*lines, strict=True))
    assert not any("\\N" in row[9:] for row in cells("filled.csv"))


def test_twitch(run):
    files = "twitch/musae_ENGB_target.csv", "twitch/musae_ENGB_edges.csv"
    assert "Column 'new_id' has all of them: pass --id new_id." in run(*files).err
    facts = run(*files, "--id", "new_id", "--ignore", "id").json
    assert (facts["edges"], set(facts["inputs"])) == (35324, {"days", "views", "mature", "partner"})


def test_county_incomes(run, data_dir):
    assert run("us_county/income.csv", "us_county/edges.csv").json["filled_cells"] == 21
    changed = changes(data_dir / "us_county/income.csv", "filled.csv")
    assert len(changed) == 21
    assert all(not old and 20 < int(new.split(",")[0]) < 150 for _, old, new in changed)
