"""What a fit is about: the prior, the simulator, the data, and the steps on the data."""

from skabc.problem.prior import Prior
from skabc.problem.problem import Problem, as_prior

__all__ = ["Prior", "Problem", "as_prior"]
