import numpy as np
import pytest
from scipy import special, stats
from sklearn.exceptions import ConvergenceWarning

import skabc
from skabc.diagnostics import compare_models
from skabc.preprocessing import LagEmbedding
from skabc.summaries import Autocovariances, Learned, Moments

Y = np.array([0, 0, 1, 3, 0])
QUICK = {"n_simulations": 30_000, "n_particles": 300, "random_state": 0}
loosely = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@skabc.vectorized
def poisson(rate, size, rng):
    return rng.poisson(rate, size)


@skabc.vectorized
def geometric(p, size, rng):
    return rng.geometric(p, size) - 1


COUNTS = {
    "Poisson": (poisson, {"rate": stats.expon()}),
    "geometric": (geometric, {"p": stats.uniform()}),
}


def exact_evidence(y):
    """The probability of these counts in any order, under each model."""
    n, total = len(y), y.sum()
    orders = special.factorial(n) / special.factorial(np.bincount(y)).prod()
    first = special.factorial(total) / (n + 1) ** (total + 1) / special.factorial(y).prod()
    return orders * np.array([first, special.beta(n + 1, total + 1)])


def agrees(result, probabilities):
    return (np.abs(result.probabilities - probabilities) <= 4 * result.errors).all()


@pytest.fixture(scope="module")
def counts():
    return compare_models(COUNTS, Y, **QUICK)


def test_conjugate_pair(counts):
    evidence, table = exact_evidence(Y), counts.summary()
    assert counts.tolerance == 0
    assert agrees(counts, evidence / evidence.sum())
    assert not agrees(counts, 0.5)
    errors = 1 / np.sqrt(table["ess"].astype(float))
    assert (np.abs(table["log evidence"] - np.log(evidence)) < 4 * errors).all()


def test_errors_are_the_spread_over_seeds():
    n_runs, evidence = 30, exact_evidence(Y)
    settings = {"n_simulations": 3000, "n_particles": 30}
    runs = [compare_models(COUNTS, Y, **settings, random_state=seed) for seed in range(n_runs)]
    z = [(r.probabilities.iloc[0] - evidence[0] / evidence.sum()) / r.errors.iloc[0] for r in runs]
    assert np.sqrt(np.mean(np.square(z))) == pytest.approx(1, abs=3 / np.sqrt(2 * n_runs))


def test_model_prior():
    result = compare_models(COUNTS, Y, model_prior={"geometric": 1, "Poisson": 3}, **QUICK)
    masses = exact_evidence(Y) * [3, 1]
    assert agrees(result, masses / masses.sum())


def test_a_constraint_or_failures_cost_a_model_nothing():
    @skabc.vectorized
    def failing(rate, size, rng):
        return np.where(rate < 2, rng.poisson(rate, size), np.nan)

    wide = {"rate": stats.uniform(0, 6)}
    same = {
        "bounded": (poisson, {"rate": stats.uniform(0, 2)}),
        "constrained": (poisson, skabc.Prior(wide, lambda rate: rate < 2)),
        "failing": (failing, wide),
    }
    result = compare_models(same, Y, **QUICK)
    assert agrees(result, 1 / 3)
    assert not agrees(result, [0.6, 0.2, 0.2])
    assert result.summary().notes[1].startswith("failing: ")


def test_a_model_that_never_comes_near_has_probability_zero():
    far = poisson, {"rate": stats.uniform(1000, 1)}
    result = compare_models({"_a$b$": far, **COUNTS}, Y, **QUICK)
    assert result.probabilities["_a$b$"] == 0
    assert result.plot().get_legend().get_texts()[0].get_text() == r"_a\$b\$"
    with pytest.raises(ValueError, match="All distances tie"):
        compare_models({"a": far, "b": far}, Y, **QUICK)


def test_continuous_models_with_priors_of_very_different_width():
    # The mean is sufficient across these models, and its law under each is normal.
    y, widths, tolerance = np.array([0.5, 1.5, 1.0, 0.2]), np.array([1, 30]), 0.05
    models = {w: (skabc.models.Normal(), {"mu": stats.norm(0, w), "sigma": 1}) for w in widths}
    distance = skabc.distances.Summaries(Moments(1), scales=1)
    result = compare_models(models, y, distance=distance, tolerance=tolerance, **QUICK)
    law = stats.norm(0, np.sqrt(widths**2 + 1 / len(y)))
    masses = law.cdf(y.mean() + tolerance) - law.cdf(y.mean() - tolerance)
    assert agrees(result, masses / masses.sum())


@loosely
@pytest.mark.parametrize(
    "view",
    [
        {"transformer": LagEmbedding(1), "distance": "cvm"},
        {"summary": Learned(features=Autocovariances(1))},
    ],
)
def test_series(view):
    y = skabc.datasets.make_moving_average(100, theta=0.8, random_state=0)
    priors = {"positive": stats.uniform(0, 1), "negative": stats.uniform(-1, 1)}
    models = {k: (skabc.models.MovingAverage(1), {"theta1": law}) for k, law in priors.items()}
    result = compare_models(models, y, **view, n_simulations=3000, n_particles=50, random_state=0)
    assert result.probabilities["positive"] > 0.9
    if "summary" in view:
        blind = compare_models(models, y, n_simulations=1000, n_particles=20, random_state=0)
        assert "ignores their order" in blind.warnings[-1]


@loosely
@pytest.mark.parametrize("low", [None, 0.5])
def test_the_models_and_not_the_data_say_whether_order_is_ignored(low):
    y = np.random.default_rng(0).normal(size=100)
    rival = skabc.models.Normal(), {"mu": 0, "sigma": stats.uniform(1, 1)}
    if low:
        rival = skabc.models.MovingAverage(1), {"theta1": stats.uniform(low, 0.4)}
    models = {"noise": (skabc.models.Normal(), {"mu": 0, "sigma": 1}), "rival": rival}
    result = compare_models(models, y, n_simulations=1000, n_particles=20, random_state=0)
    assert any("ignores their order" in text for text in result.warnings) == bool(low)


def test_a_budget_that_falls_short_warns():
    with pytest.warns(ConvergenceWarning, match="tolerance=0 was not reached"):
        compare_models(COUNTS, np.tile(Y, 10), tolerance=0, n_simulations=1000, n_particles=100)


@loosely
def test_confusion_tells_distinct_models_apart_and_not_twins():
    low, high = ((poisson, {"rate": stats.uniform(start, 1)}) for start in (0, 10))
    result = compare_models(
        {"low": low, "high": high, "twin": high}, Y, summary=Moments(1), **QUICK
    )
    confusion = result.confusion(4, n_simulations=1500, n_particles=100, random_state=0)
    assert confusion.matrix["low"].tolist() == [4, 0, 0]
    assert confusion.matrix.sum(axis=1).tolist() == [4, 4, 4]
    assert np.allclose(
        confusion.probabilities.loc["high", "twin"], 0.5, atol=4 * 0.5 / np.sqrt(100)
    )
    assert confusion.plot().get_ylabel() == "true model"
    assert "12 data sets" in repr(confusion)


@pytest.mark.parametrize(
    ("models", "settings", "message"),
    [
        ([poisson, geometric], {}, "dict of two or more"),
        (COUNTS | {"c": skabc.CvMABC(poisson)}, {}, "'c' must be a built-in model or a pair"),
        (COUNTS | {"c": poisson}, {}, "(?s)No prior.*In the model 'c'"),
        (COUNTS | {"c": (poisson, {"p": stats.uniform()})}, {}, "In the model 'c'"),
        (COUNTS, {"model_prior": {"Poisson": 1}}, "positive weight to each"),
        (COUNTS, {"distance": "cvm", "summary": np.mean}, "Pass one of them"),
    ],
)
def test_mistakes(models, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        compare_models(models, Y, **settings)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_model_may_have_no_free_parameter():
    coin = skabc.vectorized(lambda p, size, rng: rng.binomial(20, p, size))
    fair = skabc.vectorized(lambda size, rng: rng.binomial(20, 0.5, size))
    models = {
        "fair": (fair, {}),
        "fixed": (coin, {"p": 0.6}),
        "any": (coin, {"p": stats.uniform()}),
    }
    found = compare_models(models, [14], summary=np.sum, n_simulations=10_000, random_state=0)
    exact = np.append(stats.binom.pmf(14, 20, [0.5, 0.6]), 1 / 21)
    np.testing.assert_array_less(abs(found.probabilities - exact / exact.sum()), 4 * found.errors)


def test_a_summary_may_take_the_groups():
    """The mean of the groups' sums is sufficient, and the data favour the first model by e^2.5."""

    def simulate(mu, groups, size, rng):
        return rng.normal(mu, 1, size)

    models = {"a": (simulate, {"mu": 0.0}), "b": (simulate, {"mu": 0.5})}
    found = compare_models(
        models,
        np.linspace(-1, 1, 20),
        groups=np.arange(20) // 5,
        summary=lambda y, groups: np.bincount(groups, y).mean(),
        n_simulations=10_000,
        n_particles=300,
        random_state=0,
    )
    assert found.probabilities["a"] == pytest.approx(1 / (1 + np.exp(-2.5)), abs=0.05)
