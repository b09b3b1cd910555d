"""Fill a store's gaps with a finished run."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from distimpute.codec import Codec
from distimpute.columns import Fill
from distimpute.encoding import Encoding
from distimpute.errors import UserError
from distimpute.graph.dataset import Dataset, visible_values
from distimpute.kernels import block_rows, spans
from distimpute.measuring import Statistics
from distimpute.models.contract import Model
from distimpute.models.registry import model_class
from distimpute.store import Store
from distimpute.team import Team
from distimpute.telemetry import stage
from distimpute.training.blend import blend
from distimpute.training.calibration import Intervals
from distimpute.training.fitting import FINAL
from distimpute.training.learner import Learner
from distimpute.training.run import Run
from distimpute.training.snapshots import Snapshot


class Prediction:
    """A run's models on a store. Every worker makes one."""

    def __init__(self, store: Store, run: Run, team: Team) -> None:
        if tuple(store.columns) != run.columns:
            raise UserError(
                f"the store's columns are not those that {run.folder} was trained on.\n"
                "Use `distimpute predict`, which matches them by name."
            )
        self.store, self.run, self.team = store, run, team
        self.encoding = Encoding(run.columns, Statistics(**run.arrays("statistics")))
        self.data = Dataset(store, Codec(self.encoding), team, store.validation)

    def fills(self, level: float | None) -> Iterator[Fill]:
        """This worker's share of the rows, in input order, with intervals of a level if given."""
        store, encoding, chosen = self.store, self.encoding, self.run.arrays("blend")
        used = chosen["weights"].sum(axis=1) > 0
        learners = [self._load(name) for name in compress(self.run.job.settings, used)]
        rows, predictors = self.team.share(store.nodes), []
        wanted = np.zeros(store.nodes, bool)
        wanted[store.node_of_row[rows.start : rows.stop]] = True
        wanted &= self.data.visible_counts < len(store.columns)
        with stage("Preparing to fill"):
            for learner in learners:
                with learner.predicting():
                    predictors.append(learner.model.predictor(self.data, np.flatnonzero(wanted)))
        if level is not None:
            intervals = Intervals(encoding.statistics, level, **self.run.arrays("calibration"))

        fillable = encoding.statistics.counts > 0
        with stage("Filling", len(rows)) as advance:
            for start, stop in spans(rows, 2 * block_rows(encoding.width)):
                nodes = store.node_of_row[start:stop].astype(np.int64)
                gaps = visible_values(store, store.validation, nodes).gaps()[:, fillable]
                lacking = np.flatnonzero(gaps.any(axis=1))
                lacking = lacking[np.argsort(nodes[lacking])]
                estimates = np.tile(encoding.prior, (len(nodes), 1))
                if len(lacking):
                    each = []
                    for learner, predict in zip(learners, predictors, strict=True):
                        with learner.predicting():
                            each.append(predict(nodes[lacking]))
                    estimates[lacking] = blend(encoding, chosen["weights"][used], each)
                numbers, flags, codes, chances = encoding.decode(estimates, chosen["nominal"])
                if level is None:
                    yield Fill(start, numbers, flags, codes)
                else:
                    low, high = intervals.around(numbers, np.asarray(gaps.all(axis=1)))
                    yield Fill(start, numbers, flags, codes, low, high, chances)
                advance(stop - start)

    def embeddings(self) -> np.ndarray:
        """Those of the first model that has any, by node."""
        names = list(self.run.job.settings)
        able = (name for name in names if model_class(name).embeddings is not Model.embeddings)
        learner = self._load(next(able, names[0]))
        with learner.predicting():
            return learner.model.embeddings(self.data)

    def _load(self, name: str) -> Learner:
        snapshot, codec = Snapshot(self.run.model_folder(name) / FINAL), self.data.codec
        learner = Learner(name, self.run.job, codec, self.team, snapshot.facts["settings"])
        other_graph = self.store.graph_fingerprint != self.run.job.graph_fingerprint
        if learner.model.tied_to_nodes and other_graph:
            raise UserError(
                f"{name} has learned the nodes and edges that {self.run.folder} was trained "
                "on, and this store has others.\nTrain on this store, or use --model hopnet."
            )
        learner.load(snapshot, {})
        return learner
