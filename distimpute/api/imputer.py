"""`impute` and `Imputer`."""

import json
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, Self, TypeVar

import pyarrow as pa
import torch

from distimpute import tables
from distimpute.api.container import Container
from distimpute.api.messages import speaking_python
from distimpute.api.opening import open_container
from distimpute.api.parameters import Parameters
from distimpute.api.results import Page, Scores
from distimpute.api.saving import copy_run, run_files
from distimpute.columns import Fill
from distimpute.errors import UserError
from distimpute.evaluation.report import Report
from distimpute.jobs.facts import REPORT_FILE, graph_facts
from distimpute.jobs.options import Writing
from distimpute.jobs.runner import Runner, running
from distimpute.jobs.work import find_run, working
from distimpute.scratch import scratch_folder
from distimpute.storage import Folder, Location
from distimpute.store import Store
from distimpute.store.manifest import digest
from distimpute.tables.names import listing
from distimpute.tables.options import TableOptions
from distimpute.team import Launcher
from distimpute.telemetry import Notice, emit
from distimpute.training import tasks
from distimpute.training.config import RunConfig, load_config
from distimpute.training.run import RUN_FILE, Run

T = TypeVar("T")
PARAMETERS_FILE = "imputer.json"


def impute(nodes: T, edges: Any = None, **options: Any) -> T:
    """Fill the gaps of a graph's node attributes, and return a new object of the same type.

    Args:
        nodes: a pandas or Polars frame, an Arrow table, an array of shape [nodes, columns],
            PyG `Data` or a list of them, or a NetworkX graph. A path gives an Arrow table.
        edges: a table, a path, pairs, an array of shape [edges, 2] or [2, edges], or an adjacency
            matrix. Graphs bring their own.
        options: those of `Imputer`.

    Example:
        >>> import numpy as np
        >>> impute(np.array([[1.5], [np.nan], [2.5]]), [(0, 1), (1, 2)], model="mean").ravel()
        array([1.5, 2. , 2.5])
    """
    return Imputer(**options).fit_transform(nodes, edges)


class _Fitting(NamedTuple):
    graph: Container
    store: Store
    run: str
    config: RunConfig
    launch: Launcher | None


class Imputer(Parameters):
    """Learns to fill a graph's gaps, in scikit-learn's manner. docs/api.md lists its arguments.

    Attributes:
        intervals_: with `intervals`, the bounds of the last `transform`, in its container's form.
        summary_: of the last graph: its sizes, the columns that served as inputs, and the rest.
    """

    intervals_: Any
    summary_: dict[str, Any]
    _run: Run | None = None

    def fit(self, nodes: Any, edges: Any = None) -> Self:
        """Train on a graph, which `impute` describes."""
        with self._fitting(nodes, edges) as job:
            run = tasks.train(job.store.location, job.run, job.config, job.launch, self.gpu)
            Report(run, job.store).write()
        return self

    def fit_transform(self, nodes: T, edges: Any = None) -> T:
        """As `fit` and then `transform`, but the graph is read once."""
        with self._fitting(nodes, edges) as job:
            fills = tasks.fill(
                job.store.location, job.run, job.config, self.intervals, job.launch, self.gpu
            )
            report = Report(Run(job.run), job.store)
            result: T = self._filled(job.graph, job.store, report.watch(fills))
            report.write()
        return result

    def transform(self, nodes: T, edges: Any = None) -> T:
        """Fill this graph or a new one, with no training. Columns are found by name."""
        run = self._fitted
        with self._job(run.folder) as runner, ExitStack() as stack:
            graph = open_container(nodes, edges, self._table_options())
            if self.work is None:
                place = Folder(stack.enter_context(scratch_folder())) / "store"
            else:
                place = stack.enter_context(working(Folder(self.work), _key(graph, run))).store
            store = self._ingest(graph, place, run)
            fills = tasks.fill(
                store.location, run.location, None, self.intervals, runner.launch, self.gpu
            )
            return self._filled(graph, store, fills)

    @property
    def scores_(self) -> Scores:
        """The error on held-out values, for each column, beside that of its mean."""
        return Scores(self._fitted.summary)

    @property
    def report_(self) -> Page:
        """The run's report. A notebook displays it, and `report_.save(path)` writes it."""
        return Page(self._fitted.folder.read_bytes(REPORT_FILE).decode())

    def save(self, path: Location) -> None:
        """Write the run to a folder, which `load` and `distimpute predict` read."""
        source, target = self._fitted.folder, Folder(path)
        if source.location != target.location:
            target.claim(RUN_FILE)
            copy_run(source, target)
        usual, options = vars(TableOptions()), vars(self._table_options())
        kept = {name: value for name, value in options.items() if value != usual[name]}
        kept |= {"probabilities": self.probabilities, "intervals": self.intervals}
        target.write_bytes(PARAMETERS_FILE, json.dumps(kept).encode())

    @classmethod
    def load(cls, path: Location, **params: Any) -> Self:
        """Open what `save`, `distimpute train` or `distimpute impute` wrote. Nothing is unpickled.

        Args:
            params: arguments to change, such as `intervals` or `workers`.
        """
        run = Run(find_run(path))
        _ = run.summary  # An unfinished run is refused here.
        saved = run.folder.exists(PARAMETERS_FILE) and run.folder.read_bytes(PARAMETERS_FILE)
        imputer = cls(config=run.config.as_dict()).set_params(**json.loads(saved or "{}") | params)
        imputer._run = run
        return imputer

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle carries the run's files, as a temporary run goes with its owner."""
        state = dict(vars(self))
        if (run := state.pop("_run", None)) is not None:
            state["_files"] = {name: run.folder.read_bytes(name) for name in run_files(run.folder)}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: value for name, value in state.items() if name != "_files"})
        if "_files" in state:
            with ExitStack() as stack:
                folder = Folder(stack.enter_context(scratch_folder()))
                for name, data in state["_files"].items():
                    folder.write_bytes(name, data)
                self._keep(Run(folder), stack)

    def __sklearn_is_fitted__(self) -> bool:
        return self._run is not None

    def _repr_html_(self) -> str | None:
        return None if self._run is None else self.scores_._repr_html_()

    @property
    def _fitted(self) -> Run:
        if self._run is None:
            raise NotFitted("this Imputer has not been fitted.\nCall fit or fit_transform first.")
        return self._run

    @contextmanager
    def _fitting(self, nodes: Any, edges: Any) -> Iterator[_Fitting]:
        """Read a graph for the caller to train on, and then keep its run."""
        with ExitStack() as stack:
            work = Folder(self.work or stack.enter_context(scratch_folder()))
            with self._job(work) as runner:
                config, graph = self._config(), open_container(nodes, edges, self._table_options())
                key = digest([] if self.work is None else [_key(graph), config.as_dict()])
                with working(work, key) as places:
                    store = self._ingest(graph, places.store)
                    yield _Fitting(graph, store, places.run.location, config, runner.launch)
            self._keep(Run(places.run), stack)

    def _keep(self, run: Run, scratch: ExitStack) -> None:
        """The folders that `scratch` holds stay for as long as the run is in use."""
        weakref.finalize(run, scratch.pop_all().close)
        self._run = run

    def _config(self) -> RunConfig:
        config = self.config or {}
        file, overrides = (None, config) if isinstance(config, Mapping) else (config, {})
        return load_config(file, overrides, self.model, self.seed, self.time_limit)

    @contextmanager
    def _job(self, folder: Folder) -> Iterator[Runner]:
        with speaking_python(), _torch_of_our_own():
            Writing(intervals=self.intervals)  # Checks it.
            with running(self._compute(), [], [folder.location]) as runner:
                yield runner

    def _ingest(self, graph: Container, place: Folder, like: Run | None = None) -> Store:
        store = tables.ingest(graph.nodes, graph.edges, place.location, graph.options, like)
        self.summary_ = graph_facts(store)
        if empty := self.summary_["empty_columns"]:
            emit(Notice(f"These columns have no observed value, and stay so: {listing(empty)}."))
        return store

    def _filled(self, graph: Container, store: Store, fills: Iterable[Fill]) -> Any:
        probabilities = graph.probabilities if self.probabilities is None else self.probabilities
        with scratch_folder() as scratch:
            written = tables.write_filled(store, fills, scratch / "filled.arrows", probabilities)
            bounds = written.get("intervals")
            self.intervals_ = bounds and graph.present(_read(bounds))
            return graph.rebuild(_read(written["output"]))


class NotFitted(UserError, AttributeError):
    """An AttributeError too, so that `hasattr(imputer, "scores_")` is False before `fit`."""


@contextmanager
def _torch_of_our_own() -> Iterator[None]:
    """Train whatever modes the caller has set, and restore them."""
    dtype = torch.get_default_dtype()
    with torch.inference_mode(False), torch.enable_grad():
        torch.set_default_dtype(torch.float32)
        try:
            yield
        finally:
            torch.set_default_dtype(dtype)


def _read(path: str) -> pa.Table:
    with pa.OSFile(path) as file:
        return pa.ipc.open_stream(file).read_all()


def _key(graph: Container, run: Run | None = None) -> str:
    content = tables.fingerprint(graph.nodes, graph.edges, graph.options)
    return digest([content, run and run.job.fingerprint])
