"""Synthetic likelihoods with an adjustment γ for each summary that the model cannot match.

"mean" takes the mean μ + sd·γ, with γ Laplace of scale 0.5. "variance" takes the covariance
Σ + diag((sd·γ)²), with γ exponential of mean 0.5. A Laplace variable is a normal one with a
Rayleigh sd, so in both the residuals are N(0, R + diag(s²)) for independent random s.

The s are integrated out, which lets the chains jump between distant parameter values. The
integral is estimated without bias, one summary at a time along a Cholesky factorisation.

References
----------
Frazier and Drovandi (2021), JCGS 30, 958-976.
"""

from typing import Any

import numpy as np

from skabc.methods.synthetic.covariance import standardise
from skabc.methods.synthetic.densities import Estimate, mahalanobis

FORMS = ("mean", "variance")
# The prior mean of |γ|, which is exponential in both forms.
_SCALE = 0.5
# The prior gives a |γ| beyond this a probability of 5%.
LARGE = -_SCALE * np.log(0.05)
# Independent passes that are averaged, and nodes for each s: their noise is well below that of
# the replicates.
_N_PASSES, _N_NODES = 8, 32


def robust(
    replicates: np.ndarray, shrinkage: Any, form: str, rng: np.random.Generator
) -> tuple[Estimate, np.ndarray]:
    """The likelihood with γ integrated out, and a draw of γ ``(batch, f)`` to go with it."""
    residuals, sds, correlation = standardise(replicates, shrinkage)
    log_density, gammas = integrate(np.nan_to_num(residuals), correlation, form, rng)
    distance = mahalanobis(residuals, correlation)[0]
    log_likelihood = np.where(np.isnan(distance), np.nan, log_density - np.log(sds).sum(axis=1))
    return Estimate(log_likelihood, distance, residuals), gammas


def integrate(
    residuals: np.ndarray, correlation: np.ndarray, form: str, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The log of an unbiased estimate of the density of residuals ``(batch, f)``, and a γ."""
    batch, f = residuals.shape
    rows = np.arange(batch)[:, None]
    # The worst first: once its s is large, it no longer misleads the prediction of the others.
    order = np.argsort(-np.abs(residuals), axis=1)
    ordered = correlation[rows[:, :, None], order[:, :, None], order[:, None]]
    errors = residuals[rows, order][:, None].repeat(_N_PASSES, axis=1)
    root = np.zeros((batch, _N_PASSES, f, f))
    scales, log_weights = np.empty(errors.shape), np.zeros((batch, _N_PASSES))
    for j in range(f):
        column = ordered[:, None, j:, j] - np.matvec(root[:, :, j:, :j], root[:, :, j, :j])
        variance, error = np.abs(column[:, :, 0]), errors[:, :, j]
        log_mass, scales[:, :, j] = _one_summary(error, variance, form, rng)
        log_weights += log_mass
        sd = np.sqrt(variance + scales[:, :, j] ** 2)[:, :, None]
        root[:, :, j + 1 :, j] = column[:, :, 1:] / sd
        errors[:, :, j + 1 :] -= root[:, :, j + 1 :, j] * error[:, :, None] / sd
    log_total, chosen = _choose(log_weights, rng)
    gammas = np.empty((batch, f))
    gammas[rows, order] = scales[rows[:, 0], chosen]
    if form == "mean":
        gammas = _shifts(residuals, correlation, gammas, rng)
    return log_total - np.log(_N_PASSES), gammas


def _one_summary(
    error: np.ndarray, variance: np.ndarray, form: str, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """log ∫ N(error; 0, variance + s²) p(s) ds on a randomly shifted grid, and a draw of s."""
    # The integrand's peak if the variance is small; the grid spans five sds or more about it.
    peak = np.sqrt(_SCALE * np.abs(error)) if form == "mean" else np.cbrt(_SCALE * error**2)
    reach = 8 * _SCALE + 2 * np.sqrt(peak)
    lowest = np.maximum(peak - reach, 0)[..., None]
    step = ((peak + reach)[..., None] - lowest) / _N_NODES
    s = lowest + step * (np.arange(_N_NODES) + rng.random(step.shape))
    if form == "mean":
        log_prior = np.log(s / _SCALE**2) - 0.5 * (s / _SCALE) ** 2
    else:
        log_prior = -s / _SCALE - np.log(_SCALE)
    total = variance[..., None] + s * s
    log_terms = log_prior - 0.5 * (error[..., None] ** 2 / total + np.log(2 * np.pi * total))
    log_total, chosen = _choose(log_terms, rng)
    return log_total + np.log(step[..., 0]), np.take_along_axis(s, chosen[..., None], -1)[..., 0]


def _choose(log_weights: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Along the last axis: the log of the total weight, and an index drawn by weight."""
    top = log_weights.max(axis=-1, keepdims=True)
    edges = np.exp(log_weights - top).cumsum(axis=-1)
    marks = rng.random(top.shape) * edges[..., -1:]
    return top[..., 0] + np.log(edges[..., -1]), (edges < marks).sum(axis=-1)


def _shifts(
    residuals: np.ndarray, correlation: np.ndarray, scales: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw γ ~ N(0, diag(s²)) given that γ + N(0, R) came to the residuals."""
    values, vectors = np.linalg.eigh(correlation)
    noise = np.matvec(vectors, np.sqrt(np.abs(values)) * rng.standard_normal(scales.shape))
    free = scales * rng.standard_normal(scales.shape)
    total = correlation + scales[:, None] ** 2 * np.eye(scales.shape[1])
    return free + scales**2 * np.linalg.solve(total, (residuals - free - noise)[..., None])[..., 0]
