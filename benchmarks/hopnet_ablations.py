"""hopnet with each of its parts taken out: the table of docs/methods/hopnet.md.

DISTIMPUTE_DATA=FOLDER python benchmarks/hopnet_ablations.py [CASE...]
"""

import sys
import tempfile

from distimpute.evaluation.comparison import compare
from distimpute.evaluation.datasets import load_dataset
from distimpute.evaluation.masks import Masking
from distimpute.training.config import load_config

SEED = 7
WORDS = ["hops=2", "folds=2", "cell_width=0", "refit=false"]
TABLES = ["hops=2", "neighbours=0", "linear=false"]
CASES = {
    "cora": (Masking(missing=0.6, incomplete=0.6), "ndcg@50", WORDS),
    "enzymes": (Masking(incomplete=0.1), "relative_error", TABLES),
    "firstmm": (Masking(incomplete=0.1), "relative_error", TABLES),
}


def main(names: list[str]) -> None:
    for name in names:
        masking, score, changes = CASES[name]
        configs = {"default": load_config(model="hopnet")}
        configs |= {
            one: load_config(overrides=[f"hopnet.{one}"], model="hopnet") for one in changes
        }
        with tempfile.TemporaryDirectory() as folder:
            comparison = compare(load_dataset(name, folder), configs, masking, [SEED])
        for change in configs:
            print(f"{name} {change}: {score} {comparison.mean(change, score):.4f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(CASES))
