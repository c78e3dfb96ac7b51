import json
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skabc
from skabc.model_selection import replicate, sweep_outliers

TRUTH = {"mu": 1.0}
PRIOR = {"mu": stats.norm(0, 3)}


class Mean(BaseEstimator):
    """The mean of normal data of unit variance, with statsmodels' attributes."""

    def __init__(self, shift=0.0, react=None):
        self.shift, self.react = shift, react

    def fit(self, X, y=None):
        if self.react:
            self.react(X)
        self.params_ = pd.Series({"mu": np.mean(X) + self.shift})
        self.bse_ = pd.Series({"mu": len(X) ** -0.5})
        return self

    def conf_int(self, alpha=0.05):
        return np.transpose(stats.norm.interval(1 - alpha, self.params_, self.bse_))


def generate(rng):
    return rng.normal(1, 1, 25)


def abc(simulator, prior=PRIOR):
    return skabc.WassersteinABC(simulator, prior, n_simulations=3000, n_particles=30, tolerance=0.5)


def test_the_table_matches_theory():
    n, grid = 400, {"shift": [0, 0.2]}
    study = replicate(Mean(), generate, TRUTH, n, param_grid=grid, level=0.9, random_state=0)
    z = stats.norm.ppf(0.95)
    for shift in grid["shift"]:
        row = study.table().loc[f"Mean(shift={shift})", "mu"]
        coverage = stats.norm.cdf(z - shift / 0.2) - stats.norm.cdf(-z - shift / 0.2)
        rmse = np.hypot(shift, 0.2)
        expected = {
            "bias": (shift, 0.2),
            "coverage": (coverage, np.sqrt(coverage * (1 - coverage))),
            "rmse": (rmse, np.sqrt(2 * 0.2**4 + 4 * shift**2 * 0.2**2) / (2 * rmse)),
        }
        for name, (value, sd) in expected.items():
            assert row[name] == pytest.approx(value, abs=4 * sd / np.sqrt(n))
            assert row[f"{name}_mcse"] == pytest.approx(sd / np.sqrt(n), rel=0.25)
        assert row[["std", "length"]].tolist() == pytest.approx([0.2, 0.4 * z])
    paired = study.records.pivot(index="replication", columns="param_shift", values="estimate")
    np.testing.assert_allclose(paired[0.2] - paired[0], 0.2)


def test_fits_depend_on_neither_workers_nor_companions():
    estimator = make_pipeline(
        FunctionTransformer(), abc(lambda mu, size, rng: rng.normal(mu, 1, size))
    )
    alone = replicate({"a": estimator}, generate, TRUTH, 2, random_state=0).records
    both = replicate({"b": Mean(), "a": estimator}, generate, TRUTH, 3, n_jobs=2, random_state=0)
    assert both.records.query("estimator == 'a'")["estimate"][:2].tolist() == list(
        alone["estimate"]
    )


def test_failures_and_warnings_are_counted_and_shown():
    def react(y):
        if y[0] > 1:
            raise ArithmeticError("<too> large")
        warnings.warn("careful", stacklevel=1)

    estimators = {"<b>": Mean(react=react), "never": Mean(shift=np.nan)}
    with pytest.warns(FitFailedWarning, match="of 40"), pytest.warns(ConvergenceWarning):
        study = replicate(estimators, generate, TRUTH, 20, random_state=0)
    some, never = study.table().to_dict("records")
    assert 0 < some["n_failed"] == 20 - some["n_warned"] == 20 - some["n_fits"] < 20
    assert never["n_failed"] == 20
    assert len(study.problems()) == 40
    assert "ArithmeticError: <too> large" in repr(study)
    assert "<too>" not in study._repr_html_()
    assert "<b>" not in study._repr_html_()


def test_an_interrupted_study_resumes(tmp_path):
    store = tmp_path / "new" / "study.jsonl"
    first = replicate(Mean(), generate, TRUTH, 4, store=store).records
    store.write_bytes(store.read_bytes()[:-20])
    second = replicate(Mean(), generate, TRUTH, 5, store=store).records
    assert second["reused"].tolist() == [True, True, True, False, False]
    assert second["estimate"][:4].equals(first["estimate"])
    assert replicate(Mean(), generate, TRUTH, 5, store=store).records["reused"].all()


def test_nothing_of_other_settings_or_another_simulator_is_reused(tmp_path):
    scale = tmp_path / "scale"
    scale.write_text("1")

    def reused(body="mu", offset=0, prior=PRIOR, generator=generate, level=0.95, **settings):
        source = f"lambda mu, size, rng: rng.normal({body}, float(scale.read_text()), size) + c"
        simulator = skabc.vectorized(eval(source, {"c": offset, "scale": scale}))
        estimator = abc(simulator, prior).set_params(**settings)
        study = replicate(estimator, generator, TRUTH, 1, level=level, store=tmp_path / "store")
        return study.records["reused"].item()

    assert not reused()
    assert reused(prior={"mu": stats.norm(0, 3)}, n_jobs=1, verbose=False, random_state=3)
    assert reused(body="mu * 1")  # other code, as under another Python, with the same behaviour
    assert not reused(body="mu + 0.1 * (abs(mu - 1) < 0.2)")
    assert not reused(offset=1e-3)
    assert reused()  # The first generation is still there.
    assert not reused(prior={"mu": stats.norm(0, 4)})
    assert not reused(generator=lambda rng: generate(rng) + 1e-9)
    assert not reused(level=0.9)
    assert not reused(p=2)
    scale.write_text("1.01")  # a change that the code does not reveal
    assert not reused()


def test_a_helper_that_is_imported_late_or_a_summarys_file_is_seen(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    @skabc.vectorized
    def simulator(mu, size, rng):
        import late_helper

        return rng.normal(late_helper.shift(mu), 1, size)

    def reused(shift="mu", level="0.5"):
        (tmp_path / "late_helper.py").write_text(f"shift = lambda mu: {shift}")
        (tmp_path / "level").write_text(level)
        sys.modules.pop("late_helper", None)
        quantile = skabc.vectorized(
            lambda x: np.quantile(x, float((tmp_path / "level").read_text()), axis=1)
        )
        options = {"summary": quantile, "n_simulations": 5000, "n_particles": 100}
        estimator = skabc.SummaryABC(simulator, PRIOR, **options)
        return replicate(estimator, generate, TRUTH, 2, store=tmp_path / "store").records["reused"]

    assert not reused().any()
    assert reused()[1]
    assert not reused(shift="mu + 0.01 * (mu > 4)").any()  # far from the first fit's posterior
    assert not reused(level="0.51").any()


@pytest.mark.parametrize(
    ("content", "message"),
    [("a,b\n1,2", "not the store"), ('{"format": "skabc study", "version": 2}', "version 2")],
)
def test_a_foreign_file_is_left_alone(tmp_path, content, message):
    (tmp_path / "file").write_text(content)
    with pytest.raises(ValueError, match=message):
        replicate(Mean(), generate, TRUTH, store=tmp_path / "file")
    assert (tmp_path / "file").read_text() == content


def test_truth_may_be_a_vector_or_partial_but_not_misspelt():
    function = skabc.vectorized(lambda y, b, c: -((b[:, 0] - [1, 2]) ** 2).sum(axis=1))
    estimator = skabc.ExactBayes(function, {"b": stats.norm([0, 0], 9), "c": stats.norm()})
    table = replicate(estimator, generate, {"b": [1, 2]}, 1, random_state=0).table()
    np.testing.assert_array_equal(table["coverage"], [1, 1, np.nan])
    with pytest.raises(ValueError, match="truth names 'beta'"):
        replicate(estimator, generate, {"beta": 1})


def test_a_sweep_follows_the_mean_of_the_contaminated_law():
    study = sweep_outliers(Mean(), generate, TRUTH, 100, zeta=[9, -9, 0], alpha=0.2, random_state=0)
    table = study.table().loc["Mean"]
    assert (abs(table["bias"] - 0.2 * np.array([-10, -1, 8])) < 4 * table["bias_mcse"]).all()
    panel = skabc.plot.sweep(study).axes[0]
    np.testing.assert_array_equal(panel.lines[0].get_data(), [[-9, 0, 9], table["mean"]])
    shares = sweep_outliers(Mean(), generate, TRUTH, 2, alpha=[0, 1], nu=0, random_state=0)
    clean = replicate(Mean(), generate, TRUTH, 2, random_state=0)
    assert shares.table()["mean"].tolist() == [clean.table()["mean"].item(), 9]
    with pytest.raises(ValueError, match="one of zeta and alpha"):
        sweep_outliers(Mean(), generate, TRUTH)
    with pytest.raises(ValueError, match="not a sweep"):
        skabc.plot.sweep(clean)


def test_a_store_of_version_1_opens_and_is_only_added_to(tmp_path):
    store = tmp_path / "study.jsonl"
    content = (
        '{"format": "skabc study", "version": 1, "seed": 7}\n'
        '{"key": "ab", "result": {"estimates": {"mu": [1.0, 0.2, 0.6, 1.4]}, "ess": NaN, '
        '"error": "", "time": 0.1, "warning": ""}}'
    )
    store.write_text(content)
    replicate(Mean(), generate, TRUTH, 1, store=store)
    assert store.read_text().startswith(content)
    _, old, new = map(json.loads, store.read_text().splitlines())
    assert set(new["result"]) >= set(old["result"])


def test_a_pair_of_arrays_is_a_regression_and_a_pair_of_numbers_is_a_sample(tmp_path):
    noise = tmp_path / "noise"
    line = skabc.vectorized(lambda mu, X, size, rng: rng.normal(mu * X, float(noise.read_text())))

    def pairs(rng):
        X = rng.normal(0, 3, 25)
        return X, rng.normal(X)

    def run(estimator):
        estimator.set_params(tolerance=0.8)  # well above the distance's sampling noise
        return replicate(estimator, pairs, TRUTH, 1, store=tmp_path / "store", random_state=0)

    noise.write_text("1")
    row = run(abc(line)).records.iloc[0]
    assert abs(row["estimate"] - 1) < 4 * row["std"] < 2
    assert run(abc(line)).records["reused"].item()
    noise.write_text("1.01")  # a change that only a simulation with the covariates reveals
    assert not run(abc(line)).records["reused"].item()
    with pytest.warns(FitFailedWarning, match="takes no covariates"):
        run(abc(lambda mu, size, rng: rng.normal(mu, 1, size)))
    assert replicate(Mean(), lambda rng: (1, 3), TRUTH, 1).records["estimate"].item() == 2


def test_a_sweep_keeps_the_labels_of_a_series_and_the_covariates():
    seen = []

    class Spy(Mean):
        def fit(self, X, y=None):
            seen.append((X, y))
            return super().fit(X)

    clean, outliers = pd.Series([1, 2], ["a", "b"], name="price"), {"alpha": [1], "nu": 0}
    sweep_outliers(Spy(), lambda rng: clean, TRUTH, 1, **outliers)
    sweep_outliers(Spy(), lambda rng: ([3, 4], clean), TRUTH, 1, **outliers)
    (alone, _), (X, y) = seen
    assert X == [3, 4]
    for series in (alone, y):
        pd.testing.assert_series_equal(series, 0 * clean + 9.0)


def test_an_estimators_checkpoint_is_left_alone(tmp_path):
    estimator = abc(skabc.vectorized(lambda mu, size, rng: rng.normal(mu, 1, size)))
    estimator.set_params(checkpoint=tmp_path / "fit.db")
    assert replicate(estimator, generate, TRUTH, 2, random_state=0).problems().empty
    assert list(tmp_path.iterdir()) == []
