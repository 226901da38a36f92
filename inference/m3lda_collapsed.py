"""The M3LDA paper's own sampler. Equation numbers are those of Nguyen, Zhan and Zhou (2013).

θ′, φ(c) and φ(t) are integrated out, so each draw depends on the one before, across documents too.
The label-topic part is independent of those draws, and is sampled as in `m3lda_gibbs`.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Float, Int, Num, PRNGKeyArray

from mmtopics.errors import InputError
from mmtopics.inference import m3lda_gibbs
from mmtopics.inference.blocks import gibbs, label_slots
from mmtopics.inference.blocks.gibbs import Global
from mmtopics.inference.blocks.label_slots import Stats, TagWeights, modalities
from mmtopics.inference.m3lda_gibbs import Local
from mmtopics.inference.numerics import draws
from mmtopics.inference.numerics.special import log_rising
from mmtopics.inference.predictors import five_steps
from mmtopics.inference.protocol import Info, Kernel
from mmtopics.models.batch import Bags, Batch
from mmtopics.models.m3lda import Priors
from mmtopics.models.parts import Gaussian

# One number for each of a document's labels.
PerSlot = Float[Array, " slots"]


class _WordCounts(NamedTuple):
    """N(CL) or N(TL), and its sum over the words."""

    by_word: Int[Array, "labels words"]
    totals: Int[Array, " labels"]


def region_conditional(
    in_document: PerSlot,
    by_word: Float[Array, "slots bag"],
    totals: PerSlot,
    bag: Num[Array, " bag"],
) -> PerSlot:
    """Eq. 2: log p(v_i = y | the rest), up to a constant. No count includes region i itself.

    The rising factorials overflow, so they stay in log space. Powers in their place would be wrong
    as soon as a region repeats a word.

    Args:
        in_document: N(CLn)_y + N(TLn)_y + α′_y, for each of the document's labels y.
        by_word: N(CL)_cy + β(c), for each word c of the region.
        totals: The same, summed over the whole vocabulary.
        bag: x_ic, how often the region has each of its words.
    """
    numerator = log_rising(by_word, bag[None]).sum(1)
    denominator = log_rising(totals, bag.sum())
    return jnp.log(in_document) + numerator - denominator


def tag_conditional(in_document: PerSlot, by_word: PerSlot, totals: PerSlot) -> PerSlot:
    """Eq. 3: log p(g_i = y | the rest), with N(TL) and β(t). Eq. 2 for one word has this form."""
    return jnp.log(in_document * by_word / totals)


def _redraw_modality(
    key: PRNGKeyArray,
    modality: int,
    tag_weights: TagWeights,
    state: Global,
    local: Local,
    batch: Batch,
    by_word: Int[Array, "labels words"],
) -> Int[Array, "documents width"]:
    """Visit each region (modality 0) or each tag of a modality, one document after another."""
    items, beta = modalities(batch)[modality], state.priors.tag if modality else state.priors.visual
    sources = label_slots.slots_of(state.params, batch)
    n_slots, is_bag = sources.weights.shape[1], isinstance(items, Bags)
    token_weights = label_slots.token_weights(tag_weights, batch)
    counts = [
        gibbs.count_assignments(slots, own.weights, n_slots)
        for slots, own in zip(local.slots, modalities(batch), strict=True)
    ]
    fixed_counts = label_slots.prior_in(state, batch)
    fixed_counts += sum(token_weights[m] * own for m, own in enumerate(counts) if m != modality)
    # A single word is a bag of one.
    ids = jnp.asarray(items[0]) if is_bag else jnp.asarray(items[0])[..., None]
    bags = jnp.broadcast_to(getattr(items, "counts", 1), ids.shape).astype(jnp.int32)
    gumbel = -jnp.log(-jnp.log(draws.uniform(key, (*items.weights.shape, n_slots)) * (1 - 1e-7)))

    def visit_document(table: _WordCounts, document: Any) -> tuple[_WordCounts, Array]:
        labels, prior, token_weight, own_counts, tokens = document

        def add(carry: Any, slot: Array, times: Array, words: Array, bag: Array) -> Any:
            (by_word, totals), own = carry
            by_word = by_word.at[labels[slot], words].add(times * bag)
            totals = totals.at[labels[slot]].add(times * bag.sum(dtype=bag.dtype))
            return _WordCounts(by_word, totals), own.at[slot].add(times)

        def visit_token(carry: Any, token: Any) -> tuple[Any, Array]:
            old, present, words, bag, noise = token
            carry = add(carry, jnp.maximum(old, 0), -present * (old >= 0), words, bag)
            (by_word, totals), own = carry
            in_document = prior + token_weight * own
            smoothed = by_word[labels[:, None], words[None]] + beta
            smoothed_totals = totals[labels] + beta * by_word.shape[1]
            if is_bag:
                # Where a bag lists a word twice, its second entry starts where the first ended.
                smoothed += jnp.tril((words[:, None] == words[None]) * bag[None], -1).sum(1)[None]
                logs = region_conditional(in_document, smoothed, smoothed_totals, bag)
            else:
                logs = tag_conditional(in_document, smoothed[:, 0], smoothed_totals)
            new = jnp.argmax(logs + noise).astype(old.dtype)
            return add(carry, new, present, words, bag), new

        (table, _), drawn = jax.lax.scan(visit_token, (table, own_counts), tokens)
        return table, drawn

    tokens = local.slots[modality], items.weights.astype(jnp.int32), ids, bags, gumbel
    documents = sources.ids, fixed_counts, token_weights[modality], counts[modality], tokens
    start = _WordCounts(by_word, by_word.sum(1, dtype=by_word.dtype))
    return jax.lax.scan(visit_document, start, documents)[1]


def local_step(
    tag_weights: TagWeights, key: PRNGKeyArray, state: Global, local: Local, batch: Batch
) -> tuple[Local, Stats, Info]:
    """Redraw every region by eq. 2, then every tag by eq. 3. The batch is the whole corpus."""
    topic_key, mix_key, *keys = jax.random.split(key, 2 + len(local.slots))
    # Before the first sweep nothing is assigned, so nothing is counted.
    assigned: list[Any] = [
        items._replace(weights=items.weights * (slots >= 0))
        for items, slots in zip(modalities(batch), local.slots, strict=True)
    ]
    before = m3lda_gibbs.statistics(
        state,
        local._replace(slots=tuple(jnp.maximum(slots, 0) for slots in local.slots)),
        batch._replace(regions=assigned[0], tags=tuple(assigned[1:])),
    )
    for m, by_word in enumerate((before.visual, *before.tags)):
        drawn = _redraw_modality(keys[m], m, tag_weights, state, local, batch, by_word)
        local = local._replace(slots=(*local.slots[:m], drawn, *local.slots[m + 1 :]))
    # No draw above reads θ′ or the φ that `global_step` draws. They complete the posterior sample.
    mix = draws.dirichlet(mix_key, m3lda_gibbs.mix_posterior(tag_weights, state, local, batch))
    z = m3lda_gibbs.label_topics(state, local, batch).redraw(topic_key, is_caption=True)
    local = local._replace(z=z, mix=mix)
    return local, m3lda_gibbs.statistics(state, local, batch), Info(jnp.zeros(len(z)))


def kernel(priors: Priors, tag_weights: TagWeights = None) -> Kernel:
    """Collapsed Gibbs sampling for M3LDA, as in Nguyen, Zhan and Zhou (2013).

    θ′, φ(c) and φ(t) are integrated out, and one token is redrawn at a time. Let n_y be α′_y plus
    the number of the document's other regions and tags that have label y. Then:

        p(v_i = y | the rest) ∝ n_y Π_c (N_cy + β(c))^(x_ic) / (Σ_c (N_cy + β(c)))^(Σ_c x_ic)
        p(g_i = y | the rest) ∝ n_y (N_ty + β(t)) / Σ_t (N_ty + β(t))

    These are eq. 2 and 3. N counts the corpus's other words by label, and a^(x) is the rising
    factorial.

    It has the posterior of `m3lda_gibbs.kernel`. A sweep is far slower, runs on one device, and
    holds the whole corpus in memory. Its prediction too draws one token at a time.

    Args:
        priors: The model's priors. Regions must be words, so `visual` is a number.
        tag_weights: λ for each modality of tags. None counts every region and tag alike.

    Returns:
        The kernel.
    """
    if isinstance(priors.visual, Gaussian):
        raise InputError(
            "the collapsed sampler needs visual words; set n_visual_words (--visual-words), "
            "or use method='gibbs'"
        )
    blocked = m3lda_gibbs.kernel(priors, tag_weights)
    training = blocked._replace(local_step=Partial(local_step, tag_weights), couples_documents=True)
    settings = five_steps.Settings(priors.eta, tag_weights=tag_weights)
    return five_steps.with_prediction(training, priors.eta, settings, five_steps.predict)
