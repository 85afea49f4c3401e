"""The gated models in JAX: each epoch is one scan under jax.jit."""

from functools import partial
from typing import Any

import jax
import numpy as np
from jax import numpy as jnp

from .recipe import Recipe, schedule


def _scores(recipe: Recipe, w: dict, x: jax.Array) -> jax.Array:
    bias = w["hidden_bias"]
    if "tensor" in w:
        z = jnp.einsum("ni,cki->nck", x, w["tensor"])
    elif recipe.stride:
        size = round(w["filters"].shape[1] ** 0.5)
        responses = jax.lax.conv_general_dilated(
            x.reshape(-1, 28, 28, 1),
            w["filters"].T.reshape(size, size, 1, -1),
            (recipe.stride,) * 2,
            "VALID",
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )
        gains = 1 + w["region_gains"][:, 0]
        mixed = w["class_factors"][:, None] * w["hidden_factors"] * gains[..., None]
        bias = gains * bias + w["region_offsets"][:, 0]
        z = jnp.einsum("nhwf,ckf->nhwck", responses, mixed)
    else:
        gated = (x @ w["filters"].T)[:, None] * w["class_factors"]
        z = gated @ w["hidden_factors"].T
    sums = jax.nn.softplus(z + bias).sum(-1)
    return (sums.sum((1, 2)) if recipe.stride else sums) + w["class_bias"]


def _corrupt(recipe: Recipe, x: jax.Array, key: jax.Array) -> jax.Array:
    if recipe.level == 0:
        return x
    if recipe.corruption == "gaussian":
        return x + recipe.level * jax.random.normal(key, x.shape)
    kept = jax.random.bernoulli(key, 1 - recipe.level, x.shape)
    return jnp.where(kept, x / (1 - recipe.level), 0)


def _blend(w: dict, products: jax.Array) -> jax.Array:
    hidden = jax.nn.sigmoid(products @ w["mappings"].T + w["hidden_bias"])
    return hidden @ w["decoder_mappings"]


def _loss(w: dict, recipe: Recipe, rows: Any, y: Any, key: jax.Array) -> jax.Array:
    if "class_bias" in w:
        log_proba = jax.nn.log_softmax(_scores(recipe, w, _corrupt(recipe, rows, key)))
        return -jnp.take_along_axis(log_proba, y[:, None], axis=1).mean()
    if "mean_bias" in w:
        first, second = (_corrupt(recipe, rows, k) for k in jax.random.split(key))
        a, b = first @ w["filters"].T, second @ w["filters"].T
        means = jax.nn.sigmoid(second @ w["mean_filters"].T + w["mean_bias"])
        drive = (a * _blend(w, a * b)) @ w["filters"] + means @ w["mean_filters"]
        drive += w["visible_bias"]
    else:
        first, second = jnp.hsplit(_corrupt(recipe, rows, key), 2)
        a, b = first @ w["x_filters"].T, second @ w["y_filters"].T
        blend = _blend(w, a * b)
        to_x = (b * blend) @ w["x_filters"] + w["x_bias"]
        drive = jnp.hstack([to_x, (a * blend) @ w["y_filters"] + w["y_bias"]])
    return jnp.square(drive - rows).sum() / len(rows)


def _epoch(recipe: Recipe, state: dict, X: Any, y: Any, steps: tuple) -> dict:
    def step(state: dict, inputs: tuple) -> tuple[dict, None]:
        index, key, pace = inputs
        weights = {name: parts[0] for name, parts in state.items()}
        gradient = jax.grad(_loss)(weights, recipe, X[index], y[index], key)
        new = {}
        for name, (w, mean, square) in state.items():
            g = gradient[name] + recipe.decays[name] * w
            if name in recipe.damped:
                g -= 0.9 * g.mean(-1, keepdims=True)
            mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g * g
            w -= pace * recipe.rates[name] * mean / (jnp.sqrt(square) + 1e-8)
            if name in recipe.normalized:
                lengths = jnp.linalg.norm(w, axis=1, keepdims=True)
                w *= lengths.mean() / lengths
            new[name] = w, mean, square
        return new, None

    return jax.lax.scan(step, state, steps)[0]


class JaxTrainer:
    """Follows a recipe. Compiled code is kept from one fit to the next."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.epoch = jax.jit(partial(_epoch, recipe), donate_argnums=0)

    def fit(self, X: np.ndarray, y: np.ndarray, n_epochs: int) -> dict[str, Any]:
        """Return the trained weights."""
        recipe, rng = self.recipe, np.random.default_rng(0)
        state = {
            name: (jnp.array(w), jnp.zeros(w.shape), jnp.zeros(w.shape))
            for name, w in recipe.weights.items()
        }
        inputs, labels = jnp.asarray(recipe.rescale(X)), jnp.asarray(y, jnp.int32)
        n_batches = len(X) // recipe.batch_size
        t = np.arange(1, n_epochs * n_batches + 1)
        paces = np.array([schedule(p) for p in (t - 0.5) / len(t)])
        paces *= np.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        for epoch, pace in enumerate(paces.reshape(n_epochs, n_batches)):
            index = rng.permutation(len(X)).reshape(n_batches, -1)
            keys = jax.random.split(jax.random.key(epoch), n_batches)
            state = self.epoch(state, inputs, labels, (index, keys, pace))
        return {name: np.asarray(parts[0]) for name, parts in state.items()}
