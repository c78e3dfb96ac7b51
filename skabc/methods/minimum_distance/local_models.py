"""The kind of local model that suits a distance, fitted at the size that the budget allows."""

import functools
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from skabc.distances import Distance, Hellinger, Summaries
from skabc.methods.features import bounded_features, masked_roots, n_predictive
from skabc.methods.local_regression import Quadratic, n_terms, simulate_design
from skabc.methods.minimum_distance.polish import Draws
from skabc.methods.minimum_distance.resampling import block_sample, hac_covariance
from skabc.methods.minimum_distance.sandwich import FeatureModel
from skabc.methods.minimum_distance.surface import SquaredDistances, SurfaceModel
from skabc.methods.outliers.scan import FEWEST_ROWS
from skabc.simulation import Simulation, Statistic

NO_TERMS = (
    "cov_type='hac' needs summaries that are means over the observations, such as Moments or "
    "Autocovariances. Use cov_type='block_bootstrap'."
)
# Points in a rough and in the final design. Each stands for n_replicates simulations.
_DESIGN = {"features": (250, 1500), "surface": (150, 600)}
# The design's covariance over the estimate's. A surface must reach the bootstrap's estimates.
_WIDTH = {"features": 1.0, "surface": 3.0}
# Bootstrap samples behind a covariance of features, and for a rough and a final surface.
_N_RESAMPLES, _N_SURFACES = 1000, (40, 200)
# Data sets for each point of a surface, if the distance cannot pool them.
_MOST_MEASURED = 3


class Errors(NamedTuple):
    """The estimator's settings for its standard errors."""

    cov_type: str
    block_length: int
    n_replicates: int


def sets_outliers_aside(distance: Distance, observed: np.ndarray) -> bool:
    """Whether the distance needs that to resist outliers, as it does on one column unaided.

    Projection blurs a misfit of the bulk but not an outlier, so with several columns a model
    that stretches its tails toward outliers would win.
    """
    return isinstance(distance, Hellinger) and observed.ndim > 1 and len(observed) >= FEWEST_ROWS


class LocalModels:
    """Called with where to simulate, and whether it is the last time, it fits a local model.

    Attributes
    ----------
    width : float
        The covariance that a design should have, over that of the estimate.
    outliers : boolean ndarray of shape (n,), or None
        The rows that the last model left out.
    """

    def __init__(
        self,
        simulation: Simulation,
        distance: Distance,
        observed: np.ndarray,
        errors: Errors,
        rng: np.random.Generator,
    ) -> None:
        self.simulation, self.distance, self.observed = simulation, distance, observed
        self.errors, self.rng = errors, rng
        self.resample = functools.partial(block_sample, observed, errors.block_length, rng)
        self.kind = "features" if distance.is_euclidean else "surface"
        self.width = _WIDTH[self.kind]
        self.outliers: np.ndarray | None = None
        self.masks = sets_outliers_aside(distance, observed)
        if self.kind == "features" and not self.masks:
            self._use(bounded_features(distance, observed))

    def _use(self, features: Statistic) -> None:
        self.features, self.noise = features, None
        if self.errors.cov_type == "hac":
            assert isinstance(self.distance, Summaries)
            if (terms := self.distance.summary_.terms(self.observed)) is None:
                raise ValueError(NO_TERMS)
            self.noise = hac_covariance(terms, self.errors.block_length)
        elif self.errors.cov_type != "model":
            values = np.vstack([features(self.resample()[None]) for _ in range(_N_RESAMPLES)])
            self.noise = np.atleast_2d(np.cov(values[np.isfinite(values).all(axis=1)].T))

    def __call__(self, draws: Draws, final: bool) -> FeatureModel | SurfaceModel:
        if self.kind == "surface":
            return self._surface(draws, final)
        if self.masks:
            size = min(n_predictive(len(self.observed)), self.simulation.remaining // 20 + 1)
            roots = masked_roots(self.simulation, self.observed, draws(size, self.rng), not final)
            self._use(roots)
            self.outliers, target = roots.outliers, roots.observed
        else:
            target = self.features(self.observed[None])[0]
        regression = self._regress(draws, final, self.features, len(target), 1)
        return FeatureModel(regression, target, self.noise, isinstance(self.distance, Summaries))

    def _surface(self, draws: Draws, final: bool) -> SurfaceModel:
        size = min(_N_SURFACES[final], max(self.simulation.remaining // 20, 10))
        samples = simulated = self.simulation.datasets(np.tile(draws.centre, (size, 1)))
        if self.errors.cov_type != "model":
            samples = [self.resample() for _ in range(size)]
        refitted = [clone(self.distance).fit(sample, lambda _: simulated) for sample in samples]
        statistic = SquaredDistances([self.distance, *refitted])
        n_pooled = self.errors.n_replicates if self.distance.pools else 1
        return SurfaceModel(self._regress(draws, final, statistic, 1 + len(samples), n_pooled))

    def _regress(
        self, draws: Draws, final: bool, statistic: Statistic, width: int, n_pooled: int
    ) -> Quadratic:
        n_points = max(_DESIGN[self.kind][final], (10, 30)[final] * n_terms(len(draws.root)))
        affordable = self.simulation.remaining // (1 if final else 8)
        size = max(min(n_points * self.errors.n_replicates, affordable) // n_pooled, 1)
        if self.kind == "surface":
            # Each simulation is measured against every bootstrap sample, at far more cost.
            size = min(size, _MOST_MEASURED * n_points)
        design = simulate_design(self.simulation, draws(size, self.rng), statistic, width, n_pooled)
        return Quadratic(design.points[:, draws.free], design.features)
