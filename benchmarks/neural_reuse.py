"""NeuralLikelihood's evidence against closed forms, and what a table and large data cost.

Usage: python benchmarks/neural_reuse.py [evidence] [table] [rows] [covariates]

Run rows and covariates each in a process of its own: the memory is the process's peak.
"""

import resource
import sys
import time

import numpy as np
from neural import header, line, rms
from neural_problems import covariates as design
from scipy import special, stats

import skabc

N = 100


@skabc.vectorized
def normal(mu, size, rng):
    return rng.normal(mu, 1, size)


@skabc.vectorized
def poisson(rate, size, rng):
    return rng.poisson(rate, size)


@skabc.vectorized
def exponential(rate, size, rng):
    return rng.exponential(1 / rate, size)


def of_gamma(count, exposure):
    """log ∫ rate^count exp(-rate exposure), over a gamma prior with shape 2 and rate 1."""
    return special.gammaln(2 + count) - (2 + count) * np.log(1 + exposure)


CONJUGATE = {
    normal: ({"mu": stats.norm(0, 3)}, stats.multivariate_normal(cov=np.eye(N) + 9).logpdf),
    poisson: (
        {"rate": stats.gamma(2)},
        lambda y: of_gamma(y.sum(), N) - special.gammaln(y + 1).sum(),
    ),
    exponential: ({"rate": stats.gamma(2)}, lambda y: of_gamma(N, y.sum())),
}


def timed(simulator, prior, *data, seed=0):
    started, options = time.process_time(), {"random_state": seed, "verbose": False}
    fitted = skabc.NeuralLikelihood(simulator, prior, n_simulations=2000, **options).fit(*data)
    return fitted, time.process_time() - started


def evidence(n_datasets=3):
    header("Model", "Greatest error", "Root mean square", "Stated error")
    for simulator, (prior, exact) in CONJUGATE.items():
        samples = [simulator(2.0, N, np.random.default_rng(seed)) for seed in range(n_datasets)]
        fits = [timed(simulator, prior, y, seed=seed)[0] for seed, y in enumerate(samples)]
        errors = np.array([f.log_evidence_ - exact(y) for f, y in zip(fits, samples, strict=True)])
        stated = rms([fit.log_evidence_error_ for fit in fits])
        line(simulator.__name__, *np.round([np.abs(errors).max(), rms(errors), stated], 2))


def table():
    prior, rng = CONJUGATE[normal][0], np.random.default_rng(0)
    timed(normal, prior, normal(0, N, rng))  # So that no fit below compiles.
    simulations = skabc.simulate(normal, prior, 10_000, size=N, random_state=0, verbose=False)
    header("Data set", "Error, in sds", "Seconds")
    for number, mu in enumerate([2, -1, 4, 0], 1):
        fitted, seconds = timed(simulations, prior, y := normal(mu, N, rng))
        error = (fitted.params_["mu"] - y.sum() / (N + 1 / 9)) * np.sqrt(N)
        line(number, f"{error:.2f}", f"{seconds:.1f}")


def cost(label, fitted, seconds, mean, sd):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    error, ratio = rms((fitted.params_ - mean) / sd), (fitted.posterior_.std() / sd).mean()
    line(
        label,
        f"error {error:.2f} sd",
        f"sd ratio {ratio:.2f}",
        f"{seconds:.0f} s",
        f"{peak:.2f} GB",
    )


def rows():
    for n in 1000, 10_000, 100_000:
        y = normal(2.0, n, np.random.default_rng(0))
        cost(f"{n:,} rows", *timed(normal, CONJUGATE[normal][0], y), y.mean(), n**-0.5)


def covariates(n=1000, p=50):
    @skabc.vectorized
    def simulate(beta, X, size, rng):
        return beta[:, 0] @ X.T + rng.normal(size=size)

    X, rng, started = design(n, p), np.random.default_rng(0), time.process_time()
    y, covariance = X @ rng.normal(size=p) + rng.normal(size=n), np.linalg.inv(X.T @ X + np.eye(p))
    prior = {"beta": stats.norm(np.zeros(p))}
    fitted = skabc.NeuralLikelihood(simulate, prior, n_simulations=6000, random_state=0).fit(X, y)
    exact = covariance @ X.T @ y, np.sqrt(np.diag(covariance))
    cost(f"{p} covariates", fitted, time.process_time() - started, *exact)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (evidence, table, rows, covariates)}
    for name in sys.argv[1:] or parts:
        parts[name]()
