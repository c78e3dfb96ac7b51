"""Estimate stochastic volatility from daily returns of the S&P 500, 2015 to 2018.

Prints the estimates beside those of quasi maximum likelihood, and checks the fit on features that
it did not use. The prices ship with the arch package: pip install ".[arch]", in a clone.
"""

import warnings

import numpy as np
import pandas as pd
from arch.data import sp500
from sklearn.exceptions import ConvergenceWarning
from statsmodels.tsa.statespace.sarimax import SARIMAX

import skabc
from skabc.summaries import Autocovariances, Moments

returns = 100 * np.log(sp500.load()["Adj Close"]).diff().loc["2015":"2018"]
returns -= returns.mean()
offset = 0.02 * returns.var()


def log_size(y):
    """Nearly log y², but a return close to zero does not become an outlier."""
    return np.log(y**2 + offset)


# The log variance is an AR(1) seen through noise, so these carry its level, size and memory.
# Lag 0 is left out: it would put any departure of the shocks from normality down to sigma_v.
features = [Moments(1, of=log_size), Autocovariances([1, 2, 4, 8, 16, 32], of=log_size)]
estimator = skabc.SummaryABC(
    skabc.models.StochasticVolatility(),
    summary=features,
    adjust="linear",
    n_simulations=150_000,
    random_state=0,
)
with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # printed below
    estimator.fit(returns)

# Harvey, Ruiz and Shephard (1994): treat log u², of mean -1.27 and variance π²/2, as normal.
linear = SARIMAX(np.log(returns.to_numpy() ** 2) + 1.27, trend="c", measurement_error=True)
with linear.fix_params({"var.measurement_error": np.pi**2 / 2}):
    omega, rho, _, variance = linear.fit(disp=False).params

table = estimator.summary().drop(columns="mcse").assign(quasi_ml=[omega, rho, np.sqrt(variance)])
print(f"Stochastic volatility of {len(returns):,} daily returns in percent, with 95% intervals")
print(table.round(3), *estimator.notes(), sep="\n", end="\n\n")


def describe(y):
    """Features of a series that the summaries leave out."""
    y = pd.Series(np.asarray(y))
    return {"sd": y.std(), "excess kurtosis": y.kurt(), "leverage": y.corr(y.abs().shift(-1))}


predicted = pd.DataFrame(map(describe, estimator.sample(400))).quantile([0.025, 0.975]).T
print("The data, and 95% of the model's series. Leverage is the correlation of a return with the")
print("size of the next; this model has none.")
print(
    predicted.set_axis(["lower", "upper"], axis=1)
    .assign(data=pd.Series(describe(returns)))
    .round(2)
)
