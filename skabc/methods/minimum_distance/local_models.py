"""The kind of local model that suits a distance, fitted at the size that the budget allows."""

from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from skabc.distances import Distance, Hellinger
from skabc.distances.base import SlicedDistance
from skabc.methods.features import bounded_features, masked_roots, n_predictive
from skabc.methods.local_regression import Quadratic, n_terms, simulate_design
from skabc.methods.minimum_distance.polish import Draws, polish
from skabc.methods.minimum_distance.resampling import Resampling
from skabc.methods.minimum_distance.results import Minimum
from skabc.methods.minimum_distance.rivals import has_rival
from skabc.methods.minimum_distance.sandwich import FeatureModel
from skabc.methods.minimum_distance.surface import SquaredDistances, SurfaceModel
from skabc.methods.outliers.scan import FEWEST_ROWS
from skabc.methods.search import search
from skabc.problem import Prior
from skabc.samplers.mixture import Mixture, fit_mixture
from skabc.simulation import Simulation, Statistic

_SEARCH_SHARE = 0.5
# A proposal around a start has this share of the prior's spread, and these draws a parameter.
_AROUND, _N_AROUND = 0.05, 100
# Rows times directions for a surface, which keeps them for each bootstrap sample: 3 GB in all.
_MAX_SURFACE_NUMBERS = 2_000_000
# Points in a rough and in the final design. Each stands for n_replicates simulations.
_DESIGN = {"features": (250, 1500), "surface": (150, 600)}
# The design's covariance over the estimate's. A surface must reach the bootstrap's estimates.
_WIDTH = {"features": 1.0, "surface": 3.0}
# Bootstrap samples behind a covariance of features, and for a rough and a final surface.
_N_RESAMPLES, _N_SURFACES = 1000, (40, 200)
# Simulations at a design's centre that check its fit, if the budget left is this many times that.
_N_CHECKED, _CHECK_BUDGET = 32, 50
# A fit may miss them by this multiple of the variance that noise explains.
_NOISE_ALLOWED = 4.0
# Data sets for each point of a surface, if the distance cannot pool them.
_MOST_MEASURED = 3


class Errors(NamedTuple):
    """The estimator's settings for its standard errors."""

    cov_type: str
    resampling: Resampling
    n_replicates: int


def minimise_distance(
    simulation: Simulation,
    distance: Distance,
    errors: Errors,
    start: np.ndarray,
    may_set_aside: bool,
    rng: np.random.Generator,
    messages: list[str],
) -> tuple[Minimum, list[dict[str, float]], np.ndarray | None]:
    """Search and polish. Returns the minimum, the search's history, and any rows set aside."""
    problem, observed = simulation.problem, simulation.problem.compared
    if (
        problem.covariates is not None
        and not distance.is_whole_sample
        and errors.cov_type != "model"
    ):
        raise ValueError(
            "With your own distance, a bootstrap would part y from its rows of X. Use "
            "cov_type='model', a summary, or a distance between whole samples."
        )
    _check_surface(distance, observed)
    masks = may_set_aside and _needs_masks(distance, observed)
    if not np.isnan(start).all() and simulation.start is None:
        simulation.start = _around(start, problem.prior, rng)
    found = search(simulation, distance, observed, _SEARCH_SHARE, rng, messages, masks)
    local = LocalModels(simulation, distance, observed, errors, masks, rng)
    minimum = polish(found.last, found.first, problem.prior, start, local, local.width)
    if np.isnan(start).all() and not (minimum.has_rival or minimum.unidentified.any()):
        rival = has_rival(simulation, distance.measure, minimum, found.first, rng)
        minimum = minimum._replace(has_rival=rival)
    return minimum, found.history, local.outliers


def _around(start: np.ndarray, prior: Prior, rng: np.random.Generator) -> Mixture:
    """A first proposal: the prior, drawn toward the coordinates of ``start`` that are not NaN."""
    points = prior.draw_inside(_N_AROUND * prior.dim, rng)[0]
    near = start + _AROUND * (points - np.median(points, axis=0))
    points = np.where(np.isnan(start), points, near)
    return fit_mixture(points, np.full(len(points), 1 / len(points)), rng).defensive()


def _check_surface(distance: Distance, observed: np.ndarray) -> None:
    if not isinstance(distance, SlicedDistance):
        return
    size = len(observed) * distance.n_directions(observed)
    if size > _MAX_SURFACE_NUMBERS and not distance.fit(observed).is_euclidean:
        raise ValueError(
            f"The errors for this distance come from a bootstrap, whose limit on rows times "
            f"directions is {_MAX_SURFACE_NUMBERS:,}; got {size:,}. Use 'hellinger', 'cvm' or "
            "Wasserstein(p=2), which need none."
        )


def _needs_masks(distance: Distance, observed: np.ndarray) -> bool:
    """Whether the distance must set outliers aside to resist them, as on one column it need not.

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
        masks: bool,
        rng: np.random.Generator,
    ) -> None:
        self.simulation, self.distance, self.observed = simulation, distance, observed
        self.errors, self.rng = errors, rng
        self.kind = "features" if distance.is_euclidean else "surface"
        self.width = _WIDTH[self.kind]
        self.outliers: np.ndarray | None = None
        self.masks = masks
        if self.kind == "features" and not self.masks:
            self._use(bounded_features(distance, observed))

    def resample(self) -> np.ndarray:
        """A bootstrap sample of the data."""
        return self.observed[self.errors.resampling.rows(self.rng)[0]]

    def _use(self, features: Statistic) -> None:
        self.features, self.noise = features, None
        if self.errors.cov_type != "model":
            values = np.vstack([features(self.resample()[None]) for _ in range(_N_RESAMPLES)])
            self.noise = np.atleast_2d(np.cov(values[np.isfinite(values).all(axis=1)].T))
            self.noise *= self.errors.resampling.correction

    def __call__(
        self, draws: Draws, final: bool, checked: bool
    ) -> FeatureModel | SurfaceModel | None:
        if self.kind == "surface":
            return self._surface(draws, final, checked)
        if self.masks:
            size = min(n_predictive(len(self.observed)), self.simulation.remaining // 20 + 1)
            roots = masked_roots(self.simulation, self.observed, draws(size, self.rng), not final)
            self._use(roots)
            self.outliers, target = roots.outliers, roots.observed
        else:
            target = self.features(self.observed[None])[0]
        regression = self._regress(draws, final, checked, self.features, len(target), 1)
        return FeatureModel(regression, target, self.noise) if regression else None

    def _surface(self, draws: Draws, final: bool, checked: bool) -> SurfaceModel | None:
        size = min(_N_SURFACES[final], max(self.simulation.remaining // 20, 10))
        samples = simulated = self.simulation.datasets(np.tile(draws.centre, (size, 1)))
        if self.errors.cov_type != "model":
            samples = [self.resample() for _ in range(size)]
        refitted = [clone(self.distance).fit(sample, lambda _: simulated) for sample in samples]
        statistic = SquaredDistances([self.distance, *refitted])
        n_pooled = self.errors.n_replicates if self.distance.pools else 1
        regression = self._regress(draws, final, checked, statistic, 1 + len(samples), n_pooled)
        return SurfaceModel(regression) if regression else None

    def _regress(
        self,
        draws: Draws,
        final: bool,
        checked: bool,
        statistic: Statistic,
        width: int,
        n_pooled: int,
    ) -> Quadratic | None:
        n_points = max(_DESIGN[self.kind][final], (10, 30)[final] * n_terms(len(draws.root)))
        affordable = self.simulation.remaining // (1 if final else 8)
        size = max(min(n_points * self.errors.n_replicates, affordable) // n_pooled, 1)
        if self.kind == "surface":
            # Each simulation is measured against every bootstrap sample, at far more cost.
            size = min(size, _MOST_MEASURED * n_points)
        design = simulate_design(self.simulation, draws(size, self.rng), statistic, width, n_pooled)
        regression = Quadratic(design.points[:, draws.free], design.features)
        if not checked or self.simulation.remaining < _CHECK_BUDGET * _N_CHECKED * n_pooled:
            return regression
        points = np.tile(draws.centre, (_N_CHECKED, 1))
        values = self.simulation.run(points, statistic, (width,), n_pooled)
        missed = _misses(regression, draws.centre[draws.free], values[~np.isnan(values[:, 0])])
        return None if missed else regression


def _misses(regression: Quadratic, point: np.ndarray, values: np.ndarray) -> bool:
    """Whether a fit is further from simulations ``(n, f)`` at a point than their sd, and noise."""
    if len(values) < _N_CHECKED / 2:
        return False
    local = (point - regression.centre) @ regression.whiten
    variances = np.linalg.svdvals(values - values.mean(axis=0)) ** 2 / (len(values) - 1)
    noise = variances.sum() * (1 / len(values) + regression.leverage(local))
    gap = regression(local) - values.mean(axis=0)
    return bool(gap @ gap > variances[0] + _NOISE_ALLOWED * noise)
