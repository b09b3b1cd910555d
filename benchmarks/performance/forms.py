"""Our RITR and DPGAN beside their dense and stock forms: `forms.py NAME NODES EDGES`."""

import json
import sys
from pathlib import Path

from benchmarks.dpgan_speed import milliseconds
from benchmarks.ritr_common import dataset
from benchmarks.ritr_speed import one_pass
from distimpute.tables import TableOptions, ingest


def main(name: str, nodes: str, edges: str) -> None:
    store = ingest(nodes, edges, "store", TableOptions())
    if name == "ritr":
        ours, theirs = (1000 * one_pass(store.location, form)[0] for form in ("bfloat16", "dense"))
    else:
        ours, theirs, _ = milliseconds(dataset(store, None)).min(axis=1)
    Path("figures.json").write_text(
        json.dumps({"ours": round(ours, 1), "theirs": round(theirs, 1)})
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
