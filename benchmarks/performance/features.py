"""What is timed. A feature is a command line, named `group/row`."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from inputs import SHAPES

HERE = Path(__file__).parent
OURS = (sys.executable, "-m", "distimpute")
FILES = ("{nodes.parquet}", "{edges.parquet}")
OUTPUT = "filled.parquet"
PEERS = ("FeaturePropagation", "IterativeImputer", "LightGBM")
GROWTH_FROM, LARGEST = 100_000, 1_000_000


@dataclass(frozen=True)
class Feature:
    """A command, run in an empty folder. If it leaves `OUTPUT` there, that is scored.

    Attributes:
        command: `{name}` stands for that input file of the shape, and `{count}` for the nodes.
        before: commands that are run first, and not timed.
        growth: whether its growth from `GROWTH_FROM` nodes is measured.
    """

    name: str
    shape: str
    command: tuple[str, ...]
    before: tuple[tuple[str, ...], ...] = ()
    most_nodes: float = math.inf
    least_nodes: int = 0
    growth: bool = True

    def runs_at(self, nodes: int) -> bool:
        return self.least_nodes <= nodes <= self.most_nodes and (
            self.growth or nodes != GROWTH_FROM
        )


def _script(name: str, *arguments: str) -> tuple[str, ...]:
    return (sys.executable, str(HERE / f"{name}.py"), *arguments)


def _against_peers() -> Iterator[Feature]:
    for shape in SHAPES:
        extra = {"wide": ["--probabilities"], "collection": ["--graph-id", "graph"]}.get(shape, [])
        command = (*OURS, "impute", *FILES, "-o", OUTPUT, *extra)
        yield Feature(f"{shape}/distimpute", shape, command)
        # On words, two would fit a thousand models each, and the first needs 55 kB a node.
        peers, most = (PEERS[:1], GROWTH_FROM) if shape == "wide" else (PEERS, math.inf)
        for peer in peers:
            command = _script("peers", peer, *FILES, OUTPUT)
            yield Feature(f"{shape}/{peer}", shape, command, most_nodes=most, growth=False)


def _models() -> Iterator[Feature]:
    for model in "mean", "propagation", "hopnet", "ritr", "itr", "dpgan":
        command = (*OURS, "impute", *FILES, "-o", OUTPUT, "--model", model)
        yield Feature(f"models/{model}", "categorical", command)
    for model in "hopnet", "ritr", "dpgan":
        command = _script("probes", "waiting", *FILES, model)
        yield Feature(f"waiting/{model}", "categorical", command, least_nodes=10_000, growth=False)
    for row, model, most in [
        ("a pass of RITR, and of its dense form", "ritr", 20_000),
        ("a step of DPGAN, and of its stock form", "dpgan", 50_000),
    ]:
        command = _script("forms", model, *FILES)
        yield Feature(f"forms/{row}", "numeric", command, most_nodes=most, growth=False)


def _commands() -> Iterator[Feature]:
    ingest = (*OURS, "ingest", *FILES, "-o", "store")
    train = (*OURS, "train", "store", "-o", "run", "--model", "propagation")
    evaluate = (*OURS, "evaluate", "store", "--missing", "0.3", "--model", "propagation")
    generate = (*OURS, "generate", "-o", "graph", "--nodes", "{count}", "--columns", "4")
    for name, command, *before in [
        ("generate", generate),
        ("ingest", ingest),
        ("DuckDB maps and sorts the edges", _script("probes", "duckdb", *FILES)),
        ("inspect", (*OURS, "inspect", "store"), ingest),
        ("train", train, ingest),
        ("predict", (*OURS, "predict", "run", "store", "-o", OUTPUT), ingest, train),
        ("evaluate", evaluate, ingest),
    ]:
        yield Feature(
            f"commands/{name}", "narrow", command, tuple(before), growth="Duck" not in name
        )
    yield Feature("start/--help", "narrow", (*OURS, "--help"), most_nodes=500)
    importing = (sys.executable, "-c", "import torch")
    yield Feature("start/import torch", "narrow", importing, most_nodes=500)


def _formats() -> Iterator[Feature]:
    for suffix in "parquet", "arrow", "csv", "csv.gz", "jsonl", "xlsx":
        edges = "{edges.csv}" if suffix == "xlsx" else f"{{edges.{suffix}}}"
        output = f"out.{suffix}"
        command = (*OURS, "impute", f"{{nodes.{suffix}}}", edges, "-o", output, "--model", "mean")
        yield Feature(f"formats/{suffix}", "categorical", command)


def _containers() -> Iterator[Feature]:
    for container in "NumPy", "pandas", "Polars", "Arrow", "PyG", "NetworkX":
        command = _script("probes", "container", *FILES, container)
        yield Feature(f"containers/{container}", "narrow", command)


_EVERY_MODEL = ("--model", "auto,ritr,dpgan", "--set", "training.steps=1")
WARM_UP = Feature(
    "start/compile", "categorical", (*OURS, "impute", *FILES, "-o", OUTPUT, *_EVERY_MODEL)
)
FEATURES = [
    *_against_peers(),
    *_models(),
    *_commands(),
    *_formats(),
    *_containers(),
    Feature(
        "kernels/propagate",
        "numeric",
        _script("probes", "propagate", *FILES),
        least_nodes=10_000,
        growth=False,
    ),
]
