"""The draws of all rounds, as one importance sample."""

import numpy as np

from skabc.problem.prior import Prior
from skabc.samplers.base import Measure, Particles
from skabc.samplers.levels import TIE, Levels, choose_level
from skabc.samplers.mixture import Mixture
from skabc.utils.weights import normalise

# In a fit, no draw counts for more than about this many average draws. The cap lowers the average,
# so it is applied this often.
_HEAVIEST, _TAMINGS = 10, 3


class Fold:
    """The closest draws of several rounds, in order of distance.

    A draw's weight is prior(θ) / Σ_r N_r q_r(θ), where round r made N_r draws from q_r, counting
    those that fell outside the support.

    References
    ----------
    Cornuet, Marin, Mira and Robert (2012), Scandinavian Journal of Statistics 39, 798-812.
    """

    def __init__(self, prior: Prior) -> None:
        self.prior = prior
        self.n_spent = self.n_from_prior = 0
        self.proposals: Mixture | None = None
        self.points, self.outputs = np.empty((0, prior.dim)), np.empty((0, 1))
        self.log_prior, self.log_proposal = np.empty(0), np.empty(0)
        self.newest = self.points  # what the last round added, in order of distance

    def __len__(self) -> int:
        return len(self.points)

    @property
    def distances(self) -> np.ndarray:
        return self.outputs[:, 0]

    @property
    def log_weights(self) -> np.ndarray:
        return self.log_prior - self.log_proposal

    def count_proposal(self, proposal: Mixture | None, n_drawn: int) -> None:
        """Allow for a new round in the weights of the draws already here."""
        if proposal is None:
            self.n_from_prior += n_drawn
            log_density = self.log_prior
        else:
            earlier = [(1.0, self.proposals)] if self.proposals else []
            self.proposals = Mixture.join([*earlier, (n_drawn, proposal)])
            log_density = proposal.log_density(self.points)
        self.log_proposal = np.logaddexp(self.log_proposal, np.log(n_drawn) + log_density)

    def insert(self, points: np.ndarray, outputs: np.ndarray) -> None:
        """Add draws of a round that has been counted."""
        self.newest = points.take(np.argsort(outputs[:, 0], kind="stable"), 0)
        log_prior = self.prior.log_density(points)
        log_proposal = log_prior + (np.log(self.n_from_prior) if self.n_from_prior else -np.inf)
        if self.proposals:
            log_proposal = np.logaddexp(log_proposal, self.proposals.log_density(points))
        self.outputs = np.concatenate([self.outputs, outputs]) if len(self) else outputs
        self.points = np.concatenate([self.points, points])
        self.log_prior = np.concatenate([self.log_prior, log_prior])
        self.log_proposal = np.concatenate([self.log_proposal, log_proposal])
        order = np.argsort(self.distances, kind="stable")
        # Far enough into a tail the prior's density underflows, and the draw has no weight.
        self.select(order[np.isfinite(self.log_prior[order])])

    def select(self, rows: np.ndarray) -> None:
        """Keep these draws, in this order."""
        self.points, self.outputs = self.points.take(rows, 0), self.outputs.take(rows, 0)
        self.log_prior, self.log_proposal = self.log_prior[rows], self.log_proposal[rows]

    def count(self, tolerance: float) -> int:
        """The number of draws within a tolerance."""
        return int(self.distances.searchsorted(tolerance * TIE, "right"))

    def tamed_weights(self, count: int) -> np.ndarray:
        """Weights of the closest draws to fit a proposal to, which no single draw dominates."""
        weights = normalise(self.log_weights[:count])
        for _ in range(_TAMINGS):
            weights = np.minimum(weights, _HEAVIEST * weights.mean())
        return weights / weights.sum()

    def cut(self, cutoff: float) -> None:
        """Keep the draws within a distance."""
        rows = slice(self.distances.searchsorted(cutoff, "right"))
        self.points, self.outputs = self.points[rows], self.outputs[rows]
        self.log_prior, self.log_proposal = self.log_prior[rows], self.log_proposal[rows]


class Pool:
    """Folds that take the rounds in turn.

    A proposal fitted to some draws is too dense at those very draws. Were it part of their
    weights, the tails would lose mass: 4 to 12% of the variance of a normal posterior. So a
    round's proposal is fitted to one fold, and its draws and density go to the other.

    The pool holds every draw within `cutoff`, so its closest draws, if they split no tie, are a
    sample of the ABC posterior at a lower tolerance.
    """

    def __init__(self, prior: Prior, measure: Measure, floor: float, n_folds: int) -> None:
        self.prior, self.measure = prior, measure
        self.floor = floor  # the tolerance below which nothing is gained
        self.cutoff = np.inf
        self.level: float | None = None  # the tolerance down to which proposals have followed
        self.folds = [Fold(prior) for _ in range(n_folds)]  # The first takes the next round.
        self.history: list[dict[str, float]] = []

    def __len__(self) -> int:
        return sum(map(len, self.folds))

    @property
    def n_spent(self) -> int:
        return sum(fold.n_spent for fold in self.folds)

    def add_round(
        self, proposal: Mixture | None, size: int, capacity: int, rng: np.random.Generator
    ) -> None:
        """Simulate ``size`` draws of a proposal (None: the prior), and keep about ``capacity``."""
        points, n_drawn = self.prior.draw_inside(size, rng, proposal.draw if proposal else None)
        outputs = self.measure(points).reshape(size, -1)
        self._lower_cutoff(outputs[:, 0], capacity)
        fold = self.folds.pop(0)
        self.folds.append(fold)
        fold.n_spent += size
        fold.count_proposal(proposal, n_drawn)
        close = np.flatnonzero(outputs[:, 0] <= self.cutoff)
        if len(close):
            fold.insert(points.take(close, 0), outputs.take(close, 0))
        if len(self):
            self.levels = self._rank()

    def _lower_cutoff(self, distances: np.ndarray, capacity: int) -> None:
        distances = distances[distances <= self.cutoff]
        if self.cutoff == np.inf and len(distances):
            # A bounded distance gives all hopeless draws its maximum. To accept that tie would
            # be to return the prior.
            self.cutoff = max(distances.max() / TIE, self.floor * TIE)
        distances = np.concatenate([distances, *(fold.distances for fold in self.folds)])
        if len(distances) > capacity:
            last = np.partition(distances, capacity)[capacity]
            self.cutoff = min(self.cutoff, max(last, self.floor) * TIE)
        for fold in self.folds:
            fold.cut(self.cutoff)

    def _rank(self) -> Levels:
        folds = [fold for fold in self.folds if len(fold)]
        return Levels(
            np.concatenate([fold.points for fold in folds]),
            np.concatenate([fold.outputs for fold in folds]),
            np.concatenate([fold.log_weights + np.log(fold.n_spent) for fold in folds]),
            self.floor,
        )

    @property
    def at_floor(self) -> bool:
        """Whether any draw lies within the floor."""
        return bool(len(self) and self.levels.tolerances[0] <= self.floor * TIE)

    def best(self, n_particles: int) -> Particles:
        """The posterior at the lowest tolerance that this effective size allows."""
        levels = self.levels
        if self.level is None:
            index = choose_level(levels.sizes, levels.masses, n_particles)
        else:
            index = levels.descend(self.level, n_particles)
        return levels.particles(index, self.history)
