from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from tests.cli.conftest import cli  # noqa: F401


@dataclass(frozen=True)
class Graph:
    """Nodes are numbered by their rows. The last ones have no edges."""

    frame: pd.DataFrame
    pairs: np.ndarray

    @property
    def edges(self):
        return pd.DataFrame(self.pairs, columns=["source", "target"])


@pytest.fixture
def graph():
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=90)
    pairs = rng.integers(85, size=(900, 2))
    frame = pd.DataFrame(
        {
            "x": group + rng.normal(size=90),
            "y": 1000 * rng.random(90) * group,
            "word": (rng.random(90) < 0.1 + 0.4 * group).astype(float),
            "count": pd.array(group * 10 + rng.integers(9, size=90), "Int64"),
            "flag": pd.array(group == 1, "boolean"),
            "colour": np.array(["red", "green", "blue"])[group],
        }
    )
    gaps = (rng.random(frame.shape) < 0.2) | (np.arange(90) % 11 == 1)[:, None]
    return Graph(frame.mask(gaps), pairs[group[pairs[:, 0]] == group[pairs[:, 1]]])
