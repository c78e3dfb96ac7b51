"""The sizes past which a fit is refused, since it would take hours or fill the memory."""

from skabc.methods.neural.structure import MAX_VECTOR
from skabc.problem import Problem

# Simulated numbers in all, columns that each need networks, and covariates.
_MAX_NUMBERS, _MAX_COLUMNS, _MAX_COVARIATES = 250_000_000, 50, 200


def least_budget(dim: int) -> int:
    """The fewest simulations from which anything can be learned and checked."""
    return max(40 * (dim + 1), 200)


def check_limits(problem: Problem, structure: str, budget: int) -> None:
    """Raise if the data, or so many simulations of them, are too large."""
    data = problem.compared
    if structure == "vector" or len(data) == 1:
        if data.size > MAX_VECTOR:
            raise ValueError(
                f"One observation of {data.size:,} numbers passes the limit of {MAX_VECTOR}. Pass "
                "a shorter summary=, or give the data as rows, with structure='auto'."
            )
    elif data[0].size > _MAX_COLUMNS:
        raise ValueError(
            f"The data have {data[0].size:,} columns, and the limit is {_MAX_COLUMNS}. Pass a "
            "summary=, or stack columns of one kind as rows, with groups=."
        )
    elif problem.covariates is not None and problem.covariates[0].size > _MAX_COVARIATES:
        raise ValueError(
            f"X has {problem.covariates[0].size:,} columns, and the limit is {_MAX_COVARIATES}. "
            "For indicators of many groups, pass groups= instead."
        )
    if budget * data.size > _MAX_NUMBERS:
        raise ValueError(
            f"{budget:,} simulations of {data.size:,} numbers pass the limit of {_MAX_NUMBERS:,} "
            "numbers. Lower n_simulations, or use CalibratedABC."
        )
