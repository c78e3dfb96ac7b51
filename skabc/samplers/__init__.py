"""Samplers: a prior and a source of simulations in, weighted draws out. They know no data."""

from skabc.samplers.base import Particles

__all__ = ["Particles"]
