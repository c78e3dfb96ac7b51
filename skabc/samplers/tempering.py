"""Sampling a posterior whose likelihood can be evaluated, or estimated without bias.

`temper` carries a population from the prior to the posterior, which finds the modes. `sample`
then runs chains whose proposal covers them all, so that Metropolis-Hastings weighs them.

References
----------
Del Moral, Doucet and Jasra (2006), JRSS B 68, 411-436.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from skabc.problem.prior import Prior
from skabc.samplers.base import Particles
from skabc.samplers.metropolis import Likelihood, States, run_chains
from skabc.samplers.mixture import Mixture, fit_mixture
from skabc.samplers.modes import label_modes
from skabc.utils.chains import split_r_hat
from skabc.utils.weights import effective_size, normalise, resample

# Each rise in the likelihood's power keeps this share of the population's effective size.
_KEPT = 0.5
# A stage ends once this share of the population has moved, or after this many tries.
_MOVED, _MAX_MOVES = 0.6, 8
# A noisy likelihood gets fewer tries, and if fewer than this share move, the noise is in the way.
_STALLED, _MAX_NOISY_MOVES = 0.3, 3
# Share of a proposal left to the one before it, through which a lost mode can come back.
_MEMORY = 0.1
# Only its heaviest components are kept, or the mixture would grow at every stage.
_MAX_REMEMBERED = 24
# Share of a proposal that is split equally among the modes, so that a light one is visited.
_EQUAL_SHARE = 0.2
# Enough for a prior 1e12 times too wide in each of ten parameters.
_MAX_STAGES = 500
# Many chains share the cost of a step, but short ones raise R-hat by chance.
_MIN_CHAINS, _MAX_CHAINS = 8, 32
# Steps dropped from the start of each chain: the starts are already close to the posterior.
_BURN_IN = 8
# Steps that each chain needs for its diagnostics to mean something.
MIN_STEPS = 32
# Chains whose log-likelihood rises by this many of its sds lose their first half as well.
_CLIMB = 0.25
# Draws to which a proposal is fitted; more would cost time and add little.
_MAX_FITTED = 4096
# Chains that agree, and have 32 effective draws each, give an R-hat of about 1.03.
_AIMED_R_HAT, _MAX_R_HAT = 1.05, 1.1


class Counted:
    """A likelihood that counts the points at which it is evaluated."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self.n_spent = likelihood, 0

    def __call__(self, points: np.ndarray) -> np.ndarray:
        self.n_spent += len(points)
        return self.likelihood(points)

    def costs(self) -> dict[str, float]:
        """What has been spent, for the history."""
        return {"n_evaluations": self.n_spent}


@dataclass(frozen=True)
class Population:
    """Equally weighted draws from prior × likelihood^power, and a proposal that covers them."""

    states: States
    proposal: Mixture
    power: float
    origin: States  # the draws from the prior with which it began
    history: list[dict[str, float]]


def temper(
    prior: Prior,
    likelihood: Counted,
    size: int,
    n_evaluations: int,
    rng: np.random.Generator,
    start: Population | None = None,
    noisy: bool = False,
    guide: Mixture | None = None,
) -> Population:
    """Raise the likelihood's power to 1, or until its count reaches ``n_evaluations``.

    If it is ``noisy``, also stop where the population no longer moves: to go on would select a
    few lucky estimates, and lose modes. A ``guide`` keeps a share of the first proposals.
    """
    if start is None:
        states = origin = _from_prior(prior, likelihood, size, n_evaluations, rng)
        power, proposal, history = 0.0, guide, []
    else:
        states, origin = start.states, start.origin
        power, proposal, history = start.power, start.proposal, start.history
    n_tries = _MAX_NOISY_MOVES if noisy else _MAX_MOVES
    for _ in range(_MAX_STAGES):
        log_likelihoods = states.outputs[:, 0] - states.outputs[:, 0].max()
        rise = next_rise(log_likelihoods, 1 - power)
        power = 1.0 if rise == 1 - power else power + rise
        weights = normalise(rise * log_likelihoods)
        Particles(states.points, weights, states.outputs, history=history).record(
            prior, **likelihood.costs(), power=power
        )
        proposal = fit_proposal(states.points, weights, proposal, rng)
        rows = resample(weights, size, rng)
        states = States(states.points[rows], states.outputs[rows])
        states, moved = _move(
            prior, likelihood, power, states, proposal, n_tries, n_evaluations, rng
        )
        if power == 1 or likelihood.n_spent + size > n_evaluations or (noisy and moved < _STALLED):
            break
    proposal = fit_proposal(states.points, np.full(size, 1 / size), proposal, rng)
    return Population(states, proposal, power, origin, history)


def refresh(population: Population, likelihood: Counted) -> Population:
    """The population evaluated afresh, after a change to the likelihood."""
    states = possible(population.states.points, likelihood)
    check_possible(len(states.points))
    return replace(population, states=states)


def possible(points: np.ndarray, likelihood: Counted) -> States:
    """Evaluate the points, and keep those at which the likelihood is positive."""
    outputs = likelihood(points)
    finite = np.isfinite(outputs[:, 0])
    return States(points[finite], outputs[finite])


def check_possible(n_found: int) -> None:
    """Raise if too few points near the warm-up's population were `possible`."""
    if n_found < 2:
        raise ValueError(
            "The estimated likelihood is zero nearly everywhere that the warm-up reached, so the "
            "model cannot match the data. Change the model, or use a robust form."
        )


def count_chains(ess: int) -> int:
    """The chains to run for this effective size."""
    return min(max(ess // MIN_STEPS, _MIN_CHAINS), _MAX_CHAINS)


def next_leg(chains: np.ndarray, reached: float, ess: int, spent: int) -> int:
    """Evaluations to add, at most doubling the run; 0 if the chains are long enough and agree."""
    if reached >= ess and split_r_hat(chains).max() <= _AIMED_R_HAT:
        return 0
    return leg_length(reached, ess, spent) + len(chains)


def leg_length(reached: float, ess: int, spent: int) -> int:
    """Evaluations that should bring an effective size to ``ess``, but at most double the run."""
    return int(spent * np.clip(1.05 * ess / reached - 1, 0.1, 1))


def sample(
    prior: Prior,
    likelihood: Counted,
    population: Population,
    ess: int,
    n_evaluations: int,
    rng: np.random.Generator,
) -> Particles:
    """Run chains until they agree and their effective size is ``ess``, or the budget is spent.

    The proposal is fitted again between the legs of the run.
    """
    n_before, proposal = likelihood.n_spent, population.proposal
    size = len(population.states.points)
    n_chains = min(count_chains(ess), size)
    n_chains = max(min(n_chains, (n_evaluations - n_before) // MIN_STEPS), 2)
    starts = rng.choice(size, n_chains, replace=False)
    chains = States(*(part[starts, None] for part in population.states))
    leg, dropped = max(2 * ess, MIN_STEPS * n_chains), _BURN_IN
    while True:  # Each leg spends some of the budget.
        last = States(*(part[:, -1] for part in chains))
        leg = min(leg, n_evaluations - likelihood.n_spent)
        more = run_chains(prior, likelihood, last, proposal, leg, rng)
        if dropped and population.power < 1:  # These starts are not close to the posterior.
            dropped = more.points.shape[1] // 2
        parts = zip(chains, more, strict=True)
        chains = States(*(np.hstack([old, new[:, 1:]])[:, dropped:] for old, new in parts))
        particles = Particles.from_chains(*chains, history=population.history)
        particles.record(prior, **likelihood.costs(), power=1.0)
        leg, dropped = next_leg(chains.points, particles.ess, ess, likelihood.n_spent - n_before), 0
        if not leg or likelihood.n_spent + n_chains > n_evaluations:
            return particles
        if _is_climbing(chains):
            chains = States(*(part[:, part.shape[1] // 2 :] for part in chains))
            particles = Particles.from_chains(*chains)
        points = particles.points[:: len(particles.points) // _MAX_FITTED + 1]
        proposal = fit_proposal(points, np.full(len(points), 1 / len(points)), proposal, rng)


def _is_climbing(chains: States) -> bool:
    """Whether the log-likelihood is higher in the second half, as it is before equilibrium."""
    early, late = np.array_split(chains.outputs[:, :, 0], 2, axis=1)
    return early.shape[1] >= MIN_STEPS and late.mean() - early.mean() > _CLIMB * late.std()


def shortfalls(ess: float, wanted: int, r_hat: float, remedy: str) -> list[str]:
    """What the user must be told about a run, each ending with ``remedy``."""
    messages = []
    if ess < wanted / 2:
        messages.append(
            f"The effective sample size reached only {ess:,.0f} of n_particles={wanted}, so the "
            f"posterior is imprecise. {remedy}"
        )
    if not r_hat <= _MAX_R_HAT:
        messages.append(
            f"R-hat is {r_hat:.2f}: the chains disagree, and any separate modes may be wrongly "
            f"weighed. {remedy}"
        )
    return messages


def _from_prior(
    prior: Prior, likelihood: Counted, size: int, n_evaluations: int, rng: np.random.Generator
) -> States:
    """Draws at which the likelihood is positive: half of ``size``, if half the budget finds it."""
    found: list[States] = []
    n_found = 0
    while not found or (2 * n_found < size and 2 * (likelihood.n_spent + size) <= n_evaluations):
        found.append(possible(prior.draw_inside(size, rng)[0], likelihood))
        n_found += len(found[-1].points)
    if n_found <= prior.dim:
        raise ValueError(
            f"The likelihood is zero or undefined at all but {n_found} of {likelihood.n_spent:,} "
            "draws from the prior. Check it at such a draw, and narrow the prior to where the "
            "data are possible."
        )
    return States(*map(np.concatenate, zip(*found, strict=True)))


def next_rise(log_likelihoods: np.ndarray, most: float, kept: float = _KEPT) -> float:
    """The largest rise in the power, up to ``most``, that keeps this share effective."""

    def surplus(log_rise: float) -> float:
        weights = normalise(np.exp(log_rise) * log_likelihoods)
        return effective_size(weights) - kept * len(weights)

    if most == 0 or surplus(np.log(most)) >= 0:
        return most
    harmless = np.log(0.1) - np.log(-log_likelihoods.min())
    return float(np.exp(optimize.brentq(surplus, harmless, np.log(most), xtol=0.01)))


def _move(
    prior: Prior,
    likelihood: Counted,
    power: float,
    states: States,
    proposal: Mixture,
    n_tries: int,
    n_evaluations: int,
    rng: np.random.Generator,
) -> tuple[States, float]:
    """Metropolis-Hastings on prior × likelihood^power: the new states, and the share that moved."""

    def with_power(outputs: np.ndarray) -> np.ndarray:
        return np.column_stack([power * outputs[:, 0], outputs])

    size, current = len(states.points), States(states.points, with_power(states.outputs))
    for attempt in range(n_tries):
        # A draw from the mixture is often enough; if not, random-walk steps join in.
        cost = min(2 * size if attempt else size, n_evaluations - likelihood.n_spent)
        chains = run_chains(
            prior, lambda points: with_power(likelihood(points)), current, proposal, cost, rng, 1
        )
        current = States(*(part[:, -1] for part in chains))
        moved = float((current.points != states.points).any(axis=1).mean())
        if cost < size or moved >= _MOVED:
            break
    return States(current.points, current.outputs[:, 1:]), moved


def fit_proposal(
    points: np.ndarray, weights: np.ndarray, previous: Mixture | None, rng: np.random.Generator
) -> Mixture:
    """A mixture for weighted points, which may repeat, with some mass left to the previous one."""
    _, first, copies = np.unique(points[:, 0], return_index=True, return_inverse=True)
    if previous is not None and len(first) <= 2 * (points.shape[1] + 1):
        return previous
    fitted = _fit_modes(points[first], np.bincount(copies, weights), rng).defensive()
    if previous is None:
        return fitted
    kept = np.argsort(-previous.masses)[:_MAX_REMEMBERED]
    masses = previous.masses[kept] / previous.masses[kept].sum()
    remembered = Mixture.from_roots(masses, previous.means[kept], previous.roots[kept])
    return Mixture.join([(1 - _MEMORY, fitted), (_MEMORY, remembered)])


def _fit_modes(points: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> Mixture:
    """Fit each separate group of distinct points by itself, so that none shares a component."""
    weights = (weights + 1e-300) / (weights + 1e-300).sum()
    labels = label_modes(points)
    groups = [labels == label for label in np.unique(labels)]
    if len(groups) == 1 or min(map(np.sum, groups)) <= 2 * (points.shape[1] + 1):
        return fit_mixture(points, weights, rng)
    masses = [(1 - _EQUAL_SHARE) * weights[g].sum() + _EQUAL_SHARE / len(groups) for g in groups]
    fits = [_fit_modes(points[group], weights[group], rng) for group in groups]
    return Mixture.join(list(zip(masses, fits, strict=True)))
