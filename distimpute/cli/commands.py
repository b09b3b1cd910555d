"""The commands from tables to a filled table."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from typer import Argument, Option

from distimpute import synthetic
from distimpute.cli import options, summaries
from distimpute.cli.display import reporting, show
from distimpute.cli.options import Edges, Nodes, StoreArgument, with_groups
from distimpute.jobs.options import Compute, ConfigOptions, Writing
from distimpute.tables.options import TableOptions

FILLED = "The filled table. Its suffix sets the format; DIR/ writes Parquet parts."

Work = Annotated[
    str | None,
    Option(metavar="DIR", help="Where the job keeps its files. By default OUTPUT.distimpute/."),
]


def _output(metavar: str, text: str) -> Any:
    return Option("--output", "-o", metavar=metavar, help=text, show_default=False)


@dataclass
class _Reporter:
    """The options for reporting. It is made before a command imports anything, and times it all."""

    as_json: options.Json = False
    quiet: options.Quiet = False
    metrics_port: options.MetricsPort = None

    def __post_init__(self) -> None:
        self._started = time.monotonic()

    def run(
        self, job: Callable[[], dict[str, Any]], lines: Callable[[dict[str, Any]], Iterable[str]]
    ) -> None:
        from distimpute.resources import peak_memory

        with reporting(self.quiet, self.metrics_port):
            result = job()
            result["seconds"] = time.monotonic() - self._started
            result["peak_memory_bytes"] = peak_memory()
        show(result, self.as_json, lines)


_grouped = partial(with_groups, reporter=_Reporter)


@_grouped(
    tables=options.table_options,
    config=options.config_options,
    writing=options.writing_options,
    compute=options.compute_options,
)
def impute(
    nodes: Nodes,
    edges: Edges,
    *,
    output: Annotated[str, _output("FILE", FILLED)],
    work: Work = None,
    tables: TableOptions,
    config: ConfigOptions,
    writing: Writing,
    compute: Compute,
    reporter: _Reporter,
) -> None:
    """Fill the gaps of a node table: ingest, train and predict. The same command resumes it."""
    from distimpute.jobs.commands import impute

    job = partial(impute, nodes, edges, output, tables, config, writing, compute, work)
    reporter.run(job, summaries.imputed)


@_grouped(tables=options.table_options)
def ingest(
    nodes: Nodes,
    edges: Edges,
    *,
    output: Annotated[str, _output("STORE", "A new or empty folder, or a store to replace.")],
    tables: TableOptions,
    address: options.Address = None,
    wait: options.Wait = 0,
    memory: options.Memory = None,
    reporter: _Reporter,
) -> None:
    """Read a node table and an edge list into a store of Arrow partitions."""
    from distimpute.jobs.commands import ingest

    compute = options.compute_options(gpu=False, address=address, wait=wait, memory=memory)
    reporter.run(partial(ingest, nodes, edges, output, tables, compute), summaries.store)


def inspect(
    location: Annotated[str, Argument(metavar="STORE|RUN", help="Or the work folder of one run.")],
    verify: Annotated[bool, Option("--verify", help="Check every file's checksum.")] = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Show the sizes, columns and gaps of a store, or the scores of a run."""
    from distimpute.jobs.facts import inspect

    with reporting(quiet):
        result = inspect(location, verify)
    show(result, as_json, summaries.inspected)


@_grouped(config=options.config_options, compute=options.compute_options)
def train(
    store: StoreArgument,
    *,
    output: Annotated[str, _output("RUN", "A new or empty folder, or a run to resume.")],
    config: ConfigOptions,
    compute: Compute,
    reporter: _Reporter,
) -> None:
    """Train on a store. An unfinished run of the same job resumes."""
    from distimpute.jobs.commands import train

    reporter.run(partial(train, store, output, config, compute), summaries.trained)


@_grouped(
    tables=options.table_options, writing=options.writing_options, compute=options.compute_options
)
def predict(
    run: Annotated[str, Argument(metavar="RUN", help="A finished run, or impute's work folder.")],
    source: Annotated[str, Argument(metavar="STORE|NODES", help="A store, or a node table.")],
    edges: Annotated[str | None, Argument(metavar="[EDGES]", help="After a node table.")] = None,
    *,
    output: Annotated[str | None, _output("FILE", FILLED)] = None,
    embeddings: Annotated[
        str | None, Option(metavar="FILE", help="Write each node's learned vector.")
    ] = None,
    work: Work = None,
    tables: TableOptions,
    writing: Writing,
    compute: Compute,
    reporter: _Reporter,
) -> None:
    """Fill gaps with a finished run, matching its columns by name. Nothing is refitted."""
    from distimpute.jobs.commands import predict

    job = partial(predict, run, source, edges, output, tables, writing, compute, embeddings, work)
    reporter.run(job, summaries.predicted)


@_grouped()
def generate(
    *,
    output: Annotated[str, _output("DIR", "Gets nodes.parquet, edges.parquet and truth.parquet.")],
    nodes: Annotated[int, Option(metavar="N", help="Rows of the table.")] = synthetic.NODES,
    edges: Annotated[
        int | None, Option(metavar="M", help="By default 10 per node, or 2 in a collection.")
    ] = None,
    columns: Annotated[int, Option(metavar="D", help="Attributes.")] = synthetic.COLUMNS,
    missing: Annotated[
        float, Option(metavar="SHARE", help="Of nodes with no value at all.")
    ] = synthetic.MISSING,
    incomplete: Annotated[
        float, Option(metavar="SHARE", help="Of the other nodes' cells that are gaps.")
    ] = synthetic.INCOMPLETE,
    mixed: Annotated[
        bool, Option("--mixed", help="Half of the columns are binary, categorical or integer.")
    ] = False,
    words: Annotated[bool, Option("--words", help="All columns are sparse 0/1.")] = False,
    graphs: Annotated[
        int | None, Option(metavar="N", help="Make this many small graphs, for --graph-id graph.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same files.")] = 0,
    reporter: _Reporter,
) -> None:
    """Write a synthetic graph with gaps, and the truth behind them."""
    from distimpute.storage import Folder

    def job() -> dict[str, Any]:
        shape = (nodes, edges, columns, seed, mixed, missing, incomplete)
        synthetic.generate(output, *shape, graphs=graphs, words=words)
        files = [str(Folder(output) / f"{name}.parquet") for name in ("nodes", "edges", "truth")]
        return {"nodes": nodes, "columns": columns, "files": files}

    reporter.run(job, summaries.generated)
