"""A structural model of saving over a life, fitted by moments and by a learned likelihood.

Households face permanent shocks to income, cannot borrow, and retire on a pension. Their
consumption is surveyed every eight years, with error. Every new parameter value needs the whole
dynamic programme solved again, so each fit has a small budget and a checkpoint: interrupt the
script, run it again, and it goes on. The fit by moments takes seconds. Pass --neural to add the
learned likelihood, which needs no choice of moments, and takes a minute or two.
"""

import functools
import sys

import numpy as np
import pandas as pd
from scipy import stats

import skabc

WORKING_YEARS, YEARS, SURVEY_GAP = 32, 48, 8
INTEREST, INCOME_GROWTH, PENSION = 1.03, 1.01, 0.6
SAVINGS = np.linspace(0, 1, 60) ** 2.5 * 60
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(5)

TRUTH = {"beta": 0.96, "gamma": 2.0, "sigma": 0.1, "wealth": 2.0, "noise": 0.1}
PRIOR = {
    "beta": stats.uniform(0.8, 0.25),  # the discount factor for a year
    "gamma": stats.uniform(0.5, 7.5),  # relative risk aversion
    "sigma": stats.uniform(0, 0.3),  # the sd of a year's shock to log income
    "wealth": stats.uniform(0, 10),  # the median at the start, in years of income
    "noise": stats.uniform(0, 0.5),  # the sd of the survey's error
}


def growth(age, sigma, shocks, period):
    """The factor on income from this age to the next period."""
    if age + period >= WORKING_YEARS:
        return np.full_like(shocks, PENSION if age < WORKING_YEARS else 1.0)
    sd = sigma * np.sqrt(period)
    return INCOME_GROWTH**period * np.exp(sd * shocks - sd**2 / 2)


@functools.lru_cache(64)
def solve(beta, gamma, sigma, period):
    """By age, consumption on a grid of cash, both over income: the endogenous grid method."""
    interest, savings = INTEREST**period, SAVINGS / period
    rules = {YEARS - period: ([0, 1e6], [0, 1e6])}
    for age in range(YEARS - 2 * period, -1, -period):
        factors = growth(age, sigma, NODES, period)
        later = factors * np.interp(interest * savings[:, None] / factors + 1, *rules[age + period])
        marginal = beta**period * interest * later**-gamma @ WEIGHTS / WEIGHTS.sum()
        spent = np.append(0, marginal ** (-1 / gamma))
        cash = spent + np.append(0, savings)
        # One distant point carries the last slope on.
        rules[age] = [np.append(x, x[-1] + 1e4 * (x[-1] - x[-2])) for x in (cash, spent)]
    return rules


def life_cycle(beta, gamma, sigma, wealth, noise, size, rng, period=1):
    """Log consumption, with a row for each household and a column for each survey."""
    rules = solve(beta, gamma, sigma, period)
    shocks = rng.standard_normal((YEARS // period + 1, size))
    cash, income, surveys = 1 + wealth / period * np.exp(0.5 * shocks[-1]), 1.0, []
    for age in range(0, YEARS, period):
        spent = np.interp(cash, *rules[age])
        if age % SURVEY_GAP == 0:
            surveys.append(spent * income)
        factors = growth(age, sigma, shocks[age // period], period)
        cash, income = INTEREST**period * (cash - spent) / factors + 1, income * factors
    return (np.log(surveys) + noise * rng.standard_normal((len(surveys), size))).T


@skabc.vectorized
def terms(y):
    """Each household's first level of consumption and its changes, and some of their squares."""
    changes = np.diff(y, axis=-1, prepend=0)
    squares = (changes - changes.mean(axis=1, keepdims=True)) ** 2
    return {
        "level": changes[..., 0],
        "growth": changes[..., 1:],
        "variance of level": squares[..., 0],
        "variance of growth at work": squares[..., 1:4].mean(axis=-1),
        "variance of growth, retired": squares[..., 4:].mean(axis=-1),
    }


def main():
    y = life_cycle(**TRUTH, size=300, rng=np.random.default_rng(0))
    smm = skabc.MDEstimator(
        life_cycle,
        PRIOR,
        distance=skabc.summaries.Means(terms),
        n_simulations=1500,
        checkpoint="life_cycle_moments.sqlite",
        random_state=0,
    ).fit(y)
    print(smm.moments_)
    print(smm.derive(elasticity=lambda gamma: 1 / gamma))
    print("Logarithmic utility:", smm.wald_test("gamma = 1"))
    smm.plot_moments().figure.savefig("life_cycle_moments.png")
    print("Saved life_cycle_moments.png", f"Saved {smm.checkpoint}", sep="\n")

    fits = {"Moments": smm}
    if "--neural" in sys.argv:
        fits["Learned likelihood"] = neural = skabc.NeuralLikelihood(
            life_cycle, PRIOR, n_simulations=1500, checkpoint="life_cycle.sqlite", random_state=0
        ).fit(y)
        print(neural.posterior_.derive(elasticity=lambda gamma: 1 / gamma))
        print(f"Saved {neural.checkpoint}")
    print(skabc.summary_table({"Truth": pd.Series(TRUTH)} | fits))


if __name__ == "__main__":
    main()
