"""Fit an MA(1) model to data from a stochastic volatility model, as in Frazier (2020).

The data are uncorrelated, so theta1 = 0 is the sensible answer; but their variance is near 0.001,
and the model's is at least 1. Prints each method's estimate and warnings, and saves the posteriors
as misspecified_ma1.png in the working directory. The budgets are small, to keep this quick.
"""

import functools
import warnings

from sklearn.exceptions import ConvergenceWarning

import skabc

y = skabc.datasets.make_stochastic_volatility(1000, random_state=0)
model = skabc.models.MovingAverage(1)
shared = {"summary": skabc.summaries.Autocovariances(1, center=False), "random_state": 0}
synthetic = functools.partial(skabc.SyntheticLikelihood, model, n_particles=128, **shared)
estimators = {
    "summary ABC": skabc.SummaryABC(model, n_simulations=30_000, n_particles=300, **shared),
    "Gaussian synthetic": synthetic(n_simulations=200_000),
    "robust mean": synthetic(robust="mean", n_simulations=400_000),
    "robust variance": synthetic(robust="variance"),
}

for name, estimator in estimators.items():
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # printed below
        posterior = estimator.fit(y).posterior_
    print(f"{name}: mean {posterior.mean().item():.2f}, sd {posterior.std().item():.2f}")
    if hasattr(estimator, "unmatched_"):
        print(f"  cannot match: {', '.join(estimator.unmatched_)}")
    for text in estimator.warnings_:
        print(f"  warning: {text}")

figure = skabc.plot.overlay(estimators)
figure.set_size_inches(7, 3.5)
figure.savefig("misspecified_ma1.png", dpi=120)
print("Saved misspecified_ma1.png")
