"""What a referee asks of a fit by moments, labelled by moment and by parameter."""

from typing import Any

import numpy as np
import pandas as pd

from skabc.methods.minimum_distance.results import value_slopes
from skabc.methods.moments.inference import MomentFit
from skabc.problem import Prior
from skabc.utils.table import Table


def by_moment(
    fit: MomentFit, names: list[str], observed: np.ndarray, prior: Prior, messages: list[str]
) -> dict[str, Any]:
    """The fitted attributes that name the moments. A misfit joins the ``messages``."""
    gap, slopes = observed - fit.fitted, value_slopes(fit.minimum, prior)
    t = np.divide(gap, fit.errors, out=np.full(len(gap), np.nan), where=fit.errors > 0)
    table = Table({"data": observed, "fitted": fit.fitted, "std err": fit.errors, "t": t}, names)
    if fit.minimum.misfit:
        test, worst = fit.j_test, int(np.nan_to_num(np.abs(t)).argmax())
        alone = f", and {names[worst]} has t = {t[worst]:.1f}" if abs(t[worst]) > 2 else ""
        messages.append(
            f"The fitted model does not match the moments: J = {test.statistic:,.1f} on {test.df} "
            f"df, p = {test.pvalue:.1g}{alone}. See moments_. "
            "Check that the prior covers the data, and that the model has their dependence; or "
            "else take the errors from the data, with cov_type or groups. If the fit spent its "
            "whole budget, raise n_simulations or pass start=."
        )
    return {
        "j_test_": fit.j_test,
        "moments_": table.with_notes("t: data minus fitted, over the data's standard error."),
        "moments_cov_": pd.DataFrame(fit.covariance, names, names),
        "weights_": pd.DataFrame(fit.weights, names, names),
        "jacobian_": pd.DataFrame(fit.jacobian @ np.linalg.pinv(slopes.T, 0), names, prior.names),
        "sensitivity_": pd.DataFrame(slopes.T @ fit.sensitivity, prior.names, names),
    }
