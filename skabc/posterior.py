"""The result of a fit: draws from a posterior, and what users read off them."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skabc import plot
from skabc.problem.smoothing import SmoothLaw
from skabc.problem.space import Space
from skabc.utils.chains import chain_ess, split_r_hat
from skabc.utils.derived import derived_columns, derived_labels, named_columns, unlabelled
from skabc.utils.table import Table
from skabc.utils.validation import check_level, check_rng
from skabc.utils.weights import effective_size, resample

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Resampling to at least this many draws adds next to no Monte Carlo error.
_MIN_RESAMPLED = 4000
# The share of the effective size that ArviZ is given: its own estimate errs by about a tenth.
_EXPORTED = 0.75
# A mean lies between modes if the draws are this much sparser there than for a normal law.
_SPARSE = 0.2


class Posterior:
    """Draws from a posterior distribution. It can be the prior of a later fit.

    Parameters
    ----------
    particles : array of shape (n_draws, n_parameters)
    weights : array of shape (n_draws,), optional
        Equal by default. They need not sum to one.
    names : sequence of str, optional
    bounds : array of shape (n_parameters, 2), optional
        The support of each parameter, for plots and for use as a prior.
    discrete : array of bool, optional
    n_chains : int, optional
        Given if the draws are Markov chains of equal length, one after another.
    efficiency : float, default=1
        For other draws that are not independent, what each is worth of an independent one.
    noise : array of shape (n_parameters,), optional
        The sd of each mean from what was random before the draws, such as a learned statistic.
    random_state : int or numpy.random.Generator, optional
        Seeds the resampling that gives `samples`.
    labels : dict, optional
        How tables and plots show some of the names. Either form selects a parameter.
    space : object, optional
        A fit passes its prior's, which holds the constraint and the fixed parameters.

    Attributes
    ----------
    names : list of str
    particles, weights : ndarray
        The weighted draws, which all the statistics use. The weights sum to one.
    samples : ndarray of shape (n_draws, n_parameters)
        Equally weighted draws; ``posterior["mu"]`` gives one parameter's.
    ess : float
        The effective sample size: Kish's for weighted draws, and for chains the least over the
        parameters.
    r_hat : pandas.Series or None
        Split R-hat, for chains.

    Examples
    --------
    >>> posterior = Posterior([[0.0], [1.0]], weights=[1, 3], names=["mu"])
    >>> posterior.mean().to_dict(), float(posterior["mu"].mean())
    ({'mu': 0.75}, 0.75)
    """

    def __init__(
        self,
        particles: ArrayLike,
        weights: ArrayLike | None = None,
        names: Sequence[str] | None = None,
        *,
        bounds: ArrayLike | None = None,
        discrete: ArrayLike | None = None,
        n_chains: int | None = None,
        efficiency: float = 1.0,
        noise: ArrayLike = 0.0,
        random_state: Any = 0,
        labels: Mapping[str, str] | None = None,
        space: Space | None = None,
    ) -> None:
        self.particles = np.array(particles, float)
        if self.particles.ndim != 2 or not self.particles.size:
            raise ValueError(f"particles must be (draws, parameters); got {self.particles.shape}.")
        n_draws, dim = self.particles.shape
        weights = np.ones(n_draws) if weights is None else np.asarray(weights, float)
        if weights.shape != (n_draws,) or (weights < 0).any() or not 0 < weights.sum() < np.inf:
            raise ValueError(f"weights must be {n_draws} finite numbers ≥ 0, not all of them 0.")
        self.weights = weights / weights.sum()
        self.names = [f"x{j}" for j in range(dim)] if names is None else list(names)
        if len(self.names) != dim:
            raise ValueError(f"Got {len(self.names)} names for {dim} parameters.")
        self.bounds = np.full((dim, 2), (-np.inf, np.inf) if bounds is None else bounds, float)
        self.discrete = np.full(dim, False if discrete is None else discrete, bool)
        self.labels, self.n_chains = dict(labels or {}), n_chains
        self.space = space or Space.of_bounds(self.names, self.bounds, self.discrete)
        self._laws: dict[tuple[str, ...], SmoothLaw] = {}
        self.samples, self._rows = self.particles, np.arange(n_draws)
        if not np.allclose(weights, weights[0], rtol=1e-9, atol=0):
            rows = resample(self.weights, max(n_draws, _MIN_RESAMPLED), check_rng(random_state))
            self.samples, self._rows = self.particles[rows], rows
        self.r_hat = None
        if n_chains is None:
            self.ess = efficiency * effective_size(self.weights)
            errors = np.sqrt(self.weights**2 @ (self.particles - self.mean().to_numpy()) ** 2)
            errors /= np.sqrt(efficiency)
        else:
            chains = self.particles.reshape(n_chains, -1, dim)
            sizes = chain_ess(chains)
            self.ess, self.r_hat = float(sizes.min()), self._series(split_r_hat(chains), "r_hat")
            errors = self.std().to_numpy() / np.sqrt(sizes)
        self._errors = np.hypot(errors, noise)
        self._efficiency, self._noise = efficiency, np.full(dim, noise, float)

    def _series(self, values: np.ndarray, name: str) -> pd.Series:
        return pd.Series(values, index=self.names, name=name)

    def __getitem__(self, name: str) -> np.ndarray:
        """Equally weighted draws of a parameter, or of an entry such as ``"beta[0]"``."""
        name = unlabelled(name, self.labels)
        columns = (
            self.names.index(name) if name in self.names else named_columns(self.names).get(name)
        )
        if columns is None:
            raise KeyError(f"No parameter {name!r}; the posterior has {self.names}.")
        return self.samples.take(columns, axis=1)

    def mean(self) -> pd.Series:
        """The posterior mean of each parameter."""
        return self._series(self.weights @ self.particles, "mean")

    def std(self) -> pd.Series:
        """The posterior standard deviation of each parameter."""
        deviations = self.particles - self.weights @ self.particles
        return self._series(np.sqrt(self.weights @ deviations**2), "sd")

    def quantile(self, q: ArrayLike) -> pd.Series | pd.DataFrame:
        """Quantiles: a Series for one ``q``, and for several a DataFrame with a row for each."""
        levels = np.asarray(q, float)
        values = np.quantile(
            self.particles, levels, axis=0, weights=self.weights, method="inverted_cdf"
        )
        if levels.ndim == 0:
            return pd.Series(values, index=self.names, name=float(levels))
        return pd.DataFrame(values, index=levels, columns=self.names)

    def interval(self, level: float = 0.95) -> pd.DataFrame:
        """Central credible intervals: a row a parameter, and the columns lower and upper."""
        tail = (1 - check_level(level)) / 2
        return self.quantile([tail, 1 - tail]).T.set_axis(["lower", "upper"], axis=1)

    def summary(self, level: float = 0.95) -> Table:
        """Mean, sd, credible interval and Monte Carlo error of the mean; for chains, R-hat."""
        parts = [self.mean(), self.std(), self.interval(level), self._series(self._errors, "mcse")]
        note = f"{100 * level:g}% credible intervals. Effective sample size {self.ess:,.0f}."
        table = Table(pd.concat([*parts, self.r_hat], axis=1)).with_notes(note)
        shown = [self.labels.get(name, name) for name in self.names]
        if between := ", ".join(np.compress(self._mean_is_between_modes(), shown)):
            table.with_notes(
                f"The mean of {between} lies between modes, where there is little mass. See plot()."
            )
        return table.with_labels(self.labels)

    def _mean_is_between_modes(self) -> np.ndarray:
        gaps, sd = self.particles - self.mean().to_numpy(), self.std().to_numpy()
        near = self.weights @ (np.abs(gaps) <= sd / 4)  # A fifth, for a normal law.
        return (near < _SPARSE / 5) & ~self.discrete

    def derive(self, /, **functions: Callable[..., Any]) -> "Posterior":
        """The posterior of functions of the parameters, draw for draw with this one.

        Each gets the parameters that it names, as arrays whose first axis runs over the draws,
        and returns such an array. To keep a parameter, pass ``rho=lambda rho: rho``.

        Examples
        --------
        >>> Posterior([[0.5], [0.75]], names=["rho"]).derive(life=lambda rho: 1 / (1 - rho))["life"]
        array([2., 4.])
        """
        names, values = derived_columns(functions, self.names, self.particles, self.space.fixed)
        for name, undefined in zip(names, ~np.isfinite(values).T, strict=True):
            if undefined.any():
                raise ValueError(
                    f"{name!r} is NaN or infinite for {self.weights @ undefined:.2%} of the "
                    "posterior. Define it there, as with numpy.where, or restrict the prior."
                )
        # Noise in the means carries over by the regression of the new values on the old.
        root = np.sqrt(self.weights)[:, None]
        old, new = (root * (x - self.weights @ x) for x in (self.particles, values))
        sd = np.where(np.ptp(self.particles, axis=0) > 0, self.std(), np.inf)
        slopes = np.linalg.lstsq(old / sd, new)[0]
        relative = np.sqrt((self._noise / sd) ** 2 @ slopes**2 / (slopes**2).sum(0).clip(1e-300))
        derived = Posterior(
            values,
            self.weights,
            names,
            discrete=(values % 1 == 0).all(axis=0),
            n_chains=self.n_chains,
            efficiency=self._efficiency,
            noise=relative * np.linalg.norm(new, axis=0),
            labels=derived_labels(functions, names, self.labels),
        )
        derived.samples, derived._rows = values[self._rows], self._rows
        return derived

    def smoothed(self, names: list[str]) -> SmoothLaw:
        """The joint density that some parameters have in a `Prior`. It is fitted once."""
        if (key := tuple(names)) not in self._laws:
            columns = named_columns(self.names)
            draws = {name: self.particles.take(columns[name], axis=1) for name in names}
            self._laws[key] = self.space.smooth(draws, self.weights, self.ess)
        return self._laws[key]

    def to_frame(self) -> pd.DataFrame:
        """The equally weighted draws, with a column for each parameter."""
        return pd.DataFrame(self.samples, columns=self.names, copy=True)

    def to_arviz(self) -> Any:
        """Equally weighted draws as ArviZ data. Needs the ``arviz`` extra.

        ArviZ would take resampled draws for independent ones, so it gets fewer than `ess`. The
        names "chain" and "draw" are its own, and a parameter that has one gains an underscore.
        """
        import arviz

        samples = self.samples
        if not self.n_chains and round(self.ess) < len(self.particles):
            size = int(np.ceil(_EXPORTED * self.ess))
            samples = self.particles[resample(self.weights, size, np.random.default_rng(0))]
        chains = samples.reshape(self.n_chains or 1, -1, len(self.names))
        draws = named_columns(self.names)
        for taken in draws.keys() & {"chain", "draw"}:
            draws[max(n for n in draws if n.rstrip("_") == taken) + "_"] = draws[taken]
            del draws[taken]
        draws = {name: chains.take(columns, axis=2) for name, columns in draws.items()}
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(posterior=draws)
        return arviz.from_dict({"posterior": draws})

    def plot(
        self,
        names: Sequence[str] | None = None,
        *,
        truth: Mapping[str, float] | None = None,
        ax: Any = None,
    ) -> "Figure":
        """Draw each marginal, and the draws of each pair. See `skabc.plot.pairs`."""
        return plot.pairs(self, names, truth=truth, ax=ax)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
