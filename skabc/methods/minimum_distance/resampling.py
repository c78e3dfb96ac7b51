"""Bootstrap samples of rows, of blocks of a series, or of clusters."""

import functools
import math
from dataclasses import dataclass

import numpy as np


def default_block_length(n: int) -> int:
    """√n: longer than the rate that is best for short memory, since volatility lasts."""
    return math.isqrt(n)


@dataclass(frozen=True, eq=False)
class Resampling:
    """The units that are independent: circular blocks of rows or, if given, the ``groups``."""

    n_rows: int
    block_length: int = 1
    groups: np.ndarray | None = None  # (n,): integers from 0

    @functools.cached_property
    def _members(self) -> list[np.ndarray]:
        groups = np.asarray(self.groups)
        return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])

    @property
    def dof(self) -> float:
        """The degrees of freedom of a covariance from these units, by Satterthwaite's rule."""
        if self.groups is None:
            return self.n_rows * 3 * self.block_length / (2 * self.block_length**2 + 1) - 1
        return float(self.n_rows**2 / (np.bincount(self.groups) ** 2).sum() - 1)

    @property
    def correction(self) -> float:
        """The factor that makes the bootstrap's variance of a mean unbiased."""
        n_units = self.n_rows / self.block_length if self.groups is None else self.dof + 1
        return n_units / (n_units - 1)

    def rows(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray | None]:
        """The rows of one sample and, for clusters, their new labels."""
        if self.groups is None:
            n, length = self.n_rows, self.block_length
            starts = rng.integers(n, size=(math.ceil(n / length), 1))
            return (starts + np.arange(length)).ravel()[:n] % n, None
        members = self._members
        drawn = [members[group] for group in rng.integers(len(members), size=len(members))]
        rows, sizes = np.concatenate(drawn), list(map(len, drawn))
        if sizes != list(map(len, members)):
            return rows, np.arange(len(drawn)).repeat(sizes)
        # A balanced panel keeps its layout, on which a summary may rely.
        return rows[np.argsort(np.concatenate(members))], self.groups
