"""Go from closing prices of the NASDAQ, 2017 to 2018, to the law of its returns, in one Pipeline.

Prints the posterior and the daily losses that it predicts, and saves prices_pipeline.png in the
working directory. The prices ship with the arch package: pip install ".[arch]", in a clone.
"""

import numpy as np
import pandas as pd
from arch.data import nasdaq
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skabc


def percent_returns(prices):
    return 100 * np.log(prices).diff().dropna()


prices = nasdaq.load().loc["2017":"2018", ["Adj Close"]]
prior = {
    "a": stats.uniform(-1, 2),  # median
    "b": stats.uniform(0, 3),  # scale
    "g": stats.uniform(-1, 2),  # skewness
    "k": stats.uniform(0, 2),  # weight of the tails
}

# The simulator models returns, so only the data pass the first step. It takes the days as
# independent, which makes the intervals too short if volatility comes in spells.
pipeline = make_pipeline(
    FunctionTransformer(percent_returns),
    skabc.CalibratedABC(skabc.models.GAndK(), prior, random_state=0),
)
estimator = pipeline.fit(prices)[-1]
print(estimator.summary())

returns = {"data": estimator.observed_, "model": estimator.sample(200)}
losses = {name: -np.quantile(values, [0.05, 0.01]) for name, values in returns.items()}
print("\nThe loss, in percent, that is exceeded on one day in 20, and on one in 100")
print(pd.DataFrame(losses, ["1 in 20", "1 in 100"]).round(2))

estimator.posterior_.plot().savefig("prices_pipeline.png", dpi=120)
print("Saved prices_pipeline.png")
