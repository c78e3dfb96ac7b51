"""estimagic's side of moments.py, which runs it in estimagic's environment: one fit, as JSON.

It gets what a careful user would give it: common random numbers, the moments' covariance at the
truth, least squares with differences of about a standard error, and its default multistart within
the prior's central 99%.
"""

import json
import sys
import warnings

import estimagic
import numpy as np
import optimagic
from moments import PROBLEMS

# What a point outside the prior's constraint scores, in standard errors of each moment.
PENALTY = 1e4


def main(name, seed, n_averaged):
    problem, calls = PROBLEMS[name], 0
    (X, y), prior = problem.draw(seed), problem.joint_prior
    summary = problem.fitted_summary(X, y)
    covariance = np.cov(
        summary(problem.simulate(problem.values, X, np.random.default_rng(0), 300)).T
    )
    # In units of the textbook routine's steps, so that one step size serves every parameter.
    steps, draws = np.array(problem.steps), prior.sample(2000, seed)
    lower, upper = draws.quantile([0.005, 0.995]).to_numpy() / steps

    def simulate_moments(scaled):
        nonlocal calls
        if not prior.contains(prior.points(steps * scaled[None]))[0]:
            return summary.observed + PENALTY * np.sqrt(np.diag(covariance))
        calls += n_averaged
        rng = np.random.default_rng([seed, 1])
        return summary(problem.simulate(steps * scaled, X, rng, n_averaged)).mean(axis=0)

    result = estimagic.estimate_msm(
        simulate_moments,
        summary.observed,
        covariance,
        draws.median().to_numpy() / steps,
        {
            "algorithm": "scipy_ls_trf",
            "algo_options": {"convergence.ftol_rel": 1e-3},
            "numdiff_options": optimagic.NumdiffOptions(method="forward", min_steps=1.0),
            "multistart": optimagic.MultistartOptions(seed=seed),
        },
        bounds=optimagic.Bounds(lower, upper),
        weights="optimal",
    )
    print(json.dumps({"estimate": (steps * result.params).tolist(), "calls": calls}))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(sys.argv[1], *map(int, sys.argv[2:]))
