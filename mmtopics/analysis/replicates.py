"""Drawing documents from a fitted model, in the likeness of some real ones."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Array, Int, PRNGKeyArray
from numpyro import handlers

from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.extras import DESIGN
from mmtopics.corpus.joining import join
from mmtopics.corpus.sharded import in_memory
from mmtopics.errors import InputError
from mmtopics.estimators.base import Estimator, as_documents, fitted_of, spec_of
from mmtopics.inference.checks.seeding import seeded
from mmtopics.inference.drivers.chunking import prediction_chunks
from mmtopics.models import Bags, Batch, Sizes, Vectors, Words
from mmtopics.models.batch import Extras
from mmtopics.models.probing import has_labels_site
from mmtopics.models.responses import DrawResponses
from mmtopics.models.simulation import as_corpus, as_sites, take_observed


class _BySearch(handlers.Messenger):  # type: ignore[misc]
    """Draws emitted words by bisection. NumPyro would hold a whole topic for every token."""

    def process_message(self, message: dict[str, Any]) -> None:
        emission = message["infer"].get("emission") if message["type"] == "sample" else None
        if not emission or message["value"] is not None or isinstance(emission.items, Vectors):
            return
        shape, topic = message["fn"].shape(), jnp.asarray(emission.topic)
        topic = topic[..., None] if isinstance(emission.items, Bags) else topic
        message["value"] = _words(numpyro.prng_key(), emission.topics, topic, shape)


def _words(key: PRNGKeyArray, topics: Any, topic: Array, shape: Any) -> Int[Array, "..."]:
    totals, n_words = jnp.cumsum(topics, axis=1), topics.shape[1]
    wanted = jax.random.uniform(key, shape) * totals[topic, -1]

    def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = ends
        middle = (low + high) // 2
        is_above = totals[topic, middle] <= wanted
        return jnp.where(is_above, middle + 1, low), jnp.where(is_above, high, middle)

    ends = jnp.zeros(shape, int), jnp.full(shape, n_words - 1)
    return jnp.minimum(jax.lax.fori_loop(0, n_words.bit_length(), halve, ends)[0], n_words - 1)


def _blank(batch: Batch, draws_labels: bool, covariates: list[str]) -> Batch:
    """The batch's lengths and covariates, without its words."""
    regions: Any = batch.regions
    if isinstance(regions, Bags):
        sizes = regions.counts.sum(-1, keepdims=True)
        width = 1 << (int(max(sizes.max(), 1)) - 1).bit_length()
        regions = regions._replace(counts=(np.arange(width) < sizes).astype(np.float32))
    return batch._replace(
        regions=regions._replace(**{regions._fields[0]: None}),
        labels=Words(None, batch.labels.weights) if draws_labels else batch.labels,
        tags=tuple(Words(None, own.weights) for own in batch.tags),
        extras=Extras({name: batch.extras[name] for name in covariates}),
    )


class Replicator:
    """Draws any number of corpora like one, compiling only once."""

    def __init__(self, model: Estimator, corpus: Any) -> None:
        spec, fitted = spec_of(model).generative(fitted_of(model))
        corpus = in_memory(as_documents(model, corpus))
        self.real = real = model.encode(corpus)
        if not len(real) or real.repeats.dtype.kind == "f":
            raise InputError("to be simulated, a corpus needs documents, and whole counts")
        self._sizes: Sizes = spec.sizes(real)
        self._function, self._priors = spec.model, spec.priors(real)
        self._params = as_sites(fitted.params)
        depth = max(len(own) for own in self._params.values() if np.ndim(own))
        chunks = list(prediction_chunks(real, False, depth))
        first = chunks[0][1]
        draws_labels = has_labels_site(self._function, first, self._sizes, self._priors)
        covariates = [name for name in real.extras if not self._is_drawn(name, first)]
        # Categories and dates are given back as they came, and not as the model codes them.
        self._covariates = {
            n: own for n, own in corpus.extras.items() if n not in real.extras or n in covariates
        }
        self._chunks = [(rows, _blank(batch, draws_labels, covariates)) for rows, batch in chunks]
        self._draw = jax.jit(self._drawn)

    def _drawn(self, key: PRNGKeyArray, params: Any, blank: Batch) -> Batch:
        drawing = DrawResponses(self._function)
        model = seeded(_BySearch(handlers.substitute(drawing, params)), key)
        with jax.numpy_rank_promotion("allow"), numpyro.validation_enabled(False):
            trace = handlers.trace(model).get_trace(blank, self._sizes, self._priors)
        sites = {n: site["value"] for n, site in trace.items() if not site.get("is_observed")}
        return take_observed(blank, sites, drawing.take_responses(sites))

    def _is_drawn(self, name: str, batch: Batch) -> bool:
        """Whether an extra is a response."""
        others = _blank(batch, False, [one for one in batch.extras if one != name])
        try:
            found = jax.eval_shape(partial(self._drawn, jax.random.key(0)), self._params, others)
        except InputError:
            return False
        return name in found.extras

    def _parts(self, seed: int) -> Iterator[Corpus]:
        for index, (rows, blank) in enumerate(self._chunks):
            key = jax.random.fold_in(jax.random.key(seed), index)
            batch = jax.device_get(self._draw(key, self._params, blank))
            yield as_corpus(batch, self._sizes)[: len(rows)]

    def __call__(self, seed: int) -> Corpus:
        """One corpus, with the names of the real one."""
        order = np.argsort(np.concatenate([rows for rows, _ in self._chunks]))
        drawn, real = join(list(self._parts(seed)))[order], self.real

        def named(own: Any, like: Any) -> Any:
            is_words = isinstance(own, Counts)
            return Counts(own.matrix[:, : like.n_words], like.names) if is_words else own

        # `as_corpus` calls the first modality "tags", and numbers the others.
        tags = {name: drawn.tags[f"tags_{i}" if i else "tags"] for i, name in enumerate(real.tags)}
        return replace(
            drawn,
            ids=real.ids,
            regions=named(drawn.regions, real.regions),
            labels=named(drawn.labels, real.labels),
            tags={name: named(own, real.tags[name]) for name, own in tags.items()},
            codebook=real.codebook,
            extras={n: own for n, own in drawn.extras.items() if n != DESIGN} | self._covariates,
        )


def simulate_like(model: Estimator, corpus: Any, *, seed: int = 0) -> Corpus:
    """Draw a corpus from a fitted model, to compare with a real one.

    Each document has the lengths and covariates of a real one. Its topics, words, labels and
    responses are new, except for labels on which the model only conditions.

    Args:
        model: A fitted model. If it has a classifier, only its topic model draws.
        corpus: The real documents.
        seed: The random seed.

    Returns:
        The documents, in the model's own visual words or vectors.

    Examples:
        >>> from mmtopics import LDA, analysis
        >>> texts = [["goal", "match", "goal"], ["vote", "law"]] * 10
        >>> analysis.simulate_like(LDA(2).fit(texts), texts[:2]).region_totals().tolist()
        [3, 2]
    """
    return Replicator(model, corpus)(seed)
