"""`distimpute evaluate`: hide values, fill them with each model, and print one table."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

from typer import Argument

from distimpute.cli import options
from distimpute.cli.display import reporting, show, table
from distimpute.errors import UserError
from distimpute.jobs.options import Compute, ConfigOptions, Writing
from distimpute.tables.options import TableOptions

SCORES = {
    **{f"{s.lower()}@{k}": (f"{s}@{k}", ".2f") for s in ("Recall", "NDCG") for k in (10, 20, 50)},
    "relative_error": ("error, where the mean fill has 1", ".4f"),
    "stated_error": ("error that the run states", ".4f"),
    "stated_to_true": ("stated over true error", ".3f"),
    "rmse": ("RMSE", ".4f"),
    "mae": ("MAE", ".4f"),
    "wasserstein": ("Wasserstein distance", ".4f"),
    "accuracy": ("accuracy, %", ".2f"),
    "coverage_partial_rows": ("coverage in rows with values, %", ".1f"),
    "coverage_empty_rows": ("coverage in rows with none, %", ".1f"),
    "accuracy_x": ("classification X, %", ".2f"),
    "accuracy_xa": ("classification X+A, %", ".2f"),
    "accuracy_graph": ("graph classification, %", ".2f"),
    "seconds": ("seconds", ".1f"),
    "peak_memory_bytes": ("peak memory, MB", ",.0f"),
}

_data, _mask, _score = map(options.panel, ("Data", "Hiding", "Scoring"))


@options.with_groups(
    config=options.config_options, tables=options.table_options, compute=options.compute_options
)
def evaluate(
    source: Annotated[
        str,
        Argument(
            metavar="STORE|NODES|NAME",
            help="A store, a node table, or a data set: cora, citeseer, photo, computers, "
            "enzymes, synthie, firstmm, qm9 or tu:NAME.",
        ),
    ],
    edges: Annotated[str | None, Argument(metavar="[EDGES]", help="After a node table.")] = None,
    *,
    missing: Annotated[float, _mask("SHARE", "Of nodes that lose every value.")] = 0.0,
    incomplete: Annotated[float, _mask("SHARE", "Of the other nodes' cells.")] = 0.0,
    pattern: Annotated[str, _mask("NAME", "random (default), degree, region or value.")] = "random",
    protocol: Annotated[
        str, _mask("NAME", "plain (default), sat (RITR's split) or graphs (DPGAN's).")
    ] = "plain",
    seeds: Annotated[str, _mask("N|A,B,...", "How many seeds from --seed on, or which.")] = "1",
    config: ConfigOptions,
    intervals: Annotated[float | None, _score("LEVEL", "Score bounds of this coverage.")] = None,
    export: Annotated[
        str | None, _score("DIR", "Write the files with gaps, for another program to fill.")
    ] = None,
    filled: Annotated[
        list[str] | None, _score("FILE", "Score that program's output. May be repeated.")
    ] = None,
    data: Annotated[
        str | None, _data("DIR", "Data sets' raw files. By default $DISTIMPUTE_DATA, or download.")
    ] = None,
    largest_component: Annotated[
        bool, _data(None, "Keep only the largest connected component.", "--largest-component")
    ] = False,
    work: Annotated[
        str | None, _data("DIR", "Keep stores and runs here; the same command then resumes.")
    ] = None,
    tables: TableOptions,
    compute: Compute,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    metrics_port: options.MetricsPort = None,
) -> None:
    """Hide values, fill them with each of --model a,b,c, and compare. a+b is one blend of both."""
    from distimpute.evaluation import comparison, datasets, opening
    from distimpute.evaluation.masks import Masking
    from distimpute.jobs.runner import running

    masking = Masking(missing, incomplete, pattern, protocol)
    level, chosen = Writing(intervals=intervals).intervals, _seeds(seeds, config.seed or 0)
    if config.model is not None:
        names: list[str | None] = [name.strip() for name in config.model.split(",")]
    else:
        names = [] if export or filled else [None]
    configs = [replace(config, model=name and name.replace("+", ",")).load() for name in names]
    inputs = [source, edges] if edges else []
    if export:
        opening.check_export(export, inputs)
    with (
        reporting(quiet, metrics_port),
        opening.work_folder(work) as folder,
        running(compute, inputs, [folder.location]) as runner,
        opening.claimed(folder),
    ):
        store = opening.open_data(source, edges, tables, data, folder, runner.on_worker)
        if largest_component:
            store = datasets.keep_largest_component(store, folder.location)
        exported = comparison.export(store, masking, chosen, export) if export else []
        result = comparison.compare(
            store,
            {name or c.model.replace(",", "+"): c for name, c in zip(names, configs, strict=True)},
            masking,
            chosen if configs or filled else (),
            folder.location,
            level,
            classify=tables.label is not None,
            filled=filled or (),
            launch=runner.launch,
            gpu=compute.gpu,
        )
    sizes = {"nodes": store.nodes, "edges": store.edges, "columns": len(store.columns)}
    show(sizes | result.as_dict() | {"seeds": chosen, "exported": exported}, as_json, _lines)


def _seeds(text: str, first: int) -> list[int]:
    parts = [part.strip() for part in text.removesuffix(",").split(",")]
    if not all(part.isdecimal() for part in parts) or ("," not in text and not int(text)):
        raise UserError(f"--seeds is {text!r}.\nPass a count such as 3, or a list such as 4,7,9.")
    if "," in text:
        return list(dict.fromkeys(map(int, parts)))
    return list(range(first, first + int(text)))


def _lines(result: dict[str, Any]) -> Iterator[str]:
    from distimpute.storage import redact

    seeds, methods = result["seeds"], result["methods"]
    yield (
        f"{result['nodes']:,} nodes, {result['edges']:,} edges, {result['columns']:,} columns. "
        f"Hidden: {100 * result['missing']:g}% of nodes and {100 * result['incomplete']:g}% of "
        f"other cells (pattern {result['pattern']}, protocol {result['protocol']})."
    )
    for place in result["exported"]:
        yield f"Wrote {redact(place)}: fill its nodes.parquet, and score that with --filled."
    if not methods:
        return
    listed = ", ".join(map(str, seeds))
    yield f"Mean ± standard deviation over seeds {listed}." if seeds[1:] else f"Seed {listed}."
    yield ""
    rows = [
        [title, *(_cell(score, method["scores"].get(score), form) for method in methods.values())]
        for score, (title, form) in SCORES.items()
        if any(score in method["scores"] for method in methods.values())
    ]
    yield from table(["", *methods], rows)


def _cell(score: str, summary: dict[str, Any] | None, form: str) -> str:
    if summary is None:
        return "-"
    unit = 1e6 if score.endswith("_bytes") else 1
    mean, spread = (format(summary[key] / unit, form) for key in ("mean", "spread"))
    return f"{mean} ± {spread}" if len(summary["values"]) > 1 else mean
