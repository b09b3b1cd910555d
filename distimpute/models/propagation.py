"""Diffusion with the observed values held fixed."""

import numpy as np
from pydantic import Field

from distimpute.graph.dataset import Dataset
from distimpute.kernels import block_rows, in_parallel, kernel, scratch_array
from distimpute.models.contract import Model, Predictor, Settings


class PropagationConfig(Settings):
    iterations: int = Field(40, ge=1)
    """The most rounds of diffusion."""

    tolerance: float = Field(3e-3, ge=0)
    """Stop when a round moves the gaps by less than this share of their distance from the mean."""

    shrinkage: float = Field(0.1, ge=0)
    """The pull of the column's mean on each gap, as the weight of so many average edges."""


class Propagation(Model):
    """Each gap becomes the average of its neighbours, until nothing moves.

    Values are centred first, so a component with no observed value gets the column's mean.
    """

    Config = PropagationConfig
    config: PropagationConfig

    def predictor(self, data: Dataset, nodes: np.ndarray | None) -> Predictor:
        encoding, config = self.codec.encoding, self.config
        given = data.map_rows(
            lambda start, stop: encoding.slots(data.cells(np.arange(start, stop))) - encoding.prior,
            encoding.width,
        )
        x, spare = (scratch_array(given.shape, np.float32) for _ in range(2))
        pull = config.shrinkage * data.strengths.sum() / max(data.degrees.sum(), 1)
        share = 1 / (data.strengths + pull).clip(min=1e-30)

        def hold(new: np.ndarray, old: np.ndarray) -> np.ndarray:
            block = block_rows(encoding.width)
            sums = in_parallel(lambda *span: _hold(given, new, old, *span), data.nodes, block)
            return np.sum(sums, axis=0)

        hold(x, spare)
        for _ in range(config.iterations):
            x, spare = data.propagate(x, left=share, out=spare), x
            moved, distance = hold(x, spare)
            if moved <= config.tolerance**2 * distance:
                break
        return lambda nodes: x[nodes] + encoding.prior


@kernel
def _hold(
    given: np.ndarray, new: np.ndarray, old: np.ndarray, start: int, stop: int
) -> tuple[float, float]:
    """Put the observed values back. Returns the gaps' squared movement and squared size."""
    moved = size = 0.0
    for node in range(start, stop):
        for slot in range(given.shape[1]):
            gap = np.isnan(given[node, slot])
            value = new[node, slot] if gap else given[node, slot]
            new[node, slot] = value
            moved += (value - old[node, slot]) ** 2 * gap
            size += value * value * gap
    return moved, size
