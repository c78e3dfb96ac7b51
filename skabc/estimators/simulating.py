"""What estimators that fit by simulation share: a budget, steps on the data, and a checkpoint."""

import contextlib
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from skabc.covariates import JointRows
from skabc.distances import Summaries, as_distance
from skabc.estimators.base import Estimator
from skabc.matching import Rounding, Shortening
from skabc.prior import Prior
from skabc.simulation import Simulation
from skabc.simulation.checkpoint import Checkpoint
from skabc.simulator import Step, takes_covariates
from skabc.summaries import allows_missing
from skabc.transformation import fit_transformer
from skabc.validation import check_count

# Arguments that a checkpoint does not compare, and those that it compares in another way.
_FREE_TO_CHANGE = {"n_simulations", "checkpoint", "n_jobs", "verbose"}
_COMPARED_APART = {"simulator", "prior", "random_state"}
# A budget this many times the one that a fit was planned for deserves a new plan.
_OUTGROWN = 5


@dataclass(repr=False, eq=False, kw_only=True)
class SimulatingEstimator(Estimator):
    """The base of estimators that fit by simulation."""

    n_simulations: int = 500_000
    transformer: Any = None
    checkpoint: Any = None

    # Data rounded more finely than this, in robust sds, are compared with unrounded simulations.
    _FINEST_ROUNDING: ClassVar[float] = 0.3
    # Whether simulations must have about the length of the data.
    _MATCHES_LENGTH: ClassVar[bool] = False

    def _takes_covariates(self) -> bool:
        return takes_covariates(self.simulator)

    def _given_distance(self) -> Any:
        """The ``distance`` argument as an object, if there is one and it is not a name."""
        distance = getattr(self, "distance", None)
        return None if distance is None or isinstance(distance, str) else as_distance(distance)

    def _allows_missing(self) -> bool:
        distance = self._given_distance()
        return isinstance(distance, Summaries) and allows_missing(distance.summary)

    def _compares_rows(self) -> bool:
        """Whether the fit ignores the order of rows, so that each must carry its covariates."""
        return getattr(self._given_distance(), "is_whole_sample", True)

    def _prepare(
        self, observed: np.ndarray, covariates: np.ndarray | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, list[Step], dict[str, Any]]:
        steps: list[Step] = []
        results = {}
        if self._compares_rows() and (rounding := Rounding.fit(observed, self._FINEST_ROUNDING)):
            steps.append(rounding)
            observed = self._apply(steps, observed)
        if self.transformer is not None:
            results["transformer_"], fitted = fit_transformer(self.transformer, observed, rng)
            observed = self._apply(fitted, observed)
            steps += fitted
        if covariates is not None and self._compares_rows():
            steps.append(JointRows.fit(observed, covariates))
            observed = self._apply(steps[-1:], observed)
        if self._MATCHES_LENGTH and self._compares_rows():
            steps.append(Shortening(len(observed)))
        return observed, steps, results

    @np.errstate(all="ignore")
    def _apply(self, steps: list[Step], observed: np.ndarray) -> np.ndarray:
        for step in steps:
            [(_, [transformed])] = step(np.zeros(1, int), observed[None])
            try:
                observed = self._check_data(transformed)
            except ValueError as error:
                raise ValueError(f"After the transformer: {error}") from None
        return observed

    @contextlib.contextmanager
    def _open_checkpoint(
        self,
        observed: np.ndarray,
        covariates: np.ndarray | None,
        prior: Prior,
        rng: np.random.Generator,
        cautions: list[str],
    ) -> Iterator[Checkpoint | None]:
        if self.checkpoint is None:
            yield None
            return
        description = {
            "estimator": type(self).__name__,
            "data": _digest(observed),
            "covariates": None if covariates is None else _digest(covariates),
            "parameters": prior.names,
            "random_state": None if self.random_state is None else _seed(rng),
        }
        # Functions and distributions are left to the replay, which tests what they do.
        settings = {
            f"settings ({name})": _setting(value)
            for name, value in self.get_params().items()
            if name.split("__")[0] not in _COMPARED_APART
            and name.split("__")[-1] not in _FREE_TO_CHANGE
        }
        with Checkpoint(self.checkpoint, description | settings, self._budget(), rng) as checkpoint:
            yield checkpoint
        if self._plans_ahead() and self._budget() >= _OUTGROWN * checkpoint.first_budget:
            cautions.append(
                f"The checkpoint began with n_simulations={checkpoint.first_budget:,}, and the "
                "early stages of this fit keep the sizes that they had then. A new checkpoint "
                "would make better use of this budget."
            )

    def _plans_ahead(self) -> bool:
        """Whether stages that a larger budget cannot revisit limit the quality of the result."""
        return True

    def _notes(self) -> list[str]:
        spent = f"{self.n_simulations_:,} simulations, of which {self.n_failed_:,} failed."
        return [spent, *super()._notes()]

    def _budget(self) -> int:
        return check_count(self.n_simulations, "n_simulations", 10)

    def _simulation_results(self, simulation: Simulation) -> dict[str, Any]:
        return {"n_simulations_": simulation.n_spent, "n_failed_": simulation.n_failed}


def _digest(data: np.ndarray) -> str:
    return f"shape {data.shape}, digest {hashlib.sha256(data.tobytes()).hexdigest()[:16]}"


def _seed(rng: np.random.Generator) -> str:
    """How a generator was seeded: an interrupted fit has advanced it, but not changed this."""
    bits = rng.bit_generator
    seed = [getattr(bits.seed_seq, "entropy", ""), *getattr(bits.seed_seq, "spawn_key", ())]
    return f"{type(bits).__name__}({', '.join(map(str, seed))})"


def _setting(value: Any) -> Any:
    if isinstance(value, Real):
        return f"{float(value):.15g}"  # As text, NaN equals itself.
    return value if value is None or isinstance(value, str) else type(value).__name__
