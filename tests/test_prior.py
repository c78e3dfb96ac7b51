import copy
import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone

import skabc
from skabc import Prior
from skabc.samplers.mixture import fit_mixture
from skabc.utils.weights import normalise

HISTOGRAM = stats.rv_histogram(([1, 0, 3], [0, 1, 2, 3]), density=True)
LAWS = {
    "frozen": (stats.gamma(3, scale=2), [6]),
    "new style": (stats.Normal(mu=3, sigma=2), [3]),
    "truncated": (stats.truncate(stats.Normal(), lb=0), [np.sqrt(2 / np.pi)]),
    "mixture": (stats.Mixture([stats.Uniform(a=0, b=1), stats.Uniform(a=2, b=3)]), [1.5]),
    "histogram": (HISTOGRAM, [2]),
    "decades": (stats.loguniform(1e-4, 1e2), [(1e2 - 1e-4) / np.log(1e6)]),
    "discrete": (stats.poisson(4), [4]),
    "shifted": (stats.binom(4, 0.5, loc=0.25), [2.25]),
    "table": (stats.rv_discrete(values=([0.1, 0.5, 7], [0.5, 0.25, 0.25])), [1.925]),
    "array": (stats.norm([0, 5], [1, 2]), [0, 5]),
    "multivariate": (stats.multivariate_normal([1, 2], [[1, 0.5], [0.5, 1]]), [1, 2]),
    "dirichlet": (stats.dirichlet([2, 3, 5]), [0.2, 0.3, 0.5]),
    "multinomial": (stats.multinomial(10, [0.2, 0.3, 0.5]), [2, 3, 5]),
    "wishart": (stats.wishart(9, [[1, 0.5], [0.5, 2]]), [9, 4.5, 4.5, 18]),
}
if hasattr(stats, "Binomial"):
    LAWS["new discrete"] = (stats.Binomial(n=10, p=0.3), [3])


@pytest.mark.parametrize(("law", "mean"), LAWS.values(), ids=LAWS)
def test_draws_and_density_both_give_the_known_mean(law, mean):
    prior, rng = Prior({"t": law}), np.random.default_rng(0)
    points, _ = prior.draw_inside(4000, rng)
    values = prior.values(points)
    assert np.all(np.abs(values.mean(0) - mean) < 4 * values.std(0) / np.sqrt(4000))
    assert np.all((values >= prior.bounds[:, 0]) & (values <= prior.bounds[:, 1]))

    proposal = fit_mixture(points, np.full(4000, 1 / 4000), rng).widened(2).defensive()
    points, n_drawn = prior.draw_inside(4000, rng, proposal.draw)
    log_weights = prior.log_density(points) - proposal.log_density(points)
    weights, values = normalise(log_weights), prior.values(points)
    error = np.sqrt(weights**2 @ (values - mean) ** 2)
    assert np.all(np.abs(weights @ values - mean) < 4 * error)
    assert np.exp(log_weights).sum() / n_drawn == pytest.approx(1, abs=0.08)


def test_gaps_in_the_support_are_outside():
    for law in (HISTOGRAM, LAWS["mixture"][0]):
        inside = Prior({"t": law}).contains(np.array([[0.5], [1.5], [2.5], [3.5]]))
        assert inside.tolist() == [True, False, True, False]


def test_names_keep_order_and_leave_out_fixed_values():
    prior = Prior({"z": stats.poisson(1), "c": 3, "a": stats.norm([0, 0], 1)})
    assert prior.names == ["z", "a[0]", "a[1]"]
    assert prior.discrete.tolist() == [True, False, False]
    assert prior.parameters(np.zeros((2, 3)))["c"].tolist() == [3, 3]


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e)), clone]
)
def test_new_style_normal_survives_copying(duplicate):
    normal = stats.Normal(mu=30, sigma=2)
    estimator = skabc.CvMABC(skabc.models.Normal(), {"mu": normal, "sigma": abs(normal)})
    draws = Prior(duplicate(estimator).prior).sample(1000, random_state=0)
    np.testing.assert_allclose(draws.mean(), 30, atol=4 * 2 / np.sqrt(1000))


@pytest.mark.parametrize(
    ("prior", "constraint", "message"),
    [
        ([stats.norm()], None, "must be a dict"),
        ({"a": (0, 1)}, None, "prior of 'a' is a tuple"),
        ({"a": stats.norm}, None, "Give its arguments"),
        ({"a": stats.Normal}, None, "Give its arguments"),
        ({"a": stats.norm(0, -1)}, None, "invalid arguments"),
        ({"a": 1.0}, None, "0 free parameters"),
        ({"a": stats.norm(np.zeros(101))}, None, "at most 100"),
        ({"size": stats.norm()}, None, "clashes"),
        ({"a": stats.norm()}, lambda b: b > 0, "constraint will be called"),
        ({"a": stats.norm()}, lambda a: a, "one boolean a draw"),
        ({"a": stats.norm()}, lambda a: 0 < a < 1, "receives arrays"),
        ({"a": stats.uniform()}, lambda a: a > 2, "Only 0 of"),
    ],
)
def test_bad_priors_name_the_cause(prior, constraint, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Prior(prior, constraint).sample(5, random_state=0)
