"""Volatility and value at risk of the S&P 500, from a GARCH model that is only ever simulated.

Fits 2011 to 2014, predicts each day of 2015 to 2018 from the days before it, and sets the results
beside those of the arch package, which holds the prices too: pip install ".[arch]", in a clone.
"""

import numpy as np
import pandas as pd
from arch import arch_model
from arch.data import sp500
from matplotlib import pyplot

import skabc

returns = 100 * np.log(sp500.load()["Adj Close"]).diff().loc["2011":].rename("return, %")
y, later = returns[:"2014"], returns["2015":]

# Any simulator of a series would do in place of this one.
model = skabc.models.GARCH(errors="t", mean=True)
estimator = skabc.NeuralLikelihood(model, random_state=0).fit(y)
by_arch = arch_model(returns, dist="t").fit(last_obs=len(y), disp="off")
names = {"alpha[1]": "alpha", "beta[1]": "beta"}
print(skabc.summary_table({"skabc": estimator, "arch": by_arch}, rename=names))

levels = [0.01, 0.05]
days = estimator.one_step(later, quantiles=levels)
sds = np.sqrt(by_arch.forecast(start=len(y) - 1).variance.to_numpy()[:-1])
limits = by_arch.params["mu"] + sds * by_arch.model.distribution.ppf(levels, by_arch.params[["nu"]])
breaches = {
    "skabc": days[levels].gt(later, axis=0).sum(),
    "arch": (limits > later.to_numpy()[:, None]).sum(axis=0),
    "expected": len(later) * np.array(levels),
}
print(f"\nBreaches of the one-day value at risk in {len(later):,} held-out days")
print(pd.DataFrame(breaches).round())
loss = -np.quantile(estimator.forecast(10, n_paths=10_000).sum(axis=1), 0.01)
print(f"\nThe ten-day 1% value at risk at the end of 2014: {loss:.1f}%")

figure, (top, bottom) = pyplot.subplots(2, figsize=(7.5, 6.5), layout="constrained")
top.plot(later, color="0.6", linewidth=0.6, label="return, %")
top.plot(days["sd"], label="predicted sd")
top.plot(days[0.01], label="1% value at risk")
top.plot(later[later < days[0.01]], "kx", label="breach")
top.legend(frameon=False, ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1))
estimator.plot_forecast(20, ax=bottom)
figure.savefig("value_at_risk.png", dpi=120)
print("Saved value_at_risk.png")
