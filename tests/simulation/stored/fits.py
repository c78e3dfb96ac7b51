"""The fits whose checkpoints are kept here. To store those of a new format version N:

python tests/simulation/stored/fits.py N [estimator ...]
"""

import lzma
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import stats

import skabc

Y = stats.norm.ppf((np.arange(12) + 0.5) / 12, 1)
PRIOR = {"mu": stats.norm(0, 3)}
SMALL = {"n_simulations": 800, "n_particles": 50}
OPTIONS = {
    "DistanceABC": SMALL | {"distance": "energy", "sampler": "rejection"},
    "HellingerABC": SMALL,
    "CvMABC": SMALL | {"n_simulations": 1500, "sampler": "mcmc"},
    "WassersteinABC": SMALL,
    "SummaryABC": SMALL | {"summary": np.mean},
    "CalibratedABC": SMALL | {"n_simulations": 2500},
    "MDEstimator": {"n_simulations": 2500},
    "SyntheticLikelihood": {"summary": np.mean, "n_simulations": 40_000, "n_particles": 30},
    "NeuralLikelihood": {"n_simulations": 200},
}


def estimator(name, path, calls):
    @skabc.vectorized
    def simulator(mu, size, rng):
        calls.append(np.size(mu))
        # Uniform draws, whose stream NumPy is least likely to change; rounded, to pack small.
        return (mu + stats.norm.ppf(rng.random(size))).astype(np.float16).astype(float)

    settings = OPTIONS[name] | {"checkpoint": path, "random_state": 0, "verbose": False}
    return getattr(skabc, name)(simulator, PRIOR, **settings)


if __name__ == "__main__":
    for name in sys.argv[2:] or OPTIONS:
        with tempfile.TemporaryDirectory() as folder:
            estimator(name, path := Path(folder) / "fit", []).fit(Y)
            packed = lzma.compress(path.read_bytes())
            Path(__file__).with_name(f"{name}-{sys.argv[1]}.sqlite.xz").write_bytes(packed)
