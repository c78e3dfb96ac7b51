"""Finding the result in whatever holds a fit."""

from typing import Any

from sklearn.pipeline import Pipeline


def final_step(estimator: Any) -> Any:
    """The estimator itself, or the last step of a pipeline."""
    return final_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def result_of(fit: Any) -> Any:
    """The `Posterior` or `Estimates` of a fitted estimator or pipeline; anything else as it is."""
    step = final_step(fit)
    return getattr(step, "posterior_", getattr(step, "estimates_", step))
