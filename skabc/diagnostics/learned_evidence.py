"""Probabilities of models from the evidence of their learned likelihoods."""

from typing import Any

import numpy as np

from skabc.diagnostics.candidates import blame
from skabc.diagnostics.probabilities import from_evidence
from skabc.estimators.neural import NeuralLikelihood
from skabc.problem import Problem
from skabc.utils.table import Table
from skabc.utils.threads import caught_warnings

# A model below this probability has lost, even if its networks cannot weigh all the data.
_LOST = 1e-3
# The error that stands in for such a model's in the errors of the probabilities.
_UNKNOWN = 5.0


def compare_evidence(
    problems: dict[str, Problem], data: dict[str, Any], odds: np.ndarray, **settings: Any
) -> tuple[Table, list[str]]:
    """Fit each model to all the rows, and return the table and what the user must be told."""
    fits = {}
    for name, problem in problems.items():
        estimator = NeuralLikelihood(problem.simulator, problem.prior, outliers="keep", **settings)
        with blame(name), caught_warnings():
            fits[name] = estimator.fit(**data)
    values, errors = np.transpose([(f.log_evidence_, f.log_evidence_error_) for f in fits.values()])
    p, mcse = from_evidence(values + np.log(odds), errors.clip(max=_UNKNOWN) ** 2)
    columns = {"probability": p, "mcse": mcse, "log evidence": values, "error": errors}
    messages = [
        f"{name}: {text}"
        for (name, fit), chance in zip(fits.items(), p, strict=True)
        for text in fit.check_.faults + (fit.check_.limits if chance > _LOST else [])
    ]
    spent = ", ".join(f"{fit.n_simulations_:,} of {name}" for name, fit in fits.items())
    table = Table(columns, index=list(problems)).with_notes(
        f"From learned likelihoods. Simulations: {spent}.",
        *(f"Warning: {text}" for text in messages),
    )
    return table, messages
