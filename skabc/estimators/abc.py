"""Approximate Bayesian computation on a distance between whole samples."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from skabc.distances import CvM, Distance, Hellinger, Wasserstein, as_distance
from skabc.estimators.base import Estimator, posterior_results
from skabc.methods.abc import SAMPLERS, Target, sample, shortfalls
from skabc.methods.plateau import leave_plateau, lost
from skabc.samplers import Particles
from skabc.simulation import Simulation
from skabc.utils.validation import check_count, check_number, check_option
from skabc.utils.weights import moments


@dataclass(repr=False, eq=False, kw_only=True)
class BaseABC(Estimator):
    """The base of the ABC estimators. `DistanceABC` documents its arguments and attributes."""

    n_particles: int = 1024
    tolerance: float | None = None
    sampler: str = "smc"

    @abstractmethod
    def _distance(self) -> Distance:
        """A new, unfitted distance."""

    def _fit(
        self, simulation: Simulation, rng: np.random.Generator, messages: list[str]
    ) -> dict[str, Any]:
        n_particles = check_count(self.n_particles, "n_particles", 2)
        check_option(self.sampler, "sampler", SAMPLERS)
        if self.tolerance is not None:
            check_number(self.tolerance, "tolerance", 0)
        target = Target(self.sampler, n_particles, self.tolerance)
        particles, results = self._infer(simulation, self._distance(), target, rng, messages)
        messages += shortfalls(particles, simulation, target)
        values = simulation.prior.values(particles.points)
        spread = np.sqrt(np.diag(moments(values, particles.weights)[1]))
        noise = results.get("learning_error_", 0.0) * spread
        results |= posterior_results(particles, simulation.prior, rng, noise)
        return results | {"tolerance_": particles.tolerance}

    def _plans_ahead(self) -> bool:
        return self.sampler == "mcmc"

    def _infer(
        self,
        simulation: Simulation,
        distance: Distance,
        target: Target,
        rng: np.random.Generator,
        messages: list[str],
    ) -> tuple[Particles, dict[str, Any]]:
        """The posterior's draws, and any further fitted attributes."""
        distance.fit(simulation.problem.compared, simulation.pilot)
        start = None if target.sampler == "rejection" else leave_plateau(simulation, distance)
        particles = sample(simulation, distance.measure, target, rng, start=start)
        messages += lost(particles, distance) if start else []
        return particles, {"distance_": distance}


@dataclass(repr=False, eq=False, kw_only=True)
class DistanceABC(BaseABC):
    """ABC on any distance between the observed and a simulated sample.

    The posterior is proportional to prior(θ) P(distance ≤ tolerance | θ).

    Parameters
    ----------
    simulator : callable
        ``simulator(**parameters, size=n, rng=rng)``, a function marked `skabc.vectorized`, a
        model from `skabc.models`, or a table of `skabc.Simulations`.
    prior : dict or Prior, optional
        SciPy distributions by parameter name. A built-in model brings a default.
    distance : str, Distance or callable, default="hellinger"
        "hellinger", "cvm", "wasserstein", "ks", "total_variation", "l2", "energy", "mmd" or "kl";
        an object from `skabc.distances` or `skabc.summaries`; or ``f(observed, simulated)``.
    n_simulations : int, default=500_000
        A hard cap on the data sets simulated.
    n_particles : int, default=1024
        The effective sample size to aim for.
    tolerance : float, optional
        Stop once this is reached. By default the whole budget goes to lowering it.
    sampler : {"smc", "rejection", "mcmc"}, default="smc"
    transformer : scikit-learn transformer, optional
        A step that observed and simulated data both pass, one data set at a time, such as
        `skabc.preprocessing.LagEmbedding`. It is fitted once, to the observed data.
    checkpoint : str or path, optional
        A file that keeps the simulations. After an interruption the same call resumes, and gives
        the draws of an uninterrupted fit; with a larger ``n_simulations`` it goes on.
    on_error : {"raise", "reject"}, default="raise"
        Whether an exception of the simulator ends the fit, or is a failed simulation.
    timeout : float, optional
        Seconds after which a call of the simulator raises ``TimeoutError``.
    n_jobs : int, optional
        Worker processes, through joblib; -1 for all cores. The draws do not depend on it.
    random_state : int or numpy.random.Generator, optional
    verbose : bool or "auto", default="auto"
        Whether to show a progress bar; "auto" shows it once a fit has lasted two seconds.

    Attributes
    ----------
    posterior_ : Posterior
    params_ : pandas.Series
        The posterior means.
    tolerance_ : float
    n_simulations_, n_failed_ : int
        Data sets simulated, and how many of those were empty or not finite.
    failed_ : pandas.DataFrame
        The parameter values at which they failed.
    history_ : pandas.DataFrame
        For each round: simulations so far, and the tolerance, effective sample size and means
        had the fit stopped there.
    warnings_ : list of str
        The text of each ``ConvergenceWarning`` that the fit gave.
    distance_ : Distance
    prior_ : Prior
    observed_ : ndarray
        The data, before any transformer.
    transformer_ : transformer
        The fitted copy, if one was given.

    Examples
    --------
    >>> from skabc.models import Normal
    >>> y = np.random.default_rng(0).normal(10, 2, 200)
    >>> estimator = DistanceABC(Normal(), distance="cvm", random_state=0).fit(y)
    >>> estimator.params_.round().to_dict()
    {'mu': 10.0, 'sigma': 2.0}
    """

    distance: Any = "hellinger"

    def _distance(self) -> Distance:
        return as_distance(self.distance)


@dataclass(repr=False, eq=False, kw_only=True)
class HellingerABC(BaseABC):
    """ABC on the Hellinger distance between density estimates: efficient, and robust.

    Parameters
    ----------
    simulator, prior, n_simulations, n_particles, tolerance, sampler, transformer
        As for `DistanceABC`, which also lists the other arguments and the attributes.
    bandwidth : float, optional
        The kernel's standard deviation, in the units of the data. By default it is chosen from
        them; see `skabc.distances.Hellinger`.

    References
    ----------
    Frazier (2020), arXiv:2006.14126.
    """

    bandwidth: float | None = None

    def _distance(self) -> Distance:
        return Hellinger(self.bandwidth)


@dataclass(repr=False, eq=False, kw_only=True)
class CvMABC(BaseABC):
    """ABC on the Cramér-von Mises distance between distribution functions: robust, no bandwidth.

    Parameters
    ----------
    simulator, prior, n_simulations, n_particles, tolerance, sampler, transformer
        As for `DistanceABC`, which also lists the other arguments and the attributes.
    p : float, default=2
        The order of the norm; ``numpy.inf`` gives the Kolmogorov-Smirnov distance.
    n_projections : int, optional
        For several columns, the directions to average over; see `skabc.distances.CvM`.

    References
    ----------
    Frazier (2020), arXiv:2006.14126.
    """

    p: float = 2
    n_projections: int | None = None

    def _distance(self) -> Distance:
        return CvM(self.p, n_projections=self.n_projections)


@dataclass(repr=False, eq=False, kw_only=True)
class WassersteinABC(BaseABC):
    """ABC on the Wasserstein distance. It is the fastest, but outliers move it.

    Parameters
    ----------
    simulator, prior, n_simulations, n_particles, tolerance, sampler, transformer
        As for `DistanceABC`, which also lists the other arguments and the attributes.
    p : float, default=1
        The order of the distance.
    method : {"auto", "exact", "sliced"}, default="auto"
        For several columns; see `skabc.distances.Wasserstein`. ``distance_.method_`` says which
        ran.

    References
    ----------
    Bernton, Jacob, Gerber and Robert (2019), JRSS B 81, 235-269.
    """

    p: float = 1
    method: str = "auto"

    def _distance(self) -> Distance:
        return Wasserstein(self.p, method=self.method)
