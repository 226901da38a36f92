"""The first half of a sweep: each document's own sites, given the shared ones."""

from collections.abc import Collection
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

from mmtopics.inference.derived.families.family import (
    ByDocument,
    Conjugate,
    Exact,
    by_document,
    like_rows,
)
from mmtopics.inference.derived.sampling import density, hamiltonian, tokens
from mmtopics.inference.derived.sampling.density import At, hold
from mmtopics.inference.derived.sampling.hamiltonian import Rows, Target, Tuning
from mmtopics.inference.derived.sampling.plan import Conditional, Plan
from mmtopics.inference.numerics import draws
from mmtopics.inference.numerics.arrays import scaled_exp

_PROPOSALS, _LEAPS = 4, 3


def first_state(plan: Plan, key: PRNGKeyArray, at: At) -> At:
    """Each continuous site in the middle of its prior, and each choice drawn from its own."""
    for number, site in enumerate(at.traced.latent(plan.sites)):
        if site.role == "local":
            # XLA would spend seconds on folding a constant for every document.
            place = jax.lax.optimization_barrier(plan.families[site.name].first_place(at.run, site))
            at = at.moved({site.name: place})
        elif site.role == "choice":
            chances = at.part(site.name, "chances")
            u = draws.uniform(jax.random.fold_in(key, number), site.shape)
            drawn = draws.categorical(u, jnp.broadcast_to(chances, (*site.shape, site.n_choices)))
            at = at.moved({site.name: drawn.astype(int)})
    return at


def first_tuning(plan: Plan, at: At) -> Tuning | None:
    """That of the documents' Hamiltonian step, if they take one."""
    if not plan.local_stepped:
        return None
    return Tuning.first(hamiltonian.least_precision(at, plan.local_stepped, at.traced.n_documents))


def own_places(at: At) -> dict[str, Array]:
    """The places of the documents' own sites."""
    return {name: own for name, own in at.places.items() if at.traced.sites[name].in_documents}


def redrawn(plan: Plan, key: PRNGKeyArray, at: At, names: Collection[str]) -> At:
    """The state with an exact draw of each conjugate site among these."""
    for number, name in enumerate(plan.local_exact):
        if name in names:
            at = at.moved({name: _conjugate_draw(plan, jax.random.fold_in(key, number), at, name)})
    return at


def at_means(plan: Plan, at: At, names: Collection[str]) -> At:
    """The state with each conjugate Dirichlet among these at its mean, given the choices."""
    for name in (name for name in plan.local_exact if name in names and plan.integrates_out(name)):
        family = plan.families[name]
        assert isinstance(family, Conjugate)
        counts = density.slope(plan, at, name, "product", jnp.ones(at.places[name].shape))
        at = at.moved({name: jnp.log(counts + family.shared_prior(at.run, at.traced.sites[name]))})
    return at


def sweep(
    plan: Plan, key: PRNGKeyArray, at: At, tuning: Tuning | None, is_tuning: Bool[Array, ""]
) -> tuple[At, Tuning | None]:
    """Move each of the documents' sites.

    A site that can be integrated out is drawn only just before a step that depends on its value.
    So afterwards it is stale, and whoever needs its value must have it `redrawn`.
    """
    keys = (jax.random.fold_in(key, number) for number in range(2**31))
    lazy = {name for name in plan.local_exact if plan.integrates_out(name)}
    stale = set(lazy)

    def before(conditional: Conditional) -> At:
        """A step on choices depends on every conjugate site that it does not integrate out."""
        read = set(conditional.terms).union(*map(plan.reads.__getitem__, conditional.terms))
        needed = stale & read - set(conditional.integrated)
        stale.difference_update(needed)
        stale.update(conditional.integrated)
        return redrawn(plan, next(keys), at, needed)

    for step in plan.tokens:
        integrated = (step.theta,) if step.theta and tokens.integrates_theta(at, step) else ()
        at = before(Conditional(step.choices, step.choices + step.own + step.later, integrated))
        at = at.moved(tokens.redraw(plan, step, next(keys), at))
    for name in plan.document_choices:
        at = before(conditional := plan.conditional((name,)))
        at = at.moved({name: _choice_draw(plan, next(keys), at, conditional)})
    at = redrawn(plan, next(keys), at, set(plan.local_exact) - lazy)
    for name in plan.proposed:
        at = at.moved({name: _proposed_draw(plan, next(keys), at, name)})
    if tuning is not None:
        at, tuning = _hamiltonian_step(plan, next(keys), at, tuning, is_tuning)
    return at, tuning


def log_likelihoods(plan: Plan, at: At) -> dict[str, ByDocument]:
    """Each site's part in log p(what is observed, the choices), with θ integrated out."""
    counts = {name: sum(map(at.choice_counts, plan.entries[name])) for name in plan.thetas}
    of_thetas = {reader for name in plan.thetas for reader in plan.entries[name]}
    counted = at._replace(counts={n: own for n, own in counts.items() if plan.entries[n]})
    found = {name: counted.total([name]) for name in counted.counts}
    for site in at.traced.latent(plan.sites.keys() - of_thetas):
        if site.in_documents and not site.is_continuous:
            logs = at.logs(site.name)
            if "possible" in site.parts and site.kind != "emission":
                is_fine = at.part(site.name, "possible") | (at.weights(site.name) == 0)
                logs = jnp.where(is_fine, logs, -jnp.inf)
            found[site.name] = by_document(logs)
    return found


def _conjugate_draw(plan: Plan, key: PRNGKeyArray, at: At, name: str) -> Array:
    family = plan.families[name]
    assert isinstance(family, Exact)
    slope = partial(density.slope, plan, at, name)
    return family.posterior_draw(key, at.run, at.traced.sites[name], slope)


def _choice_draw(plan: Plan, key: PRNGKeyArray, at: At, conditional: Conditional) -> Array:
    """An exact draw of a choice that is made once for a document."""
    held = hold(plan, at, conditional)
    logs = tokens.tabulated(held, conditional.moving, lambda own: own.total(conditional.terms))
    drawn = draws.categorical(draws.uniform(key, (len(logs),)), scaled_exp(logs)[0])
    return drawn[:, None].astype(int)


def _proposed_draw(plan: Plan, key: PRNGKeyArray, at: At, name: str) -> Array:
    """Propose from the conjugate conditional, and accept by the densities that it leaves out."""
    conjugate = [reader for reader, entry in plan.entries[name].items() if entry]
    conditional = plan.conditional((name,), leaving_out=(name, *conjugate))
    held = hold(plan, at, conditional)

    def attempt(state: Any, key: PRNGKeyArray) -> tuple[Any, None]:
        draw_key, accept_key = jax.random.split(key)
        place = _conjugate_draw(plan, draw_key, at, name)
        logs = held.moved({name: place}).total(conditional.terms)
        is_taken = jnp.log(draws.uniform(accept_key, logs.shape)) <= logs - state[1]
        return jax.tree.map(
            lambda *own: jnp.where(like_rows(is_taken, own[0]), *own), (place, logs), state
        ), None

    start = at.places[name], held.moved({name: at.places[name]}).total(conditional.terms)
    return jnp.asarray(jax.lax.scan(attempt, start, jax.random.split(key, _PROPOSALS))[0][0])


def _hamiltonian_step(
    plan: Plan, key: PRNGKeyArray, at: At, tuning: Tuning, is_tuning: Bool[Array, ""]
) -> tuple[At, Tuning]:
    names, n_rows = plan.local_stepped, at.traced.n_documents
    held = hold(plan, at, conditional := plan.conditional(names))

    def logs(rows: Rows) -> ByDocument:
        return held.moved(hamiltonian.from_rows(rows, names, at.places)).total(conditional.terms)

    target = Target(
        jax.grad(lambda rows: logs(rows).sum()),
        lambda new, old: logs(new) - logs(old),
        hamiltonian.least_precision(at, names, n_rows),
    )
    start = hamiltonian.as_rows(at.places, names, n_rows)
    end, tuning = hamiltonian.step(key, start, target, tuning, is_tuning, _LEAPS)
    return at.moved(hamiltonian.from_rows(end, names, at.places)), tuning
