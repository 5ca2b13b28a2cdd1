"""What a forest remembers about the rows that its trees drew."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Bags:
    """What it takes, besides a tree's seed, to draw its rows again."""

    n_rows: int
    n_draws: int | None = None
    """None without a bootstrap."""
    weights: np.ndarray | None = None
    checksum: int | None = None
    """The CRC-32 of the targets, if it is known, which tells other rows from these."""

    def matches(self, other: "Bags | None") -> bool:
        """Whether `other` draws the same rows from the same targets."""
        return other is self or (
            other is not None
            and (self.n_rows, self.n_draws) == (other.n_rows, other.n_draws)
            and (self.checksum == other.checksum or None in (self.checksum, other.checksum))
            and np.array_equal(self.weights, other.weights)  # type: ignore[arg-type]
        )
