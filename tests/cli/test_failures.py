"""Signals, a full disk and a second job, each against a real process."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

ENDLESS = ("--set", "training.steps=9999999", "--set", "training.patience=9999999")


@contextmanager
def started(*arguments, code="pass"):
    Path("tmp").mkdir(exist_ok=True)
    program = f"{code}; from distimpute.cli.main import main; main()"
    with subprocess.Popen(
        [sys.executable, "-c", program, *map(str, arguments)],
        env=os.environ | {"TMPDIR": str(Path("tmp").absolute())},
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(process, pattern):
    while not list(Path().glob(pattern)):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.05)


def scratch_files():
    return [path for path in Path("tmp").glob("distimpute-*/**/*") if path.is_file()]


def test_a_second_job_is_refused_and_sigterm_saves_a_run_that_resumes(cli, graph):
    command = ("impute", *graph, "-o", "out.parquet", "--model", "hopnet", *ENDLESS)
    command += ("--set", "training.checkpoint_seconds=0.2")
    with started(*command) as first:
        wait_for(first, "out.parquet.distimpute/run-*/**/snapshot.json")
        assert "another job is working in" in cli(*command).err
        first.send_signal(signal.SIGTERM)
        assert first.wait() == 128 + signal.SIGTERM
        assert first.stderr.read().endswith("Stopped. The same command resumes the job.\n")
    assert not Path("out.parquet").exists()
    assert not scratch_files()
    assert "has not finished" in cli("inspect", "out.parquet.distimpute", "--verify").out

    with started(*command) as second:
        assert any("hopnet resumes from step" in line for line in second.stderr)


def test_ctrl_c_leaves_nothing_and_a_kill_nothing_for_long(cli, graph):
    stall = (
        "import time, distimpute.store.writer as w; w.locality_order = lambda *_: time.sleep(99)"
    )
    with started("ingest", *graph, "-o", "store", code=stall) as killed:
        wait_for(killed, "tmp/*/*/*/numbers")
    left = scratch_files()
    assert "never finished" in cli("inspect", "store").err

    with started("ingest", *graph, "-o", "other", code=stall) as process:
        while any(path.exists() for path in left):
            time.sleep(0.05)
            assert process.poll() is None
        wait_for(process, "tmp/*/*/*/numbers")
        process.send_signal(signal.SIGINT)
        assert process.wait() == 128 + signal.SIGINT
        assert "Traceback" not in process.stderr.read()
    assert not scratch_files()
    assert not Path("other").exists()
    assert cli("ingest", *graph, "-o", "store").code == 0


@pytest.mark.parametrize("command", ["ingest", "predict"])
def test_a_full_disk_leaves_earlier_outputs_whole(cli, graph, command):
    commands = {
        "ingest": ("ingest", *graph, "-o", "kept/store"),
        "train": ("train", "kept/store", "-o", "kept/run", "--model", "mean"),
        "predict": ("predict", "kept/run", "kept/store", "-o", "kept/out.csv"),
    }
    for arguments in commands.values():
        assert cli(*arguments).code == 0
    before = {path: path.is_file() and path.read_bytes() for path in Path("kept").rglob("*")}

    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))"
    with started(*commands[command], code=limit) as process:
        message = process.stderr.read()
        assert process.wait() == 1

    assert "Free some space" in message
    assert "Traceback" not in message
    assert {
        path: path.is_file() and path.read_bytes() for path in Path("kept").rglob("*")
    } == before
    assert not scratch_files()
