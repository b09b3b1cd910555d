"""hopnet behind the model contract."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from distimpute.graph.dataset import Dataset
from distimpute.kernels import spans
from distimpute.models.adam import Adam
from distimpute.models.contract import Context, Draw, Model, Plan, Predictor, Update
from distimpute.models.hopnet.config import HopnetConfig, shape_for
from distimpute.models.hopnet.gaussian import MOST_NUMBERS, Conditional, LinearGaussian
from distimpute.models.hopnet.network import Network
from distimpute.models.hopnet.rows import Rows, gather, gather_hops, linear_features
from distimpute.models.hopnet.summaries import STRUCTURE_FEATURES, Summaries

FITTED_ROWS = 20_000
PREDICTED_ROWS, PREDICTED_SLOTS = 1024, 1 << 17


class Batch(NamedTuple):
    """`targets` are the cells that were hidden from `rows`, and `kept` is the dropout mask."""

    size: int
    rows: Rows
    targets: Tensor
    kept: Tensor


class Hopnet(Model):
    """Learns to predict a row's hidden cells from its other cells and its neighbourhood."""

    Config = HopnetConfig

    def __init__(self, config: HopnetConfig, context: Context) -> None:
        super().__init__(config, context)
        self.shape = shape = shape_for(config, context)
        numbers = self.codec.numbers.stop
        numbers *= shape.linear and numbers <= MOST_NUMBERS
        features = shape.summaries * numbers + STRUCTURE_FEATURES
        self.linear = LinearGaussian(features, numbers) if numbers else None
        self.network = Network(self.codec, shape, numbers)
        self.log_errors = nn.Parameter(torch.zeros(self.codec.columns))
        self._summaries: Summaries | None = None
        self._fitted = False

    def summaries(self, data: Dataset) -> Summaries:
        if self._summaries is None or self._summaries.data is not data:
            self._summaries = None  # The old ones go before the new ones are made.
            self._summaries = Summaries(data, self.shape)
        return self._summaries

    def _conditional(self) -> Conditional | None:
        return None if self.linear is None else self.linear.conditional()

    def prepare(self, data: Dataset) -> Plan:
        summaries, shape = self.summaries(data), self.shape
        self._observed = observed = np.flatnonzero(data.observed)
        if not self._fitted:
            self._fitted = True
            count = min(len(observed), FITTED_ROWS)
            nodes = np.sort(np.random.default_rng(0).choice(observed, count, replace=False))
            structure = torch.from_numpy(summaries.structure[nodes])
            self.network.structure_centre.copy_(structure.mean(0))
            self.network.structure_scale.copy_(structure.std(0, correction=0).clamp(min=0.1))
            if self.linear is not None:
                features = linear_features(summaries, nodes, gather_hops(summaries, nodes))
                self.linear.fit(features, summaries.cells[nodes][:, self.codec.numbers])
        self._training_conditional = self._conditional()
        checks = max(shape.steps // 20, 10)
        return Plan(shape.steps, checks, shape.x.get("patience", 8), average=shape.x.get("ema", 0.98), decay=shape.x.get("decay", True), refit=shape.refit)

    def optimizers(self) -> list[Adam]:
        shape = self.shape
        rate = shape.learning_rate
        self._optimizer = Adam(self.parameters(), rate, (0.9, 0.99), shape.weight_decay, clip=1.0)
        return [self._optimizer]

    def batch(self, data: Dataset, draw: Draw) -> Batch:
        rng, shape, summaries = draw.rng, self.shape, self.summaries(data)
        nodes = self._observed[rng.integers(len(self._observed), size=shape.batch_rows)]
        cells = summaries.cells[nodes]
        hidden = data.gaps.draw(rng, cells)
        inputs, offsets = np.where(hidden, np.nan, cells), rng.random(len(nodes))
        rows = gather(summaries, self._training_conditional, nodes, inputs, offsets)
        kept = rng.random((len(nodes), self.network.dropped_units), np.float32) >= shape.dropout
        arrays = np.where(hidden, cells, np.nan), kept / np.float32(1 - shape.dropout)
        return Batch(len(nodes), rows, *map(torch.from_numpy, arrays))

    def step(self, step: int, batches: Sequence[Batch], update: Update) -> dict[str, Tensor]:
        targets = torch.cat([batch.targets for batch in batches])
        rows = Rows.joined([batch.rows for batch in batches])
        with self.autocast():
            outputs = self.network(rows, torch.cat([batch.kept for batch in batches]))
        losses, counts = self.codec.loss(outputs, targets).sum(0), (~targets.isnan()).sum(0)
        total = losses.sum()
        if not self.codec.ranked and self.shape.x.get("sqrt", 1):
            # The least of l/s + s is 2√l: columns count by their RMSE, as they are scored.
            errors = (5 * self.log_errors).exp() + self.shape.x.get("errfloor", 0.05)
            total = (losses / errors + counts * errors).sum()
        update(self._optimizer, total, counts.sum())
        return {"loss": losses.detach().sum() / counts.sum().clamp(min=1)}

    def predictor(self, data: Dataset, nodes: np.ndarray | None) -> Predictor:
        summaries, conditional = self.summaries(data), self._conditional()
        block = max(min(PREDICTED_ROWS, PREDICTED_SLOTS // self.codec.width), 16)

        def estimates(nodes: np.ndarray) -> np.ndarray:
            offsets = np.full(len(nodes), 0.5)
            rows = gather(summaries, conditional, nodes, summaries.cells[nodes], offsets)
            with self.autocast():
                outputs = self.network(Rows(*(part.to(self.device) for part in rows)))
            return self.codec.estimates(outputs).cpu().numpy()

        return lambda nodes: np.vstack(
            [estimates(nodes[start:stop]) for start, stop in spans(len(nodes), block)]
        )
