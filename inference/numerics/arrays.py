"""Small operations on arrays and on trees of them, in the forms that XLA runs fastest."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from mmtopics.models.batch import Data

# GPUs and TPUs round matrix products to 10 bits or fewer by default, which would bias a bound.
dot = partial(jnp.matmul, precision="highest")


def row_sums(table: Float[Array, "rows columns"]) -> Float[Array, " rows"]:
    """Sum each row by a matrix product.

    On a CPU, XLA would fuse `sum` with the logarithms that feed it, and run them several times more
    slowly.
    """
    return dot(table, jnp.ones(table.shape[1], table.dtype))


def take(table: Array, rows: Int[Data, "*shape"]) -> Array:
    """`table[rows]` without the range checks, which cost more than the look-up."""
    return table.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def add_at(table: Array, rows: Int[Data, "*shape"], amounts: Data) -> Array:
    """`table.at[rows].add(amounts)` without the range checks."""
    return table.at[rows].add(amounts, mode="promise_in_bounds", wrap_negative_indices=False)


def compiled(function: Callable[..., Any]) -> Any:
    """`jit` with little optimisation: on tiny documents, compiling is nearly all the time."""
    quick = {"xla_backend_optimization_level": 1, "xla_llvm_disable_expensive_passes": True}
    return jax.jit(function, compiler_options=quick)


def by_name(tree: Any) -> dict[str, Any]:
    """A tree's leaves, under names such as `0.params.alpha`.

    Saved files use these names as keys, so a field of a saved tree must never be renamed.
    """

    def part(key: Any) -> str:
        return str(next(getattr(key, n) for n in ("name", "idx", "key") if hasattr(key, n)))

    return {".".join(map(part, path)): leaf for path, leaf in jax.tree.leaves_with_path(tree)}
