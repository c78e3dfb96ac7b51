import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from skabc.methods.column_scores import ColumnScores
from skabc.methods.outliers.normal_scores import N_BINS, NormalScores


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.floats(0.1, 12), st.integers(0, 1000))
def test_scores_undo_any_spread_over_orders_of_magnitude(sigma, seed):
    normal = np.random.default_rng(seed).standard_normal((100, 200))
    datasets, z = np.exp(sigma * normal), np.linspace(-2, 2, 9)
    # A quantile of 20,000 at 2 sds errs by 0.02, and knots and bins are 0.125 and 0.025 apart.
    scores = ColumnScores(datasets.ravel())(np.exp(sigma * z))
    np.testing.assert_allclose(scores, z, atol=0.12)
    bins = NormalScores(datasets[0], list(datasets)).bins(np.exp(sigma * z))[0]
    np.testing.assert_allclose(
        special.ndtr(0.025 * (bins - N_BINS // 2)), special.ndtr(z), atol=0.03
    )
