"""The topic proportions of new documents under the stock models, and document completion.

Each model's function reads the batch's labels. To hide those, give them a weight of 0. It returns
the proportions from which each modality's next token would come.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.nn import logsumexp, softmax
from jaxtyping import Array, Float, Key

from mmtopics.inference.blocks import emission, lda, regression
from mmtopics.inference.blocks.emission import PerTopic
from mmtopics.inference.predictors import five_steps, five_steps_expected
from mmtopics.models.batch import Batch, Words

# For "regions", "labels", "tags_0" and so on: documents × that modality's topics.
Proportions = dict[str, Float[Array, "documents _"]]

_LOCAL_STEPS = 600


def _mean(alpha: lda.Alpha, counts: lda.Gamma) -> lda.Gamma:
    """E[θ], given the expected counts."""
    gamma = alpha[None] + counts
    return gamma / gamma.sum(-1, keepdims=True)


def of_lda(keys: Key[Array, " documents"], tables: Any, batch: Batch) -> lda.Gamma:
    """E[θ | regions] under plain LDA, whose `tables` are α and the topics."""
    alpha, topics = tables
    return _mean(alpha, lda.totals(lda.fold_in(alpha, topics, batch.regions), batch.regions))


def of_mmlda(keys: Key[Array, " documents"], params: Any, batch: Batch) -> Proportions:
    """Regions and labels are tokens of one document."""
    pairs = (params.visual_topics, batch.regions), (params.label_topics, batch.labels)
    likelihood = jnp.concatenate([emission.likelihood(*pair)[0] for pair in pairs], axis=1)
    tokens = Words(None, jnp.concatenate([items.weights for _, items in pairs], axis=1))
    phi = lda.collapsed(params.alpha, tokens, lambda _: likelihood, likelihood.shape)
    return dict.fromkeys(("regions", "labels"), _mean(params.alpha, lda.totals(phi, tokens)))


def of_clda(keys: Key[Array, " documents"], params: Any, batch: Batch) -> Proportions:
    """A region's topic k also has the factor Π_m (β(k, w_m) + Σ_(other regions) φ · β(·, w_m))."""
    regions, caption = batch.regions, lda.caption(batch)
    visual, _ = emission.likelihood(params.visual_topics, regions)
    by_word = params.label_topics.T[caption.ids]

    def likelihood(others: PerTopic) -> PerTopic:
        rest = jnp.einsum("dnk,dmk->dnm", others, by_word, precision="highest")
        logs = jnp.log(by_word[:, None] + rest[..., None]) * caption.weights[:, None, :, None]
        return visual * softmax(logs.sum(2))

    phi = lda.collapsed(params.alpha, regions, likelihood, visual.shape)
    theta = _mean(params.alpha, lda.totals(phi, regions))
    return {"regions": theta, "labels": lda.topic_frequencies(params.alpha, phi, regions)}


def of_trmmlda(keys: Key[Array, " documents"], params: Any, batch: Batch) -> Proportions:
    """Plain LDA on the regions, and then what the caption says of x, and through it of z̄."""
    regions, caption = batch.regions, lda.caption(batch)
    phi = lda.fold_in(params.alpha, params.visual_topics, regions)
    z_mean = lda.topic_frequencies(params.alpha, phi, regions)
    covariance = lda.frequency_covariance(phi, regions)
    x, z_shift = regression.given_caption(params, z_mean, covariance, caption)
    counts = lda.lengths(regions)[:, None] * jnp.maximum(z_mean + z_shift, 0)
    return {"regions": _mean(params.alpha, counts), "labels": x}


def of_m3lda(keys: Key[Array, " documents"], both: Any, batch: Batch) -> Proportions:
    """The label mix θ′ with no label read. `both` is the Params and the five steps' Settings."""
    params, settings = both
    likelihoods = five_steps.item_likelihoods(settings, params, batch)
    mix, _ = five_steps_expected.from_likelihoods(settings, params, batch, likelihoods)
    return dict.fromkeys(("regions", *(f"tags_{i}" for i in range(len(batch.tags)))), mix)


def given_label_mix(keys: Key[Array, " documents"], given: Any, batch: Batch) -> Array:
    """θ′ over each document's own labels. `given` is the Params, the Settings and training's η."""
    params, settings, eta = given
    found = five_steps.explain(five_steps_expected.predict, eta, settings, keys, params, batch)
    return found.labels


def by_local_steps(keys: Key[Array, " documents"], given: Any, batch: Batch) -> lda.Gamma:
    """E[θ] from any kernel's `topic_counts`, averaged over the later half of many local steps."""
    (init_local, local_step, topic_counts), state, alpha = given

    def step(local: Any, key: Array) -> tuple[Any, Array]:
        local = local_step(key, state, local, batch)[0]
        return local, topic_counts(state, local, batch)

    step_keys = jax.random.split(jax.random.key(0), _LOCAL_STEPS)
    _, counts = jax.lax.scan(step, init_local(jax.random.key(1), state, batch), step_keys)
    return _mean(alpha, counts[_LOCAL_STEPS // 2 :].mean(0))


def completion(
    keys: Key[Array, " documents"],
    params: Any,
    batch: Batch,
    rest: Batch,
    proportions: Callable[..., Proportions],
) -> dict[str, Float[Array, "documents 2"]]:
    """For each modality: the log-likelihood of the `rest` given the batch, and its tokens."""
    found = proportions(keys, params, batch)
    params = params if hasattr(params, "visual_topics") else params[0]
    emitted = {"regions": (params.visual_topics, rest.regions)}
    tags = zip(getattr(params, "tag_topics", ()), rest.tags, strict=True)
    emitted |= {f"tags_{index}": pair for index, pair in enumerate(tags)}
    # In M3LDA, the label mix is itself the prediction of the next label.
    table, n_labels = params.label_topics, params.label_topics.shape[1]
    if "labels" not in found:
        table, shares = jnp.eye(n_labels), found["regions"][:, :n_labels]
        found = {"labels": shares / shares.sum(1, keepdims=True), **found}
    emitted["labels"] = table, rest.labels

    def scored(name: str) -> Array:
        topics, items = emitted[name]
        joint = emission.log_likelihood(topics, items) + lda.safe_log(found[name])[:, None]
        logs = jnp.where(items.weights > 0, logsumexp(joint, -1), 0)
        return jnp.stack([(items.weights * logs).sum(1), lda.lengths(items)], 1)

    return {name: scored(name) for name in emitted}
