"""Each site's log density at a sampler's state, on one batch.

A step evaluates a few densities many times. So it first `hold`s them: it does all the work that its
own sites cannot change, and reduces tokens to counts where only those matter.
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mmtopics.inference.blocks import emission
from mmtopics.inference.blocks.emission import Sums
from mmtopics.inference.derived.analysis import structure
from mmtopics.inference.derived.families import sampled_family
from mmtopics.inference.derived.families.family import Arrays, ByDocument, Entry, Exact, by_document
from mmtopics.inference.derived.reading.sites import Argument, Part
from mmtopics.inference.derived.reading.tracing import Run
from mmtopics.inference.derived.sampling.factoring import Factored
from mmtopics.inference.derived.sampling.plan import Conditional, Plan
from mmtopics.inference.numerics.arrays import add_at
from mmtopics.models.batch import Bags, Batch, Vectors

ByPosition = Float[Array, "documents positions"]

# Finite, so that 0 × log 0 is 0, and far below any log density that matters.
_IMPOSSIBLE = -1e5


def log_of(chances: Array) -> Array:
    """A logarithm with a finite value and no gradient at 0."""
    return jnp.where(chances == 0, _IMPOSSIBLE, jnp.log(jnp.where(chances == 0, 1, chances)))


class At(NamedTuple):
    """A model at a state. `places` has each choice's value, and each continuous site's place."""

    traced: Factored
    run: Run
    places: Arrays
    # For each site that has been reduced to counts, those counts.
    counts: Mapping[str, Any] = {}

    @classmethod
    def of(cls, traced: Factored, places: Arrays, batch: Batch | None = None) -> "At":
        """The model at these places. Without a batch, only shared sites can be computed."""
        return cls(traced, traced.start({}, batch), {}).moved(places)

    def moved(self, places: Arrays) -> "At":
        """The same state with some sites elsewhere."""
        values = dict(places)
        for site in self.traced.latent(places):
            if site.is_continuous:
                values[site.name] = sampled_family(site).value_at(self.run, site, places[site.name])
        return self._replace(run=self.run.given(values), places={**self.places, **places})

    def given(self, values: Arrays) -> "At":
        """The same state, where the sites that read these others see the given values."""
        return self._replace(run=self.run.given(values))

    def part(self, name: str, part: Part) -> Any:
        """Compute one part of a site."""
        return self.run.part(self.traced.sites[name], part)

    def without(self, moving: Collection[str], terms: Collection[str]) -> "At":
        """Forget some sites, and compute all of these densities that does not depend on them."""
        gone = {self.traced.nodes[name] for name in moving}
        gone |= {self.traced.program.complements.get(node, node) for node in gone}
        known = {node: value for node, value in self.run.known.items() if node not in gone}
        outputs = [
            site.parts[part]
            for site in self.traced.latent(terms)
            for part in site.parts
            if isinstance(part, Argument) or part in ("positions", *structure.density_parts(site))
        ]
        return self._replace(run=Run(self.traced, known).ahead(outputs))

    def weights(self, name: str) -> Array:
        """How often each of a choice's or an observed site's densities counts."""
        site = self.traced.sites[name]
        parts: list[Part] = ["positions" if site.role == "choice" else "weights", "mask", "scale"]
        found = jnp.ones(site.shape)
        for part in (part for part in parts if part in site.parts):
            found = found * self.part(name, part)
        return found

    def unweighted(self, name: str) -> Array:
        """The log density of a choice or an observed site, at each of its positions."""
        site = self.traced.sites[name]
        if site.role == "choice":
            chosen = jnp.take_along_axis(
                self.part(name, "chances"), self.places[name][..., None], -1
            )
            return log_of(chosen[..., 0])
        if site.kind == "emission":
            return _emitted(*(self.part(name, part) for part in ("topics", "index", "items")))
        if "chance" in site.parts:
            return log_of(self.part(name, "chance"))
        return jnp.asarray(self.part(name, "log_prob"))

    def logs(self, name: str) -> Array:
        """A site's log density, as terms to add up. In the documents' plate, those come first."""
        site, counts = self.traced.sites[name], self.counts.get(name)
        if site.is_continuous:
            family = sampled_family(site)
            if counts is None:
                return family.log_density(self.run, site, self.places[name])
            assert isinstance(family, Exact)
            return family.log_marginal(self.run, site, counts)
        if counts is None:
            weights = self.weights(name)
            return jnp.where(weights > 0, weights * self.unweighted(name), 0)
        table = self.part(name, structure.main_part(site))
        if isinstance(counts, Sums):
            return jnp.asarray(table * (counts.vectors - counts.regions * table / 2))
        return jnp.asarray(counts * log_of(table))

    def total(self, names: Collection[str]) -> ByDocument:
        """The sum of some sites' log densities, for each document."""
        start = jnp.zeros(self.traced.n_documents)
        return sum((by_document(self.logs(name)) for name in names), start)

    def choice_counts(self, name: str) -> Float[Array, "documents 1 choices"]:
        """How often each document made each choice."""
        n_rows, n_choices = self.traced.n_documents, self.traced.sites[name].n_choices
        cells = jnp.arange(n_rows)[:, None] * n_choices + self.places[name]
        counts = add_at(jnp.zeros(n_rows * n_choices), cells, self.weights(name))
        return counts.reshape(n_rows, 1, n_choices)

    def emission_counts(self, name: str, real: ByDocument) -> Array | Sums:
        """What each row of a shared table has emitted, in the documents that are `real`."""
        n_rows, n_words = self.traced.shape(self.traced.sites[name], "topics")
        items, weights = self.part(name, "items"), self.weights(name) * real[:, None]
        index = jnp.broadcast_to(self.part(name, "index"), weights.shape)
        if isinstance(items, Vectors):
            vectors = (
                jnp.zeros((n_rows, n_words))
                .at[index]
                .add(emission.values(items) * weights[..., None])
            )
            return Sums(vectors, jnp.zeros(n_rows).at[index].add(weights)[:, None])
        if isinstance(items, Bags):
            index, weights = index[..., None], weights[..., None] * items.counts
        counts = jnp.zeros(n_rows * n_words).at[index * n_words + items.ids].add(weights)
        return counts.reshape(n_rows, n_words)


def _emitted(topics: Array, index: Array, items: Any) -> ByPosition:
    """log p(item | its row of the table, or of its document's table)."""
    rows = (index,) if topics.ndim == 2 else (jnp.arange(len(topics))[:, None], index)
    if isinstance(items, Vectors):
        return jnp.asarray(
            -((emission.values(items) - topics[rows]) ** 2 + jnp.log(2 * jnp.pi)).sum(-1) / 2
        )
    if isinstance(items, Bags):
        chances = topics[(*(own[..., None] for own in rows), items.ids)]
        return jnp.asarray((items.counts * log_of(chances)).sum(-1))
    return log_of(topics[(*rows, items.ids)])


def only_main_part_moves(traced: Factored, name: str, moving: Collection[str]) -> bool:
    """Whether a site's counts stay the same while these others move."""
    site = traced.sites[name]
    return name not in moving and all(structure.enters_only(traced, site, own) for own in moving)


def hold(plan: Plan, at: At, conditional: Conditional) -> At:
    """The state without a conditional's moving sites, ready for its terms within documents."""
    moving, terms, integrated = conditional
    counts = {
        name: slope(plan, at, name, "product", jnp.ones(at.places[name].shape))
        for name in integrated
        if plan.sites[name].in_documents
    }
    for site in at.traced.latent(terms):
        is_one_row = site.role == "choice" and at.traced.shape(site, "chances")[1] == 1
        if is_one_row and only_main_part_moves(at.traced, site.name, moving):
            counts[site.name] = at.choice_counts(site.name)
    return at.without(moving, terms)._replace(counts=counts)


def slope(plan: Plan, at: At, name: str, entry: Entry, value: Array) -> Array:
    """The `Slope` of a document's conjugate site."""
    conditional = plan.conjugate(name, entry)
    held = hold(plan, at, conditional)
    return jnp.asarray(
        jax.grad(lambda own: held.given({name: own}).total(conditional.terms).sum())(value)
    )
