"""Learning the Dirichlet priors while any stock kernel runs, by Minka's (2000) fixed point.

Each step raises the probability of the current counts with θ, or the topics, integrated out. A
variational kernel supplies expected counts, so its bound need no longer rise at every pass.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax.scipy.special import digamma
from jax.tree_util import Partial
from jaxtyping import Array, Float, Num, PRNGKeyArray

from mmtopics.errors import InputError
from mmtopics.inference.protocol import Info, Kernel, traced
from mmtopics.models.batch import Batch
from mmtopics.models.parts import Gaussian

# Counts that are all alike have their optimum at infinity, and an unused topic at 0.
LEAST, MOST = 1e-3, 1e3


class Gains(NamedTuple):
    """Σ ψ(n + a) − ψ(a) over rows: for each column, and for the rows' totals."""

    each: Float[Array, " columns"]
    total: Float[Array, ""]


def gains(counts: Num[Array, "rows columns"], prior: Float[Array, " columns"]) -> Gains:
    """The sums in Minka's update. A fractional count is interpolated between two whole numbers.

    Otherwise a tiny fraction of a token would count almost as one token, and the prior would grow.
    """
    shifted = (whole := jnp.floor(counts)) + prior[None]
    each = jnp.where(whole > 0, digamma(shifted) - digamma(prior)[None], 0)
    each += (counts - whole) / shifted
    lengths = counts.sum(1)
    total = jnp.where(lengths > 0, digamma(lengths + prior.sum()) - digamma(prior.sum()), 0)
    return Gains(each.sum(0), total.sum())


def update_alpha(found: Gains) -> Float[Array, " topics"]:
    """α_k ← α_k Σ_d [ψ(n_dk + α_k) − ψ(α_k)] / Σ_d [ψ(n_d + Σα) − ψ(Σα)]; `each` has the α_k."""
    return jnp.clip(found.each / found.total, LEAST, MOST)


def update_beta(beta: Any, *tables: Any) -> Any:
    """The same for one β that all the words of these tables share."""
    if isinstance(beta, Gaussian) or not tables:
        return beta
    found = [gains(table, jnp.full(table.shape[1], beta)) for table in tables]
    above = sum(one.each.sum() for one in found)
    below = sum(one.total * one.each.size for one in found)
    return jnp.where(below > 0, jnp.clip(beta * above / below, LEAST, MOST), beta)


def _local_step(
    step: Callable[..., Any],
    topic_counts: Callable[..., Any],
    key: PRNGKeyArray,
    state: Any,
    local: Any,
    batch: Batch,
) -> tuple[Any, Any, Info]:
    local, stats, info = step(key, state, local, batch)
    found = gains(topic_counts(state, local, batch), alpha := state.params.alpha)
    # The stochastic driver averages these over steps, so each is multiplied by its own step's α.
    return local, (stats, found._replace(each=found.each * alpha)), info


def _global_step(step: Callable[..., Any], key: PRNGKeyArray, state: Any, both: Any) -> Any:
    stats, found = both
    priors: Any = getattr(state, "priors", None)
    if not all(hasattr(own, name) for own in (priors, stats) for name in ("visual", "label")):
        raise InputError(
            "to learn its priors, a kernel's Global needs `priors`, and both those and its Stats "
            "need the fields `visual` and `label`"
        )
    learned = {
        "visual": update_beta(priors.visual, stats.visual),
        "label": update_beta(priors.label, stats.label),
    }
    if hasattr(priors, "tag"):
        learned["tag"] = update_beta(priors.tag, *stats.tags)
    params = state.params._replace(alpha=update_alpha(found))
    return step(key, state._replace(params=params, priors=priors._replace(**learned)), stats)


def _stats_term(term: Callable[..., Any], state: Any, both: Any) -> Any:
    return term(state, both[0])


def learning(kernel: Kernel) -> Kernel:
    """The kernel with α, one for each topic, and every β learned from their starting values."""
    if kernel.topic_counts is None:
        raise InputError("to learn its priors, a kernel needs `topic_counts`")
    return kernel._replace(
        local_step=Partial(_local_step, traced(kernel.local_step), traced(kernel.topic_counts)),
        global_step=Partial(_global_step, traced(kernel.global_step)),
        stats_term=Partial(_stats_term, traced(kernel.stats_term)),
    )
