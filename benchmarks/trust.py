"""How often a fit is right, warned or silently wrong, on problems with exact answers.

Usage: python benchmarks/trust.py [--seeds N] [--problems NAME ...] [--estimators NAME ...]

A fit is right if each mean is within 0.75 sd of the exact one, and each sd is 0.7 to 1.6 times the
exact one. Otherwise it is warned if it warned or refused. A seed sets both the data and the fit.
Fits are kept in benchmarks/results, so an interrupted run resumes; --afresh runs them again.
"""

import argparse
import json
import time
import warnings
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from trust_later import LATER
from trust_problems import PROBLEMS as FIRST

import skabc

PROBLEMS = FIRST | LATER
ON_SAMPLES = ["CalibratedABC", "NeuralLikelihood", "HellingerABC", "CvMABC", "WassersteinABC"]
ON_SUMMARIES = ["SummaryABC", "SyntheticLikelihood"]
ESTIMATORS = [*ON_SAMPLES, "MDEstimator", *ON_SUMMARIES]
STORE = Path(__file__).parent / "results" / "trust.jsonl"


def applies(name, problem):
    if name in ON_SUMMARIES:
        return problem.summary is not None
    if name == "WassersteinABC":  # Exact transport on two columns takes minutes a fit.
        return len(problem.data) == 1 and problem.data[0].ndim == 1
    return name != "MDEstimator" or problem.regular


def fit(name, problem, seed):
    options = problem.options | ({"summary": problem.summary} if name in ON_SUMMARIES else {})
    estimator = getattr(skabc, name)(problem.simulator, problem.prior, **options)
    return estimator.set_params(random_state=seed, verbose=False).fit(*problem.data)


def judge(name, problem, exact, seed):
    try:
        fitted = fit(name, problem, seed)
    except ValueError as error:
        return {"right": False, "warning": f"Refused: {error}"}
    sd = np.asarray(fitted.bse_ if name == "MDEstimator" else fitted.posterior_.std())
    off, width = (np.asarray(fitted.params_) - exact[0]) / exact[1], sd / exact[1]
    right = (np.abs(off) < 0.75 * np.maximum(width, 1)) & (width > 0.7) & (width < 1.6)
    figures = {"off": off.round(2).tolist(), "width": width.round(2).tolist()}
    return {"right": bool(right.all()), "warning": " ".join(fitted.warnings_), **figures}


def run(options):
    STORE.parent.mkdir(exist_ok=True)
    stored = map(json.loads, STORE.read_text().splitlines() if STORE.exists() else [])
    stored, records = {(r["problem"], r["estimator"], r["seed"]): r for r in stored}, []
    for seed in range(options.first, options.first + options.seeds):
        for label in options.problems:
            rng = np.random.default_rng([seed, zlib.crc32(label.encode())])
            problem, exact = PROBLEMS[label](rng), None
            for name in [name for name in options.estimators if applies(name, problem)]:
                if options.afresh or not (record := stored.get((label, name, seed))):
                    exact, started = exact or problem.exact(), time.process_time()
                    record = {"problem": label, "estimator": name, "seed": seed}
                    record |= {"later": label in LATER} | judge(name, problem, exact, seed)
                    record["seconds"] = round(time.process_time() - started, 1)
                    with STORE.open("a") as file:
                        print(json.dumps(record), file=file)
                records.append(record)
    return pd.DataFrame(records)


def shares(fits):
    right, warned = fits["right"], fits["warning"] != ""
    counts = {"Right": right, "Warned": ~right & warned, "Silently wrong": ~right & ~warned}
    row = {"Fits": len(fits)} | {key: f"{x.sum()} ({x.mean():.0%})" for key, x in counts.items()}
    return row | {"Right, and warned": f"{(right & warned).sum()} ({warned[right].mean():.0%})"}


def report(fits):
    groups = [*fits.groupby("estimator", sort=False), ("all", fits)]
    groups += [(f"{('first', 'later')[later]} problems", f) for later, f in fits.groupby("later")]
    table = pd.DataFrame({name: shares(group) for name, group in groups}).T.reset_index(names="")
    for row in [table.columns, ["---"] * table.shape[1], *table.to_numpy()]:
        print(f"| {' | '.join(map(str, row))} |")
    for row in fits[fits["right"] == (fits["warning"] != "")].itertuples():
        verdict = f"right, but: {row.warning[:110]}" if row.right else "SILENTLY WRONG"
        figures = f"off {row.off}, width {row.width}"
        print(f"{row.problem}, {row.estimator}, seed {row.seed}: {figures}, {verdict}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--problems", nargs="+", default=list(PROBLEMS), choices=PROBLEMS)
    parser.add_argument("--estimators", nargs="+", default=ESTIMATORS, choices=ESTIMATORS)
    parser.add_argument("--afresh", action="store_true")
    warnings.simplefilter("ignore")
    report(run(parser.parse_args()))
