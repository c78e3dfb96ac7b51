"""The state of a fit: its simulations, its networks, and where the posterior seems to lie.

Only the likelihood is learned, so simulations from any region serve without weights.
"""

from dataclasses import dataclass, field

import numpy as np

from skabc.methods.neural.coordinates import Unbounded
from skabc.methods.neural.correction import Correction
from skabc.methods.neural.likelihood import Learned
from skabc.methods.neural.outliers import Outliers, find_outliers, observed_cells
from skabc.methods.neural.structure import Pair, Structure, find_structure, is_sorted
from skabc.methods.neural.tempering import (
    Draws,
    LogLikelihood,
    change,
    draw,
    emulated,
    temper,
)
from skabc.methods.outliers.scan import FEWEST_ROWS
from skabc.samplers.mixture import Mixture
from skabc.simulation import Simulation
from skabc.utils.weights import effective_size, moments

# Powers of the likelihood, and the rows to whose information each is cut. The wide one keeps every
# mode in sight; the near one is about as sharp as a network is before its bias is removed.
_WIDE, NEAR = (0.1, 60), (0.6, 600)
# The share of a short round that is drawn at the wide power.
_WIDE_SHARE = 0.3
# Training draws have these shares, and multiples of the near draws' covariance: among closer
# parameters one row tells too little apart.
_WIDTHS = ((0.5, 2.5), (0.5, 6.0))
# A round narrows the sds by at most this factor, and the region has settled if by less than that.
_MAX_SHRINKAGE, _SETTLED = 3.0, 1.6
# Rows of the data from which a wide region is found.
_SUBSAMPLE = 512
# Cells from which a log likelihood is worth emulating.
_COSTLY = 200
# The error that an emulator may make in a log weight: on the way, and in the posterior itself.
_ROUGH, _FINE = 0.25, 0.05
# Simulations that must have succeeded before anything is learned from them.
_FEWEST = 20


@dataclass
class Run:
    """The state of a fit."""

    simulation: Simulation
    asked: str  # the structure
    robust: bool  # whether rows may be set aside
    rng: np.random.Generator
    u: np.ndarray = field(init=False)
    datasets: list[np.ndarray | None] = field(default_factory=list)
    lengths: set[int] = field(default_factory=set)  # that the simulator has returned
    pairs: list[Pair] = field(default_factory=list)
    structure: Structure = field(default_factory=Structure)
    learned: Learned = field(init=False)
    wide: Draws | None = None
    near: Draws | None = None
    scanning: bool = False  # not before the model has had its chance to explain every row
    outliers: Outliers | None = None
    settled: bool = False  # whether the region has stopped moving
    history: list[dict[str, float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.problem = self.simulation.problem
        self.space = Unbounded(self.problem.prior)
        self.u, self.halves = np.empty((0, self.space.dim)), np.empty(0, int)
        self.robust = self.robust and len(self.problem.compared) >= FEWEST_ROWS

    @property
    def rows_aside(self) -> np.ndarray | None:
        """Which rows are outliers; None if none could be."""
        if not self.robust or self.structure.vector:
            return None
        return self.outliers.rows if self.outliers else np.zeros(len(self.problem.compared), bool)

    def power(self, most: float, n_rows: float) -> float:
        return most if self.structure.vector else min(most, n_rows / len(self.problem.compared))

    def design(self) -> Mixture | None:
        """Where to train: around the near draws, and until they settle among the wide ones too."""
        if self.wide is None or self.near is None:
            return self.wide and self.wide.proposal
        around = self.near.proposal.at_widths(_WIDTHS)
        if self.settled:
            return around
        return Mixture.join([(1 - _WIDE_SHARE, around), (_WIDE_SHARE, self.wide.proposal)])

    def simulate(self, proposal: Mixture | None, size: int, n_pairs: int = 0) -> slice:
        """Add simulations, of which the first come in pairs, and return their places."""
        u = draw(self.space, proposal, size - n_pairs, self.rng)
        points = self.space.points(np.vstack([u[:n_pairs].repeat(2, axis=0), u[n_pairs:]]))
        points, datasets = self.simulation.collect(points)
        datasets = self._shorten(datasets)
        for i in np.flatnonzero((points[1:] == points[:-1]).all(axis=1))[:n_pairs]:
            if (a := datasets[i]) is not None and (b := datasets[i + 1]) is not None:
                self.pairs.append((a.reshape(len(a), -1), b.reshape(len(b), -1)))
        self.u = np.vstack([self.u, self.space.coordinates(points)])
        self.halves = np.append(self.halves, np.arange(len(points)) // 2 % 2)
        self.datasets += datasets
        return slice(len(self.u) - len(points), len(self.u))

    def _shorten(self, datasets: list[np.ndarray | None]) -> list[np.ndarray | None]:
        """Cut simulations that all have one length, greater than the data's, to theirs."""
        n, made = len(self.problem.compared), [x for x in datasets if x is not None]
        self.lengths.update(map(len, made))
        if len(self.lengths) != 1 or min(self.lengths) <= n or self.asked == "vector":
            return datasets
        ordered = all(is_sorted(x.reshape(len(x), -1)) for x in made)
        choose = self.rng.permutation if ordered else np.arange
        return [None if x is None else x[np.sort(choose(len(x))[:n])] for x in datasets]

    def inside(self, proposal: Mixture, level: float) -> np.ndarray:
        """Which simulations lie in the densest region that has this share of the proposal."""
        edge = np.quantile(proposal.log_density(proposal.draw(1000, self.rng)), 1 - level)
        return proposal.log_density(self.u) > edge

    def train(self, size: int, n_steps: int, n_pairs: int = 0) -> bool:
        """Simulate, forget what lies outside the design, and train if enough has succeeded."""
        design = self.design()
        latest = self.simulate(design, size, n_pairs)
        if design is not None:
            kept = self.inside(design, 0.98)
            kept[latest] = True
            self.u, self.halves = self.u[kept], self.halves[kept]
            self.datasets = [x for x, keep in zip(self.datasets, kept, strict=True) if keep]
        if sum(x is not None for x in self.datasets) < _FEWEST:
            return False
        if n_pairs:
            self.structure = find_structure(self.problem, self.pairs, self.asked)
        previous = vars(self).get("learned")
        given = self.u, self.datasets, self.halves
        self.learned = Learned.fit(
            self.problem, self.structure, *given, n_steps, previous, self.rng
        )
        return True

    def locate(self) -> None:
        """Follow the networks to the posterior, and see whether that has settled."""
        before = self.near
        if not self.settled:
            self.wide = self.temper(
                self.power(*_WIDE), self.wide and self.wide.proposal, max_shrinkage=_MAX_SHRINKAGE
            )
        if self.wide is None or not self.wide.arrived:
            self.near = None
            return
        self.near = self.temper(self.power(*NEAR), self.design(), max_shrinkage=_MAX_SHRINKAGE**2)
        self.scanning |= _alike(before, self.near)
        if self.scanning and self.scan(self.near, lenient=True):
            self.near = self.temper(
                self.power(*NEAR), self.design(), max_shrinkage=_MAX_SHRINKAGE**2
            )
        self.settled |= _alike(before, self.near)

    def log_likelihood(
        self, correction: Correction | None = None, power: float | None = None
    ) -> LogLikelihood:
        """Of the data without their outliers; or an estimate that is good enough at a ``power``."""
        learned, factors = self.learned, observed_cells(self.learned, self.outliers)
        n, whole = len(self.problem.compared), factors
        share = 1.0
        if power is not None and not self.structure.vector:
            share = min(max(_SUBSAMPLE / n, 8 * power), 1.0)
        if share < 1:
            chosen = self.rng.permutation(n) < round(share * n)
            whole = [cells.take(cells.rows < 0) for cells in factors]
            factors = [cells.take((cells.rows >= 0) & chosen[cells.rows]) for cells in factors]

        def networks(u: np.ndarray) -> np.ndarray:
            values = learned.at(u, factors) / share
            return (values + learned.at(u, whole) if share < 1 else values).mean(axis=1)

        costly = sum(len(cells.rows) for cells in factors) >= _COSTLY
        evaluate = emulated(networks, _ROUGH / power if power else _FINE) if costly else networks

        def corrected(u: np.ndarray) -> np.ndarray:
            moved, bias = (correction or Correction())(u)
            return evaluate(moved) - bias

        return corrected

    def temper(
        self,
        power: float,
        start: Mixture | None,
        correction: Correction | None = None,
        **options: float,
    ) -> Draws:
        """Draws from the posterior at a power, which go into the history."""
        log_likelihood = self.log_likelihood(correction, power)
        draws = temper(self.space, log_likelihood, power, start, self.rng, **options)
        self.record(draws, power)
        return draws

    def record(self, draws: Draws, power: float) -> None:
        prior = self.problem.prior
        means = zip(
            prior.names, draws.weights @ prior.values(self.space.points(draws.u)), strict=True
        )
        row = {
            "n_simulations": self.simulation.n_spent,
            "power": power,
            "ess": effective_size(draws.weights),
        }
        self.history.append(row | {f"mean_{name}": mean for name, mean in means})

    def scan(self, draws: Draws, lenient: bool) -> bool:
        """Look for outliers afresh, at the best of the draws, and return whether they changed."""
        near = zip(self.datasets, self.inside(draws.proposal, 0.9), strict=True)
        predictive = [x for x, inside in near if inside and x is not None]
        if not self.robust or self.structure.vector or len(predictive) < _FEWEST:
            return False
        before = self.outliers
        self.outliers = find_outliers(self.learned, draws.best, predictive, lenient, self.rng)
        old, new = (x.rows.tolist() if x else None for x in (before, self.outliers))
        return old != new


def _alike(before: Draws | None, after: Draws) -> bool:
    if before is None or not after.arrived:
        return False
    shrinkage, shift = change(*(moments(draws.u, draws.weights) for draws in (before, after)))
    return shrinkage < _SETTLED and shift < _SETTLED
