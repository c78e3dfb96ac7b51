"""GARCH with a mean and Student's errors."""

import numpy as np
import pytest
from scipy import stats

from skabc.models import GARCH

TRUTH = {"mu": 0.3, "omega": 0.1, "alpha": 0.1, "beta": 0.8, "nu": 5.0}


def test_simulations_and_likelihood_agree_with_a_plain_loop():
    model = GARCH("t", mean=True)
    y = model(**TRUTH, size=4000, rng=np.random.default_rng(0))
    variances = [1.0]
    for value in y[:-1]:
        variances.append(0.1 + 0.1 * (value - 0.3) ** 2 + 0.8 * variances[-1])
    law = stats.t(5, 0.3, np.sqrt(np.array(variances) * 3 / 5))
    assert stats.kstest(law.cdf(y), "uniform").pvalue > 0.001
    assert model.log_likelihood(y, **TRUTH) == pytest.approx(law.logpdf(y).sum())
    batch = {name: np.full((2, 1), value) for name, value in TRUTH.items()}
    np.testing.assert_allclose(model.log_likelihood(y, **batch), law.logpdf(y).sum())
    assert model.default_prior.names == list(TRUTH)


def test_degrees_of_freedom_must_leave_a_variance():
    rng = np.random.default_rng(0)
    y = GARCH("t")(**TRUTH | {"nu": np.array([[2.0], [3.0]])}, size=(2, 5), rng=rng)
    assert np.isnan(y).all(axis=1).tolist() == [True, False]
    with pytest.raises(ValueError, match="needs nu"):
        GARCH("t")(0.1, 0.1, 0.8, 5, rng)
