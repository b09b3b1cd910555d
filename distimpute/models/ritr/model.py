"""RITR behind the model contract."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distimpute.codec import Codec
from distimpute.graph.dataset import Dataset
from distimpute.models.adam import Adam
from distimpute.models.contract import (
    STEPS_PER_DOUBLING,
    Context,
    Draw,
    Model,
    Plan,
    Predictor,
    Update,
)
from distimpute.models.ritr import losses
from distimpute.models.ritr.affinity import HeldAffinity, RunningAffinity
from distimpute.models.ritr.batches import Batch, Batches
from distimpute.models.ritr.chance import Chance
from distimpute.models.ritr.config import ItrConfig, RitrConfig, doublings
from distimpute.models.ritr.layerwise import Layerwise
from distimpute.models.ritr.network import Network

WHOLE_STEPS, SAMPLED_TABLE_STEPS, SAMPLED_WORD_STEPS = 400, 600, 1200
MOST_CHECKS, PATIENCE = 20, 6


class Ritr(Model):
    """Revisiting initializing then refining: a graph auto-encoder for nodes that lack values."""

    Config = RitrConfig
    tied_to_nodes = True
    shift: Tensor

    def __init__(self, config: RitrConfig, context: Context) -> None:
        super().__init__(config.resolved(context), context)
        codec, settings = self.codec, self.config
        self.whole = settings.seeds >= context.nodes
        self.dtype = torch.bfloat16 if context.bfloat16 else torch.float32
        self.table = context.make_table(settings.table_width, settings.table_learning_rate)
        self.network = Network(settings, self.table.width, codec.prior_outputs)
        self.affinity: HeldAffinity | RunningAffinity = (
            HeldAffinity(context.nodes, config.latent, config.update_interval)
            if self.whole
            else RunningAffinity(config.latent, config.update_interval)
        )
        # Weighting the ones adds the weight's log to the best logit. Training alone adds it too.
        self.positive_weight = _positive_weight(settings, codec)
        self.register_buffer("shift", torch.zeros(codec.width), persistent=False)
        self.shift[codec.flags] = math.log(self.positive_weight)

    def prepare(self, data: Dataset) -> Plan:
        config = self.config
        self._team = data.team
        self._batches = Batches(data, config, self.dtype, self.positive_weight)
        sampled = SAMPLED_WORD_STEPS if self.codec.ranked else SAMPLED_TABLE_STEPS
        sampled = round(sampled * STEPS_PER_DOUBLING ** doublings(self.context))
        steps = config.pretrain_steps + (WHOLE_STEPS if self.whole else sampled)
        # A check is a forward pass over the whole graph, so training covers as much between two.
        checks = min(max(steps * config.seeds // data.nodes, 1), MOST_CHECKS)
        check_every = math.ceil(steps / checks)
        return Plan(
            steps=steps,
            check_every=check_every,
            patience=PATIENCE + config.pretrain_steps // check_every,
            average=config.average,
            decay=True,
            slots=1 if self.whole else None,
            threads=None if self.whole else 1 + self.codec.width // 512,
        )

    def optimizers(self) -> list[Adam]:
        rate, decay = self.config.learning_rate, self.config.weight_decay
        self._optimizer = Adam(self.parameters(), rate, (0.9, 0.99), decay)
        return [self._optimizer]

    def batch(self, data: Dataset, draw: Draw) -> Batch:
        return self._batches.draw(draw.rng, draw.size(self.config.seeds))

    def step(self, step: int, batches: Sequence[Batch], update: Update) -> dict[str, Tensor]:
        config = self.config
        weights = {"attributes": config.alpha, "structure": 1.0, "consistency": config.beta}
        if step < config.pretrain_steps:
            weights |= {"attributes": 0.0, "structure": 0.0}
        rows = self.table.lookup(np.concatenate([batch.nodes for batch in batches]))
        parts = rows.to(self.dtype).split([len(batch.nodes) for batch in batches])
        each = [self.losses(batch, part, step) for batch, part in zip(batches, parts, strict=True)]
        sums = {name: torch.stack([terms[name] for terms in each]).sum() for name in each[0]}
        total = torch.stack([weights[name] * term for name, term in sums.items()]).sum()
        update(self._optimizer, total, len(batches))
        if isinstance(self.affinity, RunningAffinity):
            self.affinity.advance(self._team, step)
        return {name: term.detach() / len(batches) for name, term in sums.items()}

    def losses(self, batch: Batch, rows: Tensor, step: int) -> dict[str, Tensor]:
        """The terms of Eq. 13, unweighted, given the table's rows for the batch."""
        config, chance = self.config, Chance(batch.seed, self.device)
        affinity = partial(self.affinity, seeds=batch.seeds, step=step)
        result = self.network(batch, rows, affinity, chance, self.shift)
        squared = config.attribute_loss == "squared"
        attribute_loss = losses.squared_loss if squared else losses.likelihood_loss
        terms = {"attributes": attribute_loss(self.codec, result.outputs, batch.truth)}
        pair = result.structure, result.embeddings
        if config.structure_loss == "all_pairs":
            terms["structure"] = losses.all_pairs_structure_loss(*pair, batch.graph)
        else:
            count = (batch.size + 1) // 2
            terms["structure"] = losses.sampled_structure_loss(
                *pair, batch.graph.rows, count, chance
            )
        if (shown := batch.shown).returns is not None:
            picked = result.structure_hidden.index_select(0, shown.rows)
            terms["consistency"] = losses.consistency_loss(
                result.attribute_hidden, picked, shown.graph, config.order, shown.returns
            )
        return terms

    def predictor(self, data: Dataset, nodes: np.ndarray) -> Predictor:
        return Layerwise(self.network, self.table, data, self.dtype).predictor(nodes)

    def embeddings(self, data: Dataset) -> np.ndarray:
        layers = Layerwise(self.network, self.table, data, self.dtype)
        return data.share.gathered(layers.embeddings())


class Itr(Ritr):
    """The conference version: RITR without noise in the gaps and without the consistency loss."""

    Config = ItrConfig


def _positive_weight(config: Any, codec: Codec) -> float:
    shares = codec.prior[codec.flags]
    if config.attribute_loss == "squared" or not len(shares):
        return 1.0
    return (1 / float(shares.mean()) - 1) ** config.positive_weight
