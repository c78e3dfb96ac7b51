import multiprocessing
import os
import resource
import signal
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import RBFSampler
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skabc
from skabc.samplers import proposal, smc
from skabc.simulation import checkpoint, request
from skabc.summaries import Moments

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]

Y = np.random.default_rng(0).normal(1, 2, 30)
PRIOR = {"mu": stats.norm(0, 5), "sigma": stats.uniform(0, 5)}


class Counting:
    """A normal model that fails in a corner, counts its data sets, and can be interrupted."""

    def __init__(self, is_vectorized=True):
        self.is_vectorized, self.count, self.limit = is_vectorized, 0, np.inf

    def __deepcopy__(self, memo):
        return self

    def __call__(self, mu, sigma, size, rng):
        if self.count >= self.limit:
            raise KeyboardInterrupt
        self.count += np.size(mu)
        return np.where(mu > -4, rng.normal(mu, sigma, size), np.nan)


def ragged(mu, sigma, size, rng):
    return rng.normal(mu, sigma, rng.integers(4) * size // 2)


def draws(estimator):
    posterior = getattr(estimator, "posterior_", None)
    return estimator.params_.to_numpy() if posterior is None else posterior.samples


def plain(simulator=None, prior=PRIOR, **options):
    options = {"n_simulations": 3000, "n_particles": 100, "random_state": 0} | options
    return skabc.WassersteinABC(simulator or Counting(), prior, **options)


SMALL = {"n_simulations": 20_000, "n_particles": 100}
ESTIMATORS = [
    (skabc.HellingerABC, SMALL),
    (skabc.CvMABC, SMALL | {"sampler": "mcmc"}),
    (skabc.WassersteinABC, SMALL | {"sampler": "rejection"}),
    (skabc.SummaryABC, SMALL | {"summary": Moments(2), "adjust": "linear"}),
    (skabc.CalibratedABC, SMALL),
    (skabc.MDEstimator, {"n_simulations": 20_000}),
    (skabc.SyntheticLikelihood, {"summary": Moments(2), "n_particles": 50, "robust": "mean"}),
]


@pytest.mark.parametrize(("kind", "options"), ESTIMATORS)
def test_an_interrupted_fit_resumes_with_the_same_draws(kind, options, tmp_path, monkeypatch):
    monkeypatch.setattr(request, "TASK_SECONDS", 1e-9)  # A task is then one batch.
    model = Counting()
    straight = kind(model, PRIOR, random_state=0, **options).fit(Y)
    resumed = clone(straight).set_params(checkpoint=tmp_path / "new" / "fit")
    total, model.count = model.count, 0
    for share in (0.02, 0.3, 0.8):
        model.limit = share * total
        with pytest.raises(KeyboardInterrupt):
            resumed.fit(Y)
    model.limit = np.inf
    np.testing.assert_array_equal(draws(resumed.fit(Y)), draws(straight))
    assert (resumed.n_simulations_, resumed.n_failed_) == (total, straight.n_failed_)
    # Each resumption repeats up to eight batches, to test the simulator.
    assert total <= model.count <= total + 3 * 8 * 1100
    assert len(skabc.Simulations.load(resumed.checkpoint)) == total
    np.testing.assert_array_equal(draws(resumed.fit(Y)), draws(straight))
    assert len(skabc.Simulations.load(resumed.checkpoint)) == total


@pytest.mark.parametrize("sampler", ["smc", "rejection", "mcmc"])
def test_a_larger_budget_goes_on(sampler, tmp_path):
    model = Counting(is_vectorized=False)
    estimator = plain(model, sampler=sampler, checkpoint=tmp_path / "fit").fit(Y)
    before, model.count = (estimator.tolerance_, estimator.posterior_.ess), 0
    estimator.set_params(n_simulations=9000).fit(Y)
    assert 8900 < estimator.n_simulations_ <= 9000
    assert 5900 < model.count < 6000 + 400  # The test of the simulator, and a new final check.
    assert estimator.tolerance_ < before[0] or estimator.posterior_.ess > 1.5 * before[1]
    np.testing.assert_array_equal(draws(clone(estimator).fit(Y)), draws(estimator))


def test_a_lower_tolerance_goes_on(tmp_path):
    """The mean of 30 rows is within ε, so the posterior is a normal plus a uniform."""
    model, path = Counting(is_vectorized=False), tmp_path / "fit"
    options = {"summary": np.mean, "n_particles": 400}
    estimator = skabc.SummaryABC(model, {"mu": stats.uniform(-3, 9), "sigma": 1}, **options)
    estimator.set_params(tolerance=0.5, checkpoint=path, random_state=0).fit(Y)
    n_first, model.count = estimator.n_simulations_, 0
    posterior = estimator.set_params(tolerance=0.05).fit(Y).posterior_
    assert estimator.tolerance_ == 0.05
    assert model.count < estimator.n_simulations_ - n_first + 400
    sd = np.sqrt(1 / 30 + 0.05**2 / 3)
    assert abs(posterior.mean()["mu"] - Y.mean()) < 3.5 * sd / 400**0.5
    assert posterior.std()["mu"] == pytest.approx(sd, rel=3.5 / 800**0.5)


def test_a_file_outlives_a_change_of_sampler(tmp_path, monkeypatch):
    model = Counting(is_vectorized=False)
    estimator = plain(model, n_simulations=6000, n_particles=300, checkpoint=tmp_path / "fit")
    model.limit = 4000
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(Y)
    model.count, model.limit = 0, np.inf
    monkeypatch.setattr(smc, "_EXPLORED", 0.2)
    monkeypatch.setattr(proposal, "_EARLIER", 0.7)
    monkeypatch.setattr(checkpoint, "release", lambda: "a later skabc")
    fitted = estimator.fit(Y)
    assert model.count < 2000 + 600
    options = {"n_simulations": 200_000, "n_particles": 2000, "tolerance": fitted.tolerance_}
    exact = plain(sampler="rejection", **options).fit(Y).posterior_
    assert (abs(fitted.params_ - exact.mean()) < 4 * exact.std() / 200**0.5).all()
    np.testing.assert_allclose(fitted.posterior_.std(), exact.std(), rtol=4 / 400**0.5)


def test_simulations_that_another_release_cannot_repeat_only_guide(tmp_path, monkeypatch):
    estimator = plain(checkpoint=tmp_path / "fit").fit(Y)
    monkeypatch.setattr(checkpoint, "release", lambda: "a later NumPy")
    other = skabc.vectorized(lambda mu, sigma, size, rng: mu + 1 - sigma * rng.normal(size=size))
    estimator.set_params(simulator=other).fit(Y)
    assert abs(estimator.params_["mu"] + 1 - Y.mean()) < 0.2
    assert "only guided" in " ".join(estimator.warnings_)
    assert len(skabc.Simulations.load(tmp_path / "fit")) == 2 * 3000


def test_a_slow_simulator_that_was_mended_in_one_place_is_refused(tmp_path, monkeypatch):
    def fit(shift):
        def simulate(mu, size, rng):
            return rng.normal(mu + shift * (Y.mean() + 0.25 < mu < Y.mean() + 1), 2, size)

        plain(simulate, {"mu": stats.norm(0, 50)}, checkpoint=tmp_path / "fit").fit(Y)

    fit(0.5)
    clock = iter(range(10**9))  # By this clock, each call takes a second or more.
    monkeypatch.setattr(time, "perf_counter", lambda: next(clock))
    with pytest.raises(ValueError, match="simulator behaviour"):
        fit(0)


def test_a_changed_summary_is_refused(tmp_path):
    estimator = skabc.SummaryABC(Counting(), PRIOR, summary=[np.mean, np.std], **SMALL)
    estimator.set_params(checkpoint=tmp_path / "fit").fit(Y)
    with pytest.raises(ValueError, match="summary, distance or transformer has changed"):
        estimator.set_params(summary=[np.median, np.std]).fit(Y)


def cut(count):
    return lambda content: content[:-count]


def flipped(share):
    def flip(content):
        place = int(share * len(content))
        return (
            content[:place] + bytes(~x & 255 for x in content[place:][:40]) + content[place + 40 :]
        )

    return flip


@pytest.mark.parametrize("spoil", [cut(1), cut(2000), cut(50_000), flipped(0.3), flipped(0.75)])
def test_damage_is_found_and_the_sound_part_is_used(spoil, tmp_path):
    model, path = Counting(is_vectorized=False), tmp_path / "fit"
    estimator = plain(model, n_simulations=6000, checkpoint=path)
    sound = estimator.fit(Y).posterior_
    path.write_bytes(content := spoil(path.read_bytes()))
    with pytest.warns(UserWarning, match="damaged"):
        assert 3000 < len(skabc.Simulations.load(path)) <= 6000
    model.count = 0
    assert "damaged" in " ".join(estimator.fit(Y).warnings_)
    assert model.count < 3000
    assert (abs(estimator.params_ - sound.mean()) < 4 * sound.std() * (2 / 100) ** 0.5).all()
    assert content in (file.read_bytes() for file in tmp_path.iterdir())


def test_a_larger_budget_lengthens_synthetic_likelihood_in_a_small_file(tmp_path):
    model, path = Counting(), tmp_path / "fit"
    estimator = skabc.SyntheticLikelihood(
        model, PRIOR, summary=Moments(2), n_simulations=60_000, n_particles=4000, checkpoint=path
    ).set_params(random_state=0)
    ess, model.count = estimator.fit(Y).posterior_.ess, 0
    assert estimator.set_params(n_simulations=200_000).fit(Y).posterior_.ess > ess
    assert estimator.n_simulations_ > 195_000
    # The warm-up is used again; the last rounds, which were cut to the old budget, may not be.
    assert model.count < 200_000 - 30_000 + 8 * 1100
    assert path.stat().st_size < 8 * 2 * 200_000


@pytest.mark.parametrize("random_state", [None, np.random.default_rng(3)])
def test_a_fit_without_an_integer_seed_resumes_too(random_state, tmp_path):
    estimator = plain(random_state=random_state, checkpoint=tmp_path / "fit")
    np.testing.assert_array_equal(draws(estimator.fit(Y)), draws(estimator.fit(Y)))


def near_the_posterior_only(mu, sigma, size, rng):
    return Counting()(mu, sigma * np.where((abs(mu - 1) < 0.7) & (sigma < 2), 1.05, 1), size, rng)


@pytest.mark.parametrize(
    ("changes", "data", "reason"),
    [
        ({}, Y + 1e-9, "other data"),
        ({"p": 2}, Y, r"other settings \(p\): 1 then, 2 now"),
        ({"random_state": 1}, Y, "other random_state"),
        ({"transformer": FunctionTransformer(np.tanh)}, Y, r"other settings \(transformer\)"),
        ({"n_simulations": 2000}, Y, "n_simulations of at least 3,000"),
        ({"prior": PRIOR | {"sigma": 2}}, Y, "other parameters"),
        ({"prior": PRIOR | {"mu": stats.norm(0, 6)}}, Y, "another prior"),
        ({"simulator": skabc.vectorized(near_the_posterior_only)}, Y, "simulator behaviour"),
    ],
)
def test_another_fit_is_refused_and_the_file_is_untouched(changes, data, reason, tmp_path):
    path = tmp_path / "fit"
    estimator = plain(checkpoint=path).fit(Y)
    content = path.read_bytes()
    with pytest.raises(ValueError, match=reason):
        estimator.set_params(**changes).fit(data)
    assert path.read_bytes() == content
    assert list(tmp_path.iterdir()) == [path]


def test_a_large_summary_does_not_hide_a_change_in_a_small_one(tmp_path):
    def fit(noise):
        simulator = skabc.vectorized(lambda s, size, rng: rng.normal(1e4, noise * s, size))
        options = {"summary": [np.max, np.std], "n_particles": 20, "checkpoint": tmp_path / "fit"}
        skabc.SyntheticLikelihood(
            simulator, {"s": stats.uniform(1, 2)}, random_state=0, **options
        ).fit(Y + 1e4)

    with pytest.raises(ValueError, match="simulator behaviour"):
        fit(1), fit(1.1)


def test_random_transformers_and_nested_settings_resume(tmp_path):
    steps = make_pipeline(SimpleImputer(), RBFSampler(n_components=1))
    estimator = plain(transformer=steps, random_state=None, checkpoint=tmp_path / "fit")
    first = draws(estimator.fit(Y))
    np.testing.assert_array_equal(
        draws(estimator.set_params(transformer__verbose=True, n_jobs=2).fit(Y)), first
    )


def test_a_fit_that_outgrows_its_plan_says_so(tmp_path):
    estimator = plain(sampler="mcmc", checkpoint=tmp_path / "fit").fit(Y)
    assert (
        "began with n_simulations=3,000"
        in estimator.set_params(n_simulations=20_000).fit(Y).warnings_[-1]
    )


def test_other_files_are_refused_and_untouched(tmp_path):
    text, other, later, short = (tmp_path / name for name in ("text", "other", "later", "short"))
    text.write_text("y\n1\n2\n" * 100)
    plain(checkpoint=later).fit(Y)
    short.write_bytes(later.read_bytes()[:5000])
    for path, statement in [(other, "CREATE TABLE t (x)"), (later, "PRAGMA user_version = 3")]:
        with closing(sqlite3.connect(path)) as file:
            file.execute(statement)
    reasons = {text: "not a check", other: "not a check", later: "version 3", short: "damaged"}
    for path, reason in reasons.items():
        content = path.read_bytes()
        with pytest.raises(ValueError, match=reason):
            plain(checkpoint=path).fit(Y)
        assert path.read_bytes() == content
    with pytest.raises(ValueError, match="must name a file"):
        plain(checkpoint=tmp_path).fit(Y)


def test_a_file_serves_one_fit_at_a_time(tmp_path):
    def nested(mu, sigma, size, rng):
        plain(checkpoint=tmp_path / "fit").fit(Y)

    with pytest.raises(ValueError, match="in use by another fit"):
        plain(nested, checkpoint=tmp_path / "fit").fit(Y)


def test_a_mistake_in_the_call_does_not_claim_the_file(tmp_path):
    estimator = plain(checkpoint=tmp_path / "fit")
    with pytest.raises(ValueError, match="sampler"):
        clone(estimator).set_params(sampler="scm").fit(Y)
    with pytest.raises(ValueError, match="global generator"):
        plain(
            lambda mu, sigma, size, rng: stats.norm.rvs(size=size), checkpoint=tmp_path / "fit"
        ).fit(Y)
    np.testing.assert_array_equal(draws(estimator.fit(Y)), draws(plain().fit(Y)))


def in_a_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    return child


def test_a_full_disk_loses_nothing_that_was_stored(tmp_path):
    model, path = Counting(), tmp_path / "fit"
    plain(model, n_simulations=20_000, checkpoint=path).fit(Y)
    estimator = plain(model, n_simulations=200_000, checkpoint=path)
    (tmp_path / "copy").write_bytes(path.read_bytes())

    def run_out_of_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))
        with pytest.raises(OSError, match="make room"):
            estimator.fit(Y)

    child = in_a_child(run_out_of_room)
    child.join()
    assert child.exitcode == 0
    model.count = 0
    resumed = draws(estimator.fit(Y))
    assert model.count < 183_000
    np.testing.assert_array_equal(
        resumed, draws(estimator.set_params(checkpoint=tmp_path / "copy").fit(Y))
    )


def test_twenty_kills_lose_only_the_work_in_flight(tmp_path, monkeypatch):
    """The simulator is slow enough for its batches to be stored in parts."""
    log, delay, budget = tmp_path / "calls", 0.004, 1500
    log.touch()
    monkeypatch.setattr(checkpoint, "_N_REPEATED", 6)
    monkeypatch.setattr(checkpoint, "_N_CALLS", 6)
    monkeypatch.setattr(request, "TASK_SECONDS", 0.02)
    monkeypatch.setattr("skabc.simulation.storage.TASK_SECONDS", 0.02)

    def slow(mu, sigma, size, rng):
        time.sleep(delay)
        with log.open("a") as file:
            file.write(".")
        return ragged(mu, sigma, size, rng)

    estimator = plain(slow, n_simulations=budget, checkpoint=tmp_path / "fit", verbose=False)
    for calls in np.random.default_rng(0).integers(1, 100, 20):
        until = log.stat().st_size + calls
        child = in_a_child(lambda: estimator.fit(Y))
        while log.stat().st_size < until and child.is_alive():
            time.sleep(0.003)
        os.kill(child.pid, signal.SIGKILL)
        child.join()
        assert child.exitcode == -signal.SIGKILL
    delay = 0
    straight = plain(ragged, n_simulations=budget).fit(Y)
    np.testing.assert_array_equal(draws(estimator.fit(Y)), draws(straight))
    assert estimator.n_failed_ == straight.n_failed_
    # For each kill: a task of 5, under 3 that awaited a commit, and 6 that test the simulator.
    assert log.stat().st_size <= budget + 20 * (5 + 3 + 6)
