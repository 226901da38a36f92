"""Compiled loops. Some stop early on a CPU, and have a fixed length on an accelerator.

An accelerator must wait for its host at each step of a loop whose length depends on the data. It
runs a loop of fixed length without waiting. Steps beyond the end must change nothing, so that both
forms give the same result.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

State = TypeVar("State")
Step = Callable[[Int[Array, ""], State], State]


def on_cpu() -> bool:
    """Whether JAX computes on a CPU. Kernels and drivers choose their forms by this."""
    return jax.default_backend() == "cpu"


def until(
    is_done: Callable[[State], Bool[Array, ""]], step: Step[State], start: State, most: int
) -> State:
    """Repeat `step(number, state)` until the state is done, and at most so many times."""
    if not on_cpu():
        return up_to(most, step, start, most)
    end: State = jax.lax.while_loop(
        lambda carry: (carry[0] < most) & ~is_done(carry[1]),
        lambda carry: (carry[0] + 1, step(*carry)),
        (jnp.zeros((), int), start),
    )[1]
    return end


def up_to(needed: Any, step: Step[State], start: State, most: int) -> State:
    """Repeat `step(number, state)` at least `needed` times, which is at most `most`."""
    end: State = jax.lax.fori_loop(0, needed if on_cpu() else most, step, start)
    return end


def only_if(is_wanted: Bool[Array, ""], change: Callable[[], State], otherwise: State) -> State:
    """What `change` gives, if that is wanted. An accelerator computes it either way."""
    if on_cpu():
        return cast(State, jax.lax.cond(is_wanted, change, lambda: otherwise))
    return cast(State, jax.tree.map(partial(jnp.where, is_wanted), change(), otherwise))


def in_turn(
    updates: Sequence[Callable[..., State]], n_rounds: int, state: Any, local: State, batch: Any
) -> State:
    """Apply each `(Global, Local, batch) -> Local` in turn, for so many rounds."""

    def one_round(_: Array, local: State) -> State:
        for update in updates:
            local = update(state, local, batch)
        return local

    return up_to(n_rounds, one_round, local, n_rounds)
