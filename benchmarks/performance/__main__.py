"""Time each feature beside its peers, and write the tables and the plot of docs/performance.md.

python benchmarks/performance                                  everything: hours
python benchmarks/performance --sizes 500 50000 --only formats/ containers/
python benchmarks/performance --sizes                          only write the page again

Results are merged into results.json, which keeps those of earlier calls on the same hardware.
"""

import argparse
import json
import tempfile
from pathlib import Path

from features import FEATURES, GROWTH_FROM, LARGEST, WARM_UP
from inputs import Inputs
from measuring import hardware, measure
from page import write_page
from races import best_peer, hurried

HERE = Path(__file__).parent


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--sizes", type=int, nargs="*", default=[500, 50_000, GROWTH_FROM, LARGEST])
    parser.add_argument("--only", nargs="+", default=[""], help="beginnings of features' names")
    parser.add_argument("--limit", type=float, default=1800, help="seconds for one measurement")
    parser.add_argument("--results", type=Path, default=HERE / "results.json")
    parser.add_argument("--page", type=Path, default=HERE.parents[1] / "docs" / "performance.md")
    options = parser.parse_args()
    chosen = [feature for feature in FEATURES if feature.name.startswith(tuple(options.only))]
    if not chosen:
        parser.error(f"--only matches none of {', '.join(feature.name for feature in FEATURES)}")

    results = json.loads(options.results.read_text()) if options.results.exists() else {}
    if options.sizes and results.get("hardware") != hardware():
        results = {"hardware": hardware(), "features": {}}
    if options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            measure(WARM_UP, Inputs(Path(folder), 300), options.limit)

    def record(name: str, nodes: int, found: dict) -> None:
        print(f"{name} at {nodes:,} nodes: {found}", flush=True)
        results["features"].setdefault(name, {})[str(nodes)] = found
        options.results.write_text(json.dumps(results, indent=1) + "\n")

    for nodes in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            inputs, size, measured = Inputs(Path(folder), nodes), str(nodes), results["features"]
            running = [feature for feature in chosen if feature.runs_at(nodes)]
            for feature in running:
                record(feature.name, nodes, measure(feature, inputs, options.limit))
            for feature in (f for f in running if f.name.endswith("/distimpute")):
                found, peer = measured[feature.name][size], best_peer(measured, feature.shape, size)
                if peer is not None:
                    if found.get("seconds", options.limit) > peer["allowed"]:
                        found = hurried(feature, inputs, peer["allowed"], options.limit)
                    record(f"races/{feature.shape}", nodes, found)
    write_page(results, options.page)


if __name__ == "__main__":
    main()
