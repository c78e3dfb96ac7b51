"""One harness for every sampler. Each target's ABC posterior is known exactly at any tolerance."""

import functools

import numpy as np
import pytest
from scipy import stats

from skabc import Prior, samplers
from skabc.samplers.settling import is_settled

SAMPLERS = samplers.SAMPLERS | {"leaning": functools.partial(samplers.SAMPLERS["smc"], lean=True)}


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
    "conjugate": normal_target(stats.norm(0, 3), lambda t: t, 2, 0.5, np.linspace(-4, 8, 20_001)),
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

    def measure(points):
        assert prior.contains(points).all()
        gaps = gap(*prior.values(points).T, rng)
        return np.abs(gaps) if gaps.ndim == 1 else np.linalg.norm(gaps, axis=0)

    return SAMPLERS[sampler](
        prior,
        measure,
        n_simulations=n_simulations,
        n_particles=n_particles,
        tolerance=tolerance,
        rng=rng,
    )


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
    wrong = density(particles.tolerance) / law.pdf(grid) ** 3
    assert not agrees(particles, prior, grid, wrong)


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


@pytest.mark.parametrize("sampler", ["smc", "leaning"])
def test_smc_estimates_are_unbiased_over_runs(sampler):
    """Adapting the proposals to the pooled draws could narrow the posterior."""
    prior = Prior(dict.fromkeys("abc", stats.uniform(-10, 20)))
    ratios = []
    for seed in range(12):
        particles = run(sampler, prior, lambda *t: t[3].normal(t[:3], 1), 40_000, seed=seed)
        # N(0, I) plus a uniform draw from the ball of the tolerance.
        exact = 3 + 0.6 * particles.tolerance**2
        ratios.append(particles.weights @ (particles.points**2).sum(axis=1) / exact)
    assert abs(np.mean(ratios) - 1) < 3 * stats.sem(ratios) < 0.06


def test_settling_tells_the_tolerance_from_the_data():
    prior = Prior(dict.fromkeys("ab", stats.uniform(-100, 200)))

    def gap(a, b, rng):
        return rng.normal([a, b], 1)

    assert is_settled(run("smc", prior, gap))
    assert not is_settled(run("rejection", prior, gap))
