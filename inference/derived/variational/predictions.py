"""What a derived kernel says of new documents: their topics, responses and held-out words.

No prediction reads a response. Nor does one read the labels, unless they are given. Where a model
conditions on its labels, a document without them is given every label at once.
"""

from collections.abc import Collection
from functools import partial
from math import prod
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Key

from mmtopics.errors import InputError, listing
from mmtopics.inference.derived.analysis import fields, structure
from mmtopics.inference.derived.analysis.analysed import EXTRA, LABELS, REGIONS, TAGS, is_data
from mmtopics.inference.derived.reading.sites import Part, Site
from mmtopics.inference.derived.reading.tracing import Values, without_padding
from mmtopics.inference.derived.variational.beliefs import Belief
from mmtopics.inference.derived.variational.derivation import Derivation
from mmtopics.inference.derived.variational.groups import Group, groups_of
from mmtopics.inference.derived.variational.likelihood import Likelihood
from mmtopics.inference.derived.variational.terms import Counted, Term
from mmtopics.models.batch import Batch, Sizes, with_every_label

Keys = Key[Array, " documents"]

# For a mean that has no closed form.
_N_DRAWS = 512


class Predictions:
    """The predictions of one derived model. Each public method is a function for a driver."""

    def __init__(self, derivation: Derivation, sizes: Sizes) -> None:
        self.derivation, self.n_labels, self._sizes = derivation, sizes.n_labels, sizes
        traced = derivation.on()
        self.responses = structure.hidden_sites(traced, labels_too=False)
        self.unseen = structure.hidden_sites(traced, labels_too=True)
        self.reads_labels = LABELS in structure.inputs_read(traced, self.responses)
        self.conditions_on_labels = LABELS in structure.inputs_read(traced, self.unseen)
        # The groups that observe a count of each word, by the name of their modality.
        self.counted: dict[str, Group] = {}
        n_words = {REGIONS: [sizes.n_visual_words], LABELS: [sizes.n_labels], TAGS: sizes.n_tags}
        for group in groups_of(traced):
            site, *others = group.sites
            if site.is_count and "mean" in site.parts and not (others or "weights" in site.parts):
                field = " and ".join(structure.observed_data(traced, site))
                if prod(traced.shape(site, "value")[1:]) in n_words.get(field, ()):
                    self.counted[site.name if field == TAGS else field.partition(".")[2]] = group

    def likelihood(
        self,
        params: Any,
        batch: Batch,
        hidden: frozenset[str],
        more: frozenset[str] = frozenset(),
        form: Literal["fastest", "positions"] = "positions",
        halved: Collection[str] = (),
    ) -> Likelihood:
        """The likelihood without the `hidden` sites. `more` are further inputs to keep."""
        reads = structure.inputs_read(self.derivation.on(), hidden) | more
        batch = without_padding(self.derivation.with_extras(batch, reads))
        values = fields.from_params(self.derivation.on(), params)
        return Likelihood(
            self.derivation.on(batch), values, batch, hidden, form=form, halved=halved
        )

    def belief(
        self,
        keys: Keys,
        params: Any,
        batch: Batch,
        given_labels: bool,
        more: frozenset[str] = frozenset(),
        halved: Collection[str] = (),
    ) -> Belief:
        """The posterior of each document's own variables."""
        if self.conditions_on_labels and not given_labels:
            batch = with_every_label(batch, self.n_labels)
        hidden = self.responses if given_labels else self.unseen
        seeds = (jax.vmap(lambda key: jax.random.bits(key, (), jnp.uint32))(keys) >> 1).astype(int)
        return Belief(self.likelihood(params, batch, hidden, more, halved=halved), seeds)

    def transform(
        self, keys: Keys, params: Any, batch: Batch, given_labels: bool
    ) -> Float[Array, "documents topics"]:
        """The proportions from which the regions are emitted."""
        sites = self.derivation.on().sites
        if "regions" in sites and sites["regions"].kind == "emission":
            belief = self.belief(keys, params, batch, given_labels)
            term = belief.likelihood.terms[self.plate_of("regions")]
            return belief.proportions(term, self._choice_of_topic(sites["regions"]))
        if "theta" not in sites or not sites["theta"].in_documents:
            raise InputError(
                "the model neither emits its regions with parts.emit or emit_from_mixture, nor has "
                "a site 'theta'; ask predictive_mean for the site that holds its proportions"
            )
        counted, traced = self.counted.get("regions"), self.derivation.on()
        if not (counted and "theta" in traced.form(counted.sites[0], "mean").powers):
            return self.predictive_mean(keys, params, batch, given_labels, "theta")
        belief = self.belief(keys, params, batch, given_labels)
        term = self.term_of("regions", belief.likelihood)

        def n_tokens(times: Array, draw: Values) -> Array:
            weights = dict(belief.weights)
            if "theta" in counted.drawn:
                draw = {**draw, "theta": times * draw["theta"]}
            else:
                weights["theta"] = weights["theta"]._replace(value=times * weights["theta"].value)
            return jnp.exp(term.log_mass(weights, draw))

        # Where topics are rates, each one's share is that of the tokens expected of it.
        shares = jax.grad(lambda times: belief.mean(partial(n_tokens, times)).sum())
        return _squeezed(shares(jnp.ones(belief.likelihood.traced.sites["theta"].shape)))

    def term_of(self, name: str, likelihood: Likelihood) -> Term:
        """The term that predicts a modality's tokens."""
        if name not in self.counted:
            return likelihood.terms[name]
        group = likelihood.terms[self.counted[name].name].group
        return Counted(likelihood.traced, likelihood.run, group)

    def _choice_of_topic(self, site: Site) -> Site | None:
        """The choice that is the topic, where a covariate picks among several versions of each.

        The rows of such a table are no topics, since no document can use most of them.
        """
        traced = self.derivation.on()
        reads = traced.form(site, "index").reads
        by_covariate = LABELS not in reads and any(name.startswith(EXTRA) for name in reads)
        if not by_covariate or traced.shape(site, "topics")[-2] == self._sizes.n_topics:
            return None
        choices = [own for own in traced.with_role("choice") if own.name in reads]
        return max(
            choices,
            key=lambda own: (own.n_choices == self._sizes.n_topics, own.n_choices),
            default=None,
        )

    def plate_of(self, name: str) -> str:
        """The name of the term that holds an observed site, among those that are no response."""
        groups = groups_of(self.derivation.on(), self.responses)
        return next(own.name for own in groups if name in (site.name for site in own.sites))

    def predictive_mean(
        self, keys: Keys, params: Any, batch: Batch, given_labels: bool, name: str
    ) -> Float[Array, "documents *event"]:
        """The mean of a response, of a latent variable, or of a deterministic site."""
        site, part = self._target(name)
        form = self.derivation.on().form(site, part)
        belief = self.belief(keys, params, batch, given_labels, form.reads)
        likelihood, local = belief.likelihood, belief.local
        site = likelihood.traced.sites[name]
        if site.role == "choice":
            axis = likelihood.traced.document_choices.index(name)
            others = tuple(one for one in likelihood.choice_axes if one != axis)
            return jnp.exp(belief.log_choices).sum(others).T
        if name in likelihood.natural:
            mean = belief.weights[name].value
            return _squeezed(mean[..., 0] if site.is_paired else mean)
        # The mean of what is linear in a conjugate site needs no draws of it.
        linear = {
            n: w.value for n, w in belief.weights.items() if form.powers.get(n, {2}) <= {0, 1}
        }
        read = {name} if site.role == "local" else form.reads - linear.keys()
        drawn = [own.name for own in likelihood.locals if own.name in read]

        def value(draw: Values) -> Array:
            if site.role == "local":
                return jnp.expand_dims(draw[name], likelihood.choice_axes)
            table = likelihood.run.given({**linear, **draw}).table(site, part)
            table = table.map(lambda own: jnp.broadcast_to(own, (len(local.seed), *own.shape[1:])))
            return table.over(likelihood.traced.document_choices)

        return _squeezed(belief.mean(value, likelihood.noise(local, drawn, _N_DRAWS)))

    def _target(self, name: str) -> tuple[Site, Part]:
        """The site, and the part of it whose mean is wanted. Raise InputError if there is none."""
        traced = self.derivation.on()
        known = {name: part for name, site in traced.sites.items() if (part := self._part_of(site))}
        if name not in known:
            raise InputError(
                f"predictive_mean takes a site that has one value for each document, and a mean; "
                f"the model's are {listing(list(known), 10) or 'none'}, and not {name!r}"
            )
        site = traced.sites[name]
        explained = structure.observed_data(traced, site) if site.role == "observed" else set()
        reads = structure.inputs_read(traced, self.unseen) | traced.form(site, "mean").reads
        if explained and explained <= reads and all(own.startswith(EXTRA) for own in explained):
            raise InputError(f"the model computes with the values of {name!r}, so needs them given")
        return site, known[name]

    def _part_of(self, site: Site) -> Part | None:
        traced = self.derivation.on()
        if site.role in ("local", "choice"):
            return "value" if site.role == "local" or not site.plate else None
        part: Part = "value" if site.role == "deterministic" else "mean"
        if part not in site.parts or "weights" in site.parts or site.role == "parameter":
            return None
        latent = [traced.sites[name] for name in traced.form(site, part).reads if not is_data(name)]
        by_document = site.in_documents or any(own.in_documents for own in latent)
        return (
            part if by_document and not any(own.n_choices and own.plate for own in latent) else None
        )

    def held_out(
        self, keys: Keys, params: Any, batch: Batch, rest: Batch
    ) -> dict[str, Float[Array, "documents 2"]]:
        """For each plate: the log-likelihood of the `rest` given the batch, and its tokens."""
        halved = [group.name for group in self.counted.values()]
        belief = self.belief(keys, params, batch, given_labels=True, halved=halved)
        others = self.likelihood(params, rest, self.responses)
        of_tokens = {
            name: term
            for name, term in others.terms.items()
            if any("weights" in site.parts for site in term.group.observed)
        }
        found = {}
        for name, term in ({n: self.term_of(n, others) for n in self.counted} | of_tokens).items():
            if not (self.conditions_on_labels and term.group.name in self.unseen):
                logs = jnp.where(term.weights > 0, belief.log_predictive(term), 0)
                found[name] = jnp.stack([(term.weights * logs).sum(1), term.weights.sum(1)], 1)
        return found


def _squeezed(array: Array) -> Array:
    """Without the axis of size 1 that a site has in the plate of documents."""
    return array[:, 0] if array.ndim > 1 and array.shape[1] == 1 else array
