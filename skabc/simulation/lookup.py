"""A table of simulations in the simulator's place."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from skabc.problem import Problem
from skabc.problem.matching import LONGER
from skabc.problem.stacks import Stack, stack_by_length
from skabc.samplers.base import Round, Source, TableSource
from skabc.simulation.request import Request, batch_size
from skabc.simulation.run import Simulation
from skabc.simulation.simulator import NO_SIMULATOR, Simulator
from skabc.simulation.table import Simulations
from skabc.simulation.tasks import Statistic, Work
from skabc.utils.weights import effective_size, kolmogorov_distance, normalise, whitener

# Draws from the prior that a table is compared with, and data sets whose lengths are looked at.
_N_PRIOR, _N_SEEN = 20_000, 1000
# Over the root of the effective size, the gap between distribution functions that chance exceeds
# once in ten million (Kolmogorov).
_PLAINLY = 2.9


def open_simulation(problem: Problem, *arguments: Any) -> Simulation:
    """A `Simulation` of the problem or, if it has a table, a `Lookup`."""
    kind = Lookup if isinstance(problem.simulator, Simulations) else Simulation
    return kind(problem, *arguments)


class Lookup(Simulation):
    """Answers an importance sampler with the whole table, and others with the nearest rows.

    To read a row again costs nothing, so the budget never runs out.
    """

    def __init__(self, problem: Problem, rng: np.random.Generator, *arguments: Any) -> None:
        super().__init__(problem, rng, *arguments)
        table, prior = problem.simulator, problem.prior
        if table.data is None:
            raise ValueError(
                "The table has no data sets: its checkpoint kept only distances or summaries. To "
                "go on from those, pass the file as checkpoint=, with the simulator."
            )
        given: Any
        for name, given in ("X", problem.covariates), ("groups", problem.groups):
            if name in table.given and not np.array_equal(table.given[name], given):
                raise ValueError(f"The table was simulated for other {name} than these data have.")
        points = table.points(prior)
        self._rows = np.flatnonzero(prior.contains(points))
        self._points, self.n_spent = points[self._rows], len(table)
        if not len(self._rows):
            raise ValueError("No row of the table lies within the prior. Check both.")
        self._columns = _column_order(table.names, problem)
        # The steps and the rules on failure are those of any simulator.
        self.simulator = Simulator(replace(problem, simulator=lambda **_: None))

    @functools.cached_property
    def _log_weights(self) -> np.ndarray:
        """The log of prior over proposal. Raises if the weighted rows plainly are not the prior."""
        table, prior, log_weights = self.problem.simulator, self.prior, np.zeros(len(self._rows))
        if table.log_density is not None:
            log_weights = prior.log_density_of(prior.parameters(self._points))
            log_weights -= table.log_density[self._rows]
        if not np.isfinite(log_weights).all():
            raise ValueError(
                "The table's proposal is unknown, or could not have drawn some rows, so they "
                "cannot be weighed. Check proposal=; a checkpoint goes on through checkpoint=."
            )
        weights, draws = normalise(log_weights), prior.sample(_N_PRIOR, 0)
        limit = _PLAINLY * np.sqrt(1 / effective_size(weights) + 1 / _N_PRIOR)
        for name, values in zip(prior.names, prior.values(self._points).T, strict=True):
            if kolmogorov_distance(values, weights, draws[name].to_numpy()) > limit:
                raise ValueError(
                    f"The table's values of {name} plainly do not follow the prior, so the "
                    "posterior would be wrong. Say what they were drawn from, with "
                    "Simulations(..., proposal=), and use a prior that those draws cover."
                )
        return log_weights

    @property
    def remaining(self) -> int:
        return self.budget

    planned = remaining

    def rounds(
        self, statistic: Statistic, shape: tuple[int, ...] = (), n_pooled: int = 1
    ) -> Source:
        log_weights, n = self._log_weights, len(self.problem.observed)
        lengths = [m for x in self.problem.simulator.data[:_N_SEEN] if (m := len(self._dataset(x)))]
        if lengths and not min(lengths) / LONGER <= n <= max(lengths) * LONGER:
            raise ValueError(
                f"The table's data sets have about {np.median(lengths):,.0f} rows and the data "
                f"{n:,}, so their noise is not that of the data. Use data sets of the same length."
            )

        def read() -> Round:
            outputs = np.full((len(self._rows), *shape), np.nan)
            for rows, values in self._read(self._rows, statistic):
                outputs[rows] = values
            outputs = outputs.reshape(len(outputs), -1)
            self._failed = [self._points[np.isnan(outputs[:, 0])]]
            self.n_failed = len(self._failed[0])
            if self.n_failed == len(outputs):
                raise ValueError("Every data set of the table is empty, or holds NaN or infinity.")
            return Round(self._points, outputs, None, len(outputs), log_weights)

        return TableSource(read)

    def everything(self, statistic: Statistic) -> tuple[np.ndarray, Iterator[Stack]]:
        """The points within the prior, whatever they were drawn from, and their statistics."""
        return self._points, self._read(self._rows, statistic)

    def _request(
        self,
        key: str,
        order: Callable[[np.random.Generator], Request],
        statistic: Statistic,
        points: np.ndarray | None = None,
        most: float = np.inf,
    ) -> tuple[Request, Iterator[Stack]]:
        request = order(self._rng)
        if points is not None or request.n_pooled > 1:
            raise TypeError(NO_SIMULATOR)
        wanted = request.points
        whiten = whitener(np.atleast_2d(np.cov((wanted if len(wanted) > 1 else self._points).T)))
        nearest = np.unique(KDTree(self._points @ whiten).query(wanted @ whiten, eps=1)[1])
        return Request(self._points[nearest]), self._read(self._rows[nearest], statistic)

    def _read(self, rows: np.ndarray, statistic: Statistic) -> Iterator[Stack]:
        """The statistics of some rows of the table, under their positions among those."""
        data, work = self.problem.simulator.data, Work(self.simulator, statistic)
        size = batch_size(self.simulator, len(rows), 1)
        for start in range(0, len(rows), size):
            datasets = [self._dataset(data[row]) for row in rows[start : start + size]]
            yield from work.of_data(
                stack_by_length(range(start, len(rows))[:size], datasets)
            ).stacks

    def _dataset(self, entry: np.ndarray) -> np.ndarray:
        return self.simulator.reshape(np.atleast_1d(entry)[..., self._columns], "The table holds")


def _column_order(names: list[str] | None, problem: Problem) -> Any:
    """Where the table has each of the data's columns, or each entry of a Series of summaries."""
    wanted = problem.names if problem.observed.ndim > 1 else None
    if problem.observed.ndim == 1 and problem.index is not None and problem.index.dtype.kind == "O":
        wanted = list(map(str, problem.index))
    if names is None or wanted is None or names == wanted:
        return slice(None)
    if lacking := [name for name in wanted if name not in names]:
        raise ValueError(f"The data have {lacking[0]!r}, but the table has only {names}.")
    return list(map(names.index, wanted))
