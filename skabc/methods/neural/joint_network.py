"""One network for all the numbers of one observation, each given the parameters and the earlier.

A regression has taken out what it can. Two hidden layers of the parameters give each number a
further location and scale. The standardised residuals of the earlier numbers then enter two small
layers, which all the numbers share and which give a `Law`. With zero outputs this is about the
regression with normal errors. Like `network`, this module imports JAX.

References
----------
Uria, Murray and Larochelle (2013), "RNADE", Advances in Neural Information Processing Systems 26.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from skabc.methods.neural import network
from skabc.methods.neural.network import Law, Weights, activate, layer
from skabc.methods.neural.outcomes import Form

# Hidden units of the parameters, and of each number.
_TRUNK, _HEAD = 48, 24
# What the parameters give each number: a location, a log scale, a slope on the residual before.
_OWN = 3
# Residuals enter the later numbers' laws as at most this many sds.
_REACH = 6.0


def initial_weights(d: int, k: int, form: Form, rng: np.random.Generator) -> Weights:
    """For ``d`` inputs, of which one is a constant, and ``k`` numbers."""
    n_outputs = 3 + network.N_SHAPES + form.n_atoms
    return {
        "first": layer(_TRUNK, d, 1.5, rng),
        "second": layer(_TRUNK, _TRUNK + d, 1.5, rng),
        "own": layer(_OWN * k, _TRUNK + d, 0.0, rng),
        "on_parameters": layer(_HEAD, _TRUNK + d, 0.3, rng),
        "on_earlier": layer(_HEAD, k, 0.7, rng),
        "gates": layer(_HEAD, _TRUNK + d, 1.0, rng),
        "on_gated": layer(_HEAD, k, 0.0, rng),
        "on_own": layer(_HEAD, _OWN + 2, 0.7, rng),
        "places": layer(_HEAD, k, 0.3 * k**0.5, rng),
        "third": layer(_HEAD, _HEAD + 1, 1.0, rng),
        "last": layer(n_outputs, _HEAD + 1 + _OWN, 0.0, rng),
        "offsets": layer(n_outputs, k, 0.0, rng),
    }


def _laws(weights: Weights, fixed: Weights, batch: Any) -> tuple[Law, Weights, Any]:
    """The laws of ``k × n`` cells, their bounds and themselves, from `Joint.table` transposed."""
    k, n = len(fixed["scale"]), batch.shape[1]
    inputs, fitted, errors, cells = jnp.split(
        batch, np.array([-5 * k, -4 * k, -3 * k]) + len(batch)
    )
    hidden = jnp.concatenate([inputs, activate(weights["first"] @ inputs)])
    hidden = jnp.concatenate([inputs, activate(weights["second"] @ hidden)])
    own = (weights["own"] @ hidden).reshape(_OWN, k, n)
    location, log_scale = own[0], own[1].clip(-network.MAX_LOG_SCALE, network.MAX_LOG_SCALE)
    residuals = (errors - location * (errors != 0)) * jnp.exp(-log_scale)
    residuals = _REACH * jnp.tanh(residuals / _REACH)
    before = jnp.pad(residuals[:-1], [(1, 0), (0, 0)])
    earlier = (weights["on_earlier"][:, None] * np.tri(k, k, -1, np.float32)).reshape(-1, k)
    own = jnp.stack([location, log_scale, own[2], before, fitted.clip(-_REACH, _REACH)])
    own = own.reshape(-1, k * n)
    earlier = (earlier @ residuals).reshape(_HEAD, k, n)
    # Slopes on the earlier residuals that move with the parameters, as correlations do.
    gated = (earlier * (weights["gates"] @ hidden)[:, None] * weights["on_gated"][..., None]).sum(0)
    hidden = (weights["on_parameters"] @ hidden)[:, None] + weights["places"][..., None]
    hidden = (hidden + earlier).reshape(_HEAD, -1)
    third, last = weights["third"], weights["last"]
    hidden = activate(third[:, 1:] @ activate(hidden + weights["on_own"] @ own) + third[:, :1])
    outputs = last[:, 1 + _OWN :] @ hidden + last[:, 1 : 1 + _OWN] @ own[:_OWN]
    outputs += (weights["offsets"] + last[:, :1]).repeat(n, axis=1)
    scale, log_odds, bounds = (fixed[x].repeat(n, axis=-1) for x in ("scale", "log_odds", "bounds"))
    shift = own[0] + jnp.exp(own[1]) * (outputs[0] + own[2] * own[3] + gated.ravel())
    location = fitted.ravel() + scale * shift
    law = network.as_law(location, scale, own[1] + outputs[1], outputs[2], outputs[3:], log_odds)
    return law, {"bounds": bounds}, cells.reshape(3, -1)


def _log_densities(law: Law, bounds: Weights, cells: Any, form: Form) -> Any:
    densities = network.law_density(law, bounds, cells, form._replace(lattice=False))
    if not form.lattice:
        return densities
    return jnp.where(cells[1] > cells[0], network.law_density(law, bounds, cells, form), densities)


def objective(weights: Weights, fixed: Weights, batch: Any, form: Form) -> Any:
    """``(k, n)``: the log densities, and zero for a number that the data lack."""
    densities = _log_densities(*_laws(weights, fixed, batch), form).reshape(-1, batch.shape[1])
    return jnp.where(fixed["known"][:, None], densities, 0)


log_densities = jax.jit(objective, static_argnames="form")


@functools.partial(jax.jit, static_argnames="form")
def ranks(weights: Weights, fixed: Weights, batch: Any, form: Form) -> Any:
    """``(2k, n)``: the distribution function at each cell's lower end, and then at the upper."""
    return jnp.stack(network.law_ranks(*_laws(weights, fixed, batch), form)).reshape(
        -1, batch.shape[1]
    )
