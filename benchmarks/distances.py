"""Every distance, and some summaries, on three models: error with and without outliers, and time.

Usage: python benchmarks/distances.py [--scale FRACTION] [--jobs N] [--seed N]

Prints Markdown. An error is the RMSE of the posterior mean over that of exact Bayes on the clean
data, as a geometric mean over the parameters. Plain ABC gets 100,000 simulations.
"""

import functools

import numpy as np
from calibrated import errors, gross_errors, main, run
from study import PROBLEMS, print_markdown

import skabc
from skabc.models import Normal
from skabc.summaries import Moments, Octiles

MODELS = {"normal": (Normal(), {"mu": 10, "sigma": 2})}
MODELS |= {name: (PROBLEMS[name].model, PROBLEMS[name].truth) for name in ("g-and-k", "mixture")}
BUDGET = {"n_simulations": 100_000}


def estimators(model, n_parameters):
    named = {n: skabc.DistanceABC(model, distance=n, **BUDGET) for n in skabc.distances.NAMED}
    summaries = {"moments": Moments(n_parameters), "octiles": Octiles()}
    return (
        named
        | {name: skabc.SummaryABC(model, summary=s, **BUDGET) for name, s in summaries.items()}
        | {"calibrated": skabc.CalibratedABC(model)}
    )


def relative_error(ours, exact):
    """The error, and its standard deviation over resampled replications."""
    rows = np.random.default_rng(0).integers(len(ours), size=(500, len(ours)))
    rows[0] = np.arange(len(ours))
    ours, exact = (np.nanmean(table.to_numpy()[rows] ** 2, axis=1) for table in (ours, exact))
    ratios = np.exp(0.5 * np.log(ours / exact).mean(axis=1))
    return f"{ratios[0]:.2f} ± {ratios.std():.2f}"


def run_table(options):
    rows, seconds = {}, {}
    for title, (model, truth) in MODELS.items():
        draw = functools.partial(model, *truth.values(), 100)
        methods = estimators(model, len(truth))
        both = methods | {"exact": skabc.ExactBayes(model)}
        clean = run("distances", both, draw, truth, 24, options)
        dirty = run(
            "distances",
            methods,
            lambda rng, f=draw: gross_errors(f(rng), rng, 0.05),
            truth,
            24,
            options,
        )
        for name in methods:
            row = rows.setdefault(name, {"Method": name})
            for column, study in ((title, clean), (f"{title}, outliers", dirty)):
                row[column] = relative_error(errors(study, name), errors(clean, "exact"))
            if title == "g-and-k":
                seconds[name] = f"{clean.table().loc[name, 'time'].iloc[0]:.2f}"
    print_markdown([row | {"Seconds": seconds[name]} for name, row in rows.items()])


if __name__ == "__main__":
    main({"table": run_table}, __doc__)
