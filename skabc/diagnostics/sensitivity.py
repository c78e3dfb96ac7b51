"""The posterior under another prior, by reweighting the draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from skabc import plot
from skabc.diagnostics.inputs import check_estimator
from skabc.diagnostics.report import Report
from skabc.posterior import Posterior
from skabc.problem.prior import Prior
from skabc.utils.table import Table
from skabc.utils.validation import check_number
from skabc.utils.weights import effective_size, normalise

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Draws of the new prior that look for places which the fit's prior ruled out.
_N_PROBES = 2000
# A posterior leans on a bound if this share of it lies within this many sds of the bound.
_LEANING, _NEAR = 0.005, 0.5
_ORIGINAL = "as fitted"


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Report):
    """The result of `check_sensitivity`.

    Attributes
    ----------
    posteriors : dict of Posterior
        The fit's own, under "as fitted", and one for each other prior.
    """

    posteriors: dict[str, Posterior]

    def summary(self, level: float = 0.95) -> Table:
        """Mean, sd and interval under each prior, and the mean's shift in the fit's own sds."""
        original, parts = self.posteriors[_ORIGINAL], {}
        for label, posterior in self.posteriors.items():
            shift = (posterior.mean() - original.mean()) / original.std()
            parts[label] = posterior.summary(level).iloc[:, :4].assign(z=shift)
        table = pd.concat(parts, names=["prior", "parameter"]).swaplevel().loc[original.names]
        sizes = ", ".join(f"{label} {p.ess:,.0f}" for label, p in self.posteriors.items())
        return Table(table).with_notes(
            "z: the shift of the mean, in sds of the fitted posterior.",
            f"Effective sample sizes: {sizes}.",
        )

    def plot(self, names: Sequence[str] | None = None, *, ax: Any = None) -> "Figure":
        """Draw each parameter's posterior under each prior."""
        return plot.overlay(self.posteriors, names, ax=ax)


def check_sensitivity(
    estimator: Any, priors: Mapping[str, Any], *, min_ess: float = 100
) -> Sensitivity:
    """`reweight` a fit to each of several priors, given by label, and compare the posteriors."""
    if not isinstance(priors, Mapping) or not all(
        isinstance(prior, Mapping | Prior) for prior in priors.values()
    ):
        raise TypeError(
            "priors must be a dict of priors by label, such as {'wide': {'mu': stats.norm(0, 9)}}."
        )
    if _ORIGINAL in priors:
        raise ValueError(f"The label {_ORIGINAL!r} is that of the fit's own prior. Use another.")
    posteriors = {_ORIGINAL: _bayesian(estimator).posterior_}
    for label, prior in priors.items():
        try:
            posteriors[label] = reweight(estimator, prior, min_ess=min_ess)
        except ValueError as error:
            raise ValueError(f"Prior {label!r}: {error}") from None
    return Sensitivity(posteriors)


def reweight(estimator: Any, prior: Any, *, min_ess: float = 100) -> Posterior:
    """The posterior that another prior would have given, without new simulations.

    Each draw's weight is multiplied by new prior / old prior. This is refused if too few draws
    then carry the weight, or if the new prior opens a region that the draws may have missed.

    Parameters
    ----------
    estimator : fitted estimator with a posterior, or a pipeline that ends in one
    prior : dict or Prior
        A dict replaces the distributions that it names, and keeps the others and the constraint.
    min_ess : float, default=100
        The least effective sample size to accept.

    Examples
    --------
    >>> from scipy import stats
    >>> from skabc import ExactBayes, models
    >>> prior = {"mu": stats.norm(0, 100), "sigma": 1}
    >>> estimator = ExactBayes(models.Normal(), prior, random_state=0).fit([2.0])
    >>> reweight(estimator, {"mu": stats.norm(0, 1)}).mean().round().to_dict()
    {'mu': 1.0}
    """
    fitted, min_ess = _bayesian(estimator), check_number(min_ess, "min_ess", 1)
    old, posterior = fitted.prior_, fitted.posterior_
    new = _replacement(old, prior)
    _check_support(old, new, posterior)
    parameters = old.parameters(fitted.particles_.points)
    with np.errstate(divide="ignore"):
        log_weights = np.log(posterior.weights) + new.log_density_of(parameters)
    log_weights -= old.log_density_of(parameters)
    ess = 0.0
    if np.isfinite(log_weights.max()):
        weights = normalise(log_weights)
        # The draws of a Markov chain were worth less than their number to begin with.
        worth = posterior.ess / effective_size(posterior.weights)
        ess = worth * effective_size(weights)
    if ess < min_ess:
        raise ValueError(
            f"Only {ess:,.0f} effective draws of {posterior.ess:,.0f} carry the new weights, and "
            f"min_ess={min_ess:g}. The new prior changes the posterior too much: fit again with it."
        )
    kept = weights > 0
    return Posterior(
        posterior.particles[kept],
        weights[kept],
        old.names,
        bounds=new.bounds,
        discrete=old.discrete,
        efficiency=worth,
        labels=old.labels,
        space=new.space,
    )


def _bayesian(estimator: Any) -> Any:
    fitted = check_estimator(estimator, fitted=True)
    if not hasattr(fitted, "posterior_"):
        raise TypeError(
            f"{type(fitted).__name__} has no posterior, and takes only bounds from the prior. "
            "Use a Bayesian estimator, such as CalibratedABC."
        )
    return fitted


def _replacement(old: Prior, prior: Any) -> Prior:
    """The new prior, with its parameters in the old order."""
    given = prior.distributions if isinstance(prior, Prior) else prior
    if not isinstance(given, Mapping):
        raise TypeError(f"The prior must be a dict or a Prior; got {type(prior).__name__}.")
    if unknown := [name for name in given if name not in old.distributions]:
        raise ValueError(f"No parameter {unknown[0]!r}; the prior has {list(old.distributions)}.")
    new = Prior(old.distributions | dict(given), getattr(prior, "constraint", old.constraint))
    if not (
        new.names == old.names
        and np.array_equal(new.discrete, old.discrete)
        and all(np.array_equal(new.fixed[name], value) for name, value in old.fixed.items())
    ):
        raise ValueError(
            "Reweighting cannot fix or free a parameter, or change its fixed value, its shape or "
            "whether it is discrete. Fit again with the new prior."
        )
    return new


def _check_support(old: Prior, new: Prior, posterior: Posterior) -> None:
    """Raise if the new prior allows values, close to the posterior, that the old one did not."""
    remedy = "No draws lie there, so fit again with the new prior."
    tails = posterior.quantile([_LEANING, 1 - _LEANING]).to_numpy().T
    leaning = np.abs(tails - old.bounds) <= _NEAR * posterior.std().to_numpy()[:, None]
    widened = new.bounds * [-1, 1] > old.bounds * [-1, 1]
    for row, side in np.argwhere(leaning & widened):
        raise ValueError(
            f"The posterior of {old.names[row]} reaches its bound of {old.bounds[row, side]:g}, "
            f"and the new prior goes beyond it. {remedy}"
        )
    points = new.draw_inside(_N_PROBES, np.random.default_rng(0))[0]
    values = new.values(points)
    points = points[((values >= old.bounds[:, 0]) & (values <= old.bounds[:, 1])).all(axis=1)]
    if len(points) and np.isneginf(old.log_density_of(new.parameters(points))).any():
        raise ValueError(
            f"The new prior allows values that the old one or its constraint ruled out. {remedy}"
        )
