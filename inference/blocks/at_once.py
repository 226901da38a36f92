"""Drawing all of a document's tokens at once, which keeps an accelerator busy.

Given a draw of θ, the tokens no longer wait for each other. That is exact too, but it mixes more
slowly than a sweep with θ integrated out, which a CPU keeps.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mmtopics.inference.numerics import draws, loops
from mmtopics.inference.numerics.arrays import scaled_exp

# So few positions cost few launches, and θ would hold their tokens back the most.
SHORT = 8


def is_wanted() -> bool:
    """Whether samplers take this form."""
    return not loops.on_cpu()


def log_theta(
    key: PRNGKeyArray, counts: Float[Array, "rows topics"], alpha: Float[Array, " topics"]
) -> Float[Array, "rows topics"]:
    """log θ | counts, plus a constant for each row.

    A row with nothing assigned yet takes the prior's mean. A draw would rule out most topics.
    """
    drawn = draws.log_gamma(key, counts + alpha[None])
    return jnp.where(counts.any(1, keepdims=True), drawn, jnp.log(alpha)[None])


def choices(key: PRNGKeyArray, logs: Float[Array, "rows width topics"]) -> Int[Array, "rows width"]:
    """Draw each token's topic from its log odds."""
    return draws.categorical(draws.uniform(key, logs.shape[:2]), scaled_exp(logs)[0])


def redraw(
    key: PRNGKeyArray,
    counts: Float[Array, "rows topics"],
    alpha: Float[Array, " topics"],
    logs: Float[Array, "rows width topics"],
) -> Int[Array, "rows width"]:
    """Draw θ, and then the topics of tokens that have these log-likelihoods."""
    theta_key, token_key = jax.random.split(key)
    return choices(token_key, logs + log_theta(theta_key, counts, alpha)[:, None])
