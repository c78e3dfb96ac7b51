"""A mixture density network for one number, given the parameters and a context.

A linear fit gives a first location and scale. Terms bilinear in the parameters and the context,
which are a regression's indices, and two hidden layers then move those, and give the law of the
standardised residual z: a mixture of normals for asinh(a z) / a, and a probability for each atom.
In a series, one more index is the logarithm of a blend of past mean squares, whose shares the
parameters set. With zero weights this is about the linear-normal model.

This module and `training` import JAX, so they are themselves imported on first use. Arrays have
the cells on their last axis, along which the CPU's vector instructions run.

References
----------
Bishop (1994), "Mixture density networks", Aston University, NCRG/94/004.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from skabc.methods.neural.outcomes import Form

# Hidden units, normal components, and bilinear indices: a location, a log scale and others.
_WIDTH, _COMPONENTS, _INDICES = 32, 5, 4
# Outputs that shape the mixture.
N_SHAPES = 3 * _COMPONENTS
# Hidden units of the parameters alone, through which an index's coefficients can bend.
_BENDS = 8
# The blend's logits are scaled up, since they must travel further than other weights.
_BLEND_GAIN = 4.0
# The share of a Cauchy component, which bounds the pull of a cell that the network cannot explain.
_STRAY = 1e-6
# A log scale stays within this of the linear fit's, or single precision overflows.
MAX_LOG_SCALE = 14.0
# No component is narrower than this, or it could close on a repeated value.
_NARROWEST = 0.01
# Below this width, in sds, an interval's probability is its width times the density.
_THIN = 0.2

Weights = dict[str, Any]


class Law(NamedTuple):
    """The distribution of each cell: arrays ``(cells,)``, or ``(components, cells)``."""

    location: Any
    log_scale: Any
    tail: Any
    log_shares: Any  # of the components, given that the cell is no atom
    means: Any
    sds: Any
    log_kinds: Any  # (1 + atoms, cells): of no atom, and of each


def layer(n_out: int, n_in: int, size: float, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(0, size / np.sqrt(n_in), (n_out, n_in)).astype(np.float32)


def initial_weights(n_inputs: int, n_context: int, form: Form, rng: np.random.Generator) -> Weights:
    """Random hidden layers, and outputs that start at zero. The inputs include a constant."""
    n_outputs = N_SHAPES + _INDICES + 3 + form.n_atoms
    n_terms, n_indices = n_inputs + _BENDS, _INDICES + bool(form.n_sizes)
    weights = {
        "bends": layer(_BENDS, n_inputs, 1.0, rng),
        "bilinear": layer(_INDICES * n_terms, n_context, 0.03, rng),
        "first": layer(_WIDTH, n_terms + n_context + n_indices, 0.6, rng),
        "second": layer(_WIDTH, _WIDTH + 1, 1.0, rng),
        "last": layer(n_outputs, _WIDTH + 1 + n_indices, 0.0, rng),
    }
    if form.n_sizes:
        weights["blend"] = layer(1 + form.n_sizes, n_terms, 0.0, rng)
    return weights


def law_of(weights: Weights, fixed: Weights, inputs: Any, context: Any) -> Law:
    """``inputs`` is ``(d, cells)``, or ``(d, 1)`` if the cells share their parameters."""
    linear = fixed["on_inputs"] @ inputs + fixed["on_context"] @ context
    inputs = jnp.concatenate([inputs, activate(weights["bends"] @ inputs)])
    d, (f, n) = len(inputs), context.shape
    bilinear = weights["bilinear"].reshape(_INDICES, d, f)
    if inputs.shape[1] == 1:
        indices = jnp.einsum("jdf,d->jf", bilinear, inputs[:, 0]) @ context
    else:
        indices = ((weights["bilinear"] @ context).reshape(_INDICES, d, n) * inputs).sum(axis=1)
    if "blend" in weights:
        sizes = jnp.exp(fixed["sizes"][:, None] * context[: len(weights["blend"])])
        blend = jax.nn.softmax(_BLEND_GAIN * weights["blend"] @ inputs, axis=0)
        indices = jnp.concatenate(
            [indices, jnp.log((blend * sizes).sum(axis=0, keepdims=True) + 1e-9)]
        )
    first, second, last = weights["first"], weights["second"], weights["last"]
    hidden = first[:, :d] @ inputs + first[:, d : d + f] @ context + first[:, d + f :] @ indices
    hidden = activate(second[:, 1:] @ activate(hidden) + second[:, :1])
    outputs = last[:, 1 : 1 + _WIDTH] @ hidden + last[:, 1 + _WIDTH :] @ indices + last[:, :1]
    shift, stretch, tail, gates, shapes = jnp.split(outputs, [1, 2, 3, 3 + _INDICES])
    shift = shift[0] + indices[0] + (gates * indices[:_INDICES]).sum(axis=0)
    scale, log_odds = fixed["scale"], fixed["log_odds"][:, None]
    return as_law(linear + scale * shift, scale, stretch[0] + indices[1], tail[0], shapes, log_odds)


def as_law(location: Any, scale: Any, stretch: Any, tail: Any, shapes: Any, log_odds: Any) -> Law:
    """From a network's outputs, of which ``shapes`` are the mixture's and then the atoms'."""
    shares, means, sds, atoms = jnp.split(shapes, np.arange(1, 4) * _COMPONENTS)
    kinds = jnp.concatenate([jnp.zeros((1, len(location))), atoms + log_odds])
    return Law(
        location,
        jnp.log(scale) + jnp.clip(stretch, -MAX_LOG_SCALE, MAX_LOG_SCALE),
        0.02 + jax.nn.softplus(2 * tail - 2),
        shares - _log_total(shares),
        # Components that start apart can come to differ.
        means + np.linspace(-0.7, 0.7, _COMPONENTS, dtype=np.float32)[:, None],
        _NARROWEST + 0.85 * jnp.exp(jnp.minimum(sds, 5.0)),
        kinds - _log_total(kinds),
    )


def _log_total(terms: Any) -> Any:
    top = jax.lax.stop_gradient(terms.max(axis=0))
    return top + jnp.log(jnp.exp(terms - top).sum(axis=0))


def activate(x: Any) -> Any:
    """A smooth ramp, which is cheaper than one made of exponentials."""
    return 0.5 * (x + jnp.sqrt(x * x + 2)) - 0.7


def _standardise(law: Law, values: Any) -> tuple[Any, Any, Any]:
    """The residual, its distance from each component in sds, and the log slope of its warp."""
    z = jnp.clip((values - law.location) * jnp.exp(-law.log_scale), -1e12, 1e12)
    root = jnp.sqrt(1 + (law.tail * z) ** 2)
    warped = jnp.sign(z) * jnp.log(jnp.abs(law.tail * z) + root) / law.tail
    return z, (warped - law.means) / law.sds, -jnp.log(root)


def _below(distances: Any) -> Any:
    return 0.5 * jax.lax.erfc(-distances * np.float32(0.5**0.5))


def _log_normal(distances: Any) -> Any:
    return -0.5 * distances**2 - np.float32(0.5 * np.log(2 * np.pi))


def _between(low: Any, high: Any) -> Any:
    """Normal probabilities, from the tail in which they keep their precision."""
    side = jnp.where(low + high > 0, -1.0, 1.0)
    return jnp.abs(_below(side * high) - _below(side * low))


def _inside(law: Law, fixed: Weights, form: Form) -> tuple[Any, Any]:
    """The mixture's mass below the column's bounds, and between them."""
    if not form.bounded:
        return 0.0, 1.0
    low, high = (_standardise(law, bound)[1] for bound in fixed["bounds"])
    shares = jnp.exp(law.log_shares)
    return (shares * _below(low)).sum(axis=0), (shares * _between(low, high)).sum(axis=0) + _STRAY


def log_density(
    weights: Weights, fixed: Weights, inputs: Any, context: Any, cells: Any, form: Form
) -> Any:
    """The log density, or probability, of ``cells`` as `Outcome.encode` gives them."""
    return law_density(law_of(weights, fixed, inputs, context), fixed, cells, form)


def objective(weights: Weights, fixed: Weights, batch: Any, form: Form) -> Any:
    """`log_density` of a batch that has the inputs, the context and the cells in one array."""
    d = len(fixed["on_inputs"])
    return log_density(weights, fixed, batch[:d], batch[d:-3], batch[-3:], form)


def law_density(law: Law, fixed: Weights, cells: Any, form: Form) -> Any:
    low, high, atom = cells
    z, distances, log_slope = _standardise(law, low)
    stray = np.float32(np.log(_STRAY / np.pi)) - jnp.log1p(z * z) - law.log_scale
    if form.lattice:
        upper = _standardise(law, high)[1]
        width = jnp.maximum(upper - distances, 1e-12)
        thin = _log_normal(distances + width / 2) + jnp.log(width)
        terms = jnp.where(width < _THIN, thin, jnp.log(_between(distances, upper) + 1e-15))
        stray = jnp.minimum(stray + jnp.log(jnp.maximum(high - low, 1e-12)), np.log(_STRAY))
    else:
        terms = _log_normal(distances) - jnp.log(law.sds) + (log_slope - law.log_scale)
    spread = _log_total(law.log_shares + terms) - jnp.log(_inside(law, fixed, form)[1])
    spread = jnp.logaddexp(spread, stray)
    if not form.n_atoms:
        return spread
    chosen = jnp.where(atom == jnp.arange(1 + form.n_atoms)[:, None], law.log_kinds, 0).sum(axis=0)
    return jnp.where(atom > 0, chosen, chosen + spread)


@functools.partial(jax.jit, static_argnames="form")
def on_grid(
    weights: Weights, fixed: Weights, inputs: Any, context: Any, cells: Any, form: Form
) -> Any:
    """Log densities ``(points, cells)`` of the same cells at each of ``inputs (points, d)``."""
    if cells.shape[1] < len(inputs):
        n, tile = cells.shape[1], functools.partial(jnp.tile, reps=(1, len(inputs)))
        spread = jnp.repeat(inputs.T, n, axis=1)
        return log_density(weights, fixed, spread, tile(context), tile(cells), form).reshape(-1, n)
    return jax.lax.map(
        lambda point: log_density(weights, fixed, point[:, None], context, cells, form), inputs
    )


@functools.partial(jax.jit, static_argnames="form")
def with_gradient(
    weights: Weights, fixed: Weights, inputs: Any, context: Any, cells: Any, form: Form
) -> Any:
    """``(1 + d, cells)``: each cell's log density at its own inputs, and its gradient in them."""
    values, pull = jax.vjp(lambda t: log_density(weights, fixed, t, context, cells, form), inputs)
    return jnp.concatenate([values[None], *pull(jnp.ones_like(values))])


@functools.partial(jax.jit, static_argnames="form")
def with_ranks(
    weights: Weights, fixed: Weights, inputs: Any, context: Any, cells: Any, form: Form
) -> Any:
    """``(3, cells)``: each cell's log density, and its distribution function at its two ends.

    That is conditional on the cell being no atom.
    """
    law = law_of(weights, fixed, inputs, context)
    return jnp.stack([law_density(law, fixed, cells, form), *law_ranks(law, fixed, cells, form)])


def law_ranks(law: Law, fixed: Weights, cells: Any, form: Form) -> list[Any]:
    (below, mass), shares = _inside(law, fixed, form), jnp.exp(law.log_shares)
    return [
        ((shares * _below(_standardise(law, end)[1])).sum(axis=0) - below) / mass
        for end in cells[:2]
    ]
