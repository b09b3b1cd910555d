"""`distimpute sweep`."""

from collections.abc import Iterator
from typing import Annotated, Any

from typer import Argument, Option

from distimpute.cli.display import reporting, show, table
from distimpute.cli.options import Address, Gpu, Json, Memory, MetricsPort, Quiet, Set, Wait
from distimpute.jobs.options import parse_size

MAX_SHOWN_CONDITIONS = 40


def sweep(
    file: Annotated[str, Argument(metavar="FILE", help="The sweep, as in tune_configs/.")],
    output: Annotated[
        str, Option("--output", "-o", metavar="DIR", help="For the results. A sweep there resumes.")
    ],
    overrides: Set = None,
    gpu: Gpu = None,
    address: Address = None,
    wait: Wait = 0,
    memory: Memory = None,
    as_json: Json = False,
    quiet: Quiet = False,
    metrics_port: MetricsPort = None,
) -> None:
    """Compare models and search hyperparameters on Ray Tune."""
    budget = parse_size(memory)
    from distimpute.cluster.sweep.job import run_sweep

    with reporting(quiet, metrics_port):
        result = run_sweep(file, output, overrides or (), gpu, address, wait, budget)
    show(result, as_json, _lines)


def _lines(result: dict[str, Any]) -> Iterator[str]:
    names = ["data", "model", "missing", "incomplete", "seed", "trial", "holdout_error"]
    names = list(dict.fromkeys([*names, result["score"]]))
    shown = result["best"][:MAX_SHOWN_CONDITIONS]
    yield from table(names, ([_cell(row.get(name)) for name in names] for row in shown), left=2)
    if len(shown) < len(result["best"]):
        yield f"and {len(result['best']) - len(shown)} more conditions"
    yield ""
    yield "Trials: " + ", ".join(f"{count} {state}" for state, count in result["trials"].items())
    yield f"Results: {result['results']}"
    yield f"Best configs: {result['configs']}"
    yield from (f"Plot: {plot}" for plot in result["plots"])


def _cell(value: Any) -> str:
    return "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
