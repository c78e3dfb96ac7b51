"""Where SciPy, statsmodels, POT, scikit-learn and joblib do otherwise than one would assume."""

import copy
import pickle
import threading
import time
import warnings

import cloudpickle
import joblib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, spatial, stats
from scipy.stats._distr_params import distcont, distdiscrete
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

import skabc
from skabc import Prior
from skabc.models import StateSpace
from skabc.simulation import batch_conditions, progress_bar
from skabc.summaries import AuxiliaryEstimates, AuxiliaryScore
from skabc.utils.threads import caught_warnings
from tests.hard_inputs.common import Y, draws, make, unsettled

# These take seconds for a quantile.
SLOW = {"studentized_range", "levy_stable", "kstwo", "gausshyper", "norminvgauss", "genhyperbolic"}
SLOW |= {"geninvgauss", "ksone", "dpareto_lognorm", "irwinhall", "rel_breitwigner", "vonmises"}
FAMILIES = {n: shapes for n, shapes in distcont + distdiscrete if isinstance(n, str)}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sorted(FAMILIES.keys() - SLOW))
def test_every_family_draws_from_its_own_law(name):
    law = getattr(stats, name)(*FAMILIES[name], loc=2)
    prior = Prior({"x": copy.deepcopy(law)})
    x = prior.sample(400, 0)["x"].to_numpy()
    at = np.quantile(x, [0.1, 0.3, 0.5, 0.7, 0.9], method="lower")
    # Kolmogorov's bound, which chance exceeds once in 100,000.
    np.testing.assert_allclose((x[:, None] <= at).mean(axis=0), law.cdf(at), atol=2.5 / 20)


@pytest.mark.parametrize(
    ("law", "mean"),
    [
        (stats.vonmises(4, loc=2), 2),
        (stats.vonmises_line(kappa=0.5, loc=2), 2),
        (stats.wishart(3, 2.0), 6),
        (stats.beta(0.02, 0.02), 0.5),
        (stats.gamma(0.002, scale=500), 1),
        (stats.dirichlet([0.02] * 3), [1 / 3] * 3),
        (stats.dirichlet([0.02, 0.08, 1.9]), [0.01, 0.04, 0.95]),
    ],
)
def test_awkward_priors_have_their_means_and_stay_inside(law, mean):
    prior = Prior({"x": law})
    x = prior.sample(20_000, 0)
    np.testing.assert_array_less(abs(x.mean() - mean), 4 * x.std() / np.sqrt(len(x)))
    assert ((x > prior.bounds[:, 0]) & (x < prior.bounds[:, 1])).all(axis=None)
    points = prior.points(x.to_numpy()[:100])
    np.testing.assert_allclose(prior.values(points), x[:100], atol=1e-9)
    assert np.isfinite(prior.log_density(points)).all()


def test_a_phase_stays_within_one_turn():
    flat = skabc.vectorized(lambda y, x: np.cos(x - 2).ravel())
    fit = skabc.ExactBayes(flat, {"x": stats.vonmises(1, loc=2)}, random_state=0).fit([0.0])
    assert fit.params_["x"] == pytest.approx(2, abs=0.1)
    assert fit.posterior_.std()["x"] == pytest.approx(stats.vonmises_line(2).std(), rel=0.1)


@pytest.mark.parametrize("bad", [(0.9, 0.9, 1), (-0.05, 1.2, 1), (0.5, 0.2, -1)])
def test_a_state_space_model_rejects_parameters_that_have_no_law(bad):
    model = StateSpace(reference := sm.tsa.SARIMAX(Y, order=(2, 0, 0)))
    names, good = reference.param_names, (0.5, 0.2, 1)
    assert model.log_likelihood(Y, **dict(zip(names, good, strict=True))) == reference.loglike(good)
    bad = dict(zip(names, bad, strict=True))
    assert model.log_likelihood(Y, **bad) == -np.inf
    assert np.isnan(model(size=5, rng=np.random.default_rng(0), **bad)).all()


def test_a_state_space_model_with_a_singular_covariance():
    trend = sm.tsa.UnobservedComponents(Y, "local linear trend")
    trend.ssm.initialize_known(np.zeros(2), np.zeros((2, 2)))
    model, rng = StateSpace(trend), np.random.default_rng(0)
    variances = dict(zip(trend.param_names, [0, 0, 4], strict=True))
    series = np.array([model(size=5, rng=rng, **variances) for _ in range(500)])
    np.testing.assert_allclose(series.var(axis=0), [0, 0, 4, 20, 56], rtol=4 * np.sqrt(2 / 500))


@given(st.sampled_from([1, 4, 20, 200]), st.sampled_from([1, 1e4, 1e8]), st.integers(1, 2))
def test_exact_transport_agrees_with_the_assignment_problem(p, apart, copies):
    rng = np.random.default_rng(p)
    a, b = (
        rng.normal(size=(n, 2)) + apart * (np.arange(n) % 2)[:, None] for n in (20, 20 * copies)
    )
    lengths = spatial.distance.cdist(a.repeat(copies, axis=0), b)
    costs = (lengths.clip(0, 20) / 2) ** p
    expected = 2 * costs[optimize.linear_sum_assignment(costs)].mean() ** (1 / p)
    assert skabc.distances.Wasserstein(p, method="exact")(a, b) == pytest.approx(expected)


@pytest.mark.parametrize("family", [sm.NegativeBinomial, sm.MNLogit])
def test_the_observed_auxiliary_score_is_zero(family):
    rng = np.random.default_rng(0)
    X = sm.add_constant(rng.normal(size=300))
    y = rng.negative_binomial(2, 1 / (1 + np.exp(0.5 * X[:, 1]))).astype(float)
    scores = AuxiliaryScore(lambda y: family(y, X))(y.clip(0, 2 if family is sm.MNLogit else 99))
    np.testing.assert_allclose(scores, 0, atol=1e-4)


def test_data_that_the_auxiliary_model_cannot_fit_are_a_failure():
    X, y = sm.add_constant(Y), np.arange(25.0) % 3
    poisson = AuxiliaryEstimates(lambda y: sm.GLM(y, X, sm.families.Poisson())).fit(y)
    assert np.isnan(poisson.compute(np.array([y, 0 * y]))).any(axis=1).tolist() == [False, True]
    logit = AuxiliaryScore(lambda y: sm.MNLogit(y, X)).fit(y)
    assert np.isnan(logit.compute(np.array([y, y % 2]))).any(axis=1).tolist() == [False, True]


def test_overlapping_threads_keep_their_own_warnings_and_leave_the_process_as_it_was():
    caught, turns = {}, threading.Barrier(2, timeout=10)

    def work(name, delay):
        time.sleep(delay)
        with batch_conditions(), caught_warnings() as caught[name]:
            turns.wait()
            warnings.warn(name, stacklevel=1)
            time.sleep(delay)  # The first in is the first out.

    with threadpool_limits(2):
        before = threadpool_info(), warnings.filters[:], warnings.showwarning
        threads = [threading.Thread(target=work, args=case) for case in [("a", 0), ("b", 0.05)]]
        for step in threading.Thread.start, threading.Thread.join:
            list(map(step, threads))
        assert (threadpool_info(), warnings.filters, warnings.showwarning) == before
    assert caught == {"a": ["UserWarning: a"], "b": ["UserWarning: b"]}


@unsettled
@pytest.mark.parametrize("name", ["x0", "a"])
def test_the_steps_of_a_pandas_pipeline_keep_their_names(name):
    def fit(transformer):
        pair = skabc.vectorized(lambda mu, size, rng: rng.normal(mu[..., None], 1, (*size, 2)))
        estimator = make("cvm", pair, transformer=transformer, n_simulations=500)
        return draws(estimator.fit(pd.DataFrame({"a": Y, "b": -Y})))

    named = make_pipeline(StandardScaler(), make_column_transformer(("passthrough", [name])))
    placed = make_pipeline(StandardScaler(), make_column_transformer(("passthrough", [0])))
    np.testing.assert_allclose(fit(named.set_output(transform="pandas")), fit(placed))


def test_a_backend_that_cannot_serve_is_refused():
    with joblib.parallel_config("multiprocessing"), pytest.raises(ValueError, match="'loky'"):
        make("cvm", n_jobs=2).fit(Y)


def test_another_global_generator_is_watched_too():
    before = np.random.get_bit_generator()
    np.random.set_bit_generator(np.random.PCG64(0))
    try:
        with pytest.warns(skabc.SimulatorWarning, match="global generator"):
            skabc.simulate(
                lambda mu, size, rng: stats.norm.rvs(mu, size=size), {"mu": stats.norm()}, 5, size=3
            )
    finally:
        np.random.set_bit_generator(before)


def test_a_log_gets_few_progress_lines(capsys):
    with progress_bar(3, True, " fits") as progress:
        for _ in range(3):
            time.sleep(0.11)
            progress.update()
    assert capsys.readouterr().err.count("/3") == 2


@unsettled
def test_a_fit_that_holds_lambdas_can_be_kept():
    prior = Prior({"mu": stats.norm()}, constraint=lambda mu: mu > 0)
    fit = make("cvm", prior=prior, n_simulations=300).fit(Y)
    np.testing.assert_array_equal(pickle.loads(cloudpickle.dumps(fit)).sample(2), fit.sample(2))
