"""What stores and runs hold, as plain data for summaries and `--json`."""

from collections.abc import Iterator
from typing import Any

from distimpute import tables
from distimpute.errors import UserError
from distimpute.evaluation.report import REPORT_FILE
from distimpute.jobs.work import find_run
from distimpute.storage import Folder, Location
from distimpute.store import MANIFEST_FILE, STORE_MARKER, Store
from distimpute.training.run import RUN_FILE, Run


def inspect(location: Location, verify: bool = False) -> dict[str, Any]:
    """Describe a store or a run. With `verify`, first compare every file with its checksum."""
    folder = find_run(location)
    if folder.exists(RUN_FILE):
        run = Run(folder)
        if verify:
            _verify_run(run)
        return {"type": "run", **run_facts(run), "verified": verify}
    if folder.exists(MANIFEST_FILE) or folder.exists(STORE_MARKER):
        store = Store(folder)
        if verify:
            store.verify()
        return {"type": "store", **store_facts(store), "verified": verify}
    state = "is neither a store nor a run" if folder.exists() else "does not exist"
    raise UserError(f"{folder} {state}.\nName a folder that `ingest`, `train` or `impute` wrote.")


def graph_facts(store: Store) -> dict[str, Any]:
    """The graph's sizes, and what became of the tables' rows and columns."""
    starts = store.graph_starts
    return {
        "nodes": store.nodes,
        "edges": store.edges,
        "weighted": store.weighted,
        "graphs": None if starts is None else len(starts) - 1,
        **tables.describe(store),
    }


def store_facts(store: Store) -> dict[str, Any]:
    graph = graph_facts(store)
    return {
        "store": str(store.folder),
        "fingerprint": store.fingerprint,
        "bytes": store.size_bytes,
        "partitions": len(store.partitions),
        **graph,
        "columns": [
            {
                "name": column.title,
                "kind": column.kind.value,
                "categories": len(column.categories) or None,
                "observed": store.nodes - gaps,
                "gaps": gaps - graph["unlisted_nodes"],
            }
            for column, gaps in zip(store.columns, store.gap_counts.tolist(), strict=True)
        ],
    }


def run_facts(run: Run) -> dict[str, Any]:
    facts = {
        "run": str(run.folder),
        "finished": run.finished,
        "nodes": run.job.nodes,
        "edges": run.job.edges,
        "config": run.config.as_dict(),
        "report": str(run.folder / REPORT_FILE) if run.folder.exists(REPORT_FILE) else None,
    }
    if run.finished:
        facts |= run.summary.model_dump(mode="json", exclude={"checksum"})
    return facts


def _verify_run(run: Run) -> None:
    from distimpute.team import Team
    from distimpute.training.fitting import FINAL
    from distimpute.training.snapshots import MARKER, Snapshot

    def snapshots(folder: Folder) -> Iterator[Folder]:
        if folder.exists(MARKER):
            yield folder
        elif folder.size() is None:
            for name in folder.names():
                yield from snapshots(folder / name)

    models = [run.model_folder(name) for name in run.job.settings]
    if run.finished:
        run.arrays("statistics")
        expected = [model / FINAL for model in models]
    else:
        expected = [found for model in models for found in snapshots(model)]
    faults = []
    for folder in expected:
        try:
            Snapshot(folder).verify(Team.alone(gpu=False))
        except UserError as error:
            faults.append(str(error).partition("\n")[0])
    if faults:
        cure = (
            "Restore the run from a copy, or train into a new folder."
            if run.finished
            else "Resuming goes back to the last checkpoint that is whole."
        )
        raise UserError("\n".join([*faults, cure]))
