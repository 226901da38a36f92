"""The second half of a sweep: the shared sites, each judged on all the documents at once."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from mmtopics.inference.derived.families.family import Arrays, Entry, Exact, by_document
from mmtopics.inference.derived.reading.tracing import Run
from mmtopics.inference.derived.sampling import density, hamiltonian, standardising
from mmtopics.inference.derived.sampling.density import At
from mmtopics.inference.derived.sampling.factoring import FactoredModel
from mmtopics.inference.derived.sampling.hamiltonian import Rows, Target, Tuning
from mmtopics.inference.derived.sampling.plan import Block, Conditional, Names, Plan
from mmtopics.inference.numerics import draws, loops
from mmtopics.inference.numerics.arrays import add
from mmtopics.inference.protocol import Stage
from mmtopics.models.batch import Batch

_MOST_STEPS_CARRYING = 3
# Carrying the documents' own sites is dear, so after the warm-up only some sweeps do.
_CHANCE_OF_CARRYING = 0.25


class Chunks(NamedTuple):
    """Chunks of one shape, stacked. Each row of padding has a copy of a real document."""

    batch: Batch
    real: Float[Array, "*chunks documents"]


def over_chunks(
    function: Callable[..., tuple[Any, Any]], *groups: Sequence[Any]
) -> tuple[Any, Any]:
    """Call a function on every chunk. Its first results are stacked, and its second are added."""

    def over_group(*stacks: Any) -> Any:
        first, visit = jax.tree.map(lambda own: own[0], stacks), jax.jit(function)
        if len(jax.tree.leaves(stacks)[0]) == 1:
            kept, total = function(*first)
            return jax.tree.map(lambda own: own[None], kept), total

        def step(total: Any, own: Any) -> Any:
            kept, more = visit(*own)
            return add(total, more), kept

        zeros = jax.tree.map(jnp.zeros_like, visit.eval_shape(*first)[1])
        return jax.lax.scan(step, zeros, stacks)[::-1]

    kept, totals = zip(*map(over_group, *groups), strict=True)
    return kept, add(*totals)


class Whole(NamedTuple):
    """A chain's state on the whole corpus."""

    model: FactoredModel
    plan: Plan
    data: Sequence[Chunks]
    shared: Arrays
    # For each item of `data`, the places of the documents' own sites.
    documents: Sequence[Arrays]
    # For each emission from a shared table, what each row of that has emitted.
    tables: Mapping[str, Any]

    def at(self, chunk: Chunks, own: Arrays) -> At:
        """The state on one chunk."""
        return At.of(self.model.on(chunk.batch), {**self.shared, **own}, chunk.batch)


class _Density:
    """A conditional of shared sites, held on every chunk.

    Args:
        whole: The state.
        conditional: Its moving sites include the carried ones.
        carried: See `standardising`.
        by_value: Whether the moving sites are given as values, and not as places.
    """

    def __init__(
        self, whole: Whole, conditional: Conditional, carried: Names = (), by_value: bool = False
    ) -> None:
        plan, traced, (moving, terms, integrated) = whole.plan, whole.model.on(), conditional
        self._whole, self._move = whole, At.given if by_value else At.moved
        counts = {
            name: own
            for name, own in whole.tables.items()
            if name in terms and density.only_main_part_moves(traced, name, moving)
        }
        self._terms = tuple(n for n in terms if plan.sites[n].in_documents and n not in counts)
        self._shared_terms = tuple(name for name in terms if name not in self._terms)
        for name in (name for name in integrated if name in whole.shared):
            counts[name] = slope(whole, name, "product", jnp.ones(whole.shared[name].shape))
        outside = At.of(traced, whole.shared)
        self._outside = outside._replace(counts=counts)
        self._kept = standardising.kept(outside, tuple(n for n in carried if n in whole.shared))
        self._carried = tuple(name for name in carried if name not in whole.shared)
        # The moving sites that the documents' own terms read.
        reads = frozenset[str]().union(*map(plan.reads.__getitem__, self._terms))
        self._read = tuple(name for name in moving if name in whole.shared and name in reads)
        within = Conditional(moving, self._terms, integrated)

        def hold(chunk: Chunks, own: Arrays) -> tuple[Any, None]:
            at = whole.at(chunk, own)
            held = density.hold(plan, at, within)
            known = {
                node: value
                for node, value in held.run.known.items()
                if not at.traced.is_shared(at.traced.form_of(node))
            }
            return (known, held.counts, standardising.kept(at, self._carried)), None

        self._held = over_chunks(hold, whole.data, whole.documents)[0] if self._terms else ()

    def _on_shared(self, moved: Arrays) -> tuple[Arrays, list[Array]]:
        """The moving shared sites with the carried ones, and the terms that need no document."""
        at, jacobians = standardising.restored(self._move(self._outside, moved), self._kept)
        found = {**moved, **{name: at.places[name] for name in self._kept}}
        return found, [*map(at.logs, self._shared_terms), *jacobians.values()]

    def _on_chunk(self, moved: Arrays, chunk: Chunks, own: Arrays, held: Any) -> tuple[At, Array]:
        (known, counts, kept), traced = held, self._whole.model.on(chunk.batch)
        at = At(traced, Run(traced, known), own, counts).moved(self._whole.shared)
        at, jacobians = standardising.restored(self._move(at, moved), kept)
        logs = sum(map(by_document, jacobians.values()), at.total(self._terms))
        return at, logs * chunk.real

    def _over_chunks(self, function: Callable[..., Any]) -> Any:
        return over_chunks(function, self._whole.data, self._whole.documents, self._held)

    def slope(self, moved: Arrays) -> Arrays:
        """The gradient in the moving sites."""
        (shared, terms), pull = jax.vjp(self._on_shared, moved)
        gradient = jax.tree.map(jnp.zeros_like, shared)
        if self._terms:
            of_chunk = jax.grad(lambda *given: self._on_chunk(*given)[1].sum())
            read = {name: shared[name] for name in self._read}
            gradient |= self._over_chunks(lambda *chunk: (None, of_chunk(read, *chunk)))[1]
        found: Arrays = pull((gradient, [jnp.ones_like(own) for own in terms]))[0]
        return found

    def rise(self, new: Arrays, old: Arrays) -> Float[Array, ""]:
        """How much higher the log density is at one point than at another."""
        (after, terms), (before, old_terms) = self._on_shared(new), self._on_shared(old)
        found = sum(((a - b).sum() for a, b in zip(terms, old_terms, strict=True)), jnp.zeros(()))

        def of_chunk(*chunk: Any) -> tuple[None, Array]:
            return None, (
                self._on_chunk(after, *chunk)[1] - self._on_chunk(before, *chunk)[1]
            ).sum()

        return found + self._over_chunks(of_chunk)[1] if self._terms else found

    def state(self, moved: Arrays, has_moved: Bool[Array, ""]) -> Whole:
        """The state at these places. Rebuilding would round a carried site that has not moved."""
        whole, shared = self._whole, self._on_shared(moved)[0]

        def either(old: Arrays, new: Arrays) -> dict[str, Array]:
            return {**old, **{n: jnp.where(has_moved, own, old[n]) for n, own in new.items()}}

        def of_chunk(chunk: Chunks, own: Arrays, held: Any) -> tuple[Arrays, None]:
            places = self._on_chunk(shared, chunk, own, held)[0].places
            return either(own, {name: places[name] for name in self._carried}), None

        documents = self._over_chunks(of_chunk)[0] if self._carried else whole.documents
        return whole._replace(shared=either(whole.shared, shared), documents=documents)


def slope(whole: Whole, name: str, entry: Entry, value: Array) -> Array:
    """The `Slope` of a shared conjugate site."""
    return _Density(whole, whole.plan.conjugate(name, entry), by_value=True).slope({name: value})[
        name
    ]


def redrawn(key: PRNGKeyArray, whole: Whole) -> Whole:
    """The state with an exact draw of each shared conjugate site, in turn."""
    for number, name in enumerate(whole.plan.shared_exact):
        family = whole.plan.families[name]
        assert isinstance(family, Exact)
        at, own_key = At.of(whole.model.on(), whole.shared), jax.random.fold_in(key, number)
        place = family.posterior_draw(
            own_key, at.run, at.traced.sites[name], partial(slope, whole, name)
        )
        whole = whole._replace(shared={**whole.shared, name: place})
    return whole


class Step:
    """A block's Hamiltonian step from one state."""

    def __init__(self, whole: Whole, block: Block) -> None:
        self._whole, self._names = whole, block.dense + block.diagonal
        conditional = whole.plan.conditional(self._names + block.carried)
        self._density = _Density(whole, conditional, block.carried)
        # A step that carries sites only helps the others along, and each of its gradients is dear.
        self._most_steps = _MOST_STEPS_CARRYING if block.carried else hamiltonian.MOST_STEPS
        self._start = hamiltonian.as_rows(whole.shared, self._names, 1)
        self._n_dense = sum(whole.shared[name].size for name in block.dense)
        self._least = hamiltonian.least_precision(
            At.of(whole.model.on(), whole.shared), self._names, 1
        )

    def _places(self, row: Rows) -> Arrays:
        return hamiltonian.from_rows(row, self._names, self._whole.shared)

    def _slope(self, row: Rows) -> Rows:
        return hamiltonian.as_rows(self._density.slope(self._places(row)), self._names, 1)

    def curvature(self) -> tuple[Float[Array, "dense dense"], Float[Array, " dense"]]:
        """What `hamiltonian.root_of` takes."""

        def column(index: Array) -> Array:
            direction = jnp.zeros_like(self._start).at[0, index].set(1)
            return -jnp.asarray(jax.jvp(self._slope, (self._start,), (direction,))[1])[
                0, : self._n_dense
            ]

        least = self._least[0, : self._n_dense]
        return jax.lax.map(column, jnp.arange(self._n_dense)), least

    def take(
        self,
        key: PRNGKeyArray,
        tuning: Tuning | None,
        is_tuning: Bool[Array, ""],
        holds_hyperparameters: Bool[Array, ""],
    ) -> tuple[Whole, Tuning]:
        """The state after the step, and its tuning. With none, the step is `untuned`."""
        whole, (key, size_key) = self._whole, jax.random.split(key)
        is_held = {
            name: jnp.full(whole.shared[name].shape, name in whole.plan.hyperparameters)
            for name in self._names
        }
        target = Target(
            self._slope,
            lambda new, old: self._density.rise(self._places(new), self._places(old))[None],
            self._least,
        )
        end, tuned = hamiltonian.step(
            key,
            self._start,
            target,
            tuning or hamiltonian.untuned(size_key, self._start.shape, self._n_dense),
            is_tuning,
            None if tuning else hamiltonian.UNTUNED_STEPS,
            ~(hamiltonian.as_rows(is_held, self._names, 1) & holds_hyperparameters),
            self._most_steps,
        )
        return self._density.state(self._places(end), jnp.any(end != self._start)), tuned


def moved(
    key: PRNGKeyArray, whole: Whole, block: Block, tuning: Tuning | None, stage: Int[Array, ""]
) -> tuple[Whole, Tuning | None]:
    """The state after a block's step, and its tuning."""
    step_key, chance_key = jax.random.split(key)

    def take() -> Any:
        flags = stage < Stage.DRAWING, stage <= Stage.SEPARATING
        after, tuned = Step(whole, block).take(step_key, tuning, *flags)
        return after.shared, after.documents, tuning and tuned

    if any(name not in whole.shared for name in block.carried):
        is_taken = (draws.uniform(chance_key, ()) <= _CHANCE_OF_CARRYING) | (stage < Stage.DRAWING)
        found = loops.only_if(is_taken, take, (whole.shared, whole.documents, tuning))
    else:
        found = take()
    return whole._replace(shared=found[0], documents=found[1]), found[2]


def first_tuning(at: At, block: Block) -> Tuning:
    """That of a block's step, before anything is known of the documents."""
    least = hamiltonian.least_precision(at, block.dense + block.diagonal, 1)
    return Tuning.first(least, sum(at.places[name].size for name in block.dense))
