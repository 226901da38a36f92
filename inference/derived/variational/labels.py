"""How a derived kernel labels documents and their regions.

If the model emits its labels, a document's shares are those of its next label. A region's are the
shares that the document would have, if all of it were like that region.

If the model conditions on its labels, as Labeled LDA does, each label must have topics of its own.
A document's shares are then the proportions of those topics, and a region's its responsibilities.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from mmtopics.inference.derived.families import family_of
from mmtopics.inference.derived.families.family import Arrays, Weight
from mmtopics.inference.derived.variational import documents
from mmtopics.inference.derived.variational.beliefs import Belief
from mmtopics.inference.derived.variational.groups import groups_of
from mmtopics.inference.derived.variational.predictions import Keys, Predictions
from mmtopics.inference.derived.variational.terms import Mixture, Term, is_mixture, is_the_choice
from mmtopics.inference.numerics.arrays import dot
from mmtopics.inference.predictors.given_labels import own_labels
from mmtopics.inference.protocol import Prediction
from mmtopics.models.batch import Batch, Words, with_every_label

# A label owns a topic if it makes that topic this many times likelier than the others do.
_OWNING_RATIO = 5
# Each document is given every label, so the work grows with their number.
MOST_LABELS_AT_ONCE = 5000


class Labels:
    """The `predict` and `explain` of one derived model."""

    def __init__(self, predictions: Predictions) -> None:
        self._predictions = predictions
        self._traced = traced = predictions.derivation.on()
        groups = groups_of(traced, predictions.responses)
        self._groups = {site.name: group for group in groups for site in group.observed}
        self._modalities = ["regions"]
        while (name := f"tags_{len(self._modalities) - 1}") in self._groups:
            self._modalities.append(name)

    def why_no_labels(self) -> str | None:
        """Why the model cannot label documents, or None if its form allows that."""
        if not self._predictions.conditions_on_labels:
            emits = "labels" in self._groups and "weights" in self._traced.sites["labels"].parts
            emits |= "labels" in self._predictions.counted.keys() & self._groups.keys()
            return None if emits else "the model emits no site 'labels' in a plate of tokens"
        if "regions" not in self._groups or self._traced.sites["regions"].kind != "emission":
            return "the model conditions on its labels, and does not use parts to emit its regions"
        if self._predictions.n_labels > MOST_LABELS_AT_ONCE:
            return f"the model conditions on its labels, and has over {MOST_LABELS_AT_ONCE:,}"
        return None

    def why_no_regions(self) -> str | None:
        """Why the model cannot label regions, although it labels documents. None if it can."""
        if self.why_no_labels() or self._can_label("regions"):
            return None
        return (
            "the model's regions and labels share neither one array of proportions nor a "
            "Dirichlet site, so a region has no label of its own"
        )

    def _can_label(self, name: str) -> bool:
        if (group := self._groups.get(name)) is None:
            return False
        if self._predictions.conditions_on_labels:
            return is_mixture(self._traced, group) and self._has_visual_topics(name)
        if self._predictions.counted:
            return False
        shared = set(group.conjugate) & set(self._groups["labels"].conjugate)
        sites = (self._traced.sites[own] for own in group.conjugate)
        if any(family_of(self._traced, site).has_linear_terms for site in sites):
            return self._shares_proportions(name)  # A token's counts of rates are no proportions.
        has_one_topic = not (group.choices or group.drawn or group.conjugate)
        return has_one_topic or bool(shared) or self._shares_proportions(name)

    def _has_visual_topics(self, name: str) -> bool:
        """Whether the site's topics are as many as those of the regions, and so can be the same."""
        own, visual = (self._traced.sites[one] for one in (name, "regions"))
        return own.kind == "emission" and (
            self._traced.shape(own, "topics")[-2] == self._traced.shape(visual, "topics")[-2]
        )

    def _shares_proportions(self, name: str) -> bool:
        both = self._groups[name], self._groups["labels"]
        is_plain = all(
            is_mixture(self._traced, own)
            and len(own.choices) == 1
            and is_the_choice(self._traced, own)
            for own in both
        )
        return is_plain and len({own.choices[0].parts["chances"].nodes for own in both}) == 1

    def owners(self, params: Any, batch: Batch) -> Bool[Array, "topics labels"]:
        """Which label owns each topic, judged by the prior of a document with that label alone."""
        n_labels, predictions = self._predictions.n_labels, self._predictions
        copies = jax.tree.map(lambda own: jnp.repeat(own[:1], n_labels, 0), _one_position(batch))
        ids = jnp.arange(n_labels, dtype=jnp.int32)[:, None]
        alone = copies._replace(labels=Words(ids, jnp.ones(ids.shape)), mask=jnp.ones(n_labels))
        likelihood = predictions.likelihood(params, alone, predictions.responses)
        local = documents.at_prior(likelihood, ids[:, 0])
        weights = likelihood.mean_weights(local.q)
        term = likelihood.terms[self._groups["regions"].name]
        prior = likelihood.mean_over_draws(
            lambda draw, _: term.proportions(weights, draw).mean(likelihood.choice_axes),
            local,
            documents.noise_of(likelihood, local),
        ).T
        by_others = (prior.sum(1, keepdims=True) - prior) / max(n_labels - 1, 1)
        return jnp.asarray(
            (prior == prior.max(1, keepdims=True)) & (prior > _OWNING_RATIO * by_others)
        )

    def predict(self, keys: Keys, params: Any, batch: Batch) -> Prediction:
        """See `Kernel`."""
        return self._labelled(keys, params, batch, given_labels=False)

    def explain(self, keys: Keys, params: Any, batch: Batch) -> Prediction:
        """See `Kernel`."""
        found = self._labelled(keys, params, batch, given_labels=True)
        return own_labels(found.regions, batch, found.tags)

    def _labelled(self, keys: Keys, params: Any, batch: Batch, given_labels: bool) -> Prediction:
        """The labels' shares for each document, and for each of its regions and tags."""
        predictions = self._predictions
        belief = predictions.belief(keys, params, batch, given_labels)
        names = self._modalities if all(map(self._can_label, self._modalities)) else ["regions"]
        terms = [belief.likelihood.terms[self._groups[n].name] for n in names if self._can_label(n)]
        if predictions.conditions_on_labels:
            owners = self.owners(params, batch).astype(float)
            regions = belief.likelihood.terms[self._groups["regions"].name]
            shares = _normalised(dot(belief.proportions(regions), owners))
            mixtures = (term for term in terms if isinstance(term, Mixture))
            # What falls to a topic of no label is shared out as the document's labels are.
            owned = [dot(belief.responsibilities(term), owners) for term in mixtures]
            items = [
                own + (1 - own.sum(-1, keepdims=True)).clip(0) * shares[:, None] for own in owned
            ]
        else:
            others = self._groups.keys() - {"labels"}
            likelihood = predictions.likelihood(
                params,
                with_every_label(batch, predictions.n_labels),
                predictions.responses | others,
                form="fastest",
            )
            every = predictions.term_of("labels", likelihood)
            shares = _normalised(jnp.exp(belief.log_predictive(every)))
            items = [self._of_items(belief, term, every, shares) for term in terms]
        by_region, *by_tag = items or [shares[:, None]]
        return Prediction(shares, by_region, tuple(by_tag))

    def _of_items(
        self, belief: Belief, term: Term, every: Term, shares: Float[Array, "documents labels"]
    ) -> Float[Array, "documents _ labels"]:
        if self._shares_proportions(term.group.name):
            assert isinstance(term, Mixture)
            assert isinstance(every, Mixture)
            return _normalised(dot(belief.responsibilities(term), every.topics))
        if not set(term.group.conjugate) & set(every.group.conjugate):
            return shares[:, None]

        def if_all_were_like(counts: Arrays) -> Array:
            weights = {}
            for name, own in counts.items():
                mean, log_scale, _ = belief.weights[name]
                # A token that did not use a site leaves it as the document has it.
                unused = (1 - own.sum(-1, keepdims=True)).clip(0)
                weights[name] = Weight(_normalised(own + unused * mean), log_scale)
            return _normalised(jnp.exp(belief.log_predictive(every, weights)))

        return jnp.moveaxis(jax.lax.map(if_all_were_like, belief.token_counts(term)), 0, 1)


def _one_position(batch: Batch) -> Batch:
    regions, tags = jax.tree.map(lambda own: jnp.asarray(own)[:, :1], (batch.regions, batch.tags))
    return batch._replace(regions=regions, tags=tags)


def _normalised(chances: Array) -> Array:
    floored = chances + 1e-30
    return floored / floored.sum(-1, keepdims=True)
