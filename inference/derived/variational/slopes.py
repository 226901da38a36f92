"""What the M-step's gradient steps measure on the documents, with each one's q held still."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from mmtopics.inference.derived.families.family import Arrays, ByDocument, Number
from mmtopics.inference.derived.variational import documents
from mmtopics.inference.derived.variational.derivation import Derivation
from mmtopics.inference.derived.variational.likelihood import Local
from mmtopics.inference.derived.variational.parameters import Global
from mmtopics.inference.derived.variational.steps import likelihood_of, real_rows
from mmtopics.models.batch import Batch

# The Hessian only shapes a step, so few draws will do for it.
_HESSIAN_DRAWS, _COLUMNS_AT_ONCE = 4, 16


class Slopes(NamedTuple):
    """The first two derivatives in the unconstrained coordinates."""

    gradients: Arrays
    # Minus the Hessian, among the sites that take Newton's steps.
    curvature: Float[Array, "numbers numbers"]


class Change(NamedTuple):
    """What a move of the parameters does to the documents' bounds."""

    total: Number
    # Summed without their signs.
    size: Number
    # The same, with each divided by the root of its document's length.
    size_by_tokens: Number


class Objective:
    """The bound as a function of the sites that take gradient steps."""

    def __init__(self, derivation: Derivation) -> None:
        self._derivation = derivation
        self.prior_slopes, self.prior_change = jax.jit(self._of_prior), jax.jit(self._to_prior)
        self.prior_times = jax.jit(self._times_prior)

    def _bounds(
        self, state: Global, local: Local, batch: Batch, n_draws: int, free: Arrays
    ) -> ByDocument:
        is_even = state.optimiser.is_warming > 0
        likelihood = likelihood_of(self._derivation, state.exact, free, batch, is_even=is_even)
        noise = documents.noise_of(likelihood, local, n_draws)
        return real_rows(batch) * likelihood.bound(local, noise)

    def _curvature(self, function: Callable[[Arrays], Array], free: Arrays) -> Array:
        treatments = self._derivation.treatments
        place, as_sites = ravel_pytree([free[name] for name in treatments.newtonian])
        if not treatments.newtonian:
            return jnp.zeros((0, 0))

        def loss(place: Array) -> Number:
            moved = dict(zip(treatments.newtonian, as_sites(place), strict=True))
            return -jnp.sum(function({**free, **moved}))

        times = jax.linearize(jax.grad(loss), place)[1]
        # A column through the tokens needs as much memory as the E-step does.
        is_wide = not set(treatments.newtonian).isdisjoint(treatments.in_tokens)
        at_once = None if is_wide else min(_COLUMNS_AT_ONCE, len(place))
        columns = jnp.eye(len(place) + -len(place) % (at_once or 1), len(place))
        return jnp.asarray(jax.lax.map(times, columns, batch_size=at_once)[: len(place)])

    def slopes(self, state: Global, local: Local, batch: Batch) -> Slopes:
        """The derivatives of the documents' bounds, in JAX's present precision."""
        state, local, batch = jax.tree.map(_widened, (state, local, batch))

        def bounds(n_draws: int) -> Callable[[Arrays], Array]:
            return partial(self._bounds, state, local, batch, n_draws)

        gradients = jax.grad(lambda free: bounds(documents.N_DRAWS)(free).sum())(state.free)
        found = Slopes(gradients, self._curvature(bounds(_HESSIAN_DRAWS), state.free))
        # A device may be given nothing but padding.
        return Slopes(*jax.tree.map(lambda own: jnp.where(real_rows(batch).any(), own, 0), found))

    def times(self, given: tuple[Global, Arrays], local: Local, batch: Batch) -> Arrays:
        """Minus the Hessian of the documents' bounds at a Global, times a direction."""
        state, direction = given
        bounds = partial(self._bounds, state, local, batch, documents.N_DRAWS)
        found = _bent(lambda free: bounds(free).sum(), state.free, direction)
        return {name: jnp.where(real_rows(batch).any(), own, 0) for name, own in found.items()}

    def change(self, move: tuple[Global, Arrays], local: Local, batch: Batch) -> Change:
        """What happens to the documents' bounds if a Global's sites move to these coordinates."""
        state, free = move
        before, after = (
            self._bounds(state, local, batch, documents.N_DRAWS, own) for own in (state.free, free)
        )
        gains = jnp.where(real_rows(batch) > 0, after - before, 0)
        lengths = sum(own.weights.sum(1) for own in (batch.regions, batch.labels, *batch.tags))
        return Change(
            gains.sum(), jnp.abs(gains).sum(), jnp.abs(gains / (1 + lengths) ** 0.5).sum()
        )

    def _of_prior(self, state: Global, counts: Arrays | None) -> Slopes:
        state, counts = jax.tree.map(_widened, (state, counts))
        log_prior = partial(self._derivation.parameters.log_prior, state.exact, counts=counts)
        return Slopes(jax.grad(log_prior)(state.free), self._curvature(log_prior, state.free))

    def _times_prior(self, state: Global, direction: Arrays, counts: Arrays | None) -> Arrays:
        log_prior = partial(self._derivation.parameters.log_prior, state.exact, counts=counts)
        return _bent(log_prior, state.free, direction)

    def _to_prior(self, state: Global, free: Arrays, counts: Arrays | None) -> Number:
        log_prior = self._derivation.parameters.log_prior
        return log_prior(state.exact, free, counts) - log_prior(state.exact, state.free, counts)


def _bent(function: Callable[[Arrays], Array], free: Arrays, direction: Arrays) -> Arrays:
    found: Arrays = jax.jvp(jax.grad(lambda own: -function(own)), (free,), (direction,))[1]
    return found


def _widened(leaf: Array) -> Array:
    return leaf.astype(float) if leaf.dtype == jnp.float32 else leaf
