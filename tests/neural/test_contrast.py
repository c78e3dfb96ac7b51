"""Judging a correction, with the exact likelihood of a normal mean in the networks' place."""

from types import SimpleNamespace

import numpy as np
import pytest

from skabc.methods.neural.contrast import judge
from skabc.methods.neural.correction import Correction, Mode
from skabc.methods.neural.sample import Sample


class Encoder:
    context = SimpleNamespace(problem=SimpleNamespace(compared=np.zeros(1)))

    def __call__(self, datasets):
        return datasets[0]

    def tame(self, cells):
        return cells


def verdict(bias=0.0, power=1.0, shift=0.0):
    def at(u, y):
        return -power * (u - y) ** 2 / 2 + bias * u

    rng, one, zero = np.random.default_rng(0), np.eye(1), np.zeros((1, 1))
    u = rng.normal(0, 2, (400, 1))
    mode = Mode(1.0, zero[0], one, np.array([shift]), zero, one, 1.0, zero, zero, zero[0])
    learned = SimpleNamespace(encoder=Encoder(), at=at)
    return judge(learned, Correction((mode,)), None, Sample(u, list(rng.normal(u))), rng)


@pytest.mark.parametrize("bias", [0.0, 1.0])
def test_a_correction_stands_only_if_there_is_a_bias(bias):
    correction, rank_p = verdict(bias, shift=1.0)
    assert correction.modes[0].shift == [bias]
    assert rank_p > 0.01


@pytest.mark.parametrize("power", [0.4, 2.5])
def test_the_ranks_show_a_wrong_width(power):
    assert verdict(power=power).rank_p < 1e-3
