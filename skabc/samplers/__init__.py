"""Samplers: a prior and a callable in, weighted draws out. They know nothing of data."""

from skabc.samplers.base import Particles, Sampler
from skabc.samplers.mcmc import mcmc
from skabc.samplers.rejection import rejection
from skabc.samplers.smc import smc

__all__ = ["SAMPLERS", "Particles", "Sampler"]

SAMPLERS: dict[str, Sampler] = {"smc": smc, "rejection": rejection, "mcmc": mcmc}
