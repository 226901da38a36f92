"""Redrawing the choices that tokens make.

Where only its own token reads a choice, it is drawn exactly. Where later sites read many together,
as they do z̄, each is proposed in the same way, and accepted by the ratio of those later densities.
"""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mmtopics.inference.blocks import at_once, emission, lda_sweep
from mmtopics.inference.derived.analysis.positions import axes_of_positions, summed_axes
from mmtopics.inference.derived.families.family import Arrays, Conjugate, like_rows
from mmtopics.inference.derived.reading.tracing import Run
from mmtopics.inference.derived.sampling.density import At, hold
from mmtopics.inference.derived.sampling.plan import Conditional, Names, Plan, Tokens
from mmtopics.inference.numerics import draws, loops
from mmtopics.inference.numerics.arrays import scaled_exp, take
from mmtopics.models.batch import Words

Choices = Int[Array, "documents _"]
# A token's likelihood under each choice is its row of the table, up to a factor.
Likelihoods = tuple[Float[Array, "rows choices"], Int[Array, "documents positions"]]

# In a longer document, θ hardly holds the tokens back, and visiting them in turn would be slow.
_LONGEST_IN_TURN, _LONGEST_WITH_LATER = 512, 128
# One token of a long document hardly moves z̄, so its tokens are accepted in this many blocks.
_N_BLOCKS = 16


def integrates_theta(at: At, step: Tokens) -> bool:
    """Whether the step visits positions in turn with θ integrated out, which mixes faster."""
    site = at.traced.sites[step.choices[0]]
    if not step.theta or at_once.is_wanted():
        return False
    if step.later:
        return site.shape[1] <= _LONGEST_WITH_LATER
    return site.shape[1] <= _LONGEST_IN_TURN and site.n_choices <= lda_sweep.MOST_TOPICS


def combination(at: At, names: Names, number: Array) -> dict[str, Array]:
    """The values of some choices, from the number of their combination."""
    sites = at.traced.latent(names)
    sizes = [site.n_choices for site in sites]
    digits = [number // prod(sizes[at + 1 :]) % size for at, size in enumerate(sizes)]
    pairs = zip(sites, digits if names[1:] else [number], strict=True)
    return {site.name: jnp.broadcast_to(own, site.shape).astype(int) for site, own in pairs}


def tabulated(at: At, names: Names, function: Callable[[At], Array]) -> Array:
    """A function of the state, with a last axis for what every token's choices might be."""
    numbers = jnp.arange(prod(site.n_choices for site in at.traced.latent(names)))

    def one(number: Array) -> Array:
        return function(at.moved(combination(at, names, number)))

    return jax.vmap(one, out_axes=-1)(numbers)


def is_mixture(at: At, step: Tokens) -> bool:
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
    if is_mixture(at, step):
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
            return {name: _in_blocks(plan, step, key, at, drawn)}
        return combination(at, step.choices, drawn)
    assert step.theta
    family = plan.families[step.theta]
    assert isinstance(family, Conjugate)
    alpha = family.prior(at.run, at.traced.sites[step.theta]).array
    alpha = jnp.broadcast_to(alpha, (*alpha.shape[:-1], at.traced.sites[name].n_choices))[:, 0]
    others = [at.choice_counts(own)[:, 0] for own in plan.entries[step.theta] if own != name]
    table, rows = likelihoods(at, step, with_prior=False)
    if not step.later:
        counts = sum(others, at.choice_counts(name)[:, 0])
        return {
            name: lda_sweep.sweep(
                key, table, rows, at.weights(name), at.places[name], counts, alpha
            )
        }
    return {name: _in_turn(plan, step, key, at, sum(others, alpha), (table, rows))}


class _Chain(NamedTuple):
    """Where the Metropolis steps on one choice stand."""

    choices: Choices
    # The model's `_Sums`, and the later sites' log density.
    totals: dict[int, Array]
    logs: Float[Array, " documents"]


class _Later:
    """The sites that read many of a choice's positions, by which a proposal is accepted."""

    def __init__(self, plan: Plan, step: Tokens, at: At) -> None:
        self._name, self._terms = step.choices[0], step.later
        self._held = hold(plan, at, Conditional(step.choices, step.later))
        self._sums, site = _Sums(self._held, self._name), at.traced.sites[self._name]
        weights = at.part(self._name, "positions") if "positions" in site.parts else 1.0
        self.weights = jnp.broadcast_to(weights, site.shape)
        self.first = self._chain(at.places[self._name], self._sums.totals(at.places[self._name]))

    def _chain(self, choices: Choices, totals: dict[int, Array]) -> _Chain:
        at = self._held.moved({self._name: choices})
        at = at._replace(run=Run(at.traced, {**at.run.known, **totals}))
        return _Chain(choices, totals, at.total(self._terms))

    def tried(
        self, chain: _Chain, start: Array, new: Choices, u: Float[Array, " documents"]
    ) -> _Chain:
        """The chain once each document has accepted or refused new choices for some positions."""
        old, weights = (
            jax.lax.dynamic_slice_in_dim(own, start, new.shape[1], 1)
            for own in (chain.choices, self.weights)
        )

        def with_choices(own: Choices) -> Choices:
            return jax.lax.dynamic_update_slice_in_dim(chain.choices, own, start, 1)

        new = jnp.where(weights > 0, new.astype(old.dtype), old)
        changes = self._sums.terms(start, new), self._sums.terms(start, old)
        moved = self._chain(
            with_choices(new), jax.tree.map(lambda s, a, b: s + (a - b), chain.totals, *changes)
        )
        is_taken = jnp.log(u) <= moved.logs - chain.logs
        new, totals, logs = jax.tree.map(
            lambda a, b: jnp.where(like_rows(is_taken, a), a, b),
            (new, *moved[1:]),
            (old, *chain[1:]),
        )
        return _Chain(with_choices(new), totals, logs)


def _in_blocks(plan: Plan, step: Tokens, key: PRNGKeyArray, at: At, proposed: Choices) -> Choices:
    """Accept choices that were drawn without regard to the later sites, a few at a time."""
    later, (n_rows, width) = _Later(plan, step, at), proposed.shape
    is_long = width > _LONGEST_WITH_LATER or at_once.is_wanted()
    most = max(width // _N_BLOCKS, 1) if is_long else 1
    size = max(n for n in range(1, most + 1) if width % n == 0)
    u = draws.uniform(key, (width // size, n_rows))

    def visit(block: Array, chain: _Chain) -> _Chain:
        new = jax.lax.dynamic_slice_in_dim(proposed, block * size, size, 1)
        return later.tried(chain, block * size, new, u[block])

    return jnp.asarray(jax.lax.fori_loop(0, len(u), visit, later.first).choices)


def _in_turn(
    plan: Plan,
    step: Tokens,
    key: PRNGKeyArray,
    at: At,
    prior: Float[Array, "#documents choices"],
    of_items: Likelihoods,
) -> Choices:
    """Propose each token as plain LDA would draw it, with θ integrated out under this `prior`."""
    later, (table, rows) = _Later(plan, step, at), of_items
    u, n_choices = draws.uniform(key, (rows.shape[1], 3, len(rows))), table.shape[1]

    def visit(n: Array, state: tuple[_Chain, Array]) -> tuple[_Chain, Array]:
        chain, counts = state
        present = later.weights[:, n, None]
        others = counts - present * jax.nn.one_hot(chain.choices[:, n], n_choices)
        new = draws.down_columns(u[n, :2], ((others + prior) * take(table, rows[:, n])).T)[0]
        chain = later.tried(chain, n, new[:, None], u[n, 2])
        return chain, others + present * jax.nn.one_hot(chain.choices[:, n], n_choices)

    start = later.first, at.choice_counts(step.choices[0])[:, 0]
    end = jnp.max(jnp.where(later.weights.any(0), jnp.arange(len(u)) + 1, 0))
    return loops.up_to(end, visit, start, len(u))[0].choices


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

    def terms(self, start: Array, choices: Choices) -> dict[int, Array]:
        """What a block of positions adds to each, with these choices. XLA computes only those."""
        width, size = self._held.traced.sites[self._name].shape[1], choices.shape[1]
        everywhere = jnp.tile(choices, (1, width // size))
        values = self._values(everywhere, [n for step, _ in self._steps for n in step.inputs])
        found = {}
        for (equation, inputs, outputs), axes in self._steps:
            slices = (
                jax.lax.dynamic_slice_in_dim(values[node], start, size, axis)
                for node, axis in zip(inputs, axes, strict=True)
            )
            settings = equation.primitive.get_bind_params(equation.params)
            found[outputs[0]] = equation.primitive.bind(*slices, **settings)
        return found
