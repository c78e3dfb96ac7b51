"""One factor of the likelihood: a network with its linear fit, behind NumPy arrays."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skabc.methods.neural.encoding import Cells
from skabc.methods.neural.outcomes import Form, Outcome

# Cells in a compiled call; or, on a grid, the cells and the points.
_CALL, _SHARED, _POINTS = 1024, 128, 32
# Cells behind the linear fit, and behind a held-out score.
_N_FITTED, _N_HELD_OUT = 10_000, 4096
# A context's features stay within this many sds of the simulations'.
_REACH = 12.0
# Passes over the cells beyond which a network overfits.
_MAX_EPOCHS = 25
# Even a few cells get this many steps, and then held-out cells say where to stop.
_MIN_STEPS = 200
# They do so too among fewer data sets than this, which a network can tell apart by their contexts.
_MANY_SETS = 300
# The first rate of training: up to so many passes, and at the most. The noise of a high rate keeps
# a network from learning the cells by heart.
_SAFE_EPOCHS, _RATES = 4, (0.006, 0.02)


@dataclass(frozen=True)
class Density:
    """q(cell | context, parameters). ``inputs`` are ``(data sets, d)``, by a cell's owner."""

    form: Form
    centre: np.ndarray  # (features, 1)
    scale: np.ndarray
    fixed: dict[str, Any]
    weights: dict[str, Any]

    @classmethod
    def fit(
        cls,
        outcome: Outcome,
        n_sizes: int,
        inputs: np.ndarray,
        cells: Cells,
        training: np.ndarray,
        n_steps: int,
        previous: "Density | None",
        rng: np.random.Generator,
    ) -> Self:
        """Train on the cells of the data sets in the mask ``training``; the others are held out."""
        from skabc.methods.neural import network
        from skabc.methods.neural.training import BATCH, train

        own, others = (np.flatnonzero(mask[cells.owners]) for mask in (training, ~training))
        own, others = (part if len(part) else np.arange(len(cells.rows)) for part in (own, others))
        some, held_out = (
            cells.take(np.sort(rng.permutation(part)[:size]))
            for part, size in ((own, _N_FITTED), (others, _N_HELD_OUT))
        )
        centre, scale = some.context.mean(1, keepdims=True), some.context.std(1, keepdims=True)
        # A feature that never varies tells nothing, wherever the data's lies.
        scale[scale < 1e-5] = np.inf
        form = outcome.form._replace(n_sizes=n_sizes)
        # Values that keep to an atom's side in one round may not in the next.
        form = form._replace(bounded=form.bounded or (outcome.spreads and form.n_atoms > 0))
        if previous is not None:  # A form with more room serves too, and is compiled already.
            n_atoms, _, bounded, _ = map(max, form, previous.form)
            form = form._replace(n_atoms=n_atoms, bounded=bool(bounded))
        blank = cls(form, centre, scale, {}, {})
        fixed = _linear_fit(
            outcome, form, *(blank._arrays(inputs, part) for part in (some, held_out))
        )

        fixed["sizes"] = np.float32(np.r_[0, some.context[:n_sizes].std(axis=1).clip(max=4)])

        def score(weights: dict[str, Any]) -> float:
            candidate = cls(form, centre, scale, fixed, weights)
            return float(
                np.nan_to_num(candidate.with_ranks(inputs, held_out)[0].mean(), nan=-np.inf)
            )

        weights = network.initial_weights(inputs.shape[1], len(fixed["on_context"]), form, rng)
        if previous is not None and _same_shapes(previous.weights, weights):
            weights = max(weights, previous.weights, key=score)
        n_steps = min(n_steps, max(_MAX_EPOCHS * len(own) // BATCH, _MIN_STEPS))
        table = np.empty((len(own), inputs.shape[1] + len(fixed["on_context"]) + 3), np.float32)
        for start in range(0, len(own), _N_FITTED):
            part = slice(start, start + _N_FITTED)
            table[part] = np.vstack(blank._arrays(inputs, cells.take(own[part]))).T
        epochs = n_steps * BATCH / len(own)
        few = training.sum() < _MANY_SETS and epochs > 1
        watch = score if few or epochs > _MAX_EPOCHS else None
        rate = np.interp(epochs, (_SAFE_EPOCHS, _MAX_EPOCHS), _RATES)
        weights = train(weights, fixed, form, table, n_steps, rate, rng, watch)
        return cls(form, centre, scale, fixed, weights)

    def _context(self, cells: Cells) -> np.ndarray:
        """A constant and the standardised features, padded so that few shapes are compiled."""
        f, n = cells.context.shape
        context = np.zeros((1 + f + -(1 + f) % 4, n), np.float32)
        context[0], context[1 : 1 + f] = 1, (cells.context - self.centre) / self.scale
        return context.clip(-_REACH, _REACH, out=context)

    def _arrays(self, inputs: np.ndarray, cells: Cells) -> list[np.ndarray]:
        return [
            inputs.T.astype(np.float32).take(cells.owners, 1),
            self._context(cells),
            cells.codes,
        ]

    def by_cell(self, function: Any, inputs: np.ndarray, cells: Cells) -> np.ndarray:
        return in_blocks(function, self, self._arrays(inputs, cells), _CALL)

    def with_ranks(self, inputs: np.ndarray, cells: Cells) -> np.ndarray:
        """``(3, n)``: each cell's log density, and the distribution function at its two ends."""
        from skabc.methods.neural import network

        return self.by_cell(network.with_ranks, inputs, cells)

    def by_owner(self, inputs: np.ndarray, cells: Cells) -> np.ndarray:
        """``(data sets,)``: the log density of each one's cells, at its own inputs."""
        return np.bincount(cells.owners, self.with_ranks(inputs, cells)[0], len(inputs))

    def with_gradient(self, inputs: np.ndarray, cells: Cells) -> np.ndarray:
        """``(data sets, 1 + d)``: the log density of each one's cells, and its gradient."""
        from skabc.methods.neural import network

        if not len(cells.rows):
            return np.zeros((len(inputs), 1 + inputs.shape[1]))
        terms = np.nan_to_num(self.by_cell(network.with_gradient, inputs, cells))
        return np.column_stack([np.bincount(cells.owners, term, len(inputs)) for term in terms])

    def on_grid(self, inputs: np.ndarray, cells: Cells) -> np.ndarray:
        """``(points,)``: the log density of all the cells at each of ``inputs``."""
        from skabc.methods.neural import network

        context, n = self._context(cells), len(cells.rows)
        width = _SHARED if n > 32 else 32 if n > 1 else 1
        step, totals = _POINTS if width > 1 else _CALL, np.zeros(len(inputs))
        points = [
            _block(inputs.T.astype(np.float32), i, step).T for i in range(0, len(inputs), step)
        ]
        weights, fixed = network.jax.device_put((self.weights, self.fixed))
        for start in range(0, n, width):
            block = [_block(x, start, width) for x in (context, cells.codes)]
            terms = np.vstack(
                [network.on_grid(weights, fixed, t, *block, self.form) for t in points]
            )
            totals += terms[: len(inputs), : n - start].sum(axis=1, dtype=float)
        return totals


def in_blocks(function: Any, density: Any, arrays: list[np.ndarray], size: int) -> np.ndarray:
    """A compiled function of a density's network, on arrays ``(·, n)`` in blocks of one shape."""
    from skabc.methods.neural import network

    given, n = network.jax.device_put((density.weights, density.fixed)), arrays[0].shape[1]
    outputs = [
        function(*given, *(_block(x, start, size) for x in arrays), density.form)
        for start in range(0, max(n, 1), size)
    ]
    return np.hstack(outputs)[:, :n]


def _block(x: np.ndarray, start: int, size: int) -> np.ndarray:
    block = x[:, start : start + size]
    return block if block.shape[1] == size else np.pad(block, [(0, 0), (0, size - block.shape[1])])


def _same_shapes(first: dict[str, Any], second: dict[str, Any]) -> bool:
    return first.keys() == second.keys() and all(
        first[name].shape == second[name].shape for name in first
    )


def _linear_fit(
    outcome: Outcome, form: Form, own: list[np.ndarray], held_out: list[np.ndarray]
) -> dict[str, Any]:
    """A robust regression of the cells that are no atom, and the rest that training leaves be."""
    d = len(own[0])
    (design, values), (other_design, other_values) = (
        (np.vstack([t, x], dtype=float)[:, codes[2] == 0], codes[:2, codes[2] == 0].mean(axis=0))
        for t, x, codes in (own, held_out)
    )
    slopes, scale = np.zeros(len(design)), 1.0
    if len(values) and len(other_values):
        for _ in range(5):
            # Huber's weights, which leave normal errors alone.
            errors = np.abs(values - slopes @ design)
            weighted = design / np.maximum(errors / (4 * np.median(errors) + 1e-12), 1) ** 2
            ridge = (1e-7 * len(values) + min(np.median(errors), 1) ** 2) * np.eye(len(design))
            slopes = np.linalg.solve(weighted @ design.T + ridge, weighted @ values)
        scale = max(np.quantile(np.abs(other_values - slopes @ other_design), 0.68), 1e-5)
    fixed = {
        "on_inputs": slopes[:d],
        "on_context": slopes[d:],
        "scale": scale,
        "log_odds": outcome.log_odds(form.n_atoms),
    }
    fixed["bounds"] = outcome.coded_bounds.clip(-1e6, 1e6)
    return {name: np.asarray(value, np.float32) for name, value in fixed.items()}
