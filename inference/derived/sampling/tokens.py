"""Redrawing the choices that tokens make.

Where only its own token reads a choice, it is drawn exactly. Where later sites read many together,
as they do z̄, each is proposed in the same way, and accepted by the ratio of those later densities.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mmtopics.inference.blocks import emission, lda_sweep
from mmtopics.inference.derived.analysis.positions import axes_of_positions, summed_axes
from mmtopics.inference.derived.families.family import Arrays, Conjugate, like_rows
from mmtopics.inference.derived.reading.tracing import Run
from mmtopics.inference.derived.sampling.density import At, hold
from mmtopics.inference.derived.sampling.plan import Conditional, Names, Plan, Tokens
from mmtopics.inference.numerics import draws, loops
from mmtopics.inference.numerics.arrays import scaled_exp, take
from mmtopics.models.batch import Words

Choices = Int[Array, "documents positions"]
# A token's likelihood under each choice is its row of the table, up to a factor.
Likelihoods = tuple[Float[Array, "rows choices"], Int[Array, "documents positions"]]

# In a longer document, θ hardly holds the tokens back, and visiting them in turn would be slow.
_LONGEST_IN_TURN = 512


def integrates_theta(at: At, step: Tokens) -> bool:
    """Whether the step visits positions in turn with θ integrated out, which mixes faster."""
    site = at.traced.sites[step.choices[0]]
    is_small = site.shape[1] <= _LONGEST_IN_TURN and site.n_choices <= lda_sweep.MOST_TOPICS
    return bool(step.theta and (step.later or (is_small and loops.on_cpu())))


def combination(at: At, names: Names, number: Array) -> dict[str, Array]:
    """The values of some choices, from the number of their combination."""
    sites = at.traced.latent(names)
    digits = (
        jnp.unravel_index(number, [site.n_choices for site in sites]) if names[1:] else [number]
    )
    pairs = zip(sites, digits, strict=False)
    return {site.name: jnp.broadcast_to(own, site.shape).astype(int) for site, own in pairs}


def tabulated(at: At, names: Names, function: Callable[[At], Array]) -> Array:
    """A function of the state, with a last axis for what every token's choices might be."""
    numbers = jnp.arange(prod(site.n_choices for site in at.traced.latent(names)))
    each = jax.vmap(lambda number: function(at.moved(combination(at, names, number))), out_axes=-1)
    return jnp.asarray(each(numbers))


def _is_mixture(at: At, step: Tokens) -> bool:
    """Whether the one choice is just a row of one shared table, and nothing else weighs on it."""
    if len(step.choices) != 1 or len(step.own) != 1:
        return False
    choice, site = at.traced.sites[step.choices[0]], at.traced.sites[step.own[0]]
    is_weighted = any({"mask", "scale"} & own.parts.keys() for own in (choice, site))
    if site.kind != "emission" or site.plate != choice.plate or is_weighted:
        return False
    is_shared = at.traced.shape(site, "topics")[:-1] == (choice.n_choices,)
    return is_shared and at.traced.is_copy(site.parts["index"], choice.name)


def _as_rows(logs: Float[Array, "documents positions choices"]) -> Likelihoods:
    table = scaled_exp(logs)[0].reshape(-1, logs.shape[-1])
    return table, jnp.arange(len(table)).reshape(logs.shape[:2])


def likelihoods(at: At, step: Tokens, with_prior: bool) -> Likelihoods:
    """What a token's own sites say of its choices, and perhaps what their prior says too."""
    if _is_mixture(at, step):
        topics, items = at.part(step.own[0], "topics"), at.part(step.own[0], "items")
        if isinstance(items, Words) and not with_prior:
            return topics.T, jnp.asarray(items.ids)
        prior = at.part(step.choices[0], "chances") if with_prior else jnp.ones(())
        if isinstance(items, Words):
            odds = (prior * take(topics.T, jnp.asarray(items.ids))).reshape(-1, len(topics))
            return odds, jnp.arange(len(odds)).reshape(items.weights.shape)
        return _as_rows(emission.log_likelihood(topics, items) + jnp.log(prior))
    terms, shape = step.choices * with_prior + step.own, at.traced.sites[step.choices[0]].shape
    held = at.without(step.choices, terms)
    return _as_rows(
        tabulated(held, step.choices, lambda own: sum(map(own.logs, terms), jnp.zeros(shape)))
    )


def odds_of(at: At, step: Tokens) -> Float[Array, "documents positions choices"]:
    """Each token's odds given all the document's continuous sites, without any later sites."""
    table, rows = likelihoods(at, step, with_prior=True)
    return table.reshape(*rows.shape, -1)


def redraw(plan: Plan, step: Tokens, key: PRNGKeyArray, at: At) -> Arrays:
    """New values of the step's choices."""
    name = step.choices[0]
    if not integrates_theta(at, step):
        odds = odds_of(at, step)
        key, own_key = jax.random.split(key)
        drawn = draws.categorical(draws.uniform(own_key, odds.shape[:2]), odds)
        if step.later:
            return {name: _in_turn(plan, step, key, at, lambda n, u, counts: drawn[:, n])}
        return combination(at, step.choices, drawn)
    assert step.theta
    family = plan.families[step.theta]
    assert isinstance(family, Conjugate)
    alpha = family.prior(at.run, at.traced.sites[step.theta]).array
    alpha = jnp.broadcast_to(alpha, (*alpha.shape[:-1], plan.sites[name].n_choices))[:, 0]
    others = [at.choice_counts(own)[:, 0] for own in plan.entries[step.theta] if own != name]
    table, rows = likelihoods(at, step, with_prior=False)
    if not step.later:
        counts = sum(others, at.choice_counts(name)[:, 0])
        return {
            name: lda_sweep.sweep(
                key, table, rows, at.weights(name), at.places[name], counts, alpha
            )
        }
    fixed = sum(others, alpha)

    def propose(n: Array, u: Array, counts: Array) -> Array:
        return draws.down_columns(u, ((counts + fixed) * take(table, rows[:, n])).T)[0]

    return {name: _in_turn(plan, step, key, at, propose)}


def _in_turn(
    plan: Plan, step: Tokens, key: PRNGKeyArray, at: At, propose: Callable[..., Array]
) -> Choices:
    """A Metropolis step at each position. `propose` gets the counts of the others' choices."""
    name = step.choices[0]
    site, held = at.traced.sites[name], hold(plan, at, Conditional(step.choices, step.later))
    sums = _Sums(held, name)
    weights = at.part(name, "positions") if "positions" in site.parts else jnp.ones(site.shape)
    weights, u = (
        jnp.broadcast_to(weights, site.shape),
        draws.uniform(key, (site.shape[1], 3, site.shape[0])),
    )

    def later(choices: Choices, totals: dict[int, Array]) -> Array:
        moved = held.moved({name: choices})
        return moved._replace(run=Run(at.traced, {**moved.run.known, **totals})).total(step.later)

    def visit(n: Array, state: Any) -> Any:
        choices, counts, totals, logs = state
        old, present = choices[:, n], weights[:, n, None]
        others = counts - present * jax.nn.one_hot(old, site.n_choices)
        new = propose(n, u[n, :2], others).astype(old.dtype)
        tried = jax.tree.map(
            lambda s, a, b: s + (a - b), totals, sums.terms(n, new), sums.terms(n, old)
        )
        tried_logs = later(choices.at[:, n].set(new), tried)
        is_taken = (jnp.log(u[n, 2]) <= tried_logs - logs) & (weights[:, n] > 0)
        new, totals, logs = jax.tree.map(
            lambda a, b: jnp.where(like_rows(is_taken, a), a, b),
            *((new, tried, tried_logs), (old, totals, logs)),
        )
        counts = others + present * jax.nn.one_hot(new, site.n_choices)
        return choices.at[:, n].set(new), counts, totals, logs

    choices, totals = at.places[name], sums.totals(at.places[name])
    start = choices, at.choice_counts(name)[:, 0], totals, later(choices, totals)
    end = jnp.max(jnp.where(weights.any(0), jnp.arange(site.shape[1]) + 1, 0))
    return jnp.asarray(loops.up_to(end, visit, start, site.shape[1])[0])


class _Sums:
    """The model's sums of one term for each token. They are carried along, or a step costs N²."""

    def __init__(self, held: At, name: str) -> None:
        self._held, self._name, program = held, name, held.traced.program
        axes = axes_of_positions(program, held.traced.nodes[name])
        found = ((step, summed_axes(step, axes)) for step in program.steps)
        self._steps = [
            (step, summed)
            for step, summed in found
            if summed and program.types[step.outputs[0]].shape[:1] == (held.traced.n_documents,)
        ]
        # A sum that reads a site which has been left out cannot be computed, and is not needed.
        known = self._values(held.places[name], [step.outputs[0] for step, _ in self._steps])
        self._steps = [own for own in self._steps if own[0].outputs[0] in known]

    def _values(self, choices: Choices, wanted: Any) -> dict[int, Any]:
        run = self._held.moved({self._name: choices}).run
        return self._held.traced.program.run(run.known, wanted)

    def totals(self, choices: Choices) -> dict[int, Array]:
        """Each sum, by its node."""
        nodes = [step.outputs[0] for step, _ in self._steps]
        values = self._values(choices, nodes)
        return {node: values[node] for node in nodes}

    def terms(self, position: Array, choice: Int[Array, " documents"]) -> dict[int, Array]:
        """What one position adds to each, with this choice. XLA computes only that slice."""
        everywhere = jnp.broadcast_to(choice[:, None], self._held.traced.sites[self._name].shape)
        values = self._values(everywhere, [n for step, _ in self._steps for n in step.inputs])
        found = {}
        for (equation, inputs, outputs), axes in self._steps:
            slices = (
                jax.lax.dynamic_slice_in_dim(values[node], position, 1, axis)
                for node, axis in zip(inputs, axes, strict=True)
            )
            settings = equation.primitive.get_bind_params(equation.params)
            found[outputs[0]] = equation.primitive.bind(*slices, **settings)
        return found
