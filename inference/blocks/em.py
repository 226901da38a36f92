"""A whole variational kernel from its E-step, where every parameter has a conjugate prior."""

from collections.abc import Callable, Sequence
from itertools import starmap
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from mmtopics.inference.blocks import topics
from mmtopics.inference.numerics.loops import in_turn
from mmtopics.inference.protocol import Info, Kernel, Prediction, Update, Variational
from mmtopics.models.batch import Batch, Sizes


def variational_em(
    priors: Any,
    shapes: Callable[[Sizes], Sequence[tuple[int, ...]]],
    init_local: Callable[[PRNGKeyArray, Any, Batch], Any],
    updates: Sequence[Update],
    bound: Callable[[Any, Any, Batch], Float[Array, " documents"]],
    statistics: Callable[[Any, Any, Batch], Sequence[Any]],
    predict: Callable[[Any, Any, Batch], Prediction],
    guide: Callable[[Any, Batch], None] | None = None,
    *,
    n_steps: int = 1,
) -> Kernel:
    """Make a kernel from an E-step. It supplies the start, the M-step and the priors' term.

    Every parameter must be a table of topics, under a symmetric Dirichlet or a `Gaussian` prior.
    The kernel's Global is the model's Params, so that is what each function below receives.

    Args:
        priors: The model's Params, holding each parameter's prior in place of its value.
        shapes: From the `Sizes`, the shape of each parameter, in the order of the Params.
        init_local: `(key, params, batch) -> Local`, a named tuple of arrays with one row for each
            document.
        updates: The E-step's coordinate updates. Each is `(params, local, batch) -> Local`.
        bound: `(params, local, batch) ->` each document's evidence lower bound.
        statistics: `(params, local, batch) ->` each parameter's expected counts, in the order of
            the Params. Rows of padding, where `batch.mask` is 0, must add nothing.
        predict: `(keys, params, batch) -> Prediction`, which does not read the labels.
        guide: `(local, batch)`: q as a NumPyro guide. Only `verify` needs it.
        n_steps: How often a pass repeats the updates.

    Returns:
        A kernel for `TopicModel`, the drivers and `verify`.
    """

    def init_global(key: PRNGKeyArray, sizes: Sizes) -> Any:
        each = zip(jax.random.split(key, len(priors)), priors, shapes(sizes), strict=True)
        return priors._make(topics.initial_topics(key, prior, *shape) for key, prior, shape in each)

    def local_step(key: PRNGKeyArray, params: Any, local: Any, batch: Batch) -> Any:
        local = in_turn([update.function for update in updates], n_steps, params, local, batch)
        bounds = bound(params, local, batch)
        real = bounds if batch.mask is None else jnp.where(batch.mask > 0, bounds, 0)
        return local, statistics(params, local, batch), Info(real)

    def maximise(params: Any, counts: Sequence[Any]) -> Any:
        return priors._make(starmap(topics.estimate_topics, zip(counts, priors, strict=True)))

    def prior_term(params: Any) -> Float[Array, ""]:
        return jnp.stack(list(map(topics.log_prior, params, priors))).sum()

    m_step = Update(maximise, dict(zip(priors._fields, map(topics.support, priors), strict=True)))
    return Kernel(
        init_global,
        init_local,
        local_step,
        lambda key, params, counts: maximise(params, counts),
        lambda params: params,
        predict,
        prior_term,
        with_params=lambda params, values: params._replace(**values),
        variational=guide and Variational(init_local, updates, [m_step], bound, statistics, guide),
    )
