"""A network's whole law for each cell. This imports JAX, so it is imported on first use."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from skabc.methods.neural import network
from skabc.methods.neural.outcomes import Form


@functools.partial(jax.jit, static_argnames="form")
def stacked(weights: Any, fixed: Any, inputs: Any, context: Any, cells: Any, form: Form) -> Any:
    """``(rows, cells)``: the log density, and then the fields of `network.Law` in their order."""
    density = network.log_density(weights, fixed, inputs, context, cells, form)
    return jnp.vstack([density, *network.law_of(weights, fixed, inputs, context)])
