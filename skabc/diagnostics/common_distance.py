"""One distance for several models, fitted to simulations from all of them."""

import copy
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from skabc.diagnostics.candidates import blame
from skabc.distances import Distance, Summaries
from skabc.methods.scaling import adapt_scales
from skabc.samplers.exploration import TiedDistancesError
from skabc.simulation import Pilot, Simulation, Statistic


@dataclass(frozen=True)
class _JointPilot:
    """A `Pilot` over all the models, whose "parameters" say which model made a data set."""

    pilots: dict[str, Pilot]
    rng: np.random.Generator

    @property
    def names(self) -> list[str]:
        return [str(name) for name in self.pilots][1:]

    def __getattr__(self, name: str) -> Any:
        """What describes the data, such as their covariates, groups and layout, is common."""
        return getattr(next(iter(self.pilots.values())), name)

    def __call__(self, size: int) -> list[np.ndarray]:
        return [data for pilot in self.pilots.values() for data in pilot(size // len(self.pilots))]

    def pairs(self, size: int, statistic: Statistic, width: int) -> tuple[np.ndarray, np.ndarray]:
        k = len(self.pilots)
        parts = [pilot.pairs(size // k, statistic, width)[1] for pilot in self.pilots.values()]
        indicators = np.eye(k)[:, 1:].repeat(list(map(len, parts)), axis=0)
        order = self.rng.permutation(len(indicators))
        return indicators[order], np.vstack(parts)[order]


def fit_common_distance(
    distance: Distance, compared: np.ndarray, pilots: dict[str, Pilot], rng: np.random.Generator
) -> Distance:
    """Fit the distance to the data, with each model's pilot by its name."""
    distance.fit(compared, _JointPilot(pilots, rng))
    if isinstance(distance, Summaries) and distance.scales is None:
        # On the priors' scales, the summary whose prior is vaguest would count for least.
        scales = []
        for name, pilot in pilots.items():
            with blame(name):
                scales.append(_local_scales(pilot.simulation, distance, pilot.rng))
        distance.scales_ = np.exp(np.log(scales).mean(axis=0))
    return distance


def _local_scales(
    simulation: Simulation, distance: Summaries, rng: np.random.Generator
) -> np.ndarray:
    """The scales on which `SummaryABC` would settle for this model: its noise near the data."""
    own = copy.copy(distance)
    with suppress(TiedDistancesError):
        adapt_scales(own, simulation, rng)
    return own.scales_
