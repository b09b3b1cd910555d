"""Inputs, losses and estimates for every kind of column, so that no model needs its own."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from distimpute.encoding import Encoding


class Codec(nn.Module):
    """An `Encoding`, in torch.

    A network's *outputs* have one value per slot: the standardised number, a flag's logit, or the
    logits of a choice's levels.

    Attributes:
        prior, spread: mean and standard deviation of each slot. Neither is ever quite 0 or 1
            for flags and choices.
        prior_outputs: the outputs whose estimates are `prior`.
    """

    prior: Tensor
    spread: Tensor
    prior_outputs: Tensor
    column_of_slot: Tensor
    first_slots: Tensor

    def __init__(self, encoding: Encoding) -> None:
        super().__init__()
        self.encoding = encoding
        self.numbers, self.flags, self.choices = encoding.numbers, encoding.flags, encoding.choices
        self.spans, self.width, self.ranked = encoding.spans, encoding.width, encoding.ranked
        self.columns = len(encoding.columns)

        counts = encoding.statistics.counts[encoding.order][encoding.column_of_slot]
        shares, floor = encoding.prior.copy(), np.maximum(0.5 / (counts + 1), 1e-6)
        if self.ranked:  # A word that was seldom looked at is taken to be like the others.
            seen, usual = counts[self.flags], max(shares[self.flags].mean(), 1e-6)
            shares[self.flags] = (shares[self.flags] * seen + 0.5) / (seen + 0.5 / usual)
            floor[self.flags] = 1e-6
        prior = torch.tensor(shares.clip(floor, 1 - floor), dtype=torch.float32)
        spread, outputs = (prior * (1 - prior)).sqrt(), prior.log()
        outputs[self.flags] = prior[self.flags].logit()
        prior[self.numbers], spread[self.numbers], outputs[self.numbers] = 0, 1, 0
        for name, tensor in {
            "prior": prior,
            "spread": spread,
            "prior_outputs": outputs,
            "column_of_slot": torch.tensor(encoding.column_of_slot),
            "first_slots": torch.tensor(encoding.first_slots),
        }.items():
            self.register_buffer(name, tensor, persistent=False)

    def by_slot(self, columns: Tensor) -> Tensor:
        """Repeat each column's value for its slots, along the last axis."""
        if not self.spans:
            return columns
        return columns.index_select(-1, self.column_of_slot.to(columns.device))

    def expand(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """Slots with zero in the gaps, and 1 where they are known; both [..., width]."""
        known, values = self.by_slot((~cells.isnan()).to(cells.dtype)), cells.nan_to_num()
        if not self.spans:
            return values, known
        start = self.choices.start
        chosen = values[..., self.choices].long() + self.first_slots[self.choices].to(cells.device)
        slots = F.pad(values[..., :start], (0, self.width - start))
        return slots.scatter(-1, chosen, 1.0) * known, known

    def loss(
        self,
        outputs: Tensor,
        cells: Tensor,
        positive_weight: Tensor | float | None = None,
        absolute: bool = False,
    ) -> Tensor:
        """Squared error of numbers and cross-entropy of the rest: [..., columns], zero in gaps.

        Args:
            positive_weight: of flags that are set; one for all or one each.
            absolute: absolute error of numbers instead.
        """
        outputs, truth, parts = outputs.float(), cells.nan_to_num(), []
        if self.numbers.stop:
            residuals = _part(outputs, self.numbers) - _part(truth, self.numbers)
            parts.append(residuals.abs() if absolute else residuals.square())
        if self.flags.stop > self.flags.start:
            logits, flags = _part(outputs, self.flags), _part(truth, self.flags)
            entropy = F.softplus(logits * (1 - 2 * flags))
            if positive_weight is not None:
                entropy = entropy * (1 + (positive_weight - 1) * flags)
            parts.append(entropy)
        for place, logits in enumerate(self._choice_outputs(outputs), self.choices.start):
            parts.append(-logits.log_softmax(-1).gather(-1, truth[..., place, None].long()))
        return (torch.cat(parts, -1) if len(parts) > 1 else parts[0]) * ~cells.isnan()

    def estimates(self, outputs: Tensor) -> Tensor:
        outputs = outputs.float()
        chances = [logits.softmax(-1) for logits in self._choice_outputs(outputs)]
        flags = outputs[..., self.flags].sigmoid()
        return torch.cat([outputs[..., self.numbers], flags, *chances], -1)

    def _choice_outputs(self, outputs: Tensor) -> list[Tensor]:
        sizes = [span.stop - span.start for span in self.spans]
        return list(outputs[..., self.choices.start :].split(sizes, -1)) if sizes else []


def _part(tensor: Tensor, span: slice) -> Tensor:
    """A slice of the last axis, without the copy that a whole slice costs in the backward pass."""
    return tensor if span.stop - span.start == tensor.shape[-1] else tensor[..., span]
