"""Summaries learned from simulations."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.linear_model import RidgeCV

from skabc.summaries.base import Summary
from skabc.summaries.joint import allows_missing, as_summary
from skabc.utils.regression import Regression, check_regressor, fit_regression
from skabc.utils.validation import check_count

# Training sets hold at most this many numbers: 400 MB.
_MAX_NUMBERS = 50_000_000
_MIN_TRAINING = 10
# Inputs are linear up to about this many interquartile ranges from their median, and logarithmic
# beyond: a wide prior gives a few huge values, which would otherwise decide the fit.
_LINEAR_RANGE = 3.0


@dataclass(repr=False, eq=False)
class Learned(Summary):
    """A regressor's prediction of each parameter, trained on simulations from the prior.

    `skabc.SummaryABC` trains it again as it closes in on the posterior.

    Parameters
    ----------
    regressor : scikit-learn regressor, optional
        Ridge regression by default. Inputs and targets are standardised for it.
    features : summary, optional
        Its inputs: anything that ``summary`` may be. By default the data themselves, which suits
        short data sets only.
    squares : bool, default=False
        Also predict each parameter's squared distance from its prior mean. That separates data
        sets whose posteriors differ in spread, or have modes of opposite sign.
    n_simulations : int, default=20_000
        Training simulations. They count against the estimator's budget, and take at most a tenth
        of what is left, each time.

    References
    ----------
    Fearnhead and Prangle (2012), JRSS B 74, 419-474.
    """

    regressor: Any = None
    features: Any = None
    _: KW_ONLY
    squares: bool = False
    n_simulations: int = 20_000

    @property
    def allows_missing(self) -> bool:
        return allows_missing(self.features)

    @property
    def inputs(self) -> list[Summary]:
        return self.features_.parts

    def fit(self, observed: np.ndarray, pilot: Any = None) -> Self:
        regressor = RidgeCV() if self.regressor is None else self.regressor
        check_regressor(regressor, "regressor")
        size = check_count(self.n_simulations, "n_simulations", _MIN_TRAINING)
        if not hasattr(pilot, "pairs"):
            raise ValueError(
                "A learned summary is trained on simulations. Pass it to an estimator, such as "
                "SummaryABC(model, summary=Learned())."
            )
        self.features_ = as_summary(self.features, observed, pilot)
        width = len(self.features_.names)
        targets, inputs = pilot.pairs(min(size, _MAX_NUMBERS // width), self.features_, width)
        if len(targets) < _MIN_TRAINING:
            raise ValueError(
                f"Only {len(targets)} simulations are left to train the learned summary on. "
                "Raise the estimator's n_simulations, or narrow the prior to where they succeed."
            )
        self.names_ = [f"learned {name}" for name in pilot.names]
        if self.squares:
            self.names_ += [f"{name}²" for name in self.names_]
            targets = np.hstack([targets, (targets - targets.mean(axis=0)) ** 2])
        lower, self.centre_, upper = np.quantile(inputs, [0.25, 0.5, 0.75], axis=0)
        ranges = np.where(upper > lower, upper - lower, np.ptp(inputs, axis=0))
        self.ranges_ = _LINEAR_RANGE * np.where(ranges > 0, ranges, np.inf)
        self.regression_: Regression = fit_regression(
            regressor, self._compress(inputs), targets, pilot.rng
        )
        return self

    def _compress(self, inputs: np.ndarray) -> np.ndarray:
        return np.arcsinh((inputs - self.centre_) / self.ranges_)

    def compute(self, datasets: np.ndarray) -> np.ndarray:
        inputs = self._compress(self.features_(datasets))
        finite = np.isfinite(inputs).all(axis=1, keepdims=True)
        return np.where(finite, self.regression_(np.where(finite, inputs, 0)), np.nan)
