"""hopnet behind the model contract."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from distimpute.graph.dataset import Dataset
from distimpute.models.adam import Adam
from distimpute.models.contract import Context, Draw, Model, Plan, Predictor, Update
from distimpute.models.hopnet.config import HopnetConfig, shape_for
from distimpute.models.hopnet.gaussian import MOST_NUMBERS, Conditional, LinearGaussian
from distimpute.models.hopnet.network import Network
from distimpute.models.hopnet.rows import Rows, gather, linear_features
from distimpute.models.hopnet.summaries import STRUCTURE_FEATURES, Summaries
from distimpute.team import side_by_side

FITTED_ROWS = 20_000
PREDICTED_ROWS, PREDICTED_SLOTS = 1024, 1 << 17


class Batch(NamedTuple):
    """`targets` are the cells that were hidden from `rows`, and `kept` is the dropout mask."""

    size: int
    rows: Rows
    targets: Tensor
    kept: Tensor


class Hopnet(Model):
    """Learns to predict a row's hidden cells from its other cells and its neighbourhood.

    Attributes:
        first, second: the network that the hold-out stops, and the one that is trained after it.
        refitted: whether the second has been trained.
    """

    Config = HopnetConfig
    refitted: Tensor

    def __init__(self, config: HopnetConfig, context: Context) -> None:
        shape = shape_for(config, context)
        super().__init__(shape.as_config(), context)
        self.shape = shape
        numbers = self.codec.numbers.stop
        numbers *= shape.linear and numbers <= MOST_NUMBERS
        features = shape.summaries * numbers + STRUCTURE_FEATURES
        self.linear = LinearGaussian(features, numbers) if numbers else None
        self.first = Network(self.codec, shape, numbers)
        self.second = Network(self.codec, shape, numbers) if shape.refit else None
        self.register_buffer("refitted", torch.tensor(False))
        self._summaries: Summaries | None = None
        self._refitting = False

    def _summarise(self, data: Dataset) -> Summaries:
        """Choose the rows to train on, and keep their summaries and the hold-out's."""
        self._trained = _sample(np.flatnonzero(data.observed), self.shape.training_rows)
        self._summaries = None  # The old ones go before the new ones are made.
        self._summaries = Summaries(data, self.shape, np.union1d(self._trained, data.held_out))
        return self._summaries

    def _conditional(self) -> Conditional | None:
        return None if self.linear is None else self.linear.conditional()

    def prepare(self, data: Dataset) -> Plan:
        summaries, shape = self._summarise(data), self.shape
        nodes = _sample(self._trained, FITTED_ROWS)
        hops, structure = summaries.of(nodes)
        for network in filter(None, [self.first, self.second]):
            network.measure_structure(torch.from_numpy(structure))
        if self.linear is not None:
            features = linear_features(self.codec, hops, structure)
            self.linear.fit(features, data.cells(nodes)[:, self.codec.numbers])
        self._training_conditional = self._conditional()
        return Plan(
            shape.steps,
            check_every=max(shape.steps // 12, 10),
            patience=5 if shape.wide else 12,  # A table gains most as the rate falls to zero.
            threads=None if shape.wide else 1 + self.codec.width // 512,
            leniency=shape.leniency,
            average=0.98,
            decay=True,
            refit=shape.refit,
        )

    def prepare_refit(self, data: Dataset) -> None:
        self._summarise(data)
        self._refitting = True
        self.refitted.fill_(True)

    @property
    def _learning(self) -> Network:
        return self.second if self._refitting and self.second is not None else self.first

    def optimizers(self) -> list[Adam]:
        rate, decay = self.shape.learning_rate, self.shape.weight_decay
        self._optimizer = Adam(self._learning.parameters(), rate, (0.9, 0.99), decay, clip=1.0)
        return [self._optimizer]

    def batch(self, data: Dataset, draw: Draw) -> Batch:
        rng, shape, summaries = draw.rng, self.shape, self._summaries
        assert summaries is not None
        nodes = self._trained[rng.integers(len(self._trained), size=draw.size(shape.batch_rows))]
        cells = data.cells(nodes)
        hidden = data.gaps.draw(rng, cells)
        inputs, offsets = np.where(hidden, np.nan, cells), rng.random(len(nodes))
        rows = gather(summaries, self._training_conditional, nodes, inputs, offsets)
        kept = rng.random((len(nodes), self._learning.dropped_units), np.float32) >= shape.dropout
        arrays = np.where(hidden, cells, np.nan), kept / np.float32(1 - shape.dropout)
        return Batch(len(nodes), rows, *map(torch.from_numpy, arrays))

    def step(self, step: int, batches: Sequence[Batch], update: Update) -> dict[str, Tensor]:
        targets = torch.cat([batch.targets for batch in batches])
        rows = Rows.joined([batch.rows for batch in batches])
        with self.autocast():
            outputs = self._learning(rows, torch.cat([batch.kept for batch in batches]))
        loss, count = self.codec.loss(outputs, targets).sum(), (~targets.isnan()).sum()
        update(self._optimizer, loss, count)
        return {"loss": loss.detach() / count.clamp(min=1)}

    def predictor(self, data: Dataset, nodes: np.ndarray) -> Predictor:
        kept, conditional = self._summaries, self._conditional()
        if kept is not None and kept.data is data and kept.wanted.includes(nodes):
            summaries = kept
        else:
            summaries = Summaries(data, self.shape, nodes)
        networks = [self.first, self.second] if self.second and self.refitted else [self.first]
        block = max(min(PREDICTED_ROWS, PREDICTED_SLOTS // self.codec.width), 16)

        def estimates(nodes: np.ndarray) -> np.ndarray:
            offsets = np.full(len(nodes), 0.5)
            rows = gather(summaries, conditional, nodes, data.cells(nodes), offsets)
            rows = Rows(*(part.to(self.device) for part in rows))
            with self.autocast():
                outputs = [network(rows) for network in networks]
            return self.codec.estimates(torch.stack(outputs)).mean(0).cpu().numpy()

        def predict(nodes: np.ndarray) -> np.ndarray:
            return np.vstack(side_by_side(lambda a, b: estimates(nodes[a:b]), len(nodes), block))

        return predict


def _sample(nodes: np.ndarray, most: int) -> np.ndarray:
    if len(nodes) <= most:
        return nodes
    return np.sort(np.random.default_rng(0).choice(nodes, most, replace=False))
