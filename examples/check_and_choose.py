"""Take the Nile's yearly flow, 1871 to 1970, from a prior check to a fit, a check and a choice.

Prints each report, and saves its plot in the working directory. The data ship with statsmodels.
"""

import numpy as np
from scipy import stats
from statsmodels.datasets import nile

import skabc
from skabc import diagnostics
from skabc.models import ARMA, Normal


@skabc.vectorized
def one_shift(mu, sigma, when, step, size, rng):
    """Independent years, whose mean changes once."""
    return rng.normal(mu + step * (np.arange(size[1]) >= when), sigma, size)


@skabc.vectorized
def features(y):
    """The means of five periods, and the spread and memory of what they leave.

    The same summaries serve every model, so they must show what tells the models apart.
    """
    periods = y.reshape(len(y), 5, -1)
    means = periods.mean(axis=2)
    rest = (periods - means[..., None]).reshape(y.shape)
    memory = np.vecdot(rest[:, 1:], rest[:, :-1]) / np.vecdot(rest, rest)
    return np.column_stack([means, np.log(rest.std(axis=1)), memory])


def show(title, report, name=None):
    print(f"\n{title}\n{report}")
    if name:
        report.plot().figure.savefig(name, dpi=120)
        print(f"Saved {name}")


flow = nile.load_pandas().data["volume"]
level = {"mu": stats.norm(1000, 300), "sigma": stats.uniform(0, 400)}
models = {
    "independent": (Normal(), level),
    "AR(1)": (ARMA(1, 0), level | {"phi1": stats.uniform(0, 1)}),
    "one shift": (one_shift, level | {"when": stats.uniform(0, 100), "step": stats.norm(0, 300)}),
}
settings = {"summary": features, "adjust": "linear", "n_simulations": 200_000, "random_state": 0}

shift = skabc.SummaryABC(*models["one shift"], **settings)
prior = diagnostics.check_prior(shift, flow, random_state=0)
show("Does the prior cover the data?", prior, "nile_prior.png")

show("The fit of one shift", shift.fit(flow).summary())
show("Did the data move the prior?", diagnostics.check_convergence(shift), "nile_history.png")
show("Does one shift fit?", diagnostics.check_fit(shift, random_state=0), "nile_fit.png")

independent = skabc.SummaryABC(*models["independent"], **settings).fit(flow)
show("Do independent years fit?", diagnostics.check_fit(independent, random_state=0))

# Fewer draws buy a lower tolerance. The plot shows which way a still lower one would lean.
choice = diagnostics.compare_models(models, flow, summary=features, n_particles=400, random_state=0)
show("Which model?", choice, "nile_choice.png")
