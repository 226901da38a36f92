"""A kernel's predictions beside the model's own, which come from weighting draws from its prior."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.nn import one_hot, softmax
from jaxtyping import Array, PRNGKeyArray
from numpyro import handlers

from mmtopics.inference.checks.report import Result, worst_of
from mmtopics.inference.checks.subject import Sites, Subject, by_document, cast, rows, sample_sites
from mmtopics.inference.numerics.arrays import compiled
from mmtopics.inference.numerics.distributions import layers_of
from mmtopics.inference.protocol import Prediction
from mmtopics.models.batch import Batch

_PARTICLES, _MOST_DOCUMENTS = 20_000, 12
_ROUNDING = 1e-3
# Prediction is approximate, so it is held to a share of the error that ignoring the document makes.
_MOST_ERROR = 0.5
# Where tokens choose among the labels, the model's own prediction sums over every set of labels.
# A kernel can only follow a heuristic, and all that is asked of that is to beat the best constant.
_MOST_ERROR_OF_A_HEURISTIC = 1.0
# Where documents differ by less than this share, the particles' noise would decide the result.
_LEAST_SPREAD = 0.08


class _Unobserved(handlers.Messenger):  # type: ignore[misc]
    """A handler under which some observed sites are drawn instead."""

    def __init__(self, model: Any, names: Collection[str]) -> None:
        super().__init__(model)
        self._names = names

    def process_message(self, message: dict[str, Any]) -> None:
        if message["type"] == "sample" and message["name"] in self._names:
            message.update(value=None, is_observed=False)


def documents_for(subject: Subject) -> Batch:
    """Some of the example's documents that have both regions and labels."""
    batch = subject.example[1]
    is_whole = batch.regions.weights.any(1) & batch.labels.weights.any(1)
    chosen: Batch = rows(batch, np.flatnonzero(is_whole)[:_MOST_DOCUMENTS])
    return chosen


def posterior_means(
    subject: Subject, batch: Batch, hidden: Collection[str], wanted: Collection[str]
) -> dict[str, np.ndarray]:
    """The model's mean of some sites, given all that it observes but the `hidden` sites.

    A category's mean is its probabilities, and that of "labels" is the first label's.
    """

    def particle(key: PRNGKeyArray, parameters: Sites, batch: Batch) -> tuple[Array, Sites]:
        if "labels" in hidden:
            batch = batch._replace(labels=batch.labels._replace(ids=None))
        model = _Unobserved(subject.model, hidden)
        sites = sample_sites(model, parameters, batch, subject.sizes, subject.priors, key=key)
        found = {}
        for name in wanted:
            base, value = layers_of(sites[name]["fn"])[-1], sites[name]["value"][:, 0]
            is_category = isinstance(base, dist.CategoricalProbs | dist.CategoricalLogits)
            found[name] = one_hot(value, base.probs.shape[-1]) if is_category else 1.0 * value
        seen = (site for site in sites.values() if site["is_observed"] and site["cond_indep_stack"])
        return by_document(seen), found

    def means(parameters: Sites, batch: Batch) -> Sites:
        keys = jax.random.split(subject.key(20), _PARTICLES)
        logs, values = jax.vmap(particle, (0, None, None))(keys, parameters, batch)
        return {n: jnp.einsum("pd,pd...->d...", softmax(logs, 0), own) for n, own in values.items()}

    parameters = subject.parameters(subject.example[0])
    return dict(jax.device_get(compiled(means)(*cast((parameters, batch)))))


def agreement(ours: Mapping[str, np.ndarray], exact: Mapping[str, np.ndarray]) -> Result:
    """The largest error, as a share of that made by predicting the same for every document."""

    def size(errors: np.ndarray) -> float:
        return float(np.sqrt(np.mean(errors**2)))

    shares = {
        name: size(ours[name] - own) / max(size(own - own.mean(0)), _LEAST_SPREAD * size(own))
        for name, own in exact.items()
    }
    return worst_of("predictions", shares, _MOST_ERROR, "of a constant's error, in")


def predicted(subject: Subject, batch: Batch) -> tuple[Result, np.ndarray]:
    """Whether the kernel predicts probabilities, and its shares of the labels."""
    kernel, n_documents = subject.kernel, len(batch.labels.weights)
    # Copies of the documents average away the noise of a kernel that samples to predict.
    copies = rows(batch, np.tile(np.arange(n_documents), 32 if kernel.samples_to_predict else 1))
    copies = copies._replace(labels=jax.tree.map(np.zeros_like, copies.labels))

    def predict(values: Sites, batch: Batch) -> Prediction:
        keys = jax.random.split(subject.key(21), len(batch.labels.weights))
        return kernel.predict(keys, subject.params(values), batch)

    found = jax.device_get(compiled(predict)(*cast((subject.example[0], copies))))
    tables = {"labels": found.labels}
    each = zip((found.regions, *found.tags), (copies.regions, *copies.tags), strict=False)
    for index, (chances, items) in enumerate(each):
        whole = np.broadcast_to(chances, (*items.weights.shape, chances.shape[-1]))
        tables["tags" if index else "regions"] = whole[items.weights > 0]
    errors = {n: np.max([np.abs(t.sum(-1) - 1).max(), -t.min()]) for n, t in tables.items()}
    valid = worst_of("probabilities", errors, _ROUNDING, "from summing to 1, in")
    return valid, found.labels.reshape(-1, n_documents, found.labels.shape[-1]).mean(0)


def check_predictions(subject: Subject) -> list[Result]:
    """Check that `predict` gives probabilities, and that they are near p(label | the rest)."""
    batch = documents_for(subject)
    valid, shares = predicted(subject, batch)
    exact = posterior_means(subject, batch, ["labels", *subject.responses], ["labels"])
    found = agreement({"labels": shares}, exact)
    if subject.kernel.picks_labels:
        found = found._replace(check="beats a constant", threshold=_MOST_ERROR_OF_A_HEURISTIC)
    return [valid, found]


def check_responses(subject: Subject, predictive_mean: Callable[..., Array]) -> list[Result]:
    """Check the responses that a derived sampler predicts, in the same way."""
    batch, names = documents_for(subject), subject.responses
    exact = posterior_means(subject, batch, ["labels", *names], names)

    def predict(values: Sites, batch: Batch) -> Sites:
        keys = jax.random.split(subject.key(21), len(batch.labels.weights))
        return {n: predictive_mean(keys, subject.params(values), batch, False, n) for n in names}

    # Copies of the documents average away the noise of their chains.
    copies = rows(batch, np.tile(np.arange(len(batch.labels.weights)), 32))
    found = jax.device_get(compiled(predict)(*cast((subject.example[0], copies))))
    ours = {name: own.reshape(32, *exact[name].shape).mean(0) for name, own in found.items()}
    return [agreement(ours, exact)._replace(check="responses")]
