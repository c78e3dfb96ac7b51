"""Built-in models: vectorised simulators with default priors."""

from skabc.models.base import Model
from skabc.models.g_and_k import GAndK
from skabc.models.normal import Normal
from skabc.models.normal_mixture import NormalMixture

__all__ = ["GAndK", "Model", "Normal", "NormalMixture"]
