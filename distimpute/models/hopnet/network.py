"""hopnet's network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from distimpute.codec import Codec
from distimpute.models.hopnet.config import Shape
from distimpute.models.hopnet.rows import EDGE_FEATURES, Rows
from distimpute.models.hopnet.summaries import STRUCTURE_FEATURES

HEADS = 2
MESSAGE_WIDTH = 64


def _zeroed(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def _tamed(x: Tensor) -> Tensor:
    """Nearly x for ordinary values, and its logarithm far out."""
    return x.sign() * 3 * (x.abs() / 3).log1p()


def _padded(x: Tensor) -> Tensor:
    """With rows of zeros added, since a CPU compiles a bfloat16 product anew for every shape."""
    return torch.cat([x, x.new_zeros(-len(x) % 256, *x.shape[1:])])


class Neighbours(nn.Module):
    """Reads neighbours one by one: a message from each, and attention that copies their slots."""

    def __init__(self, codec: Codec, width: int) -> None:
        super().__init__()
        self.codec = codec
        self.theirs = nn.Linear(codec.width + codec.columns + EDGE_FEATURES, MESSAGE_WIDTH)
        self.own = nn.Linear(width, MESSAGE_WIDTH, bias=False)
        self.message = nn.Linear(MESSAGE_WIDTH, MESSAGE_WIDTH + HEADS)
        self.merge = nn.Linear(MESSAGE_WIDTH + HEADS * codec.numbers.stop, width)

    def forward(self, rows: Rows, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """What to add to `hidden`, and each head's summary, of shape [rows, HEADS, width]."""
        codec, numbers = self.codec, self.codec.numbers.stop
        owners = torch.repeat_interleave(rows.read, output_size=len(rows.edges))
        slots, known = codec.expand(rows.neighbour_cells)[0], ~rows.neighbour_cells.isnan()
        raw = torch.cat([slots, known], 1)
        first = self.theirs(_padded(torch.cat([_tamed(raw), rows.edges], 1)))
        first = first + self.own(hidden).index_select(0, _padded(owners))
        second = self.message(F.gelu(first))[: len(owners)].float()
        messages, logits = second.split([MESSAGE_WIDTH, HEADS], 1)
        attention = (4 * (logits / 2).tanh()).exp()
        both = torch.cat([F.gelu(messages), (attention[..., None] * raw[:, None]).flatten(1)], 1)
        sums = both.new_zeros(len(hidden), both.shape[1]).index_add(0, owners, both)
        pooled, copied = sums.split([MESSAGE_WIDTH, HEADS * raw.shape[1]], 1)
        values, weights = copied.unflatten(1, (HEADS, -1)).split([codec.width, codec.columns], 2)
        means = (values + 0.05 * codec.prior) / (codec.by_slot(weights) + 0.05)
        plain, shares = means.split([numbers, codec.width - numbers], 2)
        ratios = (0.8 * shares / codec.prior[numbers:] + 0.2).log()
        pooled = pooled * rows.read.clamp(min=1).rsqrt()[:, None]
        added = self.merge(torch.cat([pooled, _tamed(plain).flatten(1)], 1))
        return added, torch.cat([plain, ratios], 2)


class Cells(nn.Module):
    """One hidden layer that all cells share, with biases and output weights set by the row."""

    def __init__(self, features: int, row_width: int, width: int) -> None:
        super().__init__()
        self.first = nn.Parameter(torch.randn(width, features) / features**0.5)
        self.by_row = _zeroed(row_width, 2 * width)

    def forward(self, features: Tensor, hidden: Tensor) -> Tensor:
        """From features of shape [rows, features, slots] to [rows, slots]."""
        biases, last = self.by_row(hidden).chunk(2, dim=1)
        first = torch.cat([self.first.expand(len(hidden), -1, -1), biases[..., None]], 2)
        inner = torch.bmm(first, F.pad(features, (0, 0, 0, 1), value=1)).relu_()
        return torch.bmm(last[:, None], inner)[:, 0]


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(width, width), _zeroed(width, width)

    def forward(self, hidden: Tensor, kept: Tensor | float) -> Tensor:
        return hidden + self.second(
            F.gelu(self.first(F.layer_norm(hidden, hidden.shape[1:]))) * kept
        )


class Network(nn.Module):
    """Output = a start + a term from the whole row + the column's own summaries, gated + a network
    that all cells share. The start is the prior, or for numbers the linear estimate, whose standard
    deviation then scales the rest."""

    structure_centre: Tensor
    structure_scale: Tensor

    def __init__(self, codec: Codec, shape: Shape, linear_numbers: int) -> None:
        super().__init__()
        self.codec, self.shape, width = codec, shape, shape.width
        self.register_buffer("structure_centre", torch.zeros(STRUCTURE_FEATURES))
        self.register_buffer("structure_scale", torch.ones(STRUCTURE_FEATURES))
        masks = (1 + shape.summaries) * (1 if shape.wide else codec.columns)
        self.facts = nn.Linear(STRUCTURE_FEATURES + masks + 3 * linear_numbers, width)
        self.slots = nn.Linear((1 + shape.summaries - shape.first_read) * codec.width, width, False)
        self.neighbours = Neighbours(codec, width) if shape.neighbours else None
        self.blocks = nn.ModuleList(Block(width) for _ in range(shape.blocks))
        self.row_term = _zeroed(width, codec.width)
        gated = shape.summaries + HEADS * bool(shape.neighbours)
        self.gates = _zeroed(width, gated * (1 if shape.wide else codec.columns))
        self.slot_gates = nn.Parameter(torch.zeros(gated, codec.width))
        features = gated + shape.summaries + 1
        self.cells = Cells(features, width, shape.cell_width) if shape.cell_width else None

    def measure_structure(self, sample: Tensor) -> None:
        self.structure_centre.copy_(sample.mean(0))
        self.structure_scale.copy_(sample.std(0, correction=0).clamp(min=0.1))

    @property
    def dropped_units(self) -> int:
        return self.shape.width * (self.shape.blocks + 1)

    def forward(self, rows: Rows, kept: Tensor | None = None) -> Tensor:
        """Outputs, of shape [rows, width].

        Args:
            kept: the dropout mask, already scaled, of shape [rows, dropped_units].
        """
        codec, shape = self.codec, self.shape
        means, weights = rows.summaries.float().split([codec.width, codec.columns], 2)
        hidden = self._read(rows, means, weights)
        if self.neighbours is not None:
            added, copied = self.neighbours(rows, hidden)
            hidden, means = hidden + added, torch.cat([means, copied], 1)
        layers = shape.blocks + 1
        drops: Sequence[Tensor | float] = [1.0] * layers if kept is None else kept.chunk(layers, 1)
        for block, drop in zip(self.blocks, drops, strict=False):
            hidden = block(hidden, drop)
        hidden = (hidden if shape.blocks else F.gelu(hidden)) * drops[-1]

        if not (numbers := rows.linear.shape[2]):
            return codec.prior_outputs + self._correction(hidden, means, weights)
        rest = 0, codec.width - numbers
        estimate, scale = F.pad(rows.linear[:, 0], rest), F.pad(rows.linear[:, 1], rest, value=1)
        correction = self._correction(hidden, means - estimate[:, None], weights)
        return codec.prior_outputs + estimate + scale * correction

    def _read(self, rows: Rows, means: Tensor, weights: Tensor) -> Tensor:
        """The row network's first layer."""
        codec, shape = self.codec, self.shape
        slots, known = codec.expand(rows.cells)
        own = (slots - codec.prior * known) / codec.spread.clamp(min=0.2)
        masks = torch.cat([~rows.cells.isnan()[:, None], weights], 1)
        estimate, deviation, surprise = rows.linear.unbind(1)
        facts = [
            ((rows.structure - self.structure_centre) / self.structure_scale).clamp(-8, 8),
            masks.mean(2) if shape.wide else masks.flatten(1),
            _tamed(torch.cat([estimate, surprise], 1)),
            deviation,
        ]
        seen = torch.cat([own[:, None], means[:, shape.first_read :]], 1).flatten(1)
        seen = _tamed(seen) if codec.numbers.stop else seen
        return self.facts(torch.cat(facts, 1)).float() + self.slots(seen)

    def _correction(self, hidden: Tensor, means: Tensor, weights: Tensor) -> Tensor:
        codec, shape = self.codec, self.shape
        gates = self.gates(hidden).float().unflatten(1, (means.shape[1], -1))
        # The factors let what all rows share be learned before what sets one row apart.
        gates = 0.3 * (gates if shape.wide else codec.by_slot(gates)) + self.slot_gates
        correction = 0.5 * self.row_term(hidden) + (gates * means).sum(1)
        if self.cells is not None:
            prior = (codec.prior_outputs / 3).expand(len(hidden), 1, -1)
            features = torch.cat([means, codec.by_slot(weights), prior], 1)
            correction = correction + self.cells(features, hidden)
        return correction
