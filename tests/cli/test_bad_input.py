"""Bad input gets a message with the place, the cause and the cure, and changes nothing on disk."""

import json
import re
import shutil
from pathlib import Path

import pytest

NODES = ["id,x,y", *(f"n{i},{i / 4 if i % 4 else ''},{i % 3 * 1.5}" for i in range(40))]
EDGES = ["source,target", *(f"n{i},n{i + 1}" for i in range(39))]
IMPUTE = "impute nodes.csv edges.csv --model mean"


def write(name, lines):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("\n".join(lines) + "\n")


def on_disk():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture(autouse=True)
def files(cli):
    write("nodes.csv", NODES)
    write("edges.csv", EDGES)
    write("twice.csv", [*NODES, NODES[3]])
    write("strangers.csv", ["source,target", *(f"m{i},m{i + 1}" for i in range(39))])
    write("renamed.csv", ["id,x,new_id", *(f"{i},{i / 4},n{i}" for i in range(40))])
    write("blank.csv", ["id,x,y", *(f"n{i},," for i in range(40))])
    write("typo.yaml", ["training:", "  stpes: 3"])
    write("theirs/notes.txt", ["keep me"])
    write("parts/nodes.csv", NODES)
    Path("link.csv").symlink_to("nodes.csv")


def assert_refused(cli, command, message):
    before = on_disk()
    ended = cli(*command.split())
    assert ended.code != 0
    assert re.search(message, ended.err, re.DOTALL), ended.err
    assert not ended.out
    assert on_disk() == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("impute absent.csv edges.csv -o out.csv", r"absent\.csv does not exist.*Check the path"),
        ("impute nodes.csv absent.csv -o out.csv", r"absent\.csv does not exist"),
        ("ingest nodes.csv absent.csv -o new/store", r"absent\.csv does not exist"),
        (f"{IMPUTE} -o out.csv --id key", r"key.*nodes\.csv|nodes\.csv.*key"),
        (f"{IMPUTE} -o out.csv --ignore x,z", "'z'"),
        (f"{IMPUTE} -o out.csv --edge-weight w", "'w'"),
        (f"{IMPUTE} -o out.csv --wrokers 2", "wrokers.*workers"),
        (f"{IMPUTE} -o out.csv --workers 0", "workers"),
        (f"{IMPUTE} -o out.csv --set hopnet.colour=1", r"key 'hopnet\.colour'"),
        (f"{IMPUTE} -o out.csv --config typo.yaml", r"training\.stpes.*training\.steps"),
        (f"{IMPUTE} -o out.csv --config absent.yaml", r"absent\.yaml: No such file"),
        (f"{IMPUTE} -o out.csv --model best", "no model 'best'.*hopnet"),
        (f"{IMPUTE} -o out.csv --memory lots", "--memory.*8GB"),
        (f"{IMPUTE} -o out.csv --memory 8", "8 bytes.*unit"),
        (f"{IMPUTE} -o out.csv --intervals 90", r"--intervals is 90.*0\.9"),
        (f"{IMPUTE} -o out.csv --time-limit 0", "time_limit.*greater than 0"),
        ("impute twice.csv edges.csv -o out.csv", r"twice\.csv.*n2|n2.*twice\.csv"),
        ("impute nodes.csv strangers.csv -o out.csv", r"strangers\.csv.*'id'"),
        ("impute renamed.csv edges.csv -o out.csv", "--id new_id"),
        ("impute blank.csv edges.csv -o new/out.csv", r"blank\.csv has no observed value"),
        (f"{IMPUTE} -o nodes.csv", "among the inputs"),
        (f"{IMPUTE} -o link.csv", "among the inputs"),
        (f"{IMPUTE} -o out.csv --mask-output edges.csv", "among the inputs"),
        (f"{IMPUTE} -o out.csv --mask-output out.csv", "another output"),
        (f"{IMPUTE} -o o.csv --intervals .9 --mask-output o.intervals.csv", "another output"),
        (f"{IMPUTE} -o out.doc", "format.*parquet"),
        (f"{IMPUTE} -o nodes.csv/out.csv", r"nodes\.csv"),
        (f"{IMPUTE} -o theirs/", r"theirs is not empty.*notes\.txt"),
        (f"{IMPUTE} -o out.csv --work theirs", "theirs is not empty"),
        (f"{IMPUTE} -o out.csv --work typo.yaml", "is a file"),
        (f"{IMPUTE} -o out/ --work out/work", "lies in the output"),
        ("impute parts edges.csv -o out.csv --work parts/work", "lies in an input"),
        (f"{IMPUTE} -o nowhere://bucket/out.csv", "cannot open nowhere://bucket"),
        ("ingest nodes.csv edges.csv -o theirs", "theirs is not empty"),
        ("ingest nodes.csv edges.csv -o .", "an input"),
        ("generate -o theirs", "theirs is not empty"),
        ("generate -o new --missing 2", "--missing"),
        ("inspect theirs", "neither a store nor a run"),
        ("inspect absent", "absent does not exist"),
        ("train nodes.csv -o run", "not a store.*distimpute ingest"),
        ("predict theirs nodes.csv edges.csv -o out.csv", "not a run.*distimpute train"),
    ],
)
def test_refused(cli, command, message):
    assert_refused(cli, command, message)


def test_stores_and_runs_are_not_misused(cli):
    cli("ingest", "nodes.csv", "edges.csv", "-o", "store")
    cli("train", "store", "-o", "run", "--model", "mean")
    for command, message in {
        "train store -o theirs": "theirs is not empty",
        "train store -o store": "the store",
        "train store -o run --model propagation": "other data or settings.*new folder",
        "ingest nodes.csv edges.csv -o run": "run is not empty",
        "predict run store": "Pass -o",
        "predict run store -o store/out.csv": "among the inputs",
        "predict run store -o out.csv --id x": "do not apply to a store",
        "predict store run -o out.csv": "store is not a run",
        "predict run store --embeddings e.csv": "embeddings",
    }.items():
        assert_refused(cli, command, message)

    manifest = Path("store/manifest.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    assert_refused(cli, "train store -o other", "format 99.*Upgrade")


def test_damage_is_named_and_never_trained_on(cli):
    cli("ingest", "nodes.csv", "edges.csv", "-o", "store")
    cli("train", "store", "-o", "run", "--model", "mean,propagation")
    for path in [*Path("run").rglob("tensors.safetensors"), *Path("store").rglob("values-*")]:
        path.write_bytes(path.read_bytes()[:-1] + b"!")

    assert_refused(cli, "inspect run --verify", "mean/final/tensors.*propagation/final/tensors")
    assert_refused(cli, "inspect store --verify", r"values-00000\.arrow does not match")
    assert "values-00000.arrow does not match" in cli("train", "store", "-o", "other").err
    assert not Path("other/models").exists()


def test_a_job_that_cannot_fit_on_the_disk_does_not_start(cli, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert_refused(cli, f"{IMPUTE} -o out.csv", "has 100 B free.*needs at least.*TMPDIR")


@pytest.mark.parametrize(
    ("nodes", "edges"),
    [
        (NODES, EDGES[:9]),
        (NODES, EDGES[:1]),
        ([row.replace(",,", ",2.5,") for row in NODES], EDGES),
        (["id,x", *(f"n{i},{'' if i % 4 else 7}" for i in range(40))], EDGES),
        (["id,x", "n0,1.5", "n1,"], EDGES[:2]),
    ],
    ids=["isolated nodes", "no edges", "no gaps", "a constant column", "one value"],
)
def test_odd_but_sound_input_is_filled(cli, nodes, edges):
    write("nodes.csv", nodes)
    write("edges.csv", edges)
    ended = cli("impute", "nodes.csv", "edges.csv", "-o", "out.csv", "--set", "training.steps=4")

    assert ended.code == 0, ended.err
    for given, filled in zip(nodes, Path("out.csv").read_text().splitlines(), strict=True):
        for before, after in zip(given.split(","), filled.split(","), strict=True):
            assert after == before if before else float(after) > 0
