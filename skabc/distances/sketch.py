"""Fewer features with about the same Euclidean distances between them: a count sketch."""

from collections.abc import Callable

import numpy as np


class CountSketch:
    """``n_features`` features, added up with random signs until ``size`` are left.

    A squared distance is kept on average, with a relative sd of at most √(2 / size).
    """

    def __init__(
        self, features: Callable[[np.ndarray], np.ndarray], n_features: int, size: int
    ) -> None:
        self.features, self.size = features, size
        # The seed is part of the features' definition.
        self.signs = np.random.default_rng(0).choice([-1.0, 1.0], n_features)

    def __call__(self, datasets: np.ndarray) -> np.ndarray:
        """The sums ``(batch, size)``."""
        signed = self.features(datasets) * self.signs
        padded = np.pad(signed, ((0, 0), (0, -len(self.signs) % self.size)))
        return padded.reshape(len(datasets), -1, self.size).sum(axis=1)
