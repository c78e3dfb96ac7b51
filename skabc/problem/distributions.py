"""One interface to SciPy's several kinds of distribution.

Samplers move *points*: real vectors with a density. A `Block` maps some coordinates of a point
to the value of one named parameter. An integer is the rounding of a coordinate, so that one
Gaussian proposal serves discrete and continuous parameters alike.
"""

import copyreg
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import special, stats

# Copied or pickled, Normal(mu, sigma) comes back as StandardNormal, because its __new__ picks
# the class from arguments that a copy does not pass. Rebuild it without that __new__.
copyreg.pickle(stats.Normal, lambda normal: (object.__new__, (stats.Normal,), vars(normal)))

# A prior whose median is below this share of its 90% quantile spans orders of magnitude.
_LOG_SCALE_RATIO = 0.1
# Closer to zero than this, the density of a vague gamma prior overflows.
_TINY = 1e-300
# A prior with more than this share of its draws within rounding of a bound is piled there.
_PILED = 1e-4
# Points times kernels that are evaluated at once, which the cache holds.
_BLOCK = 2**16


class Block(ABC):
    """The prior of one parameter.

    ``shape`` is that of its value, ``width`` its number of coordinates, and ``lower`` and
    ``upper`` bound its value.
    """

    distribution: Any
    shape: tuple[int, ...]
    width: int
    discrete = False
    lower: Any = -np.inf
    upper: Any = np.inf

    @abstractmethod
    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Coordinates ``(size, width)`` drawn from the prior."""

    @abstractmethod
    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Log density ``(n,)`` of coordinates ``(n, width)``."""

    def values(self, points: np.ndarray) -> np.ndarray:
        """Parameter values ``(n, *shape)``."""
        return points.reshape(len(points), *self.shape)

    def points(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `values`."""
        return values.reshape(len(values), -1)

    def log_density_of(self, values: np.ndarray) -> np.ndarray:
        """Log density ``(n,)`` of values."""
        law = self.distribution
        draws_last = type(law).__name__.startswith(("dirichlet", "wishart", "invwishart"))
        terms = (law.logpmf if self.discrete else law.logpdf)(values.T if draws_last else values)
        return np.reshape(terms, (len(values), -1)).sum(axis=1)

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Which points lie in the support."""
        return np.isfinite(self.log_density(points))

    def limits(self) -> tuple[Any, Any]:
        """Bounds on each coordinate, where they are simple."""
        return -np.inf, np.inf


class _Univariate(Block):
    """A distribution on the line, or an array of independent ones."""

    def __init__(self, distribution: Any) -> None:
        self.distribution = distribution
        self.lower, self.upper = distribution.support()
        self.frozen = hasattr(distribution, "ppf")
        self.quantile = distribution.ppf if self.frozen else distribution.icdf
        self.median = np.asarray(distribution.median())
        if np.isnan(self.median).any():
            raise ValueError("has invalid arguments, such as a scale that is not positive")
        self.shape, self.width = self.median.shape, self.median.size


class _Continuous(_Univariate):
    def __init__(self, distribution: Any) -> None:
        super().__init__(distribution)
        ratio = (self.median - self.lower) / (self.quantile(0.9) - self.lower)
        self.logarithmic = bool(np.all(ratio < _LOG_SCALE_RATIO))
        # SciPy's named families have no gaps, so a comparison can replace the costly density.
        self.gapless = self.frozen and hasattr(stats, distribution.dist.name)
        # The commonest prior needs no call to SciPy at all.
        self.flat = self.frozen and type(distribution.dist) is type(stats.uniform)
        self.log_height = -np.log(self.upper - self.lower).sum()

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        if self.frozen:
            values = self.distribution.rvs(size=(size, *self.shape), random_state=rng)
        else:
            values = self.distribution.sample(size, rng=rng)
        return self.points(values)

    def values(self, points: np.ndarray) -> np.ndarray:
        values = super().values(points)
        return self.lower + np.exp(values) if self.logarithmic else values

    def points(self, values: np.ndarray) -> np.ndarray:
        return super().points(np.log(values - self.lower) if self.logarithmic else values)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        if self.flat:
            return np.where(self.contains(points), self.log_height, -np.inf)
        terms = self.distribution.logpdf(self.values(points)).reshape(points.shape)
        return (terms + points if self.logarithmic else terms).sum(axis=1)

    def contains(self, points: np.ndarray) -> np.ndarray:
        if not self.gapless:
            return super().contains(points)
        values = np.ascontiguousarray(self.values(points))
        inside = (values > self.lower + _TINY) & (values < self.upper)
        return inside.reshape(points.shape).all(axis=1) if self.shape else inside

    def limits(self) -> tuple[Any, Any]:
        if self.logarithmic:
            return -np.inf, np.ravel(np.log(self.upper - self.lower))
        return np.ravel(self.lower), np.ravel(self.upper)


class _Turn(_Continuous):
    """A law on a circle. SciPy wraps its draws to the standard turn, whatever the location."""

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        law = self.distribution
        standard = law.dist(law.args[0] if law.args else law.kwds[law.dist.shapes])
        turns = (standard.rvs((size, *self.shape), rng) - standard.support()[0]) / (2 * np.pi)
        return self.points(self.lower + (self.upper - self.lower) * turns)


class _Scored(Block):
    """A law whose draws often round onto a bound. Its coordinates are normal scores."""

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal((size, self.width))

    def log_density(self, points: np.ndarray) -> np.ndarray:
        # Further out, the distribution function rounds to 1.
        return np.where(np.abs(points) < 8, stats.norm.logpdf(points), -np.inf).sum(axis=1)

    def _just_inside(self, values: np.ndarray) -> np.ndarray:
        return values.clip(
            np.nextafter(self.lower + _TINY, np.inf), np.nextafter(self.upper, -np.inf)
        )


class _Piled(_Scored, _Univariate):
    def values(self, points: np.ndarray) -> np.ndarray:
        return self._just_inside(self.quantile(special.ndtr(super().values(points))))

    def points(self, values: np.ndarray) -> np.ndarray:
        return super().points(special.ndtri(self.distribution.cdf(values)))


class _PiledSimplex(_Scored):
    """A sparse Dirichlet law, by each entry's share of what those before it leave."""

    lower, upper = 0.0, 1.0

    def __init__(self, alpha: np.ndarray) -> None:
        self.distribution = stats.dirichlet(alpha)
        self.own, self.rest = alpha[:-1], np.cumsum(alpha[:0:-1])[::-1]
        self.shape, self.width = alpha.shape, len(alpha) - 1

    def points(self, values: np.ndarray) -> np.ndarray:
        own, rest = values[:, :-1], np.cumsum(values[:, :0:-1], axis=1)[:, ::-1]
        below = special.ndtri(special.betainc(self.own, self.rest, own / (own + rest)))
        above = special.ndtri(special.betainc(self.rest, self.own, rest / (own + rest)))
        return np.where(own < rest, below, -above)

    def values(self, points: np.ndarray) -> np.ndarray:
        shares = special.betaincinv(self.own, self.rest, special.ndtr(points))
        left = special.betaincinv(self.rest, self.own, special.ndtr(-points)).cumprod(axis=1)
        return self._just_inside(np.insert(shares, self.width, 1, 1) * np.insert(left, 0, 1, 1))


class _Lattice(_Univariate):
    """A distribution on the integers, perhaps shifted."""

    discrete = True

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        # By inversion, since SciPy's own draws truncate a fractional shift.
        return _dither(self.points(self.quantile(rng.random((size, *self.shape)))), rng)

    def points(self, values: np.ndarray) -> np.ndarray:
        return super().points(values - self.median % 1)

    def values(self, points: np.ndarray) -> np.ndarray:
        shift = self.median % 1
        whole = np.rint(super().values(points)).astype(np.int64)
        return whole + shift if shift.any() else whole

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return self.distribution.logpmf(self.values(points)).reshape(points.shape).sum(axis=1)

    def limits(self) -> tuple[Any, Any]:
        return np.ravel(np.floor(self.lower) - 0.5), np.ravel(np.floor(self.upper) + 0.5)


class _Table(Block):
    """``rv_discrete(values=...)``: the coordinate is the position in the table."""

    shape, width, discrete = (), 1, True

    def __init__(self, distribution: Any) -> None:
        self.distribution, table = distribution, getattr(distribution, "dist", distribution)
        self.lower, self.upper = distribution.support()
        self.levels = table.xk + (self.lower - table.xk[0])
        self.probabilities = table.pk / table.pk.sum()

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return _dither(rng.choice(len(self.levels), (size, 1), p=self.probabilities), rng)

    def values(self, points: np.ndarray) -> np.ndarray:
        return self.levels.take(np.rint(points[:, 0]).astype(int), mode="clip")

    def points(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isin(values, self.levels), self.levels.searchsorted(values), -1)[:, None]

    def log_density(self, points: np.ndarray) -> np.ndarray:
        position = np.rint(points[:, 0]).astype(int)
        return np.log(np.pad(self.probabilities, 1).take(position + 1, mode="clip"))


class _Multivariate(Block):
    """A distribution with a density over all its entries, such as the multivariate normal."""

    def __init__(self, distribution: Any) -> None:
        self.distribution = distribution
        example = distribution.rvs(size=2, random_state=np.random.default_rng(0))
        self.shape, self.discrete = example.shape[1:], example.dtype.kind == "i"
        self.width = self.points(example).shape[1]

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        values = np.reshape(self.distribution.rvs(size=size, random_state=rng), (size, *self.shape))
        return _dither(self.points(values), rng) if self.discrete else self.points(values)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return np.reshape(self.distribution.logpdf(self.values(points)), len(points))


class _Simplex(_Multivariate):
    """Entries with a fixed sum: Dirichlet, multinomial or multivariate hypergeometric."""

    lower = 0.0

    def __init__(self, distribution: Any) -> None:
        super().__init__(distribution)
        self.upper = round(distribution.mean().sum())

    def points(self, values: np.ndarray) -> np.ndarray:
        return values[:, :-1]

    def values(self, points: np.ndarray) -> np.ndarray:
        free = np.rint(points).astype(np.int64) if self.discrete else points
        return np.column_stack([free, self.upper - free.sum(axis=1)])

    def log_density(self, points: np.ndarray) -> np.ndarray:
        values = self.values(points)
        inside = (values >= 0 if self.discrete else values > 0).all(axis=1)
        result = np.full(len(points), -np.inf)
        if inside.any():
            law, values = self.distribution, values[inside]
            result[inside] = law.logpmf(values) if self.discrete else law.logpdf(values.T)
        return result


class _Covariance(_Multivariate):
    """Positive definite matrices: Wishart or inverse Wishart."""

    def __init__(self, distribution: Any) -> None:
        self.distribution, self.shape = distribution, (distribution.dim, distribution.dim)
        self.width = distribution.dim * (distribution.dim + 1) // 2

    def points(self, values: np.ndarray) -> np.ndarray:
        return values[:, *np.tril_indices(self.shape[0])]

    def values(self, points: np.ndarray) -> np.ndarray:
        rows, columns = np.tril_indices(self.shape[0])
        matrices = np.empty((len(points), *self.shape))
        matrices[:, rows, columns] = matrices[:, columns, rows] = points
        return matrices

    def contains(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.eigvalsh(self.values(points))[:, 0] > 0

    def log_density(self, points: np.ndarray) -> np.ndarray:
        inside = self.contains(points)
        result = np.full(len(points), -np.inf)
        if inside.any():
            result[inside] = self.distribution.logpdf(self.values(points[inside]).T)
        return result


class _Kernel(Block):
    """SciPy's ``gaussian_kde``: a number if it has one dimension, and otherwise a vector."""

    def __init__(self, distribution: stats.gaussian_kde) -> None:
        self.distribution, self.width = distribution, distribution.d
        self.shape = (self.width,) if self.width > 1 else ()
        # Its own logpdf is too slow for the many points of a fit. This is one matrix product.
        self.centre = distribution.dataset.mean(axis=1)
        self.whiten = np.linalg.inv(np.linalg.cholesky(distribution.covariance)).T
        self.means = (distribution.dataset.T - self.centre) @ self.whiten
        volume = np.linalg.slogdet(self.whiten / np.sqrt(2 * np.pi))[1]
        self.heights = np.log(distribution.weights) + volume - (self.means**2).sum(axis=1) / 2

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return self.distribution.resample(size, rng).T

    def log_density(self, points: np.ndarray) -> np.ndarray:
        white, step = (points - self.centre) @ self.whiten, _BLOCK // len(self.means) + 1
        result = -(white**2).sum(axis=1) / 2
        for start in range(0, len(points), step):
            terms = white[start : start + step] @ self.means.T + self.heights
            terms -= (peaks := terms.max(axis=1))[:, None]
            result[start : start + step] += peaks + np.log(np.exp(terms.clip(-50)).sum(axis=1))
        return result

    def log_density_of(self, values: np.ndarray) -> np.ndarray:
        return self.log_density(self.points(values))

    def contains(self, points: np.ndarray) -> np.ndarray:
        return np.isfinite(points).all(axis=1)


class Box(Block):
    """Bounds alone, for a parameter whose law is part of a joint one."""

    def __init__(self, lower: np.ndarray, upper: np.ndarray, discrete: bool) -> None:
        self.lower, self.upper, self.discrete = lower, upper, discrete
        self.shape, self.width = np.shape(lower), np.size(lower)

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        raise NotImplementedError("Bounds alone have no law to draw from.")

    def points(self, values: np.ndarray) -> np.ndarray:
        if self.discrete and (values % 1).any():
            raise ValueError("A discrete parameter of these draws has values that are not whole.")
        return super().points(values)

    def values(self, points: np.ndarray) -> np.ndarray:
        return super().values(np.rint(points).astype(np.int64) if self.discrete else points)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        lower, upper = self.limits()
        return np.where(((points > lower) & (points < upper)).all(axis=1), 0.0, -np.inf)

    def log_density_of(self, values: np.ndarray) -> np.ndarray:
        return self.log_density(self.points(values))

    def limits(self) -> tuple[Any, Any]:
        return np.ravel(self.lower) - self.discrete / 2, np.ravel(self.upper) + self.discrete / 2


def _continuous(distribution: Any) -> Block:
    block = _Continuous(distribution)
    low, high = block.quantile(_PILED), block.quantile(1 - _PILED)
    piled = np.any(low <= block.lower + _TINY) or np.any(high >= block.upper)
    return _Piled(distribution) if piled else block


def _dither(whole: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return whole + rng.uniform(-0.5, 0.5, whole.shape)


_MULTIVARIATE: dict[str, type[_Multivariate]] = {
    "multivariate_normal": _Multivariate,
    "multivariate_t": _Multivariate,
    "matrix_normal": _Multivariate,
    "dirichlet": _Simplex,
    "multinomial": _Simplex,
    "multivariate_hypergeom": _Simplex,
    "wishart": _Covariance,
    "invwishart": _Covariance,
}


@np.errstate(all="ignore")
def as_block(distribution: Any) -> Block:
    """Wrap a SciPy distribution. The error's text continues "The prior of x ..."."""
    family = getattr(distribution, "dist", distribution)
    if hasattr(family, "xk"):
        return _Table(distribution)
    if isinstance(distribution, stats.gaussian_kde):
        return _Kernel(distribution)
    if isinstance(distribution, stats.rv_histogram):
        return _Continuous(distribution.freeze())
    if isinstance(distribution, stats.rv_continuous | stats.rv_discrete | type):
        raise ValueError("is a family of distributions. Give its arguments: stats.norm(0, 1)")
    if isinstance(family, type(stats.poisson_binom)):
        # Once it is copied or pickled, SciPy takes it for a vector of Bernoulli variables.
        law = stats.poisson_binom(*distribution.args, **distribution.kwds)
        levels = np.arange(int(law.support()[0]), int(law.support()[1]) + 1)
        return _Table(stats.rv_discrete(values=(levels, law.pmf(levels))))
    if isinstance(family, stats.rv_discrete):
        return _Lattice(distribution)
    if isinstance(family, type(stats.vonmises)):  # One turn, about its centre.
        return _Turn(stats.vonmises_line(*distribution.args, **distribution.kwds))
    if isinstance(family, type(stats.wrapcauchy)):
        return _Turn(distribution)
    if isinstance(family, stats.rv_continuous):
        return _continuous(distribution)
    if hasattr(distribution, "icdf"):
        # New-style distributions all have both pdf and pmf, but an atom's density is infinite.
        has_atoms = np.isposinf(distribution.pdf(distribution.median())).any()
        whole = np.all(distribution.sample(8, rng=np.random.default_rng(0)) % 1 == 0)
        return _Lattice(distribution) if has_atoms and whole else _continuous(distribution)
    if type(distribution).__name__ == "dirichlet_frozen":
        # The last entry is one less the others, which rounds at 1e-16.
        alpha = np.asarray(distribution.alpha, float)
        if special.betainc(alpha, alpha.sum() - alpha, np.finfo(float).eps).max() > _PILED:
            return _PiledSimplex(alpha)
    for name, block in _MULTIVARIATE.items():
        if type(distribution).__name__ == f"{name}_frozen":
            return block(distribution)
    raise ValueError(
        f"is a {type(distribution).__name__}. Use a number, to fix the parameter, or a SciPy "
        "distribution: any univariate one, such as stats.uniform(lower, upper - lower), or "
        f"one of {', '.join(_MULTIVARIATE)}, gaussian_kde; or an earlier fit's posterior_"
    )
