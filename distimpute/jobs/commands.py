"""From files to files. Each job checks its paths, then its config, and only then starts work."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from distimpute import tables
from distimpute.columns import Fill
from distimpute.errors import UserError
from distimpute.evaluation.report import Report
from distimpute.jobs import checks
from distimpute.jobs.facts import graph_facts, run_facts, store_facts
from distimpute.jobs.options import Compute, ConfigOptions, Writing
from distimpute.jobs.runner import running
from distimpute.jobs.work import find_run, work_folder, working
from distimpute.locking import occupying
from distimpute.storage import Folder
from distimpute.store import MANIFEST_FILE, STORE_MARKER, Store
from distimpute.store.manifest import digest
from distimpute.tables.options import TableOptions
from distimpute.telemetry import Notice, emit
from distimpute.training.run import RUN_FILE, Run


def impute(
    nodes: str,
    edges: str,
    output: str,
    options: TableOptions,
    settings: ConfigOptions,
    writing: Writing,
    compute: Compute,
    work: str | None = None,
) -> dict[str, Any]:
    """Ingest, train and fill. Running it again redoes only what is not finished."""
    inputs, outputs = [nodes, edges], checks.outputs_of(output, writing)
    folder = work_folder(work, output)
    with running(compute, inputs, [*outputs, folder.location]) as runner:
        checks.check_outputs(outputs, inputs, folder)
        config = settings.load()
        content = runner.on_worker(partial(tables.fingerprint, nodes, edges, options))
        with working(folder, digest([content, config.as_dict()])) as places:
            store = runner.on_worker(partial(_ingest_once, nodes, edges, places.store, options))
            facts = graph_facts(store)
            checks.check_rows_fit(outputs, store, writing)

            from distimpute.training.tasks import fill

            run = places.run.location
            fills = fill(store.location, run, config, writing.intervals, runner.launch, compute.gpu)
            written = runner.on_worker(
                partial(_write_and_report, store, run, fills, output, writing)
            )
    return facts | run_facts(Run(run)) | written


def ingest(
    nodes: str, edges: str, output: str, options: TableOptions, compute: Compute
) -> dict[str, Any]:
    """Write a store, or replace one."""
    folder = Folder(output)
    with running(compute, [nodes, edges], [output]) as runner:
        checks.check_apart(folder, [nodes, edges], "an input")
        folder.claim(STORE_MARKER)
        with occupying(folder):
            return store_facts(runner.on_worker(partial(_ingest, nodes, edges, folder, options)))


def train(store: str, output: str, settings: ConfigOptions, compute: Compute) -> dict[str, Any]:
    """Train into a new run, or resume an unfinished one of the same store and config."""
    folder = Folder(output)
    with running(compute, [store], [output]) as runner:
        opened = Store(store)
        checks.check_apart(folder, [store], "the store")
        folder.claim(RUN_FILE)
        config = settings.load()
        with occupying(folder):
            from distimpute.training import tasks

            run = tasks.train(opened.location, folder.location, config, runner.launch, compute.gpu)
            runner.on_worker(lambda: Report(run, opened).write())
    return graph_facts(opened) | run_facts(run)


def predict(
    run: str,
    source: str,
    edges: str | None,
    output: str | None,
    options: TableOptions,
    writing: Writing,
    compute: Compute,
    embeddings: str | None = None,
    work: str | None = None,
) -> dict[str, Any]:
    """Fill with a finished run, and never refit.

    Args:
        source: a store, or with `edges` a node table.
        embeddings: where to write each node's learned vector.
    """
    outputs = checks.outputs_of(output, writing, embeddings)
    if output is None and (embeddings is None or writing != Writing()):
        raise UserError("there is nowhere to write the filled table.\nPass -o FILE.")
    if edges is None and options != TableOptions():
        raise UserError(
            "options for tables do not apply to a store.\n"
            "Give them to `distimpute ingest`, or pass NODES and EDGES here."
        )
    inputs = [source] if edges is None else [source, edges]
    folder = work_folder(work, outputs[0])
    with running(compute, [run, *inputs], [*outputs, folder.location]) as runner:
        trained = Run(find_run(run))
        error = trained.summary.error
        checks.check_outputs(outputs, [trained.location, *inputs], folder)
        with working(folder, digest([trained.job.fingerprint, inputs])) as places:
            if edges is None:
                encode = partial(tables.recode, Store(source), trained, places.store.location)
            else:
                encode = partial(_ingest, source, edges, places.store, options, trained)
            store = runner.on_worker(encode)
            checks.check_rows_fit(outputs, store, writing)
            facts = graph_facts(store) | {"run": str(trained.folder), "error": error}
            if embeddings is not None:
                facts |= runner.on_worker(partial(_embed, store, trained.location, embeddings))
            if output is not None:
                from distimpute.training.tasks import fill

                launch, level = runner.launch, writing.intervals
                fills = fill(store.location, trained.location, None, level, launch, compute.gpu)
                facts |= runner.on_worker(partial(_write, store, fills, output, writing))
    return facts


def _ingest(
    nodes: str, edges: str, folder: Folder, options: TableOptions, like: Run | None = None
) -> Store:
    checks.check_space(nodes, edges, folder)
    return tables.ingest(nodes, edges, folder.location, options, like)


def _ingest_once(nodes: str, edges: str, folder: Folder, options: TableOptions) -> Store:
    """The folder is named after the tables' content, so a whole store there is the right one."""
    if folder.exists(MANIFEST_FILE):
        try:
            store = Store(folder)
            store.verify()
        except UserError as error:
            fault = str(error).partition("\n")[0]
            emit(Notice(f"Reading the tables again, because {fault}"))
        else:
            emit(Notice("The tables were already read: going on from their store."))
            return store
    return _ingest(nodes, edges, folder, options)


def _write(store: Store, fills: Iterable[Fill], output: str, writing: Writing) -> dict[str, Any]:
    return tables.write_filled(
        store, fills, output, writing.probabilities, writing.add_nodes, writing.mask_output
    )


def _write_and_report(
    store: Store, run: str, fills: Iterable[Fill], output: str, writing: Writing
) -> dict[str, Any]:
    report = Report(Run(run), store)
    written = _write(store, report.watch(fills), output, writing)
    report.write()
    return written


def _embed(store: Store, run: str, output: str) -> dict[str, Any]:
    from distimpute.jobs.embeddings import write_embeddings

    return {"embeddings": write_embeddings(store, run, output)}
