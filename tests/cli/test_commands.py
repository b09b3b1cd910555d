import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

QUICK = ("--model", "propagation")
BRIEF = ("--set", "training.steps=4")


def read_csv(path):
    with Path(path).open(newline="") as file:
        return list(csv.reader(file))


def test_help_loads_no_heavy_library():
    code = (
        "import sys, atexit; from distimpute.cli.main import main;"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main()"
    )
    ended = subprocess.run(
        [sys.executable, "-c", code, "impute", "--help"], capture_output=True, text=True, check=True
    )
    assert "edge-source" in ended.stdout
    assert not {"numpy", "pyarrow", "torch", "ray", "numba"} & set(ended.stderr.split())


def test_us_counties_keep_every_observed_cell_and_lose_every_blank(cli, data_dir):
    nodes, edges = (data_dir / "us_county" / f"{name}.csv" for name in ("nodes", "edges"))
    ended = cli("impute", nodes, edges, "-o", "filled.csv", "--set", "training.steps=20")

    given, filled = np.array(read_csv(nodes)), np.array(read_csv("filled.csv"))
    assert f"Filled {(given == '').sum():,} gaps in {len(given) - 1:,} rows" in ended.out
    assert (filled[given != ""] == given[given != ""]).all()
    assert (filled != "").all()
    assert filled[1, 0].startswith("0")


def test_the_stages_one_by_one_give_what_impute_gives(cli, graph):
    facts = cli("impute", *graph, "-o", "whole.parquet", *BRIEF, "--json").json
    store = cli("ingest", *graph, "-o", "store", "--json").json
    run = cli("train", "store", "-o", "run", *BRIEF, "--json").json
    cli("predict", "run", "store", "-o", "staged.parquet")
    cli("predict", "whole.parquet.distimpute", *graph, "-o", "direct.parquet")

    given, whole = pq.read_table(graph[0]), pq.read_table("whole.parquet")
    gaps = {name: given[name].null_count for name in given.column_names[1:]}
    assert pq.read_table("staged.parquet") == pq.read_table("direct.parquet") == whole
    assert {column["name"]: column["gaps"] for column in store["columns"]} == gaps
    assert facts["filled_cells"] == sum(gaps.values())
    assert run["error"] == facts["error"] == cli("inspect", "run", "--json").json["error"]
    assert Path(run["report"]).exists()
    assert [path.name for path in Path().glob("*.distimpute")] == ["whole.parquet.distimpute"]
    assert "400 nodes" in cli("inspect", "store", "--verify").out
    assert "hopnet: 4 steps" in cli("inspect", "whole.parquet.distimpute", "--verify").out


def test_runs_are_keyed_by_content_and_config_and_the_store_goes(cli, graph):
    def impute(nodes, *more):
        return cli("impute", nodes, graph[1], "-o", "out.parquet", *QUICK, "--json", *more).json

    first = impute(graph[0])
    written = Path(first["run"], "summary.json").stat().st_mtime_ns
    shutil.copy(graph[0], "export.parquet")
    assert impute("export.parquet")["run"] == first["run"]
    assert Path(first["run"], "summary.json").stat().st_mtime_ns == written

    table = pq.read_table(graph[0])
    pq.write_table(table.drop_columns(table.column_names[-1]), "export.parquet")
    runs = {first["run"], impute("export.parquet")["run"], impute(graph[0], "--seed", 1)["run"]}

    kept = Path("out.parquet.distimpute").absolute().glob("[!.]*")
    assert len(runs) == 3
    assert set(map(str, kept)) == runs
    assert Path(first["report"]).exists()
    assert "holds 3 runs" in cli("inspect", "out.parquet.distimpute").err


@pytest.mark.parametrize("damage", [False, True])
def test_a_stopped_job_reuses_its_store_unless_it_is_damaged(cli, graph, monkeypatch, damage):
    def stop(*_):
        raise KeyboardInterrupt

    command = ("impute", *graph, "-o", "out.parquet", "--work", "work", *QUICK)
    with monkeypatch.context() as patch:
        patch.setattr("distimpute.training.tasks.fill", stop)
        assert cli(*command).code == 130
    [values] = Path("work").glob("store-*/*/values-*")
    if damage:
        values.write_bytes(values.read_bytes()[::-1])

    ended = cli(*command)

    assert ended.code == 0
    assert (f"{values.name} does not match" if damage else "already read") in ended.err
    assert not values.exists()


def test_companions_of_the_output(cli, graph):
    options = ("--intervals", 0.9, "--mask-output", "mask.parquet", "--probabilities", "--quiet")
    ended = cli("impute", *graph, "-o", "parts/", *QUICK, *options)

    given, mask = pq.read_table(graph[0]), pq.read_table("mask.parquet")
    name = next(field.name for field in given.schema if pa.types.is_floating(field.type))
    assert (ended.code, ended.err) == (0, "")
    assert Path("parts/_SUCCESS").exists()
    assert mask[name] == given[name].is_null()
    assert pq.read_table("parts.intervals")[f"{name}.low"].is_valid() == given[name].is_null()


def test_embeddings_follow_their_ids(cli, graph):
    cli("impute", *graph, "-o", "out.parquet", "--model", "ritr", *BRIEF)
    ended = cli("predict", "out.parquet.distimpute", *graph, "--embeddings", "vectors.parquet")

    table = pq.read_table("vectors.parquet")
    assert ended.code == 0
    assert table["id"] == pq.read_table(graph[0])["id"]
    assert np.std(table["embedding"].to_pylist(), axis=0).max() > 0


def test_predict_matches_a_stores_columns_by_name(cli, graph):
    table = pq.read_table(graph[0])
    pq.write_table(table.select(table.column_names[::-1]), "reversed.parquet")
    cli("impute", *graph, "-o", "first.parquet", *QUICK)
    cli("ingest", "reversed.parquet", graph[1], "-o", "store")
    cli("predict", "first.parquet.distimpute", "store", "-o", "second.parquet")

    second = pq.read_table("second.parquet")
    assert second.column_names == table.column_names[::-1]
    assert second.select(table.column_names) == pq.read_table("first.parquet")


def test_generate_writes_the_sizes_asked_for(cli):
    cli("generate", "-o", "made", "--nodes", 90, "--edges", 100, "--columns", 3, "--graphs", 4)
    files = "made/nodes.parquet", "made/edges.parquet"
    facts = cli("ingest", *files, "--graph-id", "graph", "-o", "store", "--json").json
    assert [facts["nodes"], facts["edges"], len(facts["columns"]), facts["graphs"]] == [
        90,
        100,
        3,
        4,
    ]


def test_the_summary_says_what_was_left_alone_and_cannot_steer_a_terminal(cli):
    rows = [f"{i},{i % 7 / 2 if i % 5 else ''},,2024-01-{i + 1:02},{i}" for i in range(20)]
    Path("nodes.csv").write_text("\n".join(['id,x\x1b[2J,blank,day,"a,b"', *rows]))
    Path("edges.csv").write_text("source,target\n0,1\n1,2\n2,3\n3,99\n")
    out = cli("impute", "nodes.csv", "edges.csv", "-o", "o.csv", "--ignore", '"a,b"', *QUICK).out

    assert "Inputs: x\\x1b[2J\n" in out
    assert "left as they are: blank" in out
    assert all(name in out.partition("Passed through")[2].split("\n")[0] for name in ("day", "a,b"))
    assert "only the edge list names: 1." in out


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_bars_and_a_log_gets_plain_lines(monkeypatch, capsys):
    from distimpute.cli.display import reporting
    from distimpute.telemetry import Progress, emit

    def work():
        with reporting():
            emit(Progress("sorting", 1, 4, 1.0, finished=False))
            emit(Progress("counting", 4, 4, 3.0, finished=True))

    work()
    assert capsys.readouterr() == ("", "Counting: done in 3.0 s\n")

    screen, terminal = os.openpty()
    with os.fdopen(screen, "rb", 0) as shown, os.fdopen(terminal, "w", encoding="utf-8") as stderr:
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", stderr)
            patch.setenv("TERM", "xterm")
            work()
        text = shown.read(1 << 16).decode()
    assert all(part in text for part in ("Sorting", "━", "25%", "Counting: done in 3.0 s"))
