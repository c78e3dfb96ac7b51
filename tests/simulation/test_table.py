import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.model_selection import GridSearchCV

import skabc
from skabc import Simulations

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

Y = np.random.default_rng(0).normal(1, 1, 25)
PRIOR = {"mu": stats.norm(0, 2)}
MEAN, SD = Y.sum() / 25.25, 25.25**-0.5


@skabc.vectorized
def normal(mu, size, rng):
    return rng.normal(mu, 1, size)


@pytest.fixture(scope="module")
def table():
    return skabc.simulate(normal, PRIOR, 20_000, size=25, random_state=0)


def assert_exact(fitted, widest=1.15):
    assert abs(fitted.params_["mu"] - MEAN) < 0.25 * SD
    assert 0.88 < fitted.posterior_.std()["mu"] / SD < widest


def test_simulate_draws_from_the_prior_and_the_model(table):
    assert stats.kstest(table.parameters["mu"], PRIOR["mu"].cdf).pvalue > 0.001
    noise = table.data - table.parameters.to_numpy()
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.001


def test_a_table_gives_plain_rejection(table):
    fitted = skabc.WassersteinABC(table, PRIOR, n_particles=200).fit(Y)
    distances = [stats.wasserstein_distance(Y, data) for data in table.data[:20_000]]
    closest = table.parameters["mu"].to_numpy()[np.argsort(distances)[:200]]
    np.testing.assert_allclose(np.sort(fitted.posterior_["mu"]), np.sort(closest))
    assert fitted.n_simulations_ == 20_000


@pytest.mark.parametrize(
    ("kind", "options", "widest"),
    [
        (skabc.SummaryABC, {"summary": np.mean}, 1.15),
        (skabc.SummaryABC, {"summary": skabc.summaries.Learned()}, 1.2),
        (skabc.CalibratedABC, {}, 1.2),
        (skabc.HellingerABC, {}, 1.6),
        (skabc.CvMABC, {}, 1.5),
    ],
)
def test_the_abc_estimators_take_a_table(kind, options, widest, table):
    assert_exact(kind(table, PRIOR, n_particles=400, random_state=0, **options).fit(Y), widest)


def test_a_table_from_another_law_is_weighed_or_refused():
    rng, law = np.random.default_rng(1), stats.t(3, 1.5, 2)
    mu = law.rvs(40_000, random_state=rng)
    data, prior = rng.normal(mu[:, None], 1, (len(mu), 25)), {"mu": stats.norm(0, 0.5)}
    estimator = skabc.SummaryABC(None, prior, summary=np.mean, n_particles=500)
    with pytest.raises(ValueError, match="plainly do not follow the prior"):
        estimator.set_params(simulator=Simulations({"mu": mu}, data)).fit(Y)
    for proposal in {"mu": law}, law.logpdf(mu):
        estimator.set_params(simulator=Simulations({"mu": mu}, data, proposal=proposal)).fit(Y)
        assert abs(estimator.params_["mu"] - Y.sum() / 29) < 4 * 29**-0.5 / 500**0.5


def test_parameters_and_summaries_are_matched_by_name():
    rng = np.random.default_rng(2)
    a, b = rng.uniform(0, 100, (2, 30_000))
    counts = pd.DataFrame({"cases": rng.poisson(a), "deaths": rng.poisson(b)})
    table = Simulations(pd.DataFrame({"b": b, "a": a}), counts)
    estimator = skabc.SummaryABC(table, dict.fromkeys("ab", stats.uniform(0, 100)), n_particles=200)
    estimator.fit(pd.Series({"deaths": 10, "cases": 60}))
    np.testing.assert_allclose(estimator.params_[["a", "b"]], [61, 11], atol=2)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 3), min_size=1, max_size=5), st.sampled_from([(), (1,), (2,)]))
def test_a_table_comes_back_from_its_file(tmp_path_factory, lengths, columns):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("table") / "new" / "table"
    data = [rng.normal(size=(n, *columns)) for n in lengths]
    table = Simulations({"b": rng.normal(size=(len(data), 2))}, data, proposal=-np.array(lengths))
    table.save(path)
    loaded = Simulations.load(path)
    assert list(loaded.parameters) == ["b[0]", "b[1]"]
    pd.testing.assert_frame_equal(loaded.parameters, table.parameters)
    np.testing.assert_array_equal(loaded.log_density, -np.array(lengths))
    for then, now in zip(data, loaded.data, strict=True):
        np.testing.assert_array_equal(now, then, strict=True)


def test_a_damaged_table_is_refused(table, tmp_path):
    table.save(path := tmp_path / "table")
    content = path.read_bytes()
    for spoilt in content[:-2000], content[:999_999] + b"\1\2\3" + content[1_000_002:], b"a,b\n":
        path.write_bytes(spoilt)
        with pytest.raises(ValueError, match="damaged"):
            Simulations.load(path)


def test_a_checkpoint_loads_with_its_distances(tmp_path):
    options = {"n_simulations": 2000, "n_particles": 50, "checkpoint": tmp_path / "fit"}
    fitted = skabc.WassersteinABC(normal, PRIOR, sampler="rejection", **options).fit(Y)
    table = Simulations.load(tmp_path / "fit")
    assert table.data is None
    close = [np.ndim(x) == 0 and x <= fitted.tolerance_ for x in table.statistics]
    accepted = table.parameters["mu"][close]
    assert set(accepted) == set(fitted.posterior_["mu"])
    with pytest.raises(ValueError, match="kept only distances"):
        skabc.WassersteinABC(table, PRIOR).fit(Y)


def test_regressions_columns_failures_and_workers():
    def line(a, X, size, rng):
        return None if a > 2 else pd.DataFrame({"u": a * X + rng.normal(size=size), "v": X})

    X, prior = np.linspace(-1, 1, 5), {"a": stats.norm(0, 2)}
    with pytest.raises(TypeError, match="None"):
        skabc.simulate(line, prior, 300, X=X, random_state=0)

    def failing(a, X, size, rng):
        return line(min(a, 2), X, size, rng) * (np.nan if a > 2 else 1)

    one, two = (skabc.simulate(failing, prior, 300, X=X, random_state=0, n_jobs=n) for n in (1, 2))
    np.testing.assert_array_equal(one.data, two.data)
    assert (one.data.shape, one.names) == ((300, 5, 2), ["u", "v"])
    assert one.failed_.equals(one.parameters[one.parameters["a"] > 2])
    with pytest.raises(ValueError, match="other X"):
        skabc.WassersteinABC(one, prior).fit(2 * X, line(1, X, 5, np.random.default_rng(0)))


def test_a_grid_search_shares_one_table(table):
    estimator = skabc.SummaryABC(table, PRIOR, summary=np.mean)
    everything = [(np.arange(25), np.arange(25))]
    search = GridSearchCV(
        estimator, {"n_particles": [100, 400]}, cv=everything, scoring=lambda e, _: -e.tolerance_
    ).fit(Y)
    assert search.best_params_ == {"n_particles": 100}
    assert search.best_estimator_.simulator is table


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: Simulations(np.zeros((3, 1)), np.zeros((3, 2))), "DataFrame or a dict"),
        (lambda t: Simulations({"mu": [0, 1]}, np.zeros((3, 2))), "3 data sets for 2 rows"),
        (lambda t: Simulations({"mu": [0, np.nan]}, np.zeros((2, 2))), "finite"),
        (lambda t: skabc.CvMABC(t, {"m": stats.norm(0, 2)}).fit(Y), "parameter 'mu'"),
        (lambda t: skabc.CvMABC(t, PRIOR, sampler="mcmc").fit(Y), "simulator"),
        (lambda t: skabc.CvMABC(t, PRIOR).fit(Y).sample(), "simulator"),
        (lambda t: skabc.MDEstimator(t, PRIOR).fit(Y), "simulator"),
        (lambda t: skabc.SummaryABC(t, PRIOR, summary=np.mean).fit(Y[:10]), "rows"),
        (lambda t: skabc.simulate(normal, PRIOR, 10), "size"),
    ],
)
def test_mistakes_are_named(call, message, table):
    with pytest.raises((TypeError, ValueError), match=message):
        call(table)
