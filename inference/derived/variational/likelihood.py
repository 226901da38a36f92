"""A batch's evidence lower bound, as a function of its documents' q.

With the choices summed out, let L(w) be the log-likelihood at the values w of the local sites.
Where those are conjugate, L(exp E[log θ]) is the mean-field bound with the best q over the choices,
and w ∂L/∂w are the expected counts. Everywhere else a site takes the values of draws from its q.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from mmtopics.inference.derived.analysis import structure
from mmtopics.inference.derived.analysis.analysed import Analysed
from mmtopics.inference.derived.families import family_of
from mmtopics.inference.derived.families.family import Arrays, ByDocument, Conjugate, Q, Weight
from mmtopics.inference.derived.reading.tracing import ByChoices, Values
from mmtopics.inference.derived.variational.emissions import summed_or_averaged
from mmtopics.inference.derived.variational.groups import drawn_sites, groups_of
from mmtopics.inference.derived.variational.terms import (
    Mixture,
    Tabulated,
    Term,
    Weights,
    is_mixture,
)
from mmtopics.inference.numerics.arrays import dot
from mmtopics.models.batch import Batch

# For each value of the choices that are made for a whole document.
Bounds = Float[Array, "*choices documents"]


class Local(NamedTuple):
    """What is kept of each document."""

    # By site.
    q: Mapping[str, Q]
    # The fraction of a natural-gradient step that last succeeded.
    step: ByDocument
    # It fixes the document's draws, so that its bound is the same function at every pass.
    seed: Int[Array, " documents"]


class Likelihood:
    """A batch and the parameters, prepared once for any number of steps on q.

    Args:
        traced: The model, traced on this batch.
        parameters: The values of its shared sites.
        batch: The documents.
        hidden: Observed sites to leave out.
        copies: Of the shared sites whose family `needs_copy`. They change no value.
        form: "positions" keeps an entry for each position, and "tables" never takes the fast form.
        is_even: If true, a tabulated choice is spread evenly over its values.
        halved: The groups that are given only half of each count, so at half of a Poisson's rate.
    """

    def __init__(
        self,
        traced: Analysed,
        parameters: Values,
        batch: Batch,
        hidden: Collection[str] = (),
        *,
        copies: Values | None = None,
        form: Literal["fastest", "positions", "tables"] = "fastest",
        is_even: Array | None = None,
        halved: Collection[str] = (),
    ) -> None:
        self._is_even = is_even
        groups = groups_of(traced, hidden)
        self.traced, self.locals = traced, traced.with_role("local")
        self.families = {site.name: family_of(traced, site) for site in self.locals}
        # Those whose q is one array of natural parameters.
        self.natural = {n: own for n, own in self.families.items() if isinstance(own, Conjugate)}
        self.drawn = drawn_sites(traced, groups)
        self.choice_axes = tuple(range(len(traced.document_choices)))
        needed = [(site, self.families[site.name].prior_parts(site)) for site in self.locals]
        needed += [(s, tuple(structure.density_parts(s))) for own in groups for s in own.sites]
        outputs = [site.parts[part] for site, parts in needed for part in parts]
        self.run = run = traced.start(parameters, batch).ahead(outputs)
        copied = traced.start({**parameters, **copies}, batch) if copies else None
        self.terms: dict[str, Term] = {
            group.name: Mixture(traced, run, group, copied, form == "positions")
            if form != "tables" and is_mixture(traced, group)
            else Tabulated(traced, run, group, copied, is_even, group.name in halved)
            for group in groups
        }
        # The sites that take coordinate steps. One that nothing reads is among them.
        self.conjugate = [
            name
            for name in self.natural
            if name not in self.drawn or any(name in own.conjugate for own in groups)
        ]

    def mean_field_weights(self, q: Mapping[str, Q]) -> dict[str, Weight]:
        """exp E[log x] of each site that is conjugate somewhere."""
        return {
            name: self.natural[name].mean_field_weight(q[name], rescale=self._is_homogeneous(name))
            for name in self.conjugate
        }

    def mean_weights(self, q: Mapping[str, Q]) -> dict[str, Weight]:
        """E[x] of each site whose q is natural."""
        return {name: family.mean_weight(q[name]) for name, family in self.natural.items()}

    def shifted(self, weights: Weights, shifts: Arrays) -> dict[str, Weight]:
        """The weights as a function of some sites' shifts; see `Conjugate`."""
        return {
            name: self.natural[name].shifted(own, shifts[name]) if name in shifts else own
            for name, own in weights.items()
        }

    def _is_homogeneous(self, name: str) -> bool:
        """Whether scaling this site's weights only multiplies each density by a factor."""
        groups = (term.group for term in self.terms.values() if name in term.group.conjugate)
        sites = (site for group in groups for site in group.sites)
        forms = (self.traced.form(site, structure.main_part(site)) for site in sites)
        return all(len(form.powers.get(name, ())) < 2 for form in forms)

    def noise(self, local: Local, names: Sequence[str], n_draws: int) -> dict[str, Array]:
        """The random numbers behind the draws of these sites, with the draws on the first axis.

        They come in mirrored pairs, and the Normal ones have a variance of exactly 1. That removes
        the error of whatever is linear in a site, and most of what is quadratic.
        """

        def for_document(seed: Array) -> dict[str, Array]:
            found = {}
            for number, name in enumerate(names):
                key = jax.random.fold_in(jax.random.key(seed), number)
                whole = n_draws // 2, *self.families[name].noise_shape(local.q[name])
                # So that the bound is the same function in float64.
                uniform = jax.random.uniform(key, whole, jnp.float32, 1e-6, 1 - 1e-6).astype(float)
                uniform = jnp.concatenate([uniform, 1 - uniform])
                normal = jax.lax.erf_inv(2 * uniform[:, :1] - 1)
                normal /= jnp.sqrt(jnp.mean(normal**2, axis=0, keepdims=True))
                found[name] = jnp.concatenate([normal, jnp.log(uniform[:, 1:])], axis=1)
            return found

        return jax.vmap(for_document, out_axes=2)(local.seed) if names else {}

    def mean_over_draws(
        self, function: Callable[[Values, ByDocument], Any], local: Local, noise: Arrays
    ) -> Any:
        """The mean of a function of a draw from q, and of that draw's log Jacobian."""
        return jax.tree.map(lambda own: own.mean(0), self.each_draw(function, local, noise))

    def each_draw(
        self, function: Callable[[Values, ByDocument], Any], local: Local, noise: Arrays
    ) -> Any:
        """The function's results, with the draws on the first axis. No noise gives one result."""

        def one(noise: Arrays) -> Any:
            draw, log_jacobian = {}, jnp.zeros(self.traced.n_documents)
            for name, own in noise.items():
                site, family = self.traced.sites[name], self.families[name]
                draw[name], more = family.draw(self.run, site, local.q[name], own)
                log_jacobian += more
            return function(draw, log_jacobian)

        return jax.vmap(one)(noise) if noise else jax.tree.map(lambda own: own[None], one({}))

    def observed(self, weights: Weights, draw: Values, leave_out: Collection[str] = ()) -> Bounds:
        """The sum of the terms, but for those to `leave_out`."""
        total = ByChoices((), jnp.zeros(self.traced.n_documents)).over(self.traced.document_choices)
        for name, term in self.terms.items():
            if name not in leave_out:
                weighted = term.weights * term.logs(weights, draw)
                # See `row_sums` for why this is a product.
                total += dot(weighted, jnp.ones(weighted.shape[-1]))
        return total

    def priors(self, local: Local, draw: Values, shifts: Arrays) -> Bounds:
        """log p − log q of the local sites, with the priors' part in the `shifts`."""
        total = ByChoices((), jnp.zeros(self.traced.n_documents)).over(self.traced.document_choices)
        for site in self.locals:
            given = self.run.given(draw), site, local.q[site.name], shifts.get(site.name)
            total += self.families[site.name].prior_term(*given).over(self.traced.document_choices)
        return total

    def by_choice(
        self,
        local: Local,
        noise: Arrays,
        weights: Weights,
        shifts: Arrays | None = None,
        leave_out: Collection[str] = (),
    ) -> Bounds:
        """The bound for each value of the documents' own choices.

        `shifts` are zeros in the shapes of q. The gradient in them is the best q.
        """
        shifts = shifts or {}
        weights = self.shifted(weights, shifts)

        def at(draw: Values, log_jacobian: ByDocument) -> Bounds:
            priors = self.priors(local, draw, shifts)
            return self.observed(weights, draw, leave_out) + priors + log_jacobian

        return jnp.asarray(self.mean_over_draws(at, local, noise))

    def bound(self, local: Local, noise: Arrays, shifts: Arrays | None = None) -> ByDocument:
        """Each document's evidence lower bound."""
        weights = self.mean_field_weights(jax.lax.stop_gradient(local.q))
        return self.summed(self.by_choice(local, noise, weights, shifts))

    def summed(self, by_choice: Bounds) -> ByDocument:
        """Sum out the choices that are made for a whole document."""
        return summed_or_averaged(by_choice, self.choice_axes, self._is_even)
