"""Maximum likelihood for a network, by Adam in the eigenbasis of each layer's gradients (SOAP).

The parameters' effect on one row is slight, and the features of a context are nearly collinear.
Plain Adam takes several times as many steps to resolve either.

References
----------
Vyas, Morwani, Zhao, Shapira, Brandfonbrener, Janson and Kakade (2024), arXiv:2409.11321.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax  # type: ignore[import-untyped]

from skabc.methods.neural import network
from skabc.methods.neural.network import Weights
from skabc.methods.neural.outcomes import Form

# Cells in a step, and steps in a compiled call.
BATCH, _LEG = 512, 20
# The eigenbases are renewed after each of so many legs at first, and then after so many.
_EAGER = 3
# The greatest norm of a gradient.
_CLIP = 5.0
# What a renewal keeps of the gradients' covariances.
_MEMORY = 0.67
# Weight decay, times the number of rows: like a prior, it matters where they are few. And the
# most by which a step shrinks the weights.
_DECAY, _MAX_DECAY = 2000.0, 0.018
# Held-out cells choose among this many stages of a run.
_N_CHECKS = 8
# A longer side of a layer keeps its own basis, since eigenvectors would cost more than the steps.
_MAX_SIDE = 100

_ADAM = optax.scale_by_adam(0.9, 0.99, eps=1e-6)


class _Bases:
    """For each side of each layer, the eigenvectors of its gradients' covariance.

    A rotated network is one flat array. All that changes slowly is done here, in NumPy, which
    leaves less to compile.
    """

    def __init__(self, weights: Weights) -> None:
        self.shapes = tuple((name, layer.shape) for name, layer in weights.items())
        self.sides = {
            name: [np.eye(n, dtype=np.float32) if n <= _MAX_SIDE else None for n in shape]
            for name, shape in self.shapes
        }
        self.covariances = jax.tree.map(np.zeros_like, self.sides)

    def rotate(self, layers: Weights) -> np.ndarray:
        sides = jax.tree.map(np.transpose, self.sides)
        return np.concatenate([_between(sides[name], layers[name]).ravel() for name in sides])

    def restore(self, flat: Any) -> Weights:
        return _restore(np.asarray(flat), self.sides, self.shapes)

    def update(self, gradients: Any) -> None:
        """Take in a leg's rotated gradients ``(steps, weights)``."""
        for name, layers in self.restore(gradients).items():
            for i, stack in enumerate((layers.swapaxes(0, 1), layers.transpose(2, 0, 1))):
                if (covariance := self.covariances[name][i]) is not None:
                    rows = stack.reshape(len(stack), -1)
                    covariance *= _MEMORY
                    covariance += rows @ rows.T
                    self.sides[name][i] = np.linalg.eigh(covariance)[1]


def _between(sides: list[Any], layer: Any) -> Any:
    left, right = sides
    layer = layer if left is None else left @ layer
    return layer if right is None else layer @ right.T


def _restore(flat: Any, sides: dict[str, Any], shapes: Any) -> Weights:
    layers, start = {}, 0
    for name, (rows, columns) in shapes:
        layer = flat[..., start : (start := start + rows * columns)]
        layers[name] = _between(sides[name], layer.reshape(*flat.shape[:-1], rows, columns))
    return layers


def train(
    weights: Weights,
    fixed: Weights,
    form: Form,
    table: np.ndarray,
    n_steps: int,
    rate: float,
    rng: np.random.Generator,
    held_out_score: Callable[[Weights], float] | None = None,
    objective: Callable[..., Any] = network.objective,
    batch: int = BATCH,
) -> Weights:
    """Maximise the mean ``objective`` of the rows of ``table``, which by default are cells.

    The ``rate`` falls to zero along a line. With ``held_out_score``, return the best weights on
    the way, which may be the first.
    """
    n_legs = -(-n_steps // _LEG)
    order = np.resize(rng.permutation(len(table)), (n_legs, _LEG, batch))
    rates = np.float32(rate) * np.linspace(1, 0, n_legs * _LEG, endpoint=False, dtype=np.float32)
    rates[:_LEG] *= np.linspace(0, 1, _LEG)
    bases = _Bases(weights := dict(sorted(weights.items())))
    flat = bases.rotate(weights)
    adam = optax.ScaleByAdamState(np.int32(0), 0 * flat, 0 * flat)
    decay = np.float32(min(_DECAY / len(table), _MAX_DECAY / rate))
    best, best_score = weights, held_out_score(weights) if held_out_score else 0.0
    for leg, (rows, own) in enumerate(zip(order, rates.reshape(-1, _LEG), strict=True), 1):
        given = bases.sides, fixed, table.take(rows, axis=0), own, decay
        flat, adam, gradients = _run_leg(flat, adam, *given, bases.shapes, form, objective)
        if leg < _EAGER or leg % _EAGER == 0:
            weights, momentum = bases.restore(flat), bases.restore(adam.mu)
            bases.update(gradients)
            flat, mu = bases.rotate(weights), bases.rotate(momentum)
            # The mean squares are of the old basis. One near zero would let a weight leap.
            adam = adam._replace(mu=mu, nu=np.maximum(np.asarray(adam.nu), mu**2))
        due = (n_legs - leg) % -(-n_legs // _N_CHECKS) == 0
        if held_out_score and due and (score := held_out_score(bases.restore(flat))) > best_score:
            best, best_score = bases.restore(flat), score
    return best if held_out_score else bases.restore(flat)


@functools.partial(jax.jit, static_argnames=("shapes", "form", "objective"))
def _run_leg(
    flat: Any,
    adam: Any,
    sides: Any,
    fixed: Weights,
    batches: Any,
    rates: Any,
    decay: Any,
    shapes: Any,
    form: Form,
    objective: Any,
) -> Any:
    def loss(flat: Any, batch: Any) -> Any:
        return -objective(_restore(flat, sides, shapes), fixed, batch.T, form).mean()

    def step(state: Any, given: tuple[Any, Any]) -> Any:
        (flat, adam), (batch, rate) = state, given
        gradient = jnp.nan_to_num(jax.grad(loss)(flat, batch)).clip(-1e3, 1e3)
        move, adam = _ADAM.update(
            gradient / jnp.maximum(jnp.linalg.norm(gradient) / _CLIP, 1), adam
        )
        return (flat - rate * (move + decay * flat), adam), gradient

    (flat, adam), gradients = jax.lax.scan(step, (flat, adam), (batches, rates))
    return flat, adam, gradients
