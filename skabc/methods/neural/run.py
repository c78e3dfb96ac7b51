"""The state of a fit: its simulations, its networks, and where the posterior seems to lie.

Only the likelihood is learned, so simulations from any region serve without weights.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from skabc.methods.neural.contest import VECTOR, vector_wins
from skabc.methods.neural.coordinates import Unbounded
from skabc.methods.neural.correction import Correction
from skabc.methods.neural.likelihood import N_FOLDS, Learned
from skabc.methods.neural.outliers import Outliers, find_outliers, find_unmatched, observed_cells
from skabc.methods.neural.sample import Sample
from skabc.methods.neural.structure import MAX_VECTOR, Pair, Structure, find_structure
from skabc.methods.neural.tempering import (
    Draws,
    LogLikelihood,
    change,
    draw,
    emulated,
    temper,
    with_lost_regions,
)
from skabc.methods.outliers.scan import FEWEST_ROWS
from skabc.problem import Problem
from skabc.samplers.mixture import Mixture
from skabc.simulation import Lookup, Simulation
from skabc.simulation.tasks import by_row, whole
from skabc.summaries import JointSummary
from skabc.utils.samples import are_sorted_samples
from skabc.utils.weights import effective_size, moments

# Powers of the likelihood, and the rows to whose information each is cut. The wide one keeps every
# mode in sight; the near one is about as sharp as a network is before its bias is removed.
WIDE, NEAR = (0.1, 60), (0.6, 600)
# The least power for a few rows.
_LEAST_POWER = 0.3
# The share of a short round that is drawn at the wide power.
_WIDE_SHARE = 0.3
# Training draws have these shares, and multiples of the near draws' covariance: among closer
# parameters one row tells too little apart.
_WIDTHS = ((0.5, 2.5), (0.5, 6.0))
# A round narrows the sds by at most this factor, and the region has settled if by less than that.
_MAX_SHRINKAGE, _SETTLED = 3.0, 1.6
# Rows of the data from which a wide region is found.
_SUBSAMPLE = 512
# A few rows give a posterior of any shape, but cheaply: a step has the cells for these draws.
_CHEAP, _MANY_DRAWS = 40_000, 4000
# The share of a posterior that the simulations must surround, for the networks to judge it.
_COVERED = 0.8
# In nats: suspects gain less than this each from a fit that has them, unless they are gross.
_SLIGHT = 4.0
# Nor do they widen it by this factor.
_WIDER = 1.3
# Cells from which a log likelihood is worth emulating.
_COSTLY = 200
# The error that an emulator may make in a log weight: on the way, and in the posterior itself.
_ROUGH, _FINE = 0.25, 0.05
# Simulations that must have succeeded before anything is learned from them.
_FEWEST = 20
# Simulated numbers that are kept for training, at most: 300 MB.
_MAX_KEPT = 40_000_000


@dataclass
class Run:
    """The state of a fit. With a ``summary``, its `problem` has that for its data."""

    simulation: Simulation
    asked: str  # the structure
    robust: bool  # whether rows, or the numbers of one observation, may be set aside
    rng: np.random.Generator
    summary: JointSummary | None = None
    lengths: set[int] = field(default_factory=set)  # that the simulator has returned
    pairs: list[Pair] = field(default_factory=list)
    structure: Structure = field(default_factory=Structure)
    learned: Learned = field(init=False)
    wide: Draws | None = None
    near: Draws | None = None
    scanning: bool = False  # not before the model has had its chance to explain every row
    scanned: bool = False  # whether a corrected posterior has had its say, which rounds respect
    outliers: Outliers | None = None
    settled: bool = False  # whether the region has stopped moving
    trained_on: Mixture | None = None  # the last design
    from_prior: tuple[int, int] = (0, 0)  # its simulations, and those that succeeded
    history: list[dict[str, float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.problem: Problem = self.simulation.problem
        if self.summary is not None:
            old, self.asked = self.problem, "vector"
            self.problem = Problem(
                old.simulator, old.prior, self.summary.observed[None], names=self.summary.names
            )
        self.space = Unbounded(self.problem.prior)
        self.prior_sds = self.draw(None, 1000).std(axis=0) + 1e-300
        self.kept = self.stored = Sample(np.empty((0, self.space.dim)), [])
        self.folds, self.by_rows = np.empty(0, int), self.structure

    @property
    def rows_aside(self) -> np.ndarray | None:
        """Which rows are outliers; None if none could be."""
        if not self.robust or self.few:
            return None
        return self.outliers.rows if self.outliers else np.zeros(len(self.problem.compared), bool)

    @property
    def few(self) -> bool:
        """Whether the data are one row or a few: errors do not add up, and no shape is likely."""
        return self.structure.vector or len(self.problem.compared) < FEWEST_ROWS

    def power(self, most: float, n_rows: float) -> float:
        if self.few:  # A lower power would leave only the floor under each number's density.
            return max(most, _LEAST_POWER)
        return min(most, n_rows / len(self.problem.compared))

    def design(self) -> Mixture | None:
        """Where to train: around the near draws, and until they settle among the wide ones too."""
        if self.wide is None or self.near is None:
            return self.wide and self.wide.proposal
        around = self.near.proposal if self.few else self._widened(self.near.proposal)
        if self.settled:
            return around
        return Mixture.join([(1 - _WIDE_SHARE, around), (_WIDE_SHARE, self.wide.proposal)])

    def _widened(self, near: Mixture) -> Mixture:
        """With a share of the data's precision, and all the prior's: a bound gets no crowd."""
        parts, sds = [], self.prior_sds
        values, vectors = np.linalg.eigh(near.precisions * np.outer(sds, sds))
        for share, width in _WIDTHS:
            variances = 1 / np.minimum(values, 1 + (values - 1) / width)
            roots = sds[:, None] * vectors * np.sqrt(variances)[:, None]
            parts.append((share, Mixture.from_roots(near.masses, near.means, roots)))
        return Mixture.join(parts)

    def draw(self, proposal: Mixture | None, size: int) -> np.ndarray:
        return draw(self.space, proposal, size, self.rng)

    def read_table(self) -> Sample:
        """All the rows of the table that stands in for the simulator."""
        assert isinstance(self.simulation, Lookup)
        points, stacks = self.simulation.everything(self.summary or whole)
        found = by_row(stacks)
        shape = self.problem.compared.shape[1:]
        datasets = [
            found[i].reshape(-1, *shape) if i in found else None for i in range(len(points))
        ]
        return Sample(self.space.coordinates(points), self.shorten(datasets))

    def simulate(self, proposal: Mixture | None, size: int, n_pairs: int = 0) -> Sample:
        """New simulations, of which the first come in pairs."""
        u = self.draw(proposal, size - n_pairs)
        points = self.space.points(np.vstack([u[:n_pairs].repeat(2, axis=0), u[n_pairs:]]))
        if self.summary is None:
            points, datasets = self.simulation.collect(points)
        else:
            points, values = self.simulation.near(points, self.summary, self.summary.observed.shape)
            datasets = [None if np.isnan(x).all() else x[None] for x in values]
        datasets = self.shorten(datasets)
        for i in np.flatnonzero((points[1:] == points[:-1]).all(axis=1))[:n_pairs]:
            self.pair(datasets[i], datasets[i + 1])
        return Sample(self.space.coordinates(points), datasets)

    def pair(self, a: np.ndarray | None, b: np.ndarray | None) -> None:
        """Keep two data sets from the same parameters, for the tests of structure."""
        if a is not None and b is not None:
            self.pairs.append((a.reshape(len(a), -1), b.reshape(len(b), -1)))

    def keep(self, new: Sample) -> None:
        """Add simulations to those that the networks train on."""
        self.kept = self.kept.join(new)
        self.folds = np.append(self.folds, np.arange(len(new.u)) // 2 % N_FOLDS)

    def shorten(self, datasets: list[np.ndarray | None]) -> list[np.ndarray | None]:
        """Cut simulations that all have one length, greater than the data's, to theirs."""
        n, made = len(self.problem.compared), [x for x in datasets if x is not None]
        self.lengths.update(map(len, made))
        if len(self.lengths) != 1 or min(self.lengths) <= n or self.asked == "vector":
            return datasets
        ordered = are_sorted_samples(made, self.problem.compared)
        choose = self.rng.permutation if ordered else np.arange
        return [None if x is None else x[np.sort(choose(len(x))[:n])] for x in datasets]

    def inside(self, u: np.ndarray, proposal: Mixture, level: float) -> np.ndarray:
        """Which points lie in the densest region that has this share of the proposal."""
        edge = np.quantile(proposal.log_density(proposal.draw(1000, self.rng)), 1 - level)
        return proposal.log_density(u) > edge

    def train(self, size: int, n_steps: int, n_pairs: int = 0, contest: bool = False) -> bool:
        """Forget what lies outside the design, simulate, and train if enough has succeeded."""
        if (design := self.design()) is not None:
            recalled = self.inside(self.stored.u, design, 0.98)
            self.keep(self.stored.take(recalled))
            self.stored = self.stored.take(~recalled)
            rows = np.flatnonzero(self.inside(self.kept.u, design, 0.98))
            rows = rows[max(len(rows) + size - _MAX_KEPT // self.problem.compared.size, 0) :]
            self.kept, self.folds = self.kept.take(rows), self.folds[rows]
        if size:
            self.keep(self.simulate(design, size, n_pairs))
        self.trained_on = design
        if design is None:
            self.from_prior = len(self.kept.u), len(self.kept.successes)
        if len(self.kept.successes) < _FEWEST:
            return False
        if n_pairs or not size:
            self.find_structure()
        if contest:
            self.choose(n_steps)
        self.learn(n_steps)
        return True

    def find_structure(self, exact: bool = True) -> None:
        self.by_rows = find_structure(self.problem, self.pairs, self.asked, exact)
        self.structure = self.structure if self.structure.vector else self.by_rows

    def learn(self, n_steps: int) -> None:
        given = *self.kept, self.folds, n_steps, vars(self).get("learned")
        learned = Learned.fit(self.problem, self.structure, *given, self.rng)
        self.learned = replace(learned, from_prior=self.from_prior)

    def choose(self, n_steps: int) -> None:
        """Let a short trajectory be one observation, if that predicts it better."""
        observed, rows = self.problem.compared, self.by_rows
        short = observed.size <= MAX_VECTOR and self.lengths == {len(observed)}
        open_to_doubt = (rows.patterned or rows.shared) and self.problem.groups is None
        if self.asked == "auto" and short and open_to_doubt:
            if not vector_wins(self.problem, rows, self.kept, self.folds, n_steps, self.rng):
                self.structure = rows
            elif not self.structure.vector:
                self.structure, self.outliers = VECTOR, None

    def locate(self) -> None:
        """Follow the networks to the posterior, and see whether that has settled."""
        before = self.near
        if not self.settled:
            self.wide = self.temper(
                self.power(*WIDE), self.wide and self.wide.proposal, max_shrinkage=_MAX_SHRINKAGE
            )
        if self.wide is None or not self.wide.arrived:
            self.near = None
            return
        self.near = self._near()
        self.scanning |= _alike(before, self.near)
        if self.scanning and not self.scanned and self.scan(self.near, lenient=True):
            # The first networks are too rough to tell what explains a suspect.
            self.near = self.acquit(self._near()) if self.settled else self._near()
        if self.settled and before is not None:
            self.near = with_lost_regions(self.near, before)
        self.settled |= _alike(before, self.near)

    def _near(self) -> Draws:
        return self.temper(self.power(*NEAR), self.design(), max_shrinkage=_MAX_SHRINKAGE**2)

    def acquit(self, near: Draws) -> Draws:
        """Take back the outliers that the model, fitted with them, explains after all.

        Suspects from a tail make the fitted tail thinner, and so come to look guilty. Rows that
        only a very different fit explains, or one beyond the simulations, stay aside.
        """
        # In a series a gross error would enter later rows' contexts, and so wreck that fit.
        if (suspects := self.outliers) is None or (suspects.gross and self.structure.memory):
            return near
        of_others, self.outliers = self.log_likelihood(), None
        plain = self._near()
        points = np.vstack([near.best, plain.best])
        [before, after] = self.log_likelihood()(points) - of_others(points)
        slight = after - before < _SLIGHT * suspects.rows.sum()
        slight &= change(*(moments(x.u, x.weights) for x in (plain, near)))[0] < _WIDER
        if slight and plain.weights @ self.learned.inputs.covers(plain.u) > _COVERED:
            self.scan(plain, lenient=False)
            return plain if self.outliers is None else self._near()
        self.outliers = suspects
        return near

    def log_likelihood(
        self, correction: Correction | None = None, power: float | None = None
    ) -> LogLikelihood:
        """Of the data without their outliers; or an estimate that is good enough at a ``power``."""
        learned, factors = self.learned, observed_cells(self.learned, self.outliers)
        n, entire = len(self.problem.compared), factors
        share = 1.0
        if power is not None and not self.structure.vector:
            share = min(max(_SUBSAMPLE / n, 8 * power), 1.0)
        if share < 1:
            chosen = self.rng.permutation(n) < round(share * n)
            entire = [cells.take(cells.rows < 0) for cells in factors]
            factors = [cells.take((cells.rows >= 0) & chosen[cells.rows]) for cells in factors]

        rough = power is not None and power < 1 and n > _SUBSAMPLE // 4 and not self.few

        def networks(u: np.ndarray) -> np.ndarray:
            values = learned.in_turns(u, factors) if rough else learned.at(u, factors).mean(axis=1)
            return values / share + (learned.at(u, entire).mean(axis=1) if share < 1 else 0)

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
        max_shrinkage: float = np.inf,
    ) -> Draws:
        """Draws from the posterior at a power, which go into the history."""
        log_likelihood = self.log_likelihood(correction, power)
        least = min(_CHEAP // self.problem.compared.size, _MANY_DRAWS)
        draws = temper(self.space, log_likelihood, power, start, self.rng, max_shrinkage, least)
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

    def scan(self, draws: Draws, lenient: bool, known: Sample | None = None) -> bool:
        """Look for outliers afresh, at the best of the draws, and return whether they changed."""
        if self.robust and self.structure.vector and lenient:  # It takes effect in training.
            unmatched = find_unmatched(self.learned, draws.best, self.rng)
            self.structure = replace(self.structure, unmatched=unmatched)
        if self.rows_aside is None:
            return False
        known = self.kept if known is None else known
        known = known.take(np.flatnonzero([x is not None for x in known.datasets]))
        if len(known.u) < _FEWEST:
            return False
        predictive = known.take(np.argsort(draws.proposal.log_density(known.u)))
        near, before = self.inside(predictive.u, draws.proposal, 0.9), self.outliers
        self.outliers = find_outliers(self.learned, draws.best, predictive, near, lenient, self.rng)
        old, new = (x.rows.tolist() if x else None for x in (before, self.outliers))
        return old != new


def _alike(before: Draws | None, after: Draws) -> bool:
    if before is None or not after.arrived:
        return False
    shrinkage, shift = change(*(moments(draws.u, draws.weights) for draws in (before, after)))
    return shrinkage < _SETTLED and shift < _SETTLED
