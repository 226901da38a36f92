"""What is believed of new documents, and the expectations that follow.

Mean field is overconfident on short documents. So a site that is conjugate throughout is
integrated out instead, as in `blocks.fold_in`: each token sees the mean of the site given all the
other tokens (CVB0; Asuncion et al. 2009).
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.nn import log_softmax, logsumexp
from jaxtyping import Array, Float, Int

from mmtopics.inference.blocks.lda import DAMPING, MAX_STEPS, SETTLED
from mmtopics.inference.derived.families.family import Arrays, like_rows
from mmtopics.inference.derived.reading.sites import Site
from mmtopics.inference.derived.reading.tracing import Values
from mmtopics.inference.derived.variational import documents, emissions
from mmtopics.inference.derived.variational.likelihood import Likelihood
from mmtopics.inference.derived.variational.terms import Mixture, Term, Weights
from mmtopics.inference.numerics import loops

_N_DRAWS, _N_STEPS = 64, 100


class Belief:
    """The posterior of each document's own variables. The likelihood needs an entry by position."""

    def __init__(self, likelihood: Likelihood, seed: Int[Array, " documents"]) -> None:
        self.likelihood = likelihood
        self.local = prior = documents.at_prior(likelihood, seed)
        if likelihood.drawn:
            self.local = documents.settled(likelihood, seed, _N_STEPS, _N_DRAWS)
        self.noise = documents.noise_of(likelihood, self.local, _N_DRAWS)
        self._integrated = [name for name in likelihood.conjugate if name not in likelihood.drawn]
        # The plates in which each token is left out of what it sees. Any others count as a whole.
        self._plates = {
            name: term
            for name, term in likelihood.terms.items()
            if isinstance(term, Mixture) and not (term.group.drawn or likelihood.choice_axes)
            if set(term.group.conjugate) & set(self._integrated)
        }
        # For each of those plates and each site, positions × the shape of q.
        self._counts: dict[str, Arrays] = {}
        if self._integrated:
            self._integrate(prior.q)
        self.weights = likelihood.mean_weights(self.local.q)
        by_choice = likelihood.by_choice(self.local, self.noise, self.weights)
        axes = likelihood.choice_axes
        self.log_choices = log_softmax(by_choice, axes) if axes else jnp.zeros_like(by_choice)

    def _own_sites(self, term: Term) -> list[str]:
        return [name for name in term.group.conjugate if name in self._integrated]

    def _token_terms(
        self, term: Mixture, q: Arrays, counts: Arrays, shifts: Arrays | None = None
    ) -> tuple[Array, Array]:
        """Each token's log probability and responsibilities, with its own `counts` taken out."""

        def shares(counts: Arrays, shifts: Arrays) -> Array:
            others = {n: jnp.maximum(q[n] - own, 1e-6 * q[n]) for n, own in counts.items()}
            means = self.likelihood.mean_weights({**q, **others})
            return term.shares(self.likelihood.shifted(means, shifts), {})

        assert not isinstance(term.evidence, emissions.Dense)
        return term.evidence.terms(jax.vmap(shares, out_axes=1)(counts, shifts or {}))

    def _targets(self, q: Arrays, counts: dict[str, Arrays]) -> tuple[dict[str, Arrays], Arrays]:
        """Each token's counts given the rest, and the prior + the counts of all the other terms."""
        likelihood, local = self.likelihood, self.local._replace(q=q)

        def of_tokens(shifts: dict[str, Arrays]) -> Array:
            each = self._plates.items()
            logs = (self._token_terms(term, q, counts[n], shifts[n])[0] for n, term in each)
            return sum(map(jnp.sum, logs), jnp.zeros(()))

        def of_others(shifts: Arrays) -> Array:
            means = likelihood.mean_weights(q)
            by_choice = likelihood.by_choice(local, self.noise, means, shifts, self._plates)
            return likelihood.summed(by_choice).sum()

        nothing = jax.tree.map(jnp.zeros_like, (counts, {n: q[n] for n in self._integrated}))
        return jax.grad(of_tokens)(nothing[0]), jax.grad(of_others)(nothing[1])

    def _totals(self, counts: dict[str, Arrays], others: Arrays) -> Arrays:
        totals = dict(others)
        for plate, own in counts.items():
            for name, by_token in own.items():
                weights = self._plates[plate].weights
                totals[name] += jnp.einsum("dn,nd...->d...", weights, by_token, precision="highest")
        return totals

    def _integrate(self, prior: Arrays) -> None:
        """Each document stops on its own, so that its neighbours cannot change its result."""
        fixed = self.local.q
        prior = {**fixed, **{n: prior[n] for n in self._integrated}}
        nothing: dict[str, Arrays] = {
            plate: {
                n: jnp.zeros((term.weights.shape[1], *fixed[n].shape))
                for n in self._own_sites(term)
            }
            for plate, term in self._plates.items()
        }
        lengths = sum(term.weights.sum(1) for term in self.likelihood.terms.values())

        def advance(_: Array, carry: Any) -> Any:
            state, moving = carry
            targets = self._targets({**fixed, **self._totals(*state)}, state[0])
            move = jax.tree.map(jnp.subtract, targets, state)
            changes = self._totals(*jax.tree.map(jnp.abs, move)).values()
            change = jnp.stack([own.reshape(len(own), -1).max(1) for own in changes]).max(0)
            rate = DAMPING * moving
            counts = jax.tree.map(
                lambda a, b: a + like_rows(rate, b[0])[None] * b, state[0], move[0]
            )
            others = jax.tree.map(lambda a, b: a + like_rows(rate, b) * b, state[1], move[1])
            return (counts, others), moving & (change > SETTLED * lengths)

        start = self._targets(prior, nothing), jnp.ones(len(self.local.seed), bool)
        # Rates that multiply each other settle slowly, as only their priors tell them apart.
        n_rates = sum(self.likelihood.natural[name].has_linear_terms for name in self._integrated)
        (self._counts, others), _ = loops.until(
            lambda carry: ~carry[1].any(), advance, start, MAX_STEPS * (50 if n_rates > 1 else 1)
        )
        self.local = self.local._replace(q={**fixed, **self._totals(self._counts, others)})

    def mean(self, function: Callable[[Values], Array], noise: Arrays | None = None) -> Array:
        """The mean of a function of a draw, whose result has the documents' choices in front."""
        found = self.likelihood.mean_over_draws(
            lambda draw, _: function(draw), self.local, self.noise if noise is None else noise
        )
        chances = jnp.exp(self.log_choices)
        chances = jnp.expand_dims(chances, range(chances.ndim, found.ndim))
        return jnp.asarray((chances * found).sum(self.likelihood.choice_axes))

    def log_predictive(
        self, term: Term, weights: Weights | None = None, normalise: bool = True
    ) -> Float[Array, "documents entries"]:
        """The log probability of each entry of a term, were it the document's next token."""
        at = {**self.weights, **(weights or {})}
        # The term may draw a site that no term of the belief did.
        more = [name for name in term.group.drawn if name not in self.noise]
        noise = self.likelihood.noise(self.local, [*self.noise, *more], _N_DRAWS)

        def of_draw(draw: Values, _: Array) -> Array:
            return term.logs(at, draw) - (term.log_mass(at, draw) if normalise else 0)

        logs = self.likelihood.each_draw(of_draw, self.local, noise)
        joint = logs + self.log_choices[None, ..., None] - jnp.log(len(logs))
        return logsumexp(joint, tuple(range(joint.ndim - 2)))

    def proportions(self, term: Term, of: Site | None = None) -> Float[Array, "documents topics"]:
        """The chance that a plate's next token comes from each topic, or value `of` a choice."""
        found = self.mean(lambda draw: term.proportions(self.weights, draw, of))
        return found / found.sum(-1, keepdims=True)

    def responsibilities(self, term: Mixture) -> Float[Array, "documents width topics"]:
        """The chance that each token of a plate came from each topic."""
        if (name := term.group.name) in self._counts:
            found = self._token_terms(term, self.local.q, self._counts[name])[1]
        else:
            assert not isinstance(term.evidence, emissions.Dense)
            shares = self.mean(lambda draw: term.shares(self.weights, draw))
            found = term.evidence.terms(shares[:, None])[1]
        return jnp.moveaxis(term.by_topic(jnp.moveaxis(found, 1, 0)), 0, 1)

    def token_counts(self, term: Term) -> Arrays:
        """What each token adds to the q of the sites that are conjugate to it, positions first."""
        if set(self._counts.get(term.group.name, ())) == set(term.group.conjugate):
            return self._counts[term.group.name]
        found = {}
        for name in term.group.conjugate:
            q = self.local.q[name]

            def logs(shift: Array, name: str = name) -> Array:
                # Documents are independent, so one shift serves for them all.
                weights = self.likelihood.shifted(self.weights, {name: shift[None]})
                return self.log_predictive(term, weights, False)

            found[name] = jnp.moveaxis(jax.jacfwd(logs)(jnp.zeros_like(q[0])), 1, 0)
        return found
