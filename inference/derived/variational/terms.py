"""The log-likelihood of one group of sites, with the choices of its tokens summed out.

Every result has a leading axis for each choice that is made for the whole document, and then
documents × entries. A `Mixture` is the fast form that most plates have. `Tabulated` takes any.
`Counted` serves only to predict.
"""

from collections.abc import Mapping
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
from jax.nn import logsumexp, one_hot
from jaxtyping import Array, Float
from numpyro.distributions import Poisson

from mmtopics.inference.derived.analysis.analysed import Analysed, is_data
from mmtopics.inference.derived.analysis.structure import density_form, emits_vectors, main_part
from mmtopics.inference.derived.families import family_of
from mmtopics.inference.derived.families.family import Family, Weight
from mmtopics.inference.derived.reading.sites import Site
from mmtopics.inference.derived.reading.tracing import ByChoices, Run, Values
from mmtopics.inference.derived.variational import emissions
from mmtopics.inference.derived.variational.emissions import safe_log, summed_or_averaged
from mmtopics.inference.derived.variational.groups import Group
from mmtopics.inference.numerics.arrays import dot
from mmtopics.models.batch import Words

Weights = Mapping[str, Weight]


class Term:
    """What every form shares. `copied` is the run with the `copies` of `Likelihood`, if any."""

    weights: Float[Array, "documents entries"]

    def __init__(self, traced: Analysed, run: Run, group: Group, copied: Run | None) -> None:
        self.traced, self.run, self.group, self._copied = traced, run, group, copied
        self.choices = (*traced.document_choices, *(site.name for site in group.choices))

    def logs(self, weights: Weights, draw: Values) -> Float[Array, "*choices documents entries"]:
        """Each entry's log-likelihood, at these weights and this draw of the local sites."""
        raise NotImplementedError

    def log_mass(self, weights: Weights, draw: Values) -> Float[Array, "*choices documents _"]:
        """The log of the total probability of a token's choices. A model may leave it below 1."""
        raise NotImplementedError

    def proportions(
        self, weights: Weights, draw: Values, of: Site | None = None
    ) -> Float[Array, "*choices documents _"]:
        """The chance that a token has each row of its topics, or each value `of` a choice."""
        raise NotImplementedError

    def _at(self, weights: Weights, draw: Values) -> Run:
        return self.run.given({**draw, **{name: weights[name].value for name in self._of(weights)}})

    def _at_means(self, weights: Weights, draw: Values) -> Run:
        """The run for the terms of a log density that are linear in a site."""
        means = {n: weights[n].mean for n in self._of(weights) if weights[n].mean is not None}
        values = {name: weights[name].value for name in self._of(weights)}
        return (self._copied or self.run).given({**draw, **values, **means})

    def _of(self, weights: Weights) -> list[str]:
        return [name for name in self.group.conjugate if name in weights]

    def _families(self, site: Site) -> list[Family]:
        """The families of the continuous sites that this one reads."""
        reads = density_form(self.traced, [site]).reads
        latent = self.traced.with_role("parameter", "local")
        return [family_of(self.traced, s) for s in latent if s.name in reads]

    def _log_scale(self, site: Site, weights: Weights) -> Array:
        """The logarithm of the factor that scaling the weights took out of a site's density."""
        powers, total = self.traced.form(site, main_part(site)).powers, jnp.zeros((1, 1))
        for name in self.group.conjugate:
            total += min(powers.get(name, ()), default=0) * weights[name].log_scale[:, None]
        return total

    def _bias(self, site: Site, topics: emissions.Topics) -> emissions.Bias:
        if self._copied is None or not emits_vectors(site):
            return jnp.zeros(topics.shape[:-1])
        total = self._copied.part(site, "topics").sum(-1)
        return jnp.asarray(total - jax.lax.stop_gradient(total))

    def _index(self, site: Site, n_topics: int) -> ByChoices:
        """The row of an emission's topics for each value of the choices."""
        if "index" not in site.parts:
            return ByChoices((self.group.choices[0].name,), jnp.arange(n_topics)[:, None, None])
        choices, index = self.run.table(site, "index")
        return ByChoices(choices, jnp.arange(n_topics)[index])  # Out of range, it acts as JAX does.


def _chances(run: Run, site: Site) -> ByChoices:
    """A choice's probabilities, with its own values on the last of the leading axes."""
    parents, array = run.table(site, "chances")
    return ByChoices((*parents, site.name), jnp.moveaxis(array, -1, len(parents)))


def _masses(topics: emissions.Topics) -> emissions.Bias:
    """Each topic's total. Rates do not sum to 1, and for probabilities rounding is left out."""
    totals = topics.sum(-1)
    return jnp.where(jnp.abs(totals - 1) < 1e-3, 1, totals)


def is_mixture(traced: Analysed, group: Group) -> bool:
    """Whether all of a document's tokens in this plate come from one mixture of shared topics."""
    if len(group.observed) != 1 or not group.choices or "items" not in group.observed[0].parts:
        return False
    (site,) = group.observed
    if any({"mask", "scale"} & own.parts.keys() for own in group.sites):
        return False
    if any(traced.shape(choice, "chances")[1] > 1 for choice in group.choices):
        return False
    if site.kind != "emission":
        # The probabilities of a plain Categorical are a table of topics if no document has its own.
        own = {choice.name for choice in group.choices}
        reads = traced.form(site, "chances").reads - own
        is_shared = not any(is_data(name) or traced.sites[name].in_documents for name in reads)
        return is_shared and traced.shape(site, "chances")[:2] == (1, 1)
    if "index" not in site.parts:
        return True
    reads_document = not traced.form(site, "index").reads.isdisjoint(traced.document_choices)
    return traced.shape(site, "index")[1] == 1 and not reads_document


def is_the_choice(traced: Analysed, group: Group) -> bool:
    """Whether a mixture's topics are simply the values of one choice."""
    (site,) = group.observed
    return "index" not in site.parts or any(
        site.parts["index"].nodes == (traced.nodes[choice.name],)
        and choice.n_choices == traced.shape(site, "topics")[-2]
        for choice in group.choices
    )


class Mixture(Term):
    """A plate in which each token's choices only pick the topic that emits it."""

    def __init__(
        self, traced: Analysed, run: Run, group: Group, copied: Run | None, by_position: bool
    ) -> None:
        super().__init__(traced, run, group, copied)
        (site,) = group.observed
        # The proportions are over the values of the `_kept` choices. Those values are the topics
        # themselves, or `_merge` adds them up by topic, or each document has its own `_slots`.
        self._merge = self._slots = None
        if site.kind != "emission":
            self._kept, chances = run.table(site, "chances")
            self.topics = chances.reshape(-1, chances.shape[-1])
        else:
            self.topics = run.part(site, "topics")
            self._kept, index = self._index(site, self.topics.shape[-2])
            index = index.reshape(-1, index.shape[-2]).T
            if len(index) > 1 and not is_the_choice(self.traced, group):
                self._slots = index
            elif not is_the_choice(self.traced, group):
                self._merge = one_hot(index[0], self.topics.shape[-2], dtype=self.topics.dtype)
        items = run.part(site, "items")._replace(weights=run.part(site, "weights"))
        bias = self._bias(site, self.topics)
        self.evidence = emissions.prepare(self.topics, items, bias, self._slots, by_position)
        self.weights = self.evidence.weights
        self._masses = _masses(self.topics) if isinstance(items, Words) else jnp.ones(())

    def shares(self, weights: Weights, draw: Values) -> Float[Array, "*choices documents columns"]:
        """The chance of each column of the evidence, with the other choices summed out."""
        run, axis = self._at(weights, draw), {name: i + 1 for i, name in enumerate(self.choices)}
        operands: list[Any] = []
        tables = [_chances(run, choice) for choice in self.group.choices]
        for choices, array in tables:
            operands += [array[..., 0], [*map(axis.get, choices), 0]]
        outer = [n for n in self.traced.document_choices if any(n in t.choices for t in tables)]
        result = [*map(axis.get, outer), 0, *map(axis.get, self._kept)]
        joint = jnp.einsum(*operands, result, precision="highest")
        lead = joint.shape[: len(outer)]
        shares = joint.reshape(*lead, joint.shape[len(outer)], prod(joint.shape[len(outer) + 1 :]))
        shares = shares if self._merge is None else dot(shares, self._merge)
        shares = jnp.broadcast_to(shares, (*lead, self.traced.n_documents, shares.shape[-1]))
        return ByChoices(tuple(outer), shares).over(self.traced.document_choices)

    def by_topic(self, by_column: Float[Array, "*leading documents _"]) -> Array:
        """Add up, by topic, numbers that belong to the columns of the evidence."""
        if self._slots is None:
            return by_column
        totals = jnp.zeros((*by_column.shape[:-1], self.topics.shape[-2]))
        return totals.at[..., jnp.arange(len(self._slots))[:, None], self._slots].add(by_column)

    def logs(self, weights: Weights, draw: Values) -> Float[Array, "*choices documents entries"]:
        logs = self.evidence.logs(self.shares(weights, draw))
        return logs + sum(self._log_scale(site, weights) for site in self.group.choices)

    def log_mass(self, weights: Weights, draw: Values) -> Float[Array, "*choices documents _"]:
        return safe_log(self.proportions(weights, draw).sum(-1, keepdims=True))

    def proportions(
        self, weights: Weights, draw: Values, of: Site | None = None
    ) -> Float[Array, "*choices documents _"]:
        shares = self.shares(weights, draw)
        if of is None:
            found = self.by_topic(shares)
            return found * jnp.broadcast_to(self._masses, found.shape)
        sizes = [self.traced.sites[name].n_choices for name in self._kept]
        values = jnp.indices(sizes)[self._kept.index(of.name)].ravel()
        return dot(shares, one_hot(values, of.n_choices))


class Tabulated(Term):
    """Any group: its log density for every value of every choice, summed by brute force."""

    def __init__(
        self,
        traced: Analysed,
        run: Run,
        group: Group,
        copied: Run | None,
        is_even: Array | None,
        is_halved: bool,
    ) -> None:
        super().__init__(traced, run, group, copied)
        self._is_even, self._is_halved = is_even, is_halved
        last = group.sites[-1]
        weighted = next((site for site in group.observed if "weights" in site.parts), None)
        own = run.part(weighted, "weights") if weighted else jnp.ones(last.shape)
        self.weights = jnp.broadcast_to(own, last.shape)
        varying = {*group.conjugate, *group.drawn}
        self._varying = [s for s in group.sites if varying & density_form(self.traced, [s]).reads]
        names = [site.name for site in self._varying]
        fixed = (self._site(site, {}, {}) for site in group.sites if site.name not in names)
        self._fixed = sum(fixed, ByChoices((), jnp.zeros(last.shape)).over(self.choices))
        self._token_axes = tuple(range(len(self.traced.document_choices), len(self.choices)))

    def _site(self, site: Site, weights: Weights, draw: Values) -> Array:
        """One site's log density, with an axis for every choice."""
        run, at_means = self._at(weights, draw), self._at_means(weights, draw)
        split = (family.expected_log(site, run, at_means) for family in self._families(site))
        if site.kind == "emission":
            topics = run.part(site, "topics")
            bias = self._bias(site, topics)
            by_topic = emissions.log_likelihoods(topics, run.part(site, "items"), bias)
            index = self._index(site, topics.shape[-2]).over(self.choices)
            by_topic = ByChoices((), by_topic).over(self.choices)
            logs = jnp.take_along_axis(by_topic, index[..., None], axis=-1)[..., 0]
        elif site.role == "choice":
            logs = safe_log(_chances(run, site).over(self.choices))
        elif "chance" in site.parts:
            logs = safe_log(run.table(site, "chance").over(self.choices))
        else:
            logs = (next(filter(None, split), None) or run.table(site, "log_prob")).over(
                self.choices
            )
        if self._is_halved and site.distribution is Poisson:
            rates = at_means.table(site, "mean").map(lambda own: own.reshape(*site.shape, -1))
            logs += rates.over(self.choices).sum(-1) / 2
        logs += self._log_scale(site, weights) if weights else 0
        handled = {
            part: run.table(site, part).over(self.choices)
            for part in site.parts
            if part in ("possible", "scale", "mask")
        }
        logs = jnp.where(handled.get("possible", True), logs, jnp.nan) * handled.get("scale", 1)
        # A masked choice has no effect, so its values share a probability of 1.
        return jnp.where(handled.get("mask", True), logs, -jnp.log(max(site.n_choices, 1)))

    def table(self, weights: Weights, draw: Values) -> Float[Array, "*choices documents entries"]:
        """The group's log density, before any choice is summed out."""
        return sum((self._site(site, weights, draw) for site in self._varying), self._fixed)

    def logs(self, weights: Weights, draw: Values) -> Float[Array, "*choices documents entries"]:
        table = jnp.where(self.weights != 0, self.table(weights, draw), 0)
        return summed_or_averaged(table, self._token_axes, self._is_even)

    def _choices(self, weights: Weights, draw: Values) -> Array:
        nothing = ByChoices((), jnp.zeros((1, 1))).over(self.choices)
        logs = sum((self._site(site, weights, draw) for site in self.group.choices), nothing)
        for site in self.group.observed:
            if site.kind == "emission" and isinstance(self.run.part(site, "items"), Words):
                masses = jnp.atleast_2d(_masses(self.run.part(site, "topics")))
                index = self._index(site, masses.shape[1]).over(self.choices)
                logs += jnp.log(masses[jnp.arange(len(masses))[:, None], index])
        return logs

    def log_mass(self, weights: Weights, draw: Values) -> Float[Array, "*choices documents _"]:
        return logsumexp(self._choices(weights, draw), self._token_axes)

    def proportions(
        self, weights: Weights, draw: Values, of: Site | None = None
    ) -> Float[Array, "*choices documents _"]:
        """Where positions differ, it is their mean."""
        site = next(site for site in self.group.observed if site.kind == "emission")
        n_topics = self.traced.shape(site, "topics")[-2]
        index = self._index(site, n_topics)
        if of is not None:
            n_topics = of.n_choices
            index = ByChoices((of.name,), jnp.arange(of.n_choices)[:, None, None])
        topic = one_hot(index.over(self.choices), n_topics)
        by_position = (jnp.exp(self._choices(weights, draw))[..., None] * topic).sum(
            self._token_axes
        )
        counted = jnp.where(self.weights.any(1, keepdims=True), self.weights, 1)
        return (by_position * (counted / counted.sum(1, keepdims=True))[..., None]).sum(-2)


class Counted(Term):
    """A count of each word of a vocabulary. The next token's chances follow the counts' means."""

    def __init__(self, traced: Analysed, run: Run, group: Group) -> None:
        super().__init__(traced, run, group, None)
        (site,) = group.sites
        counts = jnp.asarray(run.part(site, "value"), float).reshape(*site.shape, -1)
        if "mask" in site.parts:
            counts = jnp.where(run.part(site, "mask")[..., None], counts, 0)
        self._site, self.weights = site, counts.reshape(traced.n_documents, -1)

    def _means(self, weights: Weights, draw: Values) -> Float[Array, "*choices documents words"]:
        means = self._at(weights, draw).table(self._site, "mean")
        return means.map(lambda own: own.reshape(self.weights.shape)).over(self.choices)

    def logs(self, weights: Weights, draw: Values) -> Float[Array, "*choices documents entries"]:
        return safe_log(self._means(weights, draw))

    def log_mass(self, weights: Weights, draw: Values) -> Float[Array, "*choices documents _"]:
        return safe_log(self._means(weights, draw).sum(-1, keepdims=True))
