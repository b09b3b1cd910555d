"""Rebuild the accuracy tables of docs/methods/ritr.md, each figure beside the paper's.

    python -m benchmarks.ritr_tables WORK

Each trial's scores are kept under WORK, so a second call runs only what is missing or changed.
"""

import argparse
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from distimpute.evaluation.datasets import load_dataset
from distimpute.evaluation.masks import Masking
from distimpute.evaluation.trials import mask_store, run_trial
from distimpute.resources import cores
from distimpute.store.manifest import digest
from distimpute.training.config import load_config

PRESETS = Path(__file__).parent.parent / "presets" / "ritr"
CASES = {"missing": 0.0, "hybrid": 0.6}
SMALL = ("cora", "citeseer")
SEEDS = (0, 1, 2)

VARIANTS: dict[str, dict[str, Any]] = {
    "RITR": {},
    "ITR, or without STC": {"noise": 0, "beta": 0},
    "zero start (Ours-Z), or without ITR": {"initial": "zero", "refine": False},
    "structure start (Ours-S)": {"refine": False},
    "without recomposing": {"recompose": False},
    "without affinity updates": {"gamma": 1},
    "with pre-training": {"pretrain_steps": 30},
    "losses as printed": {
        "attribute_loss": "squared",
        "structure_loss": "all_pairs",
        "alpha": 10,
        "beta": 10,
    },
}
RITR, ITR, ZERO, STRUCTURE, *_ = VARIANTS

# The paper's Tables V and VII: (Recall@50, NDCG@50), by case.
PROFILING = {
    "cora": [(36.81, 35.52), (32.43, 30.88)],
    "citeseer": [(26.90, 29.22), (22.14, 23.67)],
    "photo": [(16.61, 24.72), (16.00, 23.84)],
    "computers": [(16.48, 24.63), (15.72, 23.50)],
}
# Table VI: (X, X+A), by case.
CLASSIFICATION = {
    ("cora", ITR): [(81.43, 85.56), (75.04, 82.53)],
    ("cora", RITR): [(81.64, 85.81), (78.11, 84.29)],
    ("citeseer", ITR): [(67.15, 68.09), (61.05, 64.93)],
    ("citeseer", RITR): [(67.47, 69.01), (63.75, 66.00)],
}
# Tables II and VII: hybrid Recall@50 / NDCG@50, on Cora and Citeseer.
ABLATIONS = {
    RITR: ["32.43 / 30.88", "22.14 / 23.67"],
    ITR: ["30.91 / 29.43", "21.61 / 22.80"],
    ZERO: ["27.85 / 25.68; 27.70 / 25.66", "18.56 / 18.56; 18.17 / 17.25"],
    STRUCTURE: ["28.59 / 26.45", "19.79 / 19.38"],
}


class Trial(NamedTuple):
    graph: str
    case: str
    variant: str = RITR
    seed: int = 0


def scores_of(trial: Trial, work: Path) -> dict[str, float]:
    overrides = {"ritr": VARIANTS[trial.variant]}
    config = load_config(PRESETS / f"{trial.graph}-{trial.case}.yaml", overrides, seed=trial.seed)
    classify = (trial.graph, trial.variant) in CLASSIFICATION and trial.seed == 0
    key = digest([trial, config.as_dict(), config.settings("ritr").model_dump(mode="json")])
    file = work / f"scores-{key[:16]}.json"
    if not file.exists():
        torch.set_num_threads(1)
        masking = Masking(protocol="sat", incomplete=CASES[trial.case])
        task = mask_store(load_dataset(trial.graph, work), masking, trial.seed, work / key[:16])
        file.write_text(json.dumps(run_trial(task, config, classify=classify).scores))
    return json.loads(file.read_text())


def table(header: list[str], rows: list[list[str]]) -> None:
    for row in header, ["---"] * len(header), *rows:
        print("|", " | ".join(row), "|")
    print()


def profiling_row(graph: str, case: str, paper: tuple[float, ...], runs: list[dict]) -> list[str]:
    recall, ndcg, seconds = ([run[k] for run in runs] for k in ("recall@50", "ndcg@50", "seconds"))
    return [
        *(graph, case, f"{np.mean(recall):.2f}", f"{paper[0]:.2f}"),
        *(f"{np.mean(ndcg):.2f} ± {np.std(ndcg, ddof=1):.2f}", f"{paper[1]:.2f}"),
        *(f"{np.mean(ndcg) / paper[1]:.1%}", f"{max(seconds):.0f}"),
    ]


def show(scores: dict[Trial, dict[str, float]]) -> None:
    table(
        ["graph", "case", "Recall@50", "paper", "NDCG@50", "paper", "share", "longest run, s"],
        [
            profiling_row(graph, case, paper, [scores[Trial(graph, case, RITR, s)] for s in SEEDS])
            for graph, papers in PROFILING.items()
            for case, paper in zip(CASES, papers, strict=True)
        ],
    )
    rows = []
    for (graph, variant), papers in CLASSIFICATION.items():
        for case, paper in zip(CASES, papers, strict=True):
            ours = scores[Trial(graph, case, variant)]
            figures = ours["accuracy_x"], paper[0], ours["accuracy_xa"], paper[1]
            rows.append([graph, variant.split(",")[0], case, *(f"{x:.2f}" for x in figures)])
    table(["graph", "model", "case", "X", "paper", "X+A", "paper"], rows)
    rows = [[variant] for variant in VARIANTS]
    for row in rows:
        for graph, paper in zip(SMALL, ABLATIONS.get(row[0], ["", ""]), strict=True):
            ours = scores[Trial(graph, "hybrid", row[0])]
            row += [f"{ours['recall@50']:.2f} / {ours['ndcg@50']:.2f}", paper]
    table(["variant", "Cora", "paper", "Citeseer", "paper"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    work = parser.parse_args().work
    for graph in PROFILING:
        load_dataset(graph, work)
    trials = [
        *(Trial(graph, case, RITR, s) for graph in PROFILING for case in CASES for s in SEEDS),
        *(Trial(graph, "missing", ITR) for graph in SMALL),
        *(Trial(graph, "hybrid", name) for graph in SMALL for name in VARIANTS if name != RITR),
    ]
    with ProcessPoolExecutor(cores(), multiprocessing.get_context("spawn")) as pool:
        show(dict(zip(trials, pool.map(scores_of, trials, [work] * len(trials)), strict=True)))


if __name__ == "__main__":
    main()
