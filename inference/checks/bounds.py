"""Checks of a variational kernel against the bound that the NumPyro model and guide define."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from numpyro.distributions import biject_to

from mmtopics.inference.checks import tables
from mmtopics.inference.checks.report import Result, worst_of
from mmtopics.inference.checks.subject import (
    N_SHAPES,
    Sites,
    Subject,
    by_document,
    cast,
    rows,
    sample_sites,
)
from mmtopics.inference.numerics.arrays import compiled
from mmtopics.inference.protocol import Support, Update, Variational
from mmtopics.models.batch import Batch
from mmtopics.models.simulation import as_sites

# Quadrature and float64 rounding stay well below this.
_EXACT = 1e-6
# In float64, a guide's log of 0 is below this. Vectors can rightly make q as small as e⁻¹⁰⁰.
_NO_CHANCE = -600.0


def supports(updates: Any) -> dict[str, Support]:
    """The support of every field that some updates set."""
    return {field: support for update in updates for field, support in update.fields.items()}


def no_shift(tree: Any, fields: Mapping[str, Support]) -> Sites:
    """Zero shifts for these fields, in the form that `shifted` takes."""
    return {field: jax.tree.map(jnp.zeros_like, getattr(tree, field)) for field in fields}


def shifted(tree: Any, shifts: Sites, fields: Mapping[str, Support]) -> Any:
    """Move each field in unconstrained coordinates. Entries that are 0, as padding is, stay 0."""

    def move(support: Support, value: Array, shift: Array) -> Array:
        if support == "real":
            return value + shift
        moved = value * jnp.exp(shift)
        if support == "positive":
            return moved
        total = moved.sum(-1, keepdims=True)
        return moved / jnp.where(total > 0, total, 1)

    found = {
        field: jax.tree.map(partial(move, support), getattr(tree, field), shifts[field])
        for field, support in fields.items()
    }
    return tree._replace(**found)


class Neighbourhood(NamedTuple):
    """Shifts of a Local and of the Params, in every field that the kernel's updates set."""

    plain: Variational
    local: Any
    params: Any

    def origin(self) -> tuple[Sites, Sites]:
        """The pair of shifts that moves nothing."""
        of_local = no_shift(self.local, supports(self.plain.updates))
        return of_local, no_shift(self.params, supports(self.plain.global_updates))

    def at(self, shifts: tuple[Sites, Sites]) -> tuple[Any, Any]:
        """The Local and the Params after a pair of shifts."""
        local = shifted(self.local, shifts[0], supports(self.plain.updates))
        return local, shifted(self.params, shifts[1], supports(self.plain.global_updates))


def own_gradients(plain: Variational, by_stage: Sequence[Any]) -> Iterator[tuple[str, list[Any]]]:
    """Each field that an update sets, with its gradient's leaves at the stage after that update."""
    for index, update in enumerate([*plain.updates, *plain.global_updates]):
        gradients = by_stage[index][index >= len(plain.updates)]
        yield from ((field, jax.tree.leaves(gradients[field])) for field in update.fields)


def parameter_sites(subject: Subject, params: Any) -> Sites:
    """The parameters that the model draws, by site name."""
    return subject.parameters(as_sites(params))


def log_prior(subject: Subject, parameters: Sites) -> Array:
    """The model's density of the parameters, in unconstrained coordinates."""
    values, batch = cast(subject.example)
    sites, total = subject.sites({**values, **parameters}, batch), jnp.zeros(())
    for name, value in parameters.items():
        transform = biject_to(sites[name]["fn"].support)
        jacobian = transform.log_abs_det_jacobian(transform.inv(value), value)
        total += sites[name]["fn"].log_prob(value).sum() + jacobian.sum()
    return total


def model_bounds(subject: Subject, parameters: Sites, local: Any, batch: Batch) -> Array:
    """E_q[log p − log q − slack] for each document, using none of the kernel's formulae."""
    plain, grids = subject.plain, tables.local_grids(subject)

    def one(local: Any, document: Batch) -> Array:
        def terms(values: Sites) -> Sites:
            model = subject.sites({**parameters, **values}, document)
            guide = sample_sites(plain.guide, values, local, document)
            found = {f"p {n}": tables.log_density(s) for n, s in subject.local_sites(model).items()}
            found |= {f"q {n}": -tables.log_density(site) for n, site in guide.items()}
            found |= {n: tables.proper_log_density(site) for n, site in guide.items()}
            if plain.slack is not None:
                # Only a loss counts, so a slack cannot excuse a bound that is too high.
                found["- slack"] = -jnp.maximum(plain.slack(values, local, document).sum(), 0)
            return found

        found = tables.tabulate(terms, grids)
        log_q = {name: found.pop(name).logs + grid.log_weights for name, grid in grids.items()}
        return jnp.stack([tables.expectation(table, log_q) for table in found.values()]).sum()

    return jnp.asarray(tables.each_document(one, local, batch))


def particle(
    subject: Subject, parameters: Sites, q: Any, batch: Batch, key: PRNGKeyArray
) -> tuple[Array, Array]:
    """Each document's log p − slack and log q, at one draw from q that has no gradient."""
    plain = subject.plain
    drawn = sample_sites(plain.guide, {}, jax.lax.stop_gradient(q), batch, key=key)
    values = {name: site["value"] for name, site in drawn.items()}
    log_p = by_document(subject.local_sites(subject.sites(parameters | values, batch)).values())
    slack = 0 if plain.slack is None else plain.slack(values, q, batch)
    return log_p - slack, by_document(sample_sites(plain.guide, values, q, batch).values())


def apply(update: Update, state: Any, local: Any, batch: Batch, repeats: int) -> Any:
    """Run one update of the E-step `repeats` times."""
    return jax.lax.fori_loop(0, repeats, lambda _, old: update.function(state, old, batch), local)


def jittered(tree: Any, fields: Mapping[str, Support], seed: int) -> Any:
    """Move each field by a little random noise, within its support."""
    rng = np.random.default_rng(seed)
    noise = jax.tree.map(lambda zero: zero + rng.normal(0, 0.3, zero.shape), no_shift(tree, fields))
    return shifted(tree, noise, fields)


def _ruled_out(subject: Subject, local: Any, batch: Batch) -> dict[str, Array]:
    """For each discrete site, whether q gives no chance to a value that the model allows."""
    example = cast(subject.example[0])
    values = example | rows(subject.local_sites(example), slice(N_SHAPES))
    model = subject.sites(values, batch)
    guide = sample_sites(subject.plain.guide, values, local, batch)
    found = {}
    for name, site in guide.items():
        if site["fn"].support.is_discrete:
            choices = site["fn"].enumerate_support(False)
            log_p, log_q = (each["fn"].log_prob(choices) for each in (model[name], site))
            found[name] = jnp.any((log_q < _NO_CHANCE) & (log_p > _NO_CHANCE))
    return found


def stages(subject: Subject, batch: Batch) -> list[tuple[Any, Any]]:
    """The Global and Local after each update in turn, from a start that is optimal in nothing."""
    plain = subject.plain
    state = subject.state(cast(subject.example[0]))
    local = plain.init_local(subject.key(2), state, batch)
    moved, found = jittered(local, fields := supports(plain.updates), subject.seed), []
    # Positive fields only grow: a Dirichlet parameter much below α is beyond the quadrature.
    grown = {
        name: jax.tree.map(jnp.maximum, getattr(moved, name), getattr(local, name))
        for name, support in fields.items()
        if support == "positive"
    }
    local = moved._replace(**grown)
    for update in plain.updates:
        local = apply(update, state, local, batch, update.repeats)
        found.append((state, local))
    stats = plain.statistics(state, local, batch)
    for update in plain.global_updates:
        state = update.function(state, stats)
        found.append((state, local))
    return found


def check_bound(subject: Subject) -> list[Result]:
    """Check that the kernel's bound is the model's, and is below the evidence.

    Also check that each update leaves a gradient of zero in the fields that it sets.
    """
    kernel, plain = subject.kernel, subject.plain

    def measure(state: Any, local: Any, batch: Batch) -> Any:
        around = Neighbourhood(plain, local, kernel.params(state))

        def objective(shifts: Any) -> tuple[Array, Any]:
            q, params = around.at(shifts)
            parameters = parameter_sites(subject, params)
            bounds = model_bounds(subject, parameters, q, batch)
            terms = jnp.append(bounds, log_prior(subject, parameters))
            return terms.sum(), terms

        gradients, reference = jax.grad(objective, has_aux=True)(around.origin())
        written = jnp.append(plain.bound(state, local, batch), kernel.prior_term(state))
        return written, reference, gradients

    def evidence(state: Any, batch: Batch) -> Any:
        parameters = parameter_sites(subject, kernel.params(state))
        grids = tables.local_grids(subject)
        return tables.each_document(
            lambda document: tables.log_sum(tables.joint(subject, parameters, document, grids)),
            batch,
        )

    def run(batch: Batch) -> Any:
        found = stages(subject, batch)
        return found, _ruled_out(subject, found[-1][1], batch)

    with jax.enable_x64():
        batch = cast(rows(subject.example[1], slice(N_SHAPES)))
        states, ruled_out = compiled(run)(batch)
        measure, evidence = compiled(measure), compiled(evidence)
        measured = jax.device_get([measure(*stage, batch) for stage in states])
        evidences = np.array([evidence(state, batch) for state, _ in states])

    written, reference, gradients = zip(*measured, strict=True)
    slopes = {
        field: np.max([np.abs(leaf).max() for leaf in leaves], initial=0)
        for field, leaves in own_gradients(plain, gradients)
    }
    # In these coordinates the gradient also vanishes where a probability has been set to 0.
    slopes |= {f"q({site}), which is 0": np.inf for site, found in ruled_out.items() if found}
    errors, gaps = np.subtract(written, reference), evidences - np.array(written)[:, :-1]
    return [
        Result("bound", np.abs(errors).max(), _EXACT, "nats from the model's own"),
        Result("evidence", np.maximum(-gaps.min(), 0), _EXACT, f"{gaps.mean():.2f} nats under it"),
        worst_of("gradients", slopes, _EXACT, "largest in"),
    ]
