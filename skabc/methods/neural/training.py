"""Maximum likelihood for a network, by Adam in the eigenbasis of each layer's gradients (SOAP).

The parameters' effect on one row is slight, and the features of a context are nearly collinear.
Plain Adam takes several times as many steps to resolve either.

References
----------
Vyas, Morwani, Zhao, Shapira, Brandfonbrener, Janson and Kakade (2024), arXiv:2409.11321.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax  # type: ignore[import-untyped]

from skabc.methods.neural import network
from skabc.methods.neural.network import Weights
from skabc.methods.neural.outcomes import Form

# Cells in a step, and steps between two updates of the eigenbases.
BATCH, _LEG = 512, 20
# The first rate, which falls to zero along a line.
_RATE = 0.006
# What a step keeps of the gradients' covariances.
_MEMORY = 0.98
# Weight decay, times the number of rows: like a prior, it matters where they are few.
_DECAY = 1500.0
# Held-out cells choose among this many stages of a run.
_N_CHECKS = 8
# A longer side of a layer keeps its own basis, since eigenvectors would cost more than the steps.
_MAX_SIDE = 100

_ADAM = optax.chain(optax.clip_by_global_norm(5.0), optax.scale_by_adam(0.9, 0.99, eps=1e-6))


class _State(NamedTuple):
    weights: Weights
    adam: Any  # in the bases
    covariances: dict[str, tuple[Any, Any]]  # of each layer's gradients, by row and by column
    bases: dict[str, tuple[Any, Any]]


def train(
    weights: Weights,
    fixed: Weights,
    form: Form,
    table: np.ndarray,
    n_steps: int,
    rng: np.random.Generator,
    held_out_score: Callable[[Weights], float] | None = None,
    objective: Callable[..., Any] = network.objective,
    batch: int = BATCH,
) -> Weights:
    """Maximise the mean ``objective`` of the rows of ``table``, which by default are cells.

    With ``held_out_score``, return the best weights on the way, which may be the first.
    """
    n_legs = -(-n_steps // _LEG)
    order = np.resize(rng.permutation(len(table)), (n_legs, _LEG, batch))
    rates = _RATE * np.linspace(1, 0, n_legs * _LEG, endpoint=False, dtype=np.float32)
    rates[:_LEG] *= np.linspace(0, 1, _LEG)
    eyes: Any = {
        name: tuple(np.eye(n if n <= _MAX_SIDE else 1, dtype=np.float32) for n in layer.shape)
        for name, layer in weights.items()
    }
    state = _State(weights, _start(weights), jax.tree.map(np.zeros_like, eyes), eyes)
    decay = np.float32(min(_DECAY / len(table), 3.0))
    best, best_score = weights, held_out_score(weights) if held_out_score else 0.0
    for leg, (rows, rate) in enumerate(zip(order, rates.reshape(-1, _LEG), strict=True), 1):
        state = _run_leg(
            state, fixed, table.take(rows, axis=0).mT.copy(), rate, decay, form, objective
        )
        due = (n_legs - leg) % -(-n_legs // _N_CHECKS) == 0
        if held_out_score and due and (score := held_out_score(state.weights)) > best_score:
            best, best_score = state.weights, score
    return jax.tree.map(np.asarray, best if held_out_score else state.weights)


_start = jax.jit(_ADAM.init)


def _between(left: Any, layer: Any, right: Any) -> Any:
    layer = left @ layer if len(left) > 1 else layer
    return layer @ right if len(right) > 1 else layer


def _rotate(layers: Weights, bases: dict[str, tuple[Any, Any]]) -> Weights:
    return {name: _between(left.T, layers[name], right) for name, (left, right) in bases.items()}


def _rotate_back(layers: Weights, bases: dict[str, tuple[Any, Any]]) -> Weights:
    return {name: _between(left, layers[name], right.T) for name, (left, right) in bases.items()}


def _square(gradient: Any) -> Any:
    return gradient @ gradient.T if len(gradient) <= _MAX_SIDE else jnp.ones((1, 1))


@functools.partial(jax.jit, static_argnames=("form", "objective"))
def _run_leg(
    state: _State, fixed: Weights, batches: Any, rates: Any, decay: Any, form: Form, objective: Any
) -> _State:
    def loss(weights: Weights, batch: Any) -> Any:
        return -objective(weights, fixed, batch, form).mean()

    def step(state: _State, given: tuple[Any, Any]) -> tuple[_State, None]:
        batch, rate = given
        gradients = jax.tree.map(jnp.nan_to_num, jax.grad(loss)(state.weights, batch))
        gradients = jax.tree.map(lambda g: g.clip(-1e3, 1e3), gradients)
        moves, adam = _ADAM.update(_rotate(gradients, state.bases), state.adam)
        moves = _rotate_back(moves, state.bases)
        weights = jax.tree.map(lambda w, move: w - rate * (move + decay * w), state.weights, moves)
        squares = {name: (_square(g), _square(g.T)) for name, g in gradients.items()}
        covariances = jax.tree.map(lambda c, s: _MEMORY * c + s, state.covariances, squares)
        return _State(weights, adam, covariances, state.bases), None

    state, _ = jax.lax.scan(step, state, (batches, rates))
    bases = jax.tree.map(lambda c: jnp.linalg.eigh(c)[1], state.covariances)
    clip, adam = state.adam
    adam = adam._replace(mu=_rotate(_rotate_back(adam.mu, state.bases), bases))
    return state._replace(adam=(clip, adam), bases=bases)
