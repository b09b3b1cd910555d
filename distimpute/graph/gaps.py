"""The pattern of a table's real gaps, for hiding observed cells in the same way."""

import numpy as np

EMPTY_ROWS_AT_LEAST = 0.03
CELLS_AT_LEAST = 0.02


class Gaps:
    """A sample of the rows that have gaps.

    Args:
        patterns: of shape [rows, columns], set in the gaps.
    """

    def __init__(self, patterns: np.ndarray) -> None:
        columns = patterns.shape[1]
        if not len(patterns):
            patterns = np.arange(columns) < np.array([[0], [0], [columns]])
        self.patterns = patterns
        self.empty = np.asarray(patterns.all(axis=1))

    def draw(self, rng: np.random.Generator, cells: np.ndarray) -> np.ndarray:
        """Choose visible cells to hide in training: at least one in each row that has any.

        Each row borrows the gaps of a real one. A row that has gaps of its own takes only some of
        them, to stay as full as real rows are. Since tomorrow's gaps may differ, a few whole rows
        and a little of every column go as well.
        """
        visible, rows = ~np.isnan(cells), len(cells)
        donors = rng.integers(len(self.patterns), size=rows)
        luck = rng.random(cells.shape, np.float32)
        taken = np.where(visible.all(axis=1), 1, rng.uniform(0.1, 0.7, rows)).astype(np.float32)
        hidden = self.patterns[donors] & (luck < taken[:, None]) | (luck > 1 - CELLS_AT_LEAST)
        hidden[self.empty[donors] | (rng.random(rows) < EMPTY_ROWS_AT_LEAST)] = True
        hidden &= visible
        spared = np.flatnonzero(~hidden.any(axis=1))
        hidden[spared, (luck[spared] * visible[spared]).argmax(axis=1)] = True
        return hidden & visible
