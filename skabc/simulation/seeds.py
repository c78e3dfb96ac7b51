"""A generator for each call of the simulator, and a check that the simulator draws from it."""

import functools
import pickle
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence

# The 64-bit words that seed SFC64.
_N_WORDS = 3
# Calls that may all leave their generator alone: a simulator need not draw at every point.
_PATIENCE = 16


class SimulatorWarning(UserWarning):
    """The simulator runs, but in a way that affects the result."""


class _Seed(ISpawnableSeedSequence):
    """Words that are random already. To hash them, as `SeedSequence` does, takes 9 µs a call."""

    def __init__(self, words: np.ndarray) -> None:
        self.entropy = words

    @functools.cached_property
    def sequence(self) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.entropy.tolist())

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        if n_words == _N_WORDS and dtype is np.uint64:
            return self.entropy
        return self.sequence.generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> Any:
        return self.sequence.spawn(n_children)


def draw_seeds(size: int, seed: Sequence[int]) -> np.ndarray:
    """A row for each of ``size`` independent generators, the same in every release of NumPy."""
    return np.random.PCG64(seed).random_raw((size, _N_WORDS))


def generator(seed: np.ndarray) -> np.random.Generator:
    """The generator of one row of `draw_seeds`."""
    return np.random.Generator(np.random.SFC64(_Seed(seed)))  # type: ignore[arg-type]


class Watch:
    """Follows a simulator's first calls, and warns if their randomness comes from elsewhere.

    If it is ``strict``, use of the global generator is an error.
    """

    def __init__(self, strict: bool) -> None:
        self.active, self._strict, self._n_idle = True, strict, 0

    def generator(self, seed: np.ndarray) -> np.random.Generator:
        """Like `generator`, for the one call that `check` then judges."""
        self._seed, self._rng, self._before = seed, generator(seed), _global_state()
        return self._rng

    def returned(self) -> None:
        """Note the end of that call. What follows may import JAX, which draws globally."""
        self._drew_globally = _global_state() != self._before

    def check(self, succeeded: bool) -> None:
        """Judge the last call. Once there is a verdict, the watch is no longer `active`."""
        spawned = "sequence" in vars(self._rng.bit_generator.seed_seq)
        drew = spawned or self._rng.random() != generator(self._seed).random()
        self._n_idle += 1
        self.active = not drew and self._n_idle < _PATIENCE
        if self._drew_globally:
            self.active = False
            message = (
                "The simulator uses NumPy's global generator, so random_state does not make the "
                "fit reproducible, a checkpoint cannot resume it, and if the simulator sets the "
                "seed the posterior is wrong. Draw from its rng argument: rng.normal(...), or "
                ".rvs(..., random_state=rng) in SciPy."
            )
            if self._strict and not drew:
                raise ValueError(message)
            warnings.warn(message, SimulatorWarning, stacklevel=2)
        elif succeeded and not drew and self._n_idle >= _PATIENCE / 2:
            self.active = False
            warnings.warn(
                "The simulator did not draw from its rng argument. If it seeds itself with a "
                "constant, every data set shares the same noise and the posterior is wrong; if "
                "with fresh entropy, the fit is not reproducible and a checkpoint cannot resume "
                "it. Draw from rng, or seed from it.",
                SimulatorWarning,
                stacklevel=2,
            )


def _global_state() -> bytes:
    return pickle.dumps(np.random.get_state(legacy=False))  # noqa: NPY002
