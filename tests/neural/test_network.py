"""A network with random weights must still be a law."""

import numpy as np
import pytest

from skabc.methods.neural import network
from skabc.methods.neural.outcomes import Outcome

SHARES, ZERO = np.array([0.7, 0.3]), np.zeros(1)
KINDS = {
    "censored": (Outcome(ZERO, SHARES, 0.0, (0, np.inf), None, 1.0, 2.0), np.linspace(0, 80, 8001)),
    "amounts": (Outcome(ZERO, SHARES, 0.0, (0, np.inf), 0.0, 1.0, 0.3), np.linspace(0, 80, 8001)),
    "counts": (Outcome(ZERO, SHARES, 1.0, (0.5, np.inf), -1.0, 3.0, 0.3), np.arange(8001.0)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_law_sums_to_one_and_to_its_distribution_function(kind):
    (outcome, values), rng = KINDS[kind], np.random.default_rng(0)
    form = outcome.form._replace(bounded=True)
    weights = network.initial_weights(4, 4, form, rng)
    weights["last"] += np.float32(0.05 * rng.normal(size=weights["last"].shape))
    fixed = {
        "on_inputs": np.full(4, 0.1),
        "on_context": np.full(4, -0.1),
        "scale": 1.0,
        "log_odds": np.array([-1.0, -30, -30]),
        "bounds": outcome.coded_bounds.clip(-1e6, 1e6),
    }
    inputs, context = rng.normal(size=(2, 4, 1)).repeat(len(values), axis=2)
    outputs = network.with_ranks(weights, fixed, inputs, context, outcome.encode(values), form)
    chances = np.exp(outputs[0] + outcome.log_jacobian(values))
    atom, spread = chances[0], chances[1:] * values[1]
    assert atom + spread.sum() == pytest.approx(1, abs=0.005)
    np.testing.assert_allclose(spread.cumsum() / (1 - atom), outputs[2, 1:], atol=0.005)
