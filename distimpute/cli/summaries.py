"""Each command's result in words. `--json` prints the same facts in full."""

from collections.abc import Iterator, Sequence
from typing import Any

from distimpute.cli.display import duration, table
from distimpute.jobs.options import format_size

MOST_LISTED = 30

Facts = dict[str, Any]


def imputed(facts: Facts) -> Iterator[str]:
    yield from trained(facts)
    yield from _written(facts)


def trained(facts: Facts) -> Iterator[str]:
    yield from _tables(facts)
    yield from _scores(facts)


def predicted(facts: Facts) -> Iterator[str]:
    yield from _tables(facts)
    if "embeddings" in facts:
        yield f"Embeddings: {facts['embeddings']}"
    if "output" in facts:
        yield from _written(facts)


def store(facts: Facts) -> Iterator[str]:
    yield from _tables(facts)
    yield from _column_table(
        ["column", "kind", "observed", "gaps"],
        [
            [
                column["name"],
                column["kind"] + (f" ({column['categories']:,})" if column["categories"] else ""),
                f"{column['observed']:,}",
                f"{column['gaps']:,}",
            ]
            for column in facts["columns"]
        ],
    )
    size, partitions = format_size(facts["bytes"]), _count(facts["partitions"], "partition")
    yield f"Store: {facts['store']} ({size} in {partitions})"


def inspected(facts: Facts) -> Iterator[str]:
    if facts["type"] == "store":
        yield from store(facts)
    else:
        sizes = f"{_count(facts['nodes'], 'node')} and {_count(facts['edges'], 'edge')}"
        yield f"A run of --model {facts['config']['model']} on {sizes}."
        if facts["finished"]:
            yield from _scores(facts)
        else:
            yield "It has not finished. The command that began it resumes it."
    if facts["verified"]:
        yield "Every file matches its checksum."


def generated(facts: Facts) -> Iterator[str]:
    sizes = f"{_count(facts['nodes'], 'node')} with {_count(facts['columns'], 'column')}"
    yield f"Wrote {sizes} in {duration(facts['seconds'])}:"
    yield from (f"  {file}" for file in facts["files"])


def _tables(facts: Facts) -> Iterator[str]:
    edges = _count(facts["edges"], "weighted edge" if facts["weighted"] else "edge")
    graphs = f" in {_count(facts['graphs'], 'graph')}" if facts["graphs"] else ""
    key = f", keyed by {facts['id']}" if facts["id"] else ""
    yield f"{_count(facts['nodes'], 'node')} and {edges}{graphs}{key}."
    yield f"Inputs: {_listed(facts['inputs'])}"
    if passed := facts["passed_through"]:
        yield f"Passed through: {_listed([f'{name} ({why})' for name, why in passed.items()])}"
    if empty := facts["empty_columns"]:
        yield f"No observed value, so left as they are: {_listed(empty)}"
    if unlisted := facts["unlisted_nodes"]:
        fate = "Their rows are added." if facts.get("added_nodes") else "--add-nodes writes them."
        yield f"Nodes that only the edge list names: {unlisted:,}. They carry messages. {fate}"
    if skipped := facts["skipped_edges"]:
        yield f"Rows of the edge list that were skipped: {skipped:,}"


def _scores(facts: Facts) -> Iterator[str]:
    if facts["ndcg"] is None:
        yield from _column_table(
            ["column", "kind", "gaps", "held-out error", "of the mean fill"],
            [
                [
                    c["name"],
                    c["kind"],
                    f"{c['gaps']:,}",
                    _error(c, "error"),
                    _error(c, "mean_error"),
                ]
                for c in facts["columns"]
            ],
        )
    for model in facts["models"]:
        error = "" if model["error"] is None else f", error {model['error']:.3f}"
        steps = f"{_count(model['steps'], 'step')} in " if model["steps"] else ""
        diverged = ". It diverged, and keeps its best weights" if model["diverged"] else ""
        yield f"  {model['name']}: {steps}{duration(model['seconds'])}{error}{diverged}"
    if facts["error"] is None:
        yield "No values were held out, so the error is unknown."
    else:
        yield f"Error on held-out values: {facts['error']:.3f}, where the mean fill has 1."
    if facts["ndcg"] is not None:
        yield f"NDCG@50: {facts['ndcg']:.2f}, where the mean fill has {facts['mean_ndcg']:.2f}."
    yield f"Report: {facts['report']}" if facts["report"] else f"Run: {facts['run']}"


def _written(facts: Facts) -> Iterator[str]:
    for key in "intervals", "mask":
        if key in facts:
            yield f"{key.capitalize()}: {facts[key]}"
    cells, rows = _count(facts["filled_cells"], "gap"), _count(facts["rows"], "row")
    yield f"Filled {cells} in {rows} ({duration(facts['seconds'])}): {facts['output']}"


def _column_table(header: list[str], rows: list[list[str]]) -> Iterator[str]:
    yield ""
    yield from table(header, rows[:MOST_LISTED], left=2)
    if len(rows) > MOST_LISTED:
        yield f"and {len(rows) - MOST_LISTED:,} more, which --json lists"
    yield ""


def _error(column: Facts, key: str) -> str:
    """An RMSE in the column's units, or the share of wrong answers."""
    value = column[key]
    if value is None:
        return "-"
    if column["kind"] != "numeric":
        return f"{value:.1%}"
    return f"{value:,.0f}" if 1000 <= value < 1e12 else f"{value:.4g}"


def _listed(names: Sequence[str]) -> str:
    more = len(names) - MOST_LISTED
    return ", ".join(names[:MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
