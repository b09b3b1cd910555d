"""The two encoders, initialising then refining, and the decoder."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from distimpute.models.ritr.batches import Batch
from distimpute.models.ritr.chance import Chance
from distimpute.models.ritr.products import Sparse, linear


class Convolution(nn.Linear):
    """Ã X W + b, in the precision of X. The sparse product is taken on the narrower side."""

    def before(self, x: Tensor) -> Tensor:
        """What to multiply Ã by."""
        return linear(x, self.weight) if self.narrows else x

    def after(self, x: Tensor, shift: Tensor | float = 0) -> Tensor:
        """The layer's output, given that product. `shift` adds to the bias."""
        bias = self.bias + shift
        return x + bias.to(x.dtype) if self.narrows else linear(x, self.weight, bias)

    def over(self, graph: Sparse, x: Tensor, shift: Tensor | float = 0) -> Tensor:
        return self.after(graph @ self.before(x), shift)

    @property
    def narrows(self) -> bool:
        return self.out_features < self.in_features


class Stack(nn.Module):
    """Two convolutions with an ELU between them: Eq. 1, 2 and 10."""

    def __init__(self, inputs: int, hidden: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.first, self.second = Convolution(inputs, hidden), Convolution(hidden, outputs)
        self.dropout = dropout

    def hidden(self, graph: Sparse, x: Tensor) -> Tensor:
        return F.elu(self.first.over(graph, x))

    def output(
        self, graph: Sparse, hidden: Tensor, chance: Chance, shift: Tensor | float = 0
    ) -> Tensor:
        return self.second.over(graph, chance.dropout(hidden, self.dropout), shift)


class Pass(NamedTuple):
    """What the losses need: H_A⁽¹⁾, H_S⁽¹⁾, H_S, H̃, and the outputs for the batch's targets."""

    attribute_hidden: Tensor
    structure_hidden: Tensor
    structure: Tensor
    embeddings: Tensor
    outputs: Tensor


class Network(nn.Module):
    """RITR's shared weights. `layerwise.py` is the same pass over a graph of any size.

    Args:
        config: a resolved `RitrConfig`.
    """

    def __init__(self, config: Any, table_width: int, prior_outputs: Tensor) -> None:
        super().__init__()
        self.config = config
        width, hidden, latent = len(prior_outputs), config.hidden, config.latent
        self.attribute_encoder = Stack(width, hidden, latent, config.dropout)
        self.structure_encoder = Stack(table_width, hidden, latent, config.dropout)
        self.decoder = Stack(latent, hidden, width, config.decoder_dropout)
        self.decoder.second.bias.data.copy_(prior_outputs)

    def forward(
        self,
        batch: Batch,
        rows: Tensor,
        affinity: Callable[[Tensor, Tensor], Tensor],
        chance: Chance,
        shift: Tensor | float = 0,
    ) -> Pass:
        """A training pass.

        Args:
            rows: the table's, for the batch's nodes.
            affinity: from embeddings, and H, to S·H.
            shift: added to the outputs.
        """
        config, graph, shown = self.config, batch.graph, batch.shown
        inputs = shown.inputs
        if shown.noise is not None:
            inputs = chance.normal_like(inputs).mul_(shown.noise).add_(inputs)
        inputs = chance.dropout(inputs, config.input_dropout)
        attribute_hidden = self.attribute_encoder.hidden(shown.graph, inputs)
        attributes = self.attribute_encoder.output(shown.graph, attribute_hidden, chance)
        structure_hidden = self.structure_encoder.hidden(graph, rows)
        structure = self.structure_encoder.output(graph, structure_hidden, chance)

        observed = rows.new_zeros(len(rows)).index_fill_(0, shown.rows, 1)
        attributes = torch.zeros_like(structure).index_copy_(0, shown.rows, attributes)
        embeddings = initial = self.initialize(attributes, structure, observed)
        if config.refine:
            near = graph @ initial
            embeddings = self.recompose(initial, near, observed)
            if config.gamma < 1:
                refined = affinity(embeddings, initial).lerp(near, config.gamma)  # Eq. 6 and 9
                embeddings = self.recompose(initial, refined, observed)

        decoded = self.decoder.hidden(graph, embeddings)
        outputs = self.decoder.output(batch.target_rows, decoded, chance, shift)
        return Pass(attribute_hidden, structure_hidden, structure, embeddings, outputs)

    def initialize(self, attributes: Tensor, structure: Tensor, observed: Tensor) -> Tensor:
        """Eq. 5."""
        start = structure if self.config.initial == "structure" else torch.zeros_like(structure)
        return _choose(observed, attributes, start)

    def recompose(self, initial: Tensor, refined: Tensor, observed: Tensor) -> Tensor:
        """Eq. 7."""
        return _choose(observed, initial, refined) if self.config.recompose else refined


def _choose(rows: Tensor, chosen: Tensor, others: Tensor) -> Tensor:
    """`torch.where` by rows of 0 or 1, in arithmetic that a CPU vectorises."""
    share = rows[:, None]
    return torch.addcmul(others * (1 - share), chosen, share)
