"""Generated tables of several shapes and formats, and the error of a fill of them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from distimpute.synthetic import generate

SEED = 9001
"""No model was tuned on this one."""
KEYS = ("id", "graph")
GRAPH_NODES = 25
SHAPES: dict[str, dict[str, Any]] = {
    "numeric": {"columns": 64},
    "narrow": {"columns": 4},
    "wide": {"columns": 1000, "words": True},
    "categorical": {"columns": 12, "mixed": True},
    "collection": {"columns": 8},
}


@dataclass(frozen=True)
class Inputs:
    """Files of one size, each written when first asked for."""

    folder: Path
    nodes: int

    def file(self, shape: str, name: str) -> Path:
        """`nodes`, `edges` or `truth`, with the suffix of any format."""
        path = self.folder / shape / name
        if not path.parent.exists():
            graphs = self.nodes // GRAPH_NODES if shape == "collection" else None
            generate(path.parent, self.nodes, seed=SEED, graphs=graphs, **SHAPES[shape])
        if not path.exists():
            stem, _, suffix = name.partition(".")
            table = pd.read_parquet(path.with_name(f"{stem}.parquet"), dtype_backend="pyarrow")
            if suffix == "arrow":
                table.to_feather(path)
            elif suffix == "jsonl":
                table.to_json(path, orient="records", lines=True)
            elif suffix == "xlsx":
                table.to_excel(path, index=False)
            else:
                table.to_csv(path, index=False)
        return path

    def error(self, shape: str, filled: Path) -> float:
        """`relative_error` as docs/evaluate.md defines it, worked out from the files alone."""
        paths = self.file(shape, "nodes.parquet"), self.file(shape, "truth.parquet"), filled
        files, errors = [pq.ParquetFile(path) for path in paths], []
        for name in (name for name in files[0].schema_arrow.names if name not in KEYS):
            seen, truth, fill = (file.read([name])[0].to_pandas() for file in files)
            truth, fill = truth[seen.isna()], fill[seen.isna()]
            if truth.dtype.kind in "fi":
                errors.append(
                    [((guess - truth) ** 2).mean() ** 0.5 for guess in (fill, seen.mean())]
                )
            else:
                errors.append([(guess != truth).mean() for guess in (fill, seen.mode()[0])])
        ours, means = np.array(errors).T
        if SHAPES[shape].get("words"):
            return float(np.linalg.norm(ours) / np.linalg.norm(means))
        return float((ours / means).mean())
