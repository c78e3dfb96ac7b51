"""Files that a release has written keep working."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import skabc

STORED = Path(__file__).parent / "stored"


def estimator(path, calls):
    def simulator(mu, size, rng):
        calls.append(mu)
        return mu + rng.random(size)

    prior = {"mu": stats.uniform(0, 1)}
    options = {"n_simulations": 400, "n_particles": 50, "random_state": 0}
    return skabc.WassersteinABC(simulator, prior, checkpoint=path, **options)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_checkpoint_of_version_1_resumes(tmp_path):
    path, calls = shutil.copy(STORED / "checkpoint-1.sqlite", tmp_path), []
    fitted = estimator(path, calls).fit(np.linspace(0.5, 1.5, 25))
    assert fitted.n_simulations_ == 400
    assert len(calls) <= 3 * 64
    assert fitted.params_["mu"] == pytest.approx(0.5, abs=0.05)
