"""Rebuild the DPGAN paper's Tables 1, 3, 5 and 6 and its Figure 5, and print them as Markdown.

    python -m benchmarks.dpgan_tables WORK [--full] [--seconds N]

Every trial is `distimpute evaluate`'s. Scores are kept in WORK, so a second call runs only what
is missing.
"""

import argparse
import json
import time
from collections.abc import Iterable
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from distimpute.evaluation.datasets import load_dataset
from distimpute.evaluation.masks import Masking
from distimpute.evaluation.trials import mask_store, run_trial
from distimpute.scratch import scratch_folder
from distimpute.training.config import load_config
from distimpute.training.run import Run

PRESETS = Path(__file__).parent.parent / "presets" / "dpgan"
SEEDS = range(5)
MODELS = ("mean", "dpgan")
ABLATED = ("enzymes", "qm9")

TABLE_1 = {  # The paper's MEAN and DPGAN.
    "enzymes": (0.0602, 0.0193),
    "qm9": (0.2983, 0.1011),
    "synthie": (0.2063, 0.1069),
    "firstmm": (0.1500, 0.0757),
}
TABLE_3 = {
    "cora": {0.1: 0.1132, 0.3: 0.1124, 0.5: 0.1122, 0.7: 0.1120, 0.99: 0.1119},
    "citeseer": {0.1: 0.0950, 0.3: 0.0943, 0.5: 0.0944, 0.7: 0.0938, 0.99: 0.0931},
}
TABLE_5 = {  # Settings, and the paper's figures for ENZYMES and QM9.
    "defaults": ({}, None, None),
    "without GraphUnet++": ({"paths": "mlp"}, 0.0224, 0.1039),
    "without MLPUnet++": ({"paths": "graph"}, 0.0509, 0.1074),
    "without skips": ({"skips": False}, 0.0483, 0.1150),
    "without WGAN-GP": ({"adversarial": False}, 0.0230, 0.1192),
    "L1": ({"reconstruction": "l1"}, 0.0193, 0.1209),
    "L2": ({"reconstruction": "l2"}, 0.0221, 0.1011),
}
TABLE_6 = {
    "nodes": ({"critic_poolings": 0}, 0.01932, 0.1593),
    "1 pooling": ({"critic_poolings": 1}, 0.02576, 0.1027),
    "2 poolings": ({}, 0.02567, 0.1011),
    "3 poolings": ({"critic_poolings": 3}, 0.02691, 0.1027),
    "whole graph": ({"critic_poolings": "graph"}, 0.02706, 0.1581),
}
FIGURE_5 = (0.1, 0.3, 0.5, 0.7, 1.0)
CRITIC_WEIGHTS = {
    "no critic": {"adversarial": False},
    "λ_R = 100": {},
    "λ_R = 1": {"reconstruction_weight": 1},
}


class OutOfTime(Exception):
    pass


class Trials:
    def __init__(self, work: Path, full: bool, seconds: float) -> None:
        work.mkdir(parents=True, exist_ok=True)
        self.work, self.full, self.deadline = work, full, time.monotonic() + seconds
        self.file = work / ("full.json" if full else "short.json")
        self.done = json.loads(self.file.read_text()) if self.file.exists() else {}

    def __call__(
        self,
        name: str,
        rate: float = 0.1,
        seed: int = 0,
        model: str = "dpgan",
        preset: str = "ablations",
        **settings: Any,
    ) -> dict[str, float]:
        """Scores on the test cells, with the last α."""
        key = json.dumps([name, rate, seed, model, preset, settings])
        if key in self.done:
            return self.done[key]
        if time.monotonic() > self.deadline:
            raise OutOfTime
        words = preset == "words"
        overrides = {f"dpgan.{setting}": value for setting, value in settings.items()}
        if self.full:
            overrides |= {"training.steps": None, "training.check_every": None}
        config = load_config(PRESETS / f"{preset}.yaml", overrides, model=model, seed=seed)
        store = load_dataset(name, self.work, largest_component=words)
        masking = Masking(incomplete=rate, protocol="plain" if words else "graphs")
        with scratch_folder() as scratch:
            task, run = mask_store(store, masking, seed, scratch), scratch / "run"
            classify = (name, preset) == ("enzymes", "collections")
            scores = run_trial(task, config, run, classify=classify).scores
            if model == "dpgan":
                scores["alpha"] = Run(run).metrics()[-1]["losses"]["alpha"]
        self.done[key] = scores
        self.file.write_text(json.dumps(self.done, indent=1))
        return scores


def show(title: str, header: list[str], rows: Iterable[list[str]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print(f"### {title}\n", *(f"| {' | '.join(line)} |" for line in lines), "", sep="\n")


def over_seeds(values: list[float], digits: int) -> str:
    return f"{mean(values):.{digits}f} ± {stdev(values):.{digits}f}"


def table_1(trial: Trials) -> None:
    def scores(name: str, score: str) -> list[list[float]]:
        return [
            [trial(name, 0.1, seed, model, "collections")[score] for seed in SEEDS]
            for model in MODELS
        ]

    rows = []
    for name, (their_mean, theirs) in TABLE_1.items():
        naive, ours = scores(name, "rmse")
        here = [over_seeds(naive, 4), over_seeds(ours, 4), f"{mean(ours) / mean(naive):.2f}"]
        rows.append(
            [name, *here, f"{their_mean:.4f}", f"{theirs:.4f}", f"{theirs / their_mean:.2f}"]
        )
    accuracies = [over_seeds(values, 1) for values in scores("enzymes", "accuracy_graph")]
    rows.append(["enzymes, accuracy (%)", *accuracies, "", "65.06", "67.34", ""])
    header = ["", "mean fill", "DPGAN", "ratio", "paper's mean", "paper's DPGAN", "paper's ratio"]
    show("Table 1", header, rows)


def table_3(trial: Trials) -> None:
    rows = []
    for name, paper in TABLE_3.items():
        for rate, theirs in paper.items():
            naive, ours = (trial(name, rate, 0, model, "words")["rmse"] for model in MODELS)
            figures = [f"{naive:.4f}", f"{ours:.4f}", f"{1 - ours / naive:.1%}", f"{theirs:.4f}"]
            rows.append([name, f"{rate:.0%}", *figures])
    show("Table 3", ["", "missing", "mean fill", "DPGAN", "below the mean", "paper's DPGAN"], rows)


def ablations(trial: Trials, title: str, variants: dict[str, Any]) -> None:
    rows = []
    for label, (settings, *paper) in variants.items():
        rows.append([label])
        for name, theirs in zip(ABLATED, paper, strict=True):
            scores = trial(name, **settings)
            rows[-1] += [f"{scores['rmse']:.4f}", f"{scores['relative_error']:.3f}"]
            rows[-1].append(f"{theirs:.4f}" if theirs else "")
    show(title, ["", *(c for name in ABLATED for c in (name, "relative", "paper"))], rows)


def figure_5(trial: Trials) -> None:
    rows = []
    for rate in FIGURE_5:
        rows.append([f"{rate:.0%}"])
        for name in ABLATED:
            naive, ours = trial(name, rate, model="mean"), trial(name, rate, hide=rate)
            rows[-1] += [f"{ours['rmse']:.4f}", f"{naive['rmse']:.4f}", f"{ours['alpha']:.2f}"]
    show("Figure 5", ["missing", *(c for name in ABLATED for c in (name, "mean fill", "α"))], rows)


def distributions(trial: Trials) -> None:
    rows = []
    for rate in 0.1, 0.7:
        for label, settings in CRITIC_WEIGHTS.items():
            hide = {} if rate == 0.1 else {"hide": rate}
            trials = [trial(name, rate, **hide, **settings) for name in ABLATED]
            figures = [f"{one[score]:.4f}" for one in trials for score in ("rmse", "wasserstein")]
            rows.append([f"{rate:.0%}", label, *figures])
    header = ["missing", "", *(c for name in ABLATED for c in (name, "Wasserstein"))]
    show("What the critic does", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the data sets and the scores")
    parser.add_argument("--full", action="store_true", help="train for the default steps")
    parser.add_argument("--seconds", type=float, default=1e9, help="start no trial after these")
    arguments = parser.parse_args()
    trial = Trials(arguments.work, arguments.full, arguments.seconds)
    try:
        table_1(trial)
        table_3(trial)
        ablations(trial, "Table 5", TABLE_5)
        ablations(trial, "Table 6", TABLE_6)
        figure_5(trial)
        distributions(trial)
    except OutOfTime:
        print(f"Stopped after {len(trial.done)} trials. Run it again to go on.")


if __name__ == "__main__":
    main()
