"""DPGAN on the model contract: two updates a step, and prediction tile by tile."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from distimpute.graph.dataset import Dataset
from distimpute.kernels import block_rows, scratch_array
from distimpute.models.adam import Adam
from distimpute.models.contract import Context, Draw, Model, Plan, Predictor, Update
from distimpute.models.dpgan.batches import Batch, Batches
from distimpute.models.dpgan.config import DpganConfig
from distimpute.models.dpgan.critic import Critic, Samples, gap_and_penalty
from distimpute.models.dpgan.generator import Generator
from distimpute.models.dpgan.inputs import PatchSource, Rows, centred, generator_inputs, scaled

PREDICTION_ROWS = 2048
CHECKS = 12


class Generated(NamedTuple):
    """The generator's outputs, beside its input's `centred` cells and mask of hidden slots."""

    outputs: Tensor
    own: Tensor
    hidden: Tensor


class Dpgan(Model):
    """A dual-path generator, trained to reconstruct hidden cells and to fool a subgraph critic."""

    Config = DpganConfig
    config: DpganConfig
    edge_unit: Tensor

    def __init__(self, config: DpganConfig, context: Context) -> None:
        super().__init__(config, context)
        self.generator = Generator(config, self.codec)
        self.critic = Critic(config, self.codec.width) if config.adversarial else None
        self.register_buffer("edge_unit", torch.ones(()))
        self._source: PatchSource | None = None

    def source(self, data: Dataset) -> PatchSource:
        if self._source is None or self._source.data is not data:
            self._source = PatchSource(data, self.config, self.codec, float(self.edge_unit))
        return self._source

    def prepare(self, data: Dataset) -> Plan:
        total = data.strengths.sum(dtype=np.float64)
        self.edge_unit.fill_(total / data.degrees.sum(dtype=np.int64) if total else 1)
        self._batches = Batches(self.source(data), self.config)
        steps = 1000
        return Plan(steps, math.ceil(steps / CHECKS), patience=5, average=0.98, decay=True)

    def optimizers(self) -> list[Adam]:
        """The two time scales of Section 2.2."""
        config, weights = self.config, self.generator.parameters()
        self._optimizers = [
            Adam(weights, config.learning_rate, (0.9, 0.99), config.weight_decay, 1)
        ]
        if self.critic is not None:
            weights = self.critic.parameters()
            self._optimizers.append(Adam(weights, config.critic_learning_rate, (0.5, 0.9)))
        return self._optimizers

    def batch(self, data: Dataset, draw: Draw) -> Batch:
        return self._batches.draw(draw)

    def generate(self, rows: Rows) -> Generated:
        """Eq. 5. Only training lowers the precision: rounding can change what a pooling keeps."""
        own, hidden = centred(self.codec, rows.cells), self.codec.by_slot(rows.hidden.float())
        inputs = generator_inputs(self.codec, rows, own, hidden)
        with self.autocast() if self.training else torch.autocast(self.device.type, enabled=False):
            change = self.generator(inputs)
        return Generated(self.codec.prior_outputs + change, own, hidden)

    def step(self, step: int, batches: Sequence[Batch], update: Update) -> dict[str, Tensor]:
        """Eq. 9, divided by λ_R. The generator runs once, and faces the critic just updated."""
        rows = Rows.joined([batch.rows for batch in batches])
        generated, count = self.generate(rows), rows.hidden.sum()
        loss = self.reconstruction(generated.outputs, rows)
        terms = {"reconstruction": loss / count.clamp(min=1), "alpha": self.generator.alpha}
        if self.critic is not None:
            samples = self.samples(generated, rows)
            blend, weights = torch.cat([batch.blend for batch in batches]), samples.weights
            gaps, penalties = gap_and_penalty(self.critic, samples, blend)
            differing = (weights > 0).float()
            patches = differing.sum()
            gap, penalty = gaps @ differing, penalties @ differing
            update(self._optimizers[1], self.config.penalty_weight * penalty - gap, patches)
            terms["critic_gap"] = gap / patches.clamp(min=1)
            terms["penalty"] = penalty / patches.clamp(min=1)

            scores = self.critic(samples.fake, samples.hidden, samples.level)
            loss = loss - scores @ weights / self.config.reconstruction_weight
        update(self._optimizers[0], loss, count)
        return {name: term.detach() for name, term in terms.items()}

    def reconstruction(self, outputs: Tensor, rows: Rows) -> Tensor:
        """Eq. 10, as a sum over the hidden cells."""
        kind, n = self.config.reconstruction, self.codec.numbers.stop
        truth = rows.cells.masked_fill(~rows.hidden, torch.nan)
        losses = self.codec.loss(outputs, truth, absolute=kind == "l1")
        if kind == "huber":
            return ((losses[..., :n] + 0.09).sqrt() - 0.3).sum() + losses[..., n:].sum()
        if kind == "balanced" and n:
            doubt = torch.nn.functional.softplus(self.generator.last_doubt.float()) + 0.1
            return ((losses[..., :n] / doubt + doubt) * rows.hidden[..., :n]).sum() / 2 + losses[
                ..., n:
            ].sum()
        return losses.sum()

    def samples(self, generated: Generated, rows: Rows) -> Samples:
        """Both samples have the generator's values in the real gaps, where no truth is known."""
        estimates = scaled(self.codec, self.codec.estimates(generated.outputs))
        values, known = generated.own.unbind(2)
        real = torch.lerp(estimates.detach(), values, known)
        fake = torch.lerp(real, estimates, generated.hidden)
        return Samples(real, fake, generated.hidden, rows.level)

    def predictor(self, data: Dataset, nodes: np.ndarray | None) -> Predictor:
        """Workers divide the wanted nodes in the order of the tiles. Each is filled as a core."""
        source = self.source(data)
        tiling, wanted = source.tiling, np.full(data.nodes, nodes is None)
        if nodes is not None:
            wanted[nodes] = True
        ordered = tiling.order[wanted[tiling.order]]
        place = np.empty(data.nodes, np.int32)
        place[ordered] = np.arange(len(ordered))
        share, mine = data.team.share(len(ordered)), np.zeros(data.nodes, bool)
        mine[ordered[share.start : share.stop]] = True

        estimates = scratch_array((len(ordered), self.codec.width), np.float32)
        batch_rows = min(PREDICTION_ROWS, block_rows(self.codec.width))
        for patches in tiling.batches(tiling.holding(mine), batch_rows):
            chosen = patches.in_core & mine[patches.nodes]
            outputs = self.generate(source.rows(patches).to(self.device)).outputs
            found = self.codec.estimates(outputs[torch.from_numpy(chosen).to(self.device)])
            estimates[place[patches.nodes[chosen]]] = found.cpu().numpy()
        data.team.complete(estimates)
        return lambda asked: estimates[place[asked]]
