"""Far from the data a bounded distance is flat, so an unbounded one leads the way there."""

import numpy as np

from skabc.distances import Distance, Wasserstein
from skabc.samplers import Particles
from skabc.samplers.exploration import explore
from skabc.samplers.mixture import Mixture
from skabc.simulation import Simulation
from skabc.utils.samples import robust_scale

# Simulations from the prior that look for the data, and that the guide may take, for each
# parameter plus one. Neither takes more than the share of the budget given.
_PROBES, _GUIDED, _SHARE = 200, 6000, 0.15
# Probes that must come within the plateau for the distance to lead the way itself.
_FOUND = 5


class Guide:
    """The Wasserstein distance on an asinh scale: it has no maximum, and resists outliers."""

    def __init__(self, observed: np.ndarray) -> None:
        columns = observed.reshape(len(observed), -1).T
        self.centre = np.median(columns, axis=1)
        self.scale = np.array([robust_scale(column) or 1.0 for column in columns])
        self.distance = Wasserstein(method="sliced").fit(self._warp(observed))

    def _warp(self, data: np.ndarray) -> np.ndarray:
        return np.arcsinh((data - self.centre) / self.scale)

    def __call__(self, datasets: np.ndarray) -> np.ndarray:
        return self.distance.measure(self._warp(datasets))


def leave_plateau(simulation: Simulation, distance: Distance) -> Mixture | None:
    """A first proposal for a fitted distance; None if the prior will do."""
    size, allowed = simulation.prior.dim + 1, int(_SHARE * simulation.planned)
    if simulation.start or distance.plateau == np.inf or allowed < 2 * _PROBES:
        return simulation.start
    distances = simulation.rounds(distance.measure)(None, min(_PROBES * size, allowed // 4))
    if (distances.outputs < distance.plateau).sum() >= _FOUND:
        return None
    source = simulation.rounds(Guide(simulation.problem.compared))
    budget = min(_GUIDED * size, allowed)
    return explore(simulation.prior, source, budget, at_least=0).elite.proposal


def lost(particles: Particles, distance: Distance) -> list[str]:
    """A warning, if a run ended on its distance's plateau."""
    if particles.outputs[:, 0].min() > distance.plateau:
        return [
            "The search found no simulation close to the data, so the result means little. Check "
            "that the prior covers them, narrow it, or raise n_simulations."
        ]
    return []
