"""Averaging a function over a chain's draws, without holding all its results."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array


class InLogs(NamedTuple):
    """Logarithms of probabilities. It is the probabilities that are averaged."""

    logs: Array


def mean_over(function: Callable[..., Any], arguments: Any) -> Any:
    """The mean of a function's results over the first axis of its arguments, one at a time."""
    n_draws, function = len(jax.tree.leaves(arguments)[0]), jax.jit(function)

    def each(on_logs: Callable[..., Array], on_others: Callable[..., Array], *trees: Any) -> Any:
        def one(*own: Any) -> Any:
            if isinstance(own[0], InLogs):
                return InLogs(on_logs(*(one.logs for one in own)))
            return on_others(*own)

        return jax.tree.map(one, *trees, is_leaf=lambda own: isinstance(own, InLogs))

    def step(total: Any, own: Any) -> tuple[Any, None]:
        return each(jnp.logaddexp, jnp.add, total, function(*own)), None

    like = function.eval_shape(*jax.tree.map(lambda own: own[0], arguments))
    start = each(partial(jnp.full_like, fill_value=-jnp.inf), jnp.zeros_like, like)
    total = jax.lax.scan(step, start, arguments)[0]
    return each(lambda own: own - jnp.log(n_draws), lambda own: own / n_draws, total)
