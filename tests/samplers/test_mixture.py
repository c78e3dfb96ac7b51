import numpy as np
from scipy import stats

from skabc.samplers.mixture import Mixture, fit_mixture


def test_density_and_draws_match_scipy():
    rng = np.random.default_rng(0)
    masses, means, roots = (
        np.array([0.3, 0.7]),
        rng.normal(1e6, 3, (2, 3)),
        rng.normal(size=(2, 3, 3)),
    )
    mixture = Mixture.from_roots(masses, means, roots).widened(2)
    points = mixture.draw(50_000, rng)
    laws = [stats.multivariate_normal(m, 2 * r @ r.T) for m, r in zip(means, roots, strict=True)]
    density = masses @ [law.pdf(points) for law in laws]
    np.testing.assert_allclose(mixture.log_density(points), np.log(density), atol=1e-6)
    # Under the mixture, a component's density over the mixture's has mean one.
    ratio = laws[0].pdf(points[:10_000]) / density[:10_000]
    assert abs(ratio.mean() - 1) < 4 * ratio.std() / 100


def test_the_fit_keeps_a_small_distant_mode_and_respects_weights():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1000, 2)) + np.repeat([[0, 0], [100, 0]], 500, axis=0)
    mixture = fit_mixture(points, np.repeat([0.95, 0.05], 500) / 500, rng)
    np.testing.assert_allclose(mixture.masses[mixture.means[:, 0] > 50].sum(), 0.05)


def test_widths_and_far_points_against_scipy():
    means, variances = np.array([[0.0, 0], [4, 2]]), np.array([1.0, 0.25])
    roots = np.sqrt(variances)[:, None, None] * np.eye(2)
    mixture = Mixture.from_roots(np.array([0.75, 0.25]), means, roots)
    points = np.array([[1.0, 1], [500, -300]])
    terms = [
        np.log(mass * share) + stats.multivariate_normal(mean, variance * factor).logpdf(points)
        for mass, mean, variance in zip(mixture.masses, means, variances, strict=True)
        for share, factor in [(0.4, 1), (0.6, 3)]
    ]
    widened = mixture.at_widths([(0.4, 1), (0.6, 3)])
    np.testing.assert_allclose(widened.log_density(points), np.logaddexp.reduce(terms))
