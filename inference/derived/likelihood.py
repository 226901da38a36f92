"""A batch's evidence lower bound, as a function of its documents' q.

With the choices summed out, let L(w) be the log-likelihood at the values w of the Dirichlet sites.
Where those are conjugate, L(exp E[log θ]) is the mean-field bound with the best q over the choices,
and w ∂L/∂w are the expected counts. Everywhere else a site takes the values of draws from its q.
"""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from numpyro.distributions import biject_to

from mmtopics.inference.derived import families, structure
from mmtopics.inference.derived.emissions import summed_or_averaged
from mmtopics.inference.derived.families import Arrays, ByDocument, Local, by_document
from mmtopics.inference.derived.sites import Site
from mmtopics.inference.derived.terms import Mixture, Tabulated, Term, Weight, Weights, is_mixture
from mmtopics.inference.derived.tracing import Table, Traced, Values
from mmtopics.inference.numerics.arrays import dot
from mmtopics.models.batch import Batch

# For each value of the choices that are made for a whole document.
ByChoice = Float[Array, "*choices documents"]


class Likelihood:
    """A batch and the parameters, prepared once for any number of steps on q.

    Args:
        traced: The model, traced on this batch.
        parameters: The values of its shared sites.
        batch: The documents.
        hidden: Observed sites to leave out.
        probes: Copies of the topics' mean vectors. They change no value, but the gradient in each
            counts the items that its topic emits.
        form: "positions" keeps an entry for each position, and "tables" never takes the fast form.
        is_even: If true, a tabulated choice is spread evenly over its values.
    """

    def __init__(
        self,
        traced: Traced,
        parameters: Values,
        batch: Batch,
        hidden: Collection[str] = (),
        *,
        probes: Values | None = None,
        form: Literal["fastest", "positions", "tables"] = "fastest",
        is_even: Array | None = None,
    ) -> None:
        self._is_even = is_even
        groups = structure.groups_of(traced, hidden)
        self.traced, self.locals = traced, traced.with_role("local")
        self.drawn = structure.drawn_sites(traced, groups)
        self.choice_axes = tuple(range(len(traced.document_choices)))
        sites = [*self.locals, *(site for group in groups for site in group.sites)]
        outputs = [site.parts[part] for site in sites for part in structure.density_parts(site)]
        self.run = run = traced.start(parameters, batch).ahead(outputs)
        probe = traced.start({**jax.lax.stop_gradient(parameters), **probes}) if probes else None
        self.terms: dict[str, Term] = {
            group.name: Mixture(run, group, probe, form == "positions")
            if form != "tables" and is_mixture(traced, group)
            else Tabulated(run, group, probe, is_even)
            for group in groups
        }
        # The Dirichlet sites that take coordinate steps. One that nothing reads is among them.
        self.conjugate = [
            site.name
            for site in self.locals
            if site.name not in self.drawn or any(site.name in own.conjugate for own in groups)
        ]

    def mean_field_weights(self, gamma: Arrays) -> dict[str, Weight]:
        """exp E[log θ] of each site that is conjugate somewhere."""
        return {
            name: families.mean_field_weight(gamma[name], rescale=self._is_homogeneous(name))
            for name in self.conjugate
        }

    def _is_homogeneous(self, name: str) -> bool:
        """Whether scaling this site's weights only multiplies each density by a factor."""
        groups = (term.group for term in self.terms.values() if name in term.group.conjugate)
        sites = (site for group in groups for site in group.sites)
        forms = (self.traced.form(site, structure.main_part(site)) for site in sites)
        return all(len(form.powers.get(name, ())) < 2 for form in forms)

    def transform(self, site: Site) -> Any:
        """The map from a site's unconstrained coordinates to its values."""
        return biject_to(self.run.part(site, "support"))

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
                if name in local.gamma:
                    draw[name] = families.dirichlet_draw(local.gamma[name], own)
                    continue
                free = local.mean[name] + jnp.exp(local.log_sd[name]) * own[0]
                transform = self.transform(self.traced.sites[name])
                draw[name] = transform(free)
                log_jacobian += by_document(transform.log_abs_det_jacobian(free, draw[name]))
            return function(draw, log_jacobian)

        return jax.vmap(one)(noise) if noise else jax.tree.map(lambda own: own[None], one({}))

    def observed(self, weights: Weights, draw: Values, leave_out: Collection[str] = ()) -> ByChoice:
        """The sum of the terms, but for those to `leave_out`."""
        total = Table((), jnp.zeros(self.traced.n_documents)).over(self.traced.document_choices)
        for name, term in self.terms.items():
            if name not in leave_out:
                weighted = term.weights * term.logs(weights, draw)
                # See `row_sums` for why this is a product.
                total += dot(weighted, jnp.ones(weighted.shape[-1]))
        return total

    def concentration(self, site: Site, draw: Values) -> Table:
        """A Dirichlet site's prior."""
        choices, alpha = self.run.given(draw).table(site, "concentration")
        return Table(choices, jnp.maximum(alpha, families.LEAST_CONCENTRATION))

    def priors(self, local: Local, draw: Values, shifts: Arrays) -> ByChoice:
        """log p − log q of the local sites, plus α · shift for each Dirichlet site in `shifts`."""
        total = Table((), jnp.zeros(self.traced.n_documents)).over(self.traced.document_choices)
        for site in self.locals:
            name = site.name
            if site.is_dirichlet:
                term = partial(_dirichlet_prior, local.gamma[name], shifts.get(name))
                table = self.concentration(site, draw).map(term)
            else:
                term = partial(_other_prior, local.log_sd[name])
                table = self.run.given(draw).table(site, "log_prob").map(term)
            total += table.over(self.traced.document_choices)
        return total

    def by_choice(
        self,
        local: Local,
        noise: Arrays,
        weights: Weights,
        shifts: Arrays | None = None,
        leave_out: Collection[str] = (),
    ) -> ByChoice:
        """The bound for each value of the documents' own choices.

        `shifts` are zeros in the shapes of γ. The gradient in them is α + the expected counts.
        """
        shifts = shifts or {}
        weights = shifted(weights, shifts)
        # γ moves by that gradient, so the only other gradient in γ is the one through the draws.
        held = local._replace(gamma=jax.lax.stop_gradient(local.gamma))

        def at(draw: Values, log_jacobian: ByDocument) -> ByChoice:
            priors = self.priors(held, draw, shifts)
            return self.observed(weights, draw, leave_out) + priors + log_jacobian

        return jnp.asarray(self.mean_over_draws(at, local, noise))

    def bound(self, local: Local, noise: Arrays, shifts: Arrays | None = None) -> ByDocument:
        """Each document's evidence lower bound."""
        weights = self.mean_field_weights(jax.lax.stop_gradient(local.gamma))
        return self.summed(self.by_choice(local, noise, weights, shifts))

    def summed(self, by_choice: ByChoice) -> ByDocument:
        """Sum out the choices that are made for a whole document."""
        return summed_or_averaged(by_choice, self.choice_axes, self._is_even)


def _dirichlet_prior(gamma: Array, shift: Array | None, alpha: Array) -> ByDocument:
    divergence = families.dirichlet_divergence(gamma, alpha)
    return -divergence if shift is None else by_document(alpha * shift) - divergence


def _other_prior(log_sd: Array, log_prob: Array) -> ByDocument:
    entropy = log_sd + jnp.log(2 * jnp.pi * jnp.e) / 2
    return by_document(log_prob) + by_document(entropy)


def shifted(weights: Weights, shifts: Arrays) -> dict[str, Weight]:
    """w (1 + shift), so that a gradient in a shift of 0 is w times the gradient in w."""
    return {
        name: own._replace(value=own.value * (1 + shifts[name])) if name in shifts else own
        for name, own in weights.items()
    }
