"""Built-in models: vectorised simulators with default priors."""

from skabc.models.arma import ARMA, MovingAverage
from skabc.models.base import Model
from skabc.models.g_and_k import GAndK
from skabc.models.garch import GARCH
from skabc.models.multivariate_g_and_k import MultivariateGAndK
from skabc.models.normal import Normal
from skabc.models.normal_mixture import NormalMixture
from skabc.models.queue import MG1Queue
from skabc.models.stable import Stable
from skabc.models.state_space import StateSpace
from skabc.models.stochastic_volatility import StochasticVolatility

__all__ = [
    "ARMA",
    "GARCH",
    "GAndK",
    "MG1Queue",
    "Model",
    "MovingAverage",
    "MultivariateGAndK",
    "Normal",
    "NormalMixture",
    "Stable",
    "StateSpace",
    "StochasticVolatility",
]
