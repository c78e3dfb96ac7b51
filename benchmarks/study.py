"""The study of Frazier (2020), "Robust and Efficient ABC": three tables, a sweep and overlays.

Usage: python benchmarks/study.py [part ...] [--methods NAME ...] [--quick] [--jobs N]

Prints Markdown. Fits and figures are kept in benchmarks/results, so an interrupted run resumes; any
change to skabc's source starts the fits afresh. A quick run checks only that everything works.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

import skabc
from skabc import datasets, model_selection

HERE = Path(__file__).resolve().parent
METHODS = {
    "Exact": skabc.ExactBayes,
    "Calibrated": skabc.CalibratedABC,
    "Hellinger": skabc.HellingerABC,
    "CvM": skabc.CvMABC,
    "Wasserstein": skabc.WassersteinABC,
}
QUICK = {"n_simulations": 20_000, "n_particles": 100}


class Problem(NamedTuple):
    title: str
    model: skabc.models.Model
    truth: dict[str, float]
    generator: Callable
    published: dict[str, dict[str, list[float]]]


def published(**rows):
    """From each method's four rows of the slides: means, sds, coverages in percent, RMSEs."""
    statistics = ["mean", "std", "coverage", "rmse"]
    return {name: dict(zip(statistics, row, strict=True)) for name, row in rows.items()}


def mixture(rng):
    return datasets.make_normal_mixture(random_state=rng)


MIXTURE = {"mu": -2, "omega": 0.5, "sigma1": 1, "sigma2": 1}
# fmt: off
PROBLEMS = {
    "mixture": Problem(
        "Normal mixture", skabc.models.NormalMixture(), MIXTURE, mixture,
        published(
            Exact=([-1.96, .51, 1.08, 1.07], [.12, .06, .16, .15],
                   [90, 98, 90, 92], [.15, .06, .20, .17]),
            Hellinger=([-1.98, .49, 1.01, 1.01], [.09, .05, .12, .12],
                       [92, 92, 90, 96], [.10, .06, .13, .12]),
            CvM=([-1.96, .49, 1.10, 1.11], [.13, .05, .21, .23],
                 [88, 92, 92, 96], [.21, .06, .24, .29]),
            Wasserstein=([-1.93, .49, 1.09, 1.09], [.19, .06, .27, .28],
                         [100, 96, 100, 100], [.22, .06, .23, .22]),
        ),
    ),
    "g-and-k": Problem(
        "g-and-k", skabc.models.GAndK(), {"a": 3, "b": 1, "g": 2, "k": 0.5},
        lambda rng: datasets.make_g_and_k(random_state=rng),
        # The slides' exact row is left out: its g has a bias of 0.27 but an RMSE of 0.18.
        published(
            CvM=([2.99, .99, 2.29, .55], [.09, .20, .71, .18],
                 [88, 96, 96, 100], [.12, .22, .79, .15]),
            Wasserstein=([2.89, 1.04, 5.04, .45], [.13, .26, 2.62, .19],
                         [90, 98, 98, 100], [.15, .24, 3.06, .16]),
        ),
    ),
    "contaminated": Problem(
        "Normal mixture with 5% outliers at 9", skabc.models.NormalMixture(), MIXTURE,
        lambda rng: datasets.contaminate(mixture(rng), random_state=rng),
        # The slides' table numbers the components the other way round. These rows follow the
        # formula: sigma1 and sigma2 are exchanged, and omega is one minus the printed weight.
        published(
            Exact=([-1.48, .58, 1.76, 3.19], [.45, .16, 1.11, .98],
                   [76, 78, 84, 2], [.85, .14, 1.32, 2.34]),
            Hellinger=([-1.74, .50, 1.33, 1.57], [.27, .10, .57, .67],
                       [88, 98, 92, 90], [.52, .07, .75, 1.18]),
            CvM=([-1.88, .57, 1.29, 1.61], [.30, .08, .54, .42],
                 [88, 86, 96, 58], [.37, .10, .58, .77]),
            Wasserstein=([-1.49, .61, 1.61, 2.31], [.56, .13, .93, .64],
                         [100, 82, 100, 34], [.63, .14, .79, 1.42]),
        ),
    ),
}
# fmt: on
PARTS = [*PROBLEMS, "sweep", "overlays"]


def estimators(model, options):
    found = {name: METHODS[name](model, verbose=False) for name in options.methods}
    for estimator in found.values() if options.quick else ():
        estimator.set_params(**{k: v for k, v in QUICK.items() if k in estimator.get_params()})
    return found


def settings(part, options):
    store = HERE / "results" / f"{part}{'-quick' * options.quick}.jsonl"
    return {"store": store, "n_jobs": options.jobs, "random_state": options.seed}


def print_markdown(rows):
    frame = pd.DataFrame(rows).fillna("")
    for cells in [frame.columns, ["---"] * frame.shape[1], *frame.to_numpy()]:
        print(f"| {' | '.join(map(str, cells))} |")
    print()


def print_problems(study):
    problems = study.problems()
    for name, texts in (problems["error"] + problems["warning"]).groupby(problems["estimator"]):
        print(f"- {name}: {len(texts)} fits failed or warned. The first: {texts.iloc[0]}")
    print()


def joined(values, digits=2):
    return ", ".join(f"{value:.{digits}f}" for value in values)


def cells(row):
    return {
        "Mean": joined(row["mean"]),
        "Sd": joined(row["std"]),
        "Coverage, %": joined(row["coverage"], 0),
        "RMSE": joined(row["rmse"]),
    }


def run_table(part, options):
    problem = PROBLEMS[part]
    n_replications = options.replications or (3 if options.quick else 100)
    study = model_selection.replicate(
        estimators(problem.model, options),
        problem.generator,
        problem.truth,
        n_replications,
        **settings(part, options),
    )
    truth = ", ".join(f"{name} = {value}" for name, value in problem.truth.items())
    print(f"### {problem.title}\n\n{truth}; {n_replications} replications.\n")
    comparison, overview = [], []
    for name, table in study.table().groupby("estimator", sort=False):
        comparison.append({"Method": name} | cells(table.assign(coverage=100 * table["coverage"])))
        first, ratio = table.iloc[0], ""
        if theirs := problem.published.get(name):
            comparison.append({"Method": "*published*"} | cells(theirs))
            # The mean error bounds that of the mean, however the parameters' errors correlate.
            ratios = table[["rmse", "rmse_mcse"]].div(theirs["rmse"], axis=0).mean()
            ratio = f"{ratios['rmse']:.2f} ± {ratios['rmse_mcse']:.2f}"
        overview.append(
            {
                "Method": name,
                "RMSE / published": ratio,
                "Interval length": joined(table["length"]),
                "Least coverage": f"{table['coverage'].min():.0%}",
                "Median ESS": f"{first['ess']:,.0f}",
                "Seconds a fit": f"{first['time']:.1f}",
                "Warned": int(first["n_warned"]),
                "Failed": int(first["n_failed"]),
            }
        )
    print_markdown(comparison)
    print_markdown(overview)
    print_problems(study)


def run_sweep(options):
    study = model_selection.sweep_outliers(
        estimators(skabc.models.NormalMixture(), options),
        mixture,
        MIXTURE,
        options.sweep_replications or (2 if options.quick else 5),
        zeta=np.linspace(-10, 10, 5 if options.quick else 11),
        **settings("sweep", options),
    )
    print("### Largest RMSE of the four parameters, with 5% outliers at ζ\n")
    worst = study.table()["rmse"].groupby(["zeta", "estimator"]).max().unstack()[options.methods]
    print_markdown(worst.map("{:.2f}".format).rename_axis("ζ").reset_index())
    print_problems(study)
    save(skabc.plot.sweep(study), "sweep", options)


def run_overlays(options):
    for part, problem in PROBLEMS.items():
        data = problem.generator(np.random.default_rng(options.seed))
        fitted = {
            name: estimator.set_params(random_state=options.seed).fit(data)
            for name, estimator in estimators(problem.model, options).items()
        }
        for name, estimator in fitted.items():
            for text in estimator.warnings_:
                print(f"- {problem.title}, {name}: {text}")
        with_posterior = {name: e for name, e in fitted.items() if hasattr(e, "posterior_")}
        save(skabc.plot.overlay(with_posterior, truth=problem.truth), f"overlay-{part}", options)


def save(figure, name, options):
    folder = HERE / "results"
    folder.mkdir(exist_ok=True)
    figure.savefig(folder / f"{name}.png", dpi=100)
    print(f"Saved {(folder / name).relative_to(HERE.parent)}.png")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--quick", action="store_true", help="few replications, small budgets")
    parser.add_argument("--replications", type=int, help="for each table; by default 100")
    parser.add_argument("--sweep-replications", type=int, help="at each ζ; by default 5")
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default one a core")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part {unknown.pop()!r}; choose from {', '.join(PARTS)}")
    warnings.simplefilter("ignore", ConvergenceWarning)  # They are printed with the results.
    for part in options.parts or PARTS:
        started = time.perf_counter()
        if part in PROBLEMS:
            run_table(part, options)
        else:
            {"sweep": run_sweep, "overlays": run_overlays}[part](options)
        print(f"({part}: {time.perf_counter() - started:.0f} s)\n", flush=True)


if __name__ == "__main__":
    main()
