"""Drawing from a model with NumPy's gamma generator in place of JAX's.

JAX's takes seconds to compile for every site, which would be much of a check's time. NumPy's also
shares nothing with the kernels' own.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jaxtyping import Array, PRNGKeyArray
from numpyro import handlers

from mmtopics.inference.numerics.distributions import layers_of

_LEAST = 1e-30


def seeded(model: Callable[..., Any], key: PRNGKeyArray) -> Any:
    """Like `handlers.seed`. No gradient passes through the draws."""
    return _GammaOnHost(handlers.seed(model, key))


def _log_gamma(key: PRNGKeyArray, concentration: Any, shape: tuple[int, ...]) -> Array:
    def draw(words: Any, concentration: Any) -> np.ndarray:
        rng, shapes = np.random.default_rng(np.asarray(words).ravel()), np.asarray(concentration)
        found = rng.gamma(shapes)
        # So near 0 the density is a power, which can be drawn again without underflow.
        below = np.where(found < _LEAST, rng.exponential(size=shapes.shape) / shapes, 0)
        return np.asarray(np.log(np.maximum(found, _LEAST)) - below, concentration.dtype)

    # The callback may run in another thread, where float64 is not switched on.
    full = jax.lax.stop_gradient(jnp.broadcast_to(concentration, shape).astype(jnp.float32))
    result = jax.ShapeDtypeStruct(full.shape, full.dtype)
    drawn: Array = jax.pure_callback(
        draw, result, jax.random.key_data(key), full, vmap_method="broadcast_all"
    )
    return drawn.astype(float)


class _GammaOnHost(handlers.Messenger):  # type: ignore[misc]
    def process_message(self, message: dict[str, Any]) -> None:
        if message["type"] != "sample" or message["value"] is not None:
            return
        base, shape = layers_of(message["fn"])[-1], message["fn"].shape()
        key = message["kwargs"]["rng_key"]
        if type(base) is dist.Gamma:
            drawn = jnp.exp(_log_gamma(key, base.concentration, shape)) / base.rate
            message["value"] = jnp.maximum(drawn, _LEAST)
        elif type(base) is dist.Dirichlet:
            shares = jax.nn.softmax(_log_gamma(key, base.concentration, shape))
            message["value"] = jnp.maximum(shares, _LEAST)
        elif type(base) is dist.Beta:
            both = jnp.stack(jnp.broadcast_arrays(base.concentration1, base.concentration0), -1)
            shares = jax.nn.softmax(_log_gamma(key, both, (*shape, 2)))
            message["value"] = jnp.clip(shares[..., 0], 1e-7, 1 - 1e-7)
