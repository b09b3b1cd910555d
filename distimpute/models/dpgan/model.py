"""DPGAN on the model contract: two updates a step, and prediction tile by tile."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from distimpute.arrays import scratch_array
from distimpute.graph.dataset import Dataset
from distimpute.graph.wanted import Wanted
from distimpute.kernels import block_rows
from distimpute.models.adam import Adam
from distimpute.models.contract import Context, Draw, Model, Plan, Predictor, Update
from distimpute.models.dpgan.batches import Batch, Batches
from distimpute.models.dpgan.config import DpganConfig
from distimpute.models.dpgan.critic import Critic, Samples, criticise
from distimpute.models.dpgan.generator import Generator
from distimpute.models.dpgan.inputs import PatchSource, Rows, centred, generator_inputs, scaled
from distimpute.models.dpgan.layers import Level
from distimpute.team import side_by_side

BATCH_NODES, PREDICTION_ROWS = 256, 2048
PASSES, PASSES_OVER_WORDS = 128, 40
FEWEST_ROWS, MOST_ROWS = 100_000, 2_560_000  # Trained on by default, counting every repeat.
MOST_CHECKS = 12


class Generated(NamedTuple):
    """The generator's results, beside its input's `centred` cells and mask of hidden slots."""

    outputs: Tensor
    doubt: Tensor | None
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
        size = self.config.batch_nodes or BATCH_NODES << self.context.doublings
        self._batches = Batches(self.source(data), self.config, size)
        passes = PASSES_OVER_WORDS if self.codec.ranked else PASSES
        rows = min(max(passes * self._batches.rows, FEWEST_ROWS), MOST_ROWS)
        steps = math.ceil(rows / (2 * size))
        # A check may cost a pass over the graph, so training covers as much between two.
        checks = min(max(rows // self._batches.rows, 1), MOST_CHECKS)
        return Plan(steps, math.ceil(steps / checks), patience=5, average=0.98, decay=True)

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
        with self.autocast() if self.training else nullcontext():
            change, doubt = self.generator(inputs)
        return Generated(self.codec.prior_outputs + change, doubt, own, hidden)

    def step(self, step: int, batches: Sequence[Batch], update: Update) -> dict[str, Tensor]:
        """Eq. 9, divided by λ_R. Both players move at once, from one pass through each."""
        rows = Rows.joined([batch.rows for batch in batches])
        generated, cells = self.generate(rows), rows.hidden.count_nonzero()
        loss = self.reconstruction(generated, rows)
        terms = {"reconstruction": loss / cells.clamp(min=1), "alpha": self.generator.alpha}
        if self.critic is not None:
            samples = self.samples(generated, rows, self.judged(batches))
            verdict = criticise(self.critic, samples, torch.cat([batch.blend for batch in batches]))
            slots = samples.hidden.sum((1, 2))
            differing = slots.clamp(max=1)
            gap, penalty = verdict.gaps @ differing, verdict.penalties @ differing
            patches = differing.sum()
            update(self._optimizers[1], self.config.penalty_weight * penalty - gap, patches)
            terms["critic_gap"] = gap / patches.clamp(min=1)
            terms["penalty"] = penalty / patches.clamp(min=1)
            # Eq. 9 sets a critic of slope 1 against a norm. Our sum is steeper, by √slots.
            weights = slots.sqrt() * (
                len(rows.real) / len(slots) / self.config.reconstruction_weight
            )
            loss = loss - verdict.fooling @ weights
        update(self._optimizers[0], loss, cells)
        return {name: term.detach() for name, term in terms.items()}

    def reconstruction(self, generated: Generated, rows: Rows) -> Tensor:
        """Eq. 10, as a sum over the hidden cells.

        The `balanced` loss of a number is (error² / doubt + doubt) / 2. The best doubt is the
        expected size of the error, so that easy and hard cells count alike, as with L1, while the
        best fill is still the mean, as with L2.
        """
        kind, numbers = self.config.reconstruction, self.codec.numbers
        losses = self.codec.loss(generated.outputs, rows.cells, absolute=kind == "l1")
        if generated.doubt is not None:
            balanced = (losses[..., numbers] / generated.doubt + generated.doubt) / 2
            losses = torch.cat([balanced, losses[..., numbers.stop :]], dim=2)
        return losses.where(rows.hidden, 0).sum()

    def judged(self, batches: Sequence[Batch]) -> Tensor:
        """Where the critic's patches lie among the joined batches, which are all of one size."""
        patches = torch.arange(len(batches) * len(batches[0].rows.real), device=self.device)
        return patches.view(len(batches), -1)[:, : len(batches[0].blend)].flatten()

    def samples(self, generated: Generated, rows: Rows, judged: Tensor) -> Samples:
        """Both samples have the generator's values in the real gaps, where no truth is known."""
        tensors = generated.outputs, generated.own, generated.hidden, rows.adjacency, rows.real
        outputs, own, hidden, *graphs = (tensor.index_select(0, judged) for tensor in tensors)
        estimates = scaled(self.codec, self.codec.estimates(outputs))
        values, known = own.unbind(2)
        real = torch.lerp(estimates.detach(), values, known)
        return Samples(real, (estimates - values) * hidden, hidden, Level(*graphs))

    def predictor(self, data: Dataset, nodes: np.ndarray) -> Predictor:
        """Workers divide the wanted nodes in the order of the tiles. Each is filled as a core."""
        source, wanted = self.source(data), Wanted(nodes, data.nodes, data.team)
        tiling, mine = source.tiling, np.zeros(data.nodes, bool)
        ordered = tiling.order[wanted.by_any[tiling.order]]
        share = data.team.share(len(ordered))
        mine[ordered[share.start : share.stop]] = True
        made, place = np.flatnonzero(mine), np.cumsum(mine, dtype=np.int32) - 1
        estimates = scratch_array((len(made), self.codec.width), np.float32)
        batch_rows = min(PREDICTION_ROWS, block_rows(self.codec.width))
        batches = tiling.batches(tiling.holding(mine), batch_rows)

        def estimate(index: int, _: int) -> None:
            patches = tiling.cut(batches[index])
            chosen = patches.in_core & mine[patches.nodes]
            outputs = self.generate(source.rows(patches).to(self.device)).outputs
            found = self.codec.estimates(outputs[torch.from_numpy(chosen).to(self.device)])
            estimates[place[patches.nodes[chosen]]] = found.cpu().numpy()

        side_by_side(estimate, len(batches), 1)
        delivered = wanted.deliver(made, estimates)
        return lambda asked: delivered[wanted.place[asked]]
