"""Run a feature in a process of its own, and watch it."""

import json
import os
import platform
import re
import subprocess
import tempfile
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil
from features import OUTPUT, Feature
from inputs import Inputs

from distimpute.resources import cores

MEMORY_INTERVAL_SECONDS = 0.05
FIGURES = "figures.json"
ROOT = Path(__file__).parents[2]


def hardware() -> str:
    names = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    found = re.search(r"model name\s*: (.*)", names)
    return (
        f"{found[1] if found else platform.machine()}, {cores()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}, torch {version('torch')}"
    )


def measure(feature: Feature, inputs: Inputs, limit: float) -> dict[str, Any]:
    """`seconds`, `bytes` and any `error`, or why there are none.

    A probe that times a part of itself leaves its own figures in `FIGURES`.
    """

    def resolved(word: str) -> str:
        if word == "{count}":
            return str(inputs.nodes)
        return str(inputs.file(feature.shape, word[1:-1])) if word.startswith("{") else word

    with tempfile.TemporaryDirectory(dir=inputs.folder) as name:
        folder = Path(name)
        for command in (*feature.before, feature.command):
            found = _watch([resolved(word) for word in command], folder, limit)
            if "seconds" not in found:
                return found
        if (folder / FIGURES).exists():
            found |= json.loads((folder / FIGURES).read_text())
        if (folder / OUTPUT).exists():
            found["error"] = round(inputs.error(feature.shape, folder / OUTPUT), 4)
        return found


def _watch(command: list[str], folder: Path, limit: float) -> dict[str, Any]:
    log, peak = folder / "log.txt", 0
    on_the_cpu = os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": str(ROOT)}
    with log.open("wb") as sink:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=sink, stderr=sink, env=on_the_cpu)
        while process.poll() is None:
            with suppress(psutil.Error, subprocess.TimeoutExpired):
                usage = psutil.Process(process.pid).memory_info()
                peak = max(peak, usage.rss - getattr(usage, "shared", 0))
                if time.perf_counter() - started > limit:
                    process.kill()
                    process.wait()
                    return {"over": limit}
                process.wait(MEMORY_INTERVAL_SECONDS)
        seconds = time.perf_counter() - started
    if process.returncode:
        print(log.read_text(errors="replace")[-2000:])
        return {"failed": process.returncode}
    return {"seconds": round(seconds, 2), "bytes": peak}
