"""Point estimates with a covariance: intervals, Wald tests and the delta method."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from skabc.utils.derived import derived_columns, derived_labels, unlabelled
from skabc.utils.table import Table
from skabc.utils.validation import check_level
from skabc.utils.weights import whitener

# The step of a derivative, in standard errors.
_STEP = 1e-3


class WaldTest(NamedTuple):
    """A χ² test of restrictions on the parameters."""

    statistic: float
    df: int
    pvalue: float


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """Estimates that are about normal, as `MDEstimator.derive` returns them.

    Attributes
    ----------
    params_, bse_ : pandas.Series
    cov_params_ : pandas.DataFrame
        NaN for an estimate that has no standard error.

    Examples
    --------
    >>> rho = Estimates(pd.Series({"rho": 0.5}), pd.DataFrame({"rho": {"rho": 0.01}}))
    >>> rho.derive(multiplier=lambda rho: 1 / (1 - rho)).bse_.round(3).to_dict()
    {'multiplier': 0.4}
    >>> round(rho.wald_test("rho = 0.2").statistic, 3)
    9.0
    """

    params_: pd.Series
    cov_params_: pd.DataFrame
    bounds: np.ndarray | None = None  # (len(params_), 2)
    fixed: Mapping[str, Any] = field(default_factory=dict)  # further values that functions may name
    labels: Mapping[str, str] = field(default_factory=dict)  # as for `Posterior`

    @property
    def names(self) -> list[str]:
        return list(self.params_.index)

    @property
    def bse_(self) -> pd.Series:
        return pd.Series(np.sqrt(np.diag(self.cov_params_).clip(0)), self.params_.index)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Normal confidence intervals, cut at any bounds: the columns are lower and upper."""
        margin = stats.norm.isf(check_level(alpha, "alpha") / 2) * self.bse_
        ends = pd.DataFrame({"lower": self.params_ - margin, "upper": self.params_ + margin})
        return ends if self.bounds is None else ends.clip(*self.bounds.T, axis=0)

    def summary(self, level: float = 0.95) -> Table:
        """A DataFrame of estimates, errors, tests against zero and intervals."""
        intervals = self.conf_int(1 - check_level(level))
        z = self.params_ / self.bse_
        columns = {"coef": self.params_, "std err": self.bse_, "z": z}
        table = Table({**columns, "P>|z|": 2 * stats.norm.sf(z.abs()), **intervals})
        return table.with_labels(self.labels)

    def derive(self, /, **functions: Callable[..., Any]) -> "Estimates":
        """Functions of the parameters, with errors by the delta method.

        Each gets the parameters that it names, as arrays whose first axis runs over several
        values, as for `Posterior.derive`. One that moves with an estimate that has no standard
        error has none itself.
        """
        centre, errors = self.params_.to_numpy(float), self.bse_.to_numpy()
        steps = np.diag(_STEP * np.where(errors > 0, errors, np.abs(centre) + _STEP))
        points = np.vstack([centre, centre + steps, centre - steps])
        if self.bounds is not None:
            points = points.clip(*self.bounds.T)
        names, values = derived_columns(functions, self.names, points, self.fixed)
        if bad := [name for name, x in zip(names, values.T, strict=True) if not np.isfinite(x[0])]:
            raise ValueError(f"{bad[0]!r} is not finite at the estimate. Check its function.")
        (ahead, behind), (higher, lower) = np.split(values[1:], 2), np.split(points[1:], 2)
        derived = self._mapped(names, values[0], (ahead - behind).T / np.diag(higher - lower))
        return replace(derived, labels=derived_labels(functions, names, self.labels))

    def _mapped(self, names: list[str], values: np.ndarray, slopes: np.ndarray) -> "Estimates":
        covariance = slopes @ self.cov_params_.fillna(0).to_numpy() @ slopes.T
        unknown = (slopes[:, self.bse_.isna().to_numpy()] != 0).any(axis=1)
        covariance[unknown] = covariance[:, unknown] = np.nan
        return Estimates(pd.Series(values, names), pd.DataFrame(covariance, names, names))

    def wald_test(self, restrictions: str | Mapping[str, float] | Callable[..., Any]) -> WaldTest:
        """Test that restrictions hold together.

        They are linear equations, as in ``"beta[0] = beta[1], 2 * rho = 1"``; a dict of values; or
        a function, as for `derive`, that is zero under the hypothesis.
        """
        gaps = self._gaps(restrictions)
        if not (gaps.bse_ > 0).all():
            lacking = ", ".join(self.bse_.index[self.bse_.isna()])
            raise ValueError(
                "Each restriction must involve a parameter, and only those with a standard error"
                + (f", which {lacking} lack(s). See status_." if lacking else ".")
            )
        covariance = gaps.cov_params_.to_numpy()
        correlation = covariance / np.outer(gaps.bse_, gaps.bse_)
        if np.linalg.matrix_rank(correlation, 1e-10, hermitian=True) < len(covariance):
            raise ValueError("One of the restrictions follows from the others. Drop it.")
        statistic = float(np.sum((gaps.params_.to_numpy() @ whitener(covariance)) ** 2))
        df = len(covariance)
        return WaldTest(statistic, df, float(stats.chi2.sf(statistic, df)))

    def _gaps(self, restrictions: Any) -> "Estimates":
        if callable(restrictions):
            return self.derive(restriction=restrictions)
        import patsy

        names = self.names
        if isinstance(restrictions, Mapping):
            restrictions = {unlabelled(name, self.labels): v for name, v in restrictions.items()}
        elif isinstance(restrictions, str):
            for name, label in self.labels.items():
                restrictions = restrictions.replace(label, name)
        try:
            linear = patsy.DesignInfo(names).linear_constraint(restrictions)
        except (patsy.PatsyError, ValueError) as error:
            raise ValueError(
                f"The restrictions must be linear equations in {', '.join(names)}, a dict of "
                f"their values, or a function: {error}"
            ) from None
        gaps = linear.coefs @ self.params_.to_numpy(float) - linear.constants[:, 0]
        return self._mapped(list(map(str, range(len(gaps)))), gaps, linear.coefs)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
