"""Drawing all of a document's tokens at once, which keeps an accelerator busy.

Given a draw of θ, the tokens no longer wait for each other. That is exact too, but it mixes more
slowly than a sweep with θ integrated out, which a CPU keeps.
"""

from functools import reduce

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mmtopics.inference.numerics import draws, loops
from mmtopics.inference.numerics.arrays import scaled_exp, take

# So few positions cost few launches, and θ would hold their tokens back the most.
SHORT = 8
# A table times this, and then rounded to bfloat16, is nowhere below the table itself.
_MARGIN = 1 + 2**-8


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


def redraw_words(
    key: PRNGKeyArray,
    counts: Float[Array, "rows topics"],
    alpha: Float[Array, " topics"],
    topics: Float[Array, "topics words"],
    ids: Int[Array, "rows width"],
    old: Int[Array, "rows width"],
) -> Int[Array, "rows width"]:
    """`redraw` for single words, without storing every token's odds of every topic.

    A token draws a group of topics, and then a topic in that group. The largest cost is
    reading the table for the groups' sums, so those come from a copy of half the size, rounded up.
    A draw that falls in what the rounding added keeps its `old` topic. The chance of that is under
    1% and does not depend on the old topic, so the step is still exact.
    """
    theta_key, token_key = jax.random.split(key)
    n_groups, n_members = draws.grid(len(alpha))
    missing = (0, 0), (0, n_groups * n_members - len(alpha))
    theta, table = (
        jnp.pad(own, missing).reshape(-1, n_groups, n_members)
        for own in (scaled_exp(log_theta(theta_key, counts, alpha))[0], topics.T)
    )
    # Each step reads its own layout. The barrier makes XLA store them, and not derive them anew.
    theta, table, theta_across, rough = jax.lax.optimization_barrier(
        (theta, table, theta.mT, (table.mT * _MARGIN).astype(jnp.bfloat16))
    )
    rough, (u, v) = rough.reshape(-1, n_groups), draws.uniform(token_key, (2, *ids.shape))
    terms = (
        theta_across[:, None, member] * take(rough, ids * n_members + member).astype(theta.dtype)
        for member in range(n_members)
    )
    bounds = reduce(jnp.add, terms)
    if n_groups <= 2 * draws.MOST_UNROLLED:
        group = draws.among(u, jnp.unstack(bounds, axis=-1))
    else:
        group = draws.categorical(u, bounds)

    def in_group(array: Array, owners: Array) -> Array:
        return take(array.reshape(-1, n_members), owners * n_groups + group)

    rows = jnp.arange(len(ids))[:, None]
    odds = jnp.unstack(in_group(theta, rows) * in_group(table, ids), axis=-1)
    bound = jnp.take_along_axis(bounds, group[..., None], -1, mode="promise_in_bounds")[..., 0]
    # A token that has no topic yet must take one.
    added = jnp.where(old >= 0, jnp.maximum(bound - sum(odds), 0), 0)
    member = draws.among(v, [*odds, added])
    return jnp.where(member < n_members, group * n_members + member, old).astype(old.dtype)
