"""The features of local models: a distance's own, or root densities without the outliers."""

import numpy as np

from skabc.distances import Distance
from skabc.distances.sketch import CountSketch
from skabc.methods.outliers.normal_scores import N_BINS, MaskedRoots, NormalScores
from skabc.methods.outliers.scan import scan
from skabc.simulation import Simulation, Statistic

# The covariance and its eigenvalues are seconds of work at this many.
_MAX_FEATURES = 2000
# More are folded to this many, which moves a distance by about 2%.
_N_SKETCHED = 1000
# Rows simulated to learn the model's axis, and the limits on the data sets that hold them.
_PREDICTIVE_ROWS, _PREDICTIVE_SETS = 100_000, (150, 600)


def check_summary_count(count: int) -> None:
    """Raise if there are too many summaries: having no common unit, they cannot be folded."""
    if count > _MAX_FEATURES:
        raise ValueError(
            f"There are {count:,} summaries, and optimal weights can be estimated for at most "
            f"{_MAX_FEATURES:,}. Use fewer, or a distance between whole samples."
        )


def bounded_features(distance: Distance, observed: np.ndarray) -> Statistic:
    """The features of a fitted distance, folded if they are too many."""
    count = distance.features(observed[None]).shape[1]
    if count <= _MAX_FEATURES:
        return distance.features
    return CountSketch(distance.features, count, _N_SKETCHED)


def n_predictive(n_rows: int) -> int:
    """The points that `masked_roots` needs, for data of this length."""
    return int(np.clip(_PREDICTIVE_ROWS // n_rows, *_PREDICTIVE_SETS))


def masked_roots(
    simulation: Simulation,
    observed: np.ndarray,
    points: np.ndarray,
    lenient: bool,
    keep: bool = False,
) -> MaskedRoots:
    """Features without what is an outlier under the model at ``points``, unless ``keep``."""
    datasets = [data for data in simulation.collect(points)[1] if data is not None]
    axis = NormalScores(observed, datasets)
    mask = (
        np.zeros((len(axis.tables), N_BINS), bool)
        if keep
        else scan(axis, observed, datasets, lenient)
    )
    roots = MaskedRoots(axis, mask, observed)
    roots.thin(axis.sample, same_rows=simulation.problem.covariates is not None)
    roots.scale_extremes(observed, datasets)
    return roots
