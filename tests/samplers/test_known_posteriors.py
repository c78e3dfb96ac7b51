"""One harness for every sampler. Each target's ABC posterior is known exactly at any tolerance."""

import numpy as np
import pytest
from scipy import stats

import skabc
from skabc import Prior
from skabc.methods.abc import SAMPLERS, Target, sample
from skabc.problem import Problem
from skabc.samplers.settling import is_settled
from skabc.simulation import Simulation
from skabc.utils.functions import vectorized


def normal_target(law, mean, observed, sd, grid):
    """x ~ N(mean(θ), sd²), and the distance |x - observed|."""

    def chance(tolerance):
        return np.diff(
            stats.norm.cdf([observed - tolerance, observed + tolerance], mean(grid)[:, None], sd)
        )[:, 0]

    return (
        law,
        lambda t, rng: rng.normal(mean(t), sd) - observed,
        grid,
        lambda e: law.pdf(grid) * chance(e),
    )


COUNTS = np.arange(1, 11)
TARGETS = {
    "conjugate": normal_target(stats.norm(0, 1.5), lambda t: t, 2, 0.5, np.linspace(-4, 8, 20_001)),
    "two modes": normal_target(stats.norm(1, 2), np.abs, 2, 0.1, np.linspace(-4, 4, 20_001)),
    "on a bound": normal_target(stats.uniform(), lambda t: t, -0.1, 0.1, np.linspace(0, 1, 20_001)),
    "discrete": (
        stats.randint(1, 11),
        lambda n, rng: rng.binomial(n.astype(int), 0.5) - 3,
        COUNTS,
        lambda tolerance: stats.binom.pmf(3, COUNTS, 0.5),
    ),
}


def run(sampler, prior, gap, n_simulations=60_000, tolerance=None, n_particles=1024, seed=0):
    rng = np.random.default_rng(seed)

    @vectorized
    def distance(size, rng, **parameters):
        values = [column[:, 0] for column in parameters.values()]
        assert prior.contains(prior.points(np.column_stack(values))).all()
        gaps = gap(*values, rng)
        return (np.abs(gaps) if gaps.ndim == 1 else np.linalg.norm(gaps, axis=0))[:, None]

    with Simulation(Problem(distance, prior, np.zeros(1)), rng, n_simulations) as simulation:
        return sample(simulation, np.ravel, Target(sampler, n_particles, tolerance), rng)


def agrees(particles, prior, grid, density):
    """Kolmogorov's test at the 0.1% level, with the effective sample size for n."""
    values = prior.values(particles.points)[:, 0]
    order = np.argsort(values)
    cdf = np.append(0, np.cumsum(particles.weights[order]))
    ours = cdf[np.searchsorted(values[order], grid, side="right")]
    return np.abs(ours - np.cumsum(density) / density.sum()).max() < 1.95 / np.sqrt(particles.ess)


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("target", TARGETS)
def test_known_posterior(sampler, target):
    law, gap, grid, density = TARGETS[target]
    prior = Prior({"t": law})
    particles = run(sampler, prior, gap)
    assert particles.ess > 512
    assert agrees(particles, prior, grid, density(particles.tolerance))


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("target", ["conjugate", "two modes"])
def test_a_wrong_target_fails(sampler, target):
    law, gap, grid, density = TARGETS[target]
    prior = Prior({"t": law})
    particles = run(sampler, prior, gap)
    right = density(particles.tolerance)
    assert not agrees(particles, prior, grid, right / law.pdf(grid))  # The prior is left out.
    assert not agrees(particles, prior, grid, right * law.pdf(grid))  # It is counted twice.


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_exact_matches_stop_early(sampler):
    prior, grid = Prior({"t": stats.uniform()}), np.linspace(0, 1, 5001)
    particles = run(sampler, prior, lambda t, rng: rng.binomial(2, t) - 1.0, 500_000)
    assert particles.tolerance == 0
    assert particles.history[-1]["n_simulations"] < 50_000
    assert agrees(particles, prior, grid, stats.beta.pdf(grid, 2, 2))


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_given_tolerance_is_the_one_used(sampler):
    law, gap, grid, density = TARGETS["conjugate"]
    prior = Prior({"t": law})
    particles = run(sampler, prior, gap, 500_000, tolerance=1.0)
    assert particles.tolerance == 1
    assert particles.history[-1]["n_simulations"] < 50_000
    assert agrees(particles, prior, grid, density(1.0))


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_constraint_with_uninformative_data(sampler):
    prior = Prior({"a": stats.uniform(), "b": stats.uniform()}, lambda a, b: a > b)
    particles = run(sampler, prior, lambda a, b, rng: rng.random(len(a)))
    error = np.sqrt(1 / 18 / particles.ess)
    np.testing.assert_allclose(particles.weights @ particles.points, [2 / 3, 1 / 3], atol=4 * error)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_distances_that_all_tie_are_an_error(sampler):
    with pytest.raises(ValueError, match="All distances tie"):
        run(sampler, Prior({"t": stats.norm()}), lambda t, rng: np.ones(len(t)))


@pytest.mark.parametrize(
    ("laws", "units"),
    [
        ((stats.uniform(0, 1e-9), stats.uniform(0, 1e9)), (1e-10, 1e8)),
        ((stats.uniform(-1e4, 2e4), stats.cauchy(0, 100)), (1, 1)),
        ((stats.loguniform(1e-8, 1e8), stats.halfcauchy(0, 100)), (1e-5, 1)),
    ],
)
def test_smc_under_awkward_priors(laws, units):
    def gap(a, b, rng):
        return rng.normal([a / units[0] - 5, b / units[1] - 5], 0.2)

    prior = Prior(dict(zip("ab", laws, strict=True)))
    particles = run("smc", prior, gap, 100_000)
    values = prior.values(particles.points) / units
    mean = particles.weights @ values
    np.testing.assert_allclose(mean, 5, atol=0.04)
    np.testing.assert_allclose(np.sqrt(particles.weights @ (values - mean) ** 2), 0.2, rtol=0.12)


def test_smc_follows_a_ridge_and_survives_few_particles():
    prior = Prior(dict.fromkeys("abcdefgh", stats.uniform()))

    def gap(a, b, *rest):
        return rest[-1].normal(a + b - 1, 1e-3)

    particles = run("smc", prior, gap)
    assert np.abs(particles.points[:, :2].sum(axis=1) - 1).max() < 0.02
    assert np.sqrt(np.cov(particles.points[:, 0], aweights=particles.weights)) == pytest.approx(
        12**-0.5, rel=0.1
    )
    assert np.isfinite(run("smc", prior, gap, 300, n_particles=10).weights).all()


def test_smc_estimates_are_unbiased_over_runs():
    """Adapting the proposals to the pooled draws could narrow the posterior."""
    prior = Prior(dict.fromkeys("abc", stats.uniform(-10, 20)))
    ratios = []
    for seed in range(12):
        particles = run("smc", prior, lambda *t: t[3].normal(t[:3], 1), 40_000, seed=seed)
        # N(0, I) plus a uniform draw from the ball of the tolerance.
        exact = 3 + 0.6 * particles.tolerance**2
        ratios.append(particles.weights @ (particles.points**2).sum(axis=1) / exact)
    assert abs(np.mean(ratios) - 1) < 3 * stats.sem(ratios) < 0.06


@pytest.mark.parametrize(("dim", "share"), [(2, 0.5), (3, 0.2)])
def test_smc_keeps_a_broad_region_that_lasts(dim, share):
    """Some of the mass is ten times as wide at every tolerance, and a hundred times as rare."""
    prior = Prior(dict.fromkeys("abc"[:dim], stats.uniform(-10, 20)))

    def gap(*t):
        wide = t[-1].random(len(t[0])) < share
        return t[-1].normal(t[:-1], np.where(wide, 1, 0.1))

    ratios = []
    for seed in range(4):
        particles = run("smc", prior, gap, 300_000, seed=seed)
        exact = dim * (share + 0.01 * (1 - share) + particles.tolerance**2 / (dim + 2))
        ratios.append(particles.weights @ (particles.points**2).sum(axis=1) / exact)
    # The coverage wanted gives a variance to 13% or better.
    assert abs(np.mean(ratios) - 1) < 3 * 0.13 / 2


@pytest.mark.parametrize("seed", range(2))
def test_smc_passes_a_broad_region_that_dies(seed):
    """One broad component fits two narrow ones tolerably, and holds the mass until far down."""
    model, y = skabc.models.NormalMixture(), skabc.datasets.make_normal_mixture(random_state=seed)
    exact = skabc.ExactBayes(model, random_state=0).fit(y).posterior_
    fit = skabc.WassersteinABC(model, random_state=seed).fit(y)
    assert (abs(fit.params_ - exact.mean()) < exact.std()).all()


@pytest.mark.parametrize("dim", [1, 2, 20])
def test_settling_tells_the_tolerance_from_the_data(dim):
    def settled(sampler, width, n_simulations):
        prior = Prior({f"t{j}": stats.norm(0, width) for j in range(dim)})
        return is_settled(
            run(sampler, prior, lambda *t: t[-1].normal(t[:-1]), n_simulations), prior
        )

    assert settled("smc", 100 if dim < 20 else 0.5, 60_000)
    assert not settled("rejection", 200, 30_000)


def test_settling_sees_one_blurred_parameter_among_sharp_ones():
    prior = Prior(dict.fromkeys("abc", stats.norm()))
    particles = run("smc", prior, lambda *t: t[3].normal(t[:3], [[1], [1], [0.001]]), 60_000)
    assert particles.points[:, 2].std() > 0.01
    assert not is_settled(particles, prior)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_mirror_mode_is_not_dropped_with_a_dying_region():
    model = skabc.models.NormalMixture()
    prior = dict(model.default_prior.distributions, mu=stats.norm(0, 1))
    y = skabc.datasets.make_normal_mixture(random_state=200)
    posterior = skabc.HellingerABC(model, prior, random_state=0).fit(y).posterior_
    assert (posterior["mu"] > 0).mean() == pytest.approx(0.5, abs=2 / posterior.ess**0.5 + 0.03)
