"""The three named estimators on two public data sets, beside maximum likelihood.

Usage: python benchmarks/real_data.py [folder with usd_exchange_rates.csv and newcomb.csv]
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import skabc

ESTIMATORS = [skabc.HellingerABC, skabc.CvMABC, skabc.WassersteinABC]
# Maximum likelihood for the returns, and its standard errors from the observed information.
ESTIMATE = pd.Series({"a": -8.495e-5, "b": 1.6652e-3, "g": 0.0203, "k": 0.3442})
ERROR = pd.Series({"a": 4.7e-5, "b": 5.8e-5, "g": 0.032, "k": 0.026})
# The prior of Prangle (2020), R Journal 12(1), 7-20.
PRIOR = {
    "a": stats.uniform(-1, 2),
    "b": stats.uniform(0, 1),
    "g": stats.uniform(-5, 10),
    "k": stats.uniform(0, 10),
}


def main(folder):
    returns = np.log(pd.read_csv(folder / "usd_exchange_rates.csv")["cd"]).diff().dropna()
    print("Canadian dollar returns: error of the mean, and sd, in standard errors")
    for kind in ESTIMATORS:
        started = time.perf_counter()
        fitted = kind(skabc.models.GAndK(), PRIOR, random_state=0, verbose=False).fit(returns)
        posterior = fitted.posterior_
        print(
            f"{kind.__name__:15} error {((posterior.mean() - ESTIMATE) / ERROR).round(2).tolist()}"
            f" sd {(posterior.std() / ERROR).round(2).tolist()}"
            f" ESS {posterior.ess:.0f}, {time.perf_counter() - started:.0f} s"
        )
    times = pd.read_csv(folder / "newcomb.csv").iloc[:, -1]
    print(f"\nNewcomb: maximum likelihood [{times.mean():.2f}, {times.std(ddof=0):.2f}]")
    for kind in ESTIMATORS:
        fitted = kind(skabc.models.Normal(), random_state=0).fit(times)
        print(f"{kind.__name__:15} {fitted.params_.round(2).tolist()}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[2] / "shared" / "data")
