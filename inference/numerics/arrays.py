"""Small operations on arrays and on trees of them, in the forms that XLA runs fastest."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from mmtopics._utils.precision import with_own_constants
from mmtopics.inference.numerics import loops
from mmtopics.models.batch import Data

# GPUs and TPUs round matrix products to 10 bits or fewer by default, which would bias a bound.
dot = partial(jnp.matmul, precision="highest")
# The longest sum that is written out in the compiled code.
MOST_TERMS = 8
# For `add_at`: the additions that a copy's row should get, and cells that stay in a GPU's cache.
_FEWEST_IN_ROW, _MOST_COPIED, _MOST_COPIES = 4, 2**22, 256


def row_sums(table: Float[Array, "*rows columns"]) -> Float[Array, "*rows"]:
    """Sum along the last axis by a matrix product.

    On a CPU, XLA would fuse `sum` with the logarithms that feed it, and run them several times more
    slowly.
    """
    *rows, n_columns = table.shape
    flat = table.reshape(math.prod(rows), n_columns)
    return dot(flat, jnp.ones(n_columns, table.dtype)).reshape(rows)


def column_sums(table: Float[Array, "rows *columns"]) -> Float[Array, "*columns"]:
    """Sum along the first axis, in the same way. A short sum is written out."""
    if 0 < len(table) <= MOST_TERMS:
        return jnp.asarray(reduce(jnp.add, jnp.unstack(table)))
    flat = table.reshape(len(table), math.prod(table.shape[1:]))
    return dot(jnp.ones(len(table), table.dtype), stored(flat)).reshape(table.shape[1:])


def stored(values: Float[Array, "*cells"]) -> Float[Array, "*cells"]:
    """The same values, computed in a loop of their own.

    On a CPU, XLA hands a reduction to a library, with all the arithmetic that feeds it. That
    library is slow wherever an operand is broadcast, and it cannot take a selection like this.
    """
    return jnp.where(values == values, values, jnp.nan)


def scaled_exp(logs: Float[Array, "*rows choices"]) -> tuple[Array, Float[Array, "*rows"]]:
    """exp(logs) divided by each row's largest, and the logarithm of that."""
    logs = stored(logs)
    peak = stored(logs.max(-1, initial=-jnp.inf))
    return stored(jnp.exp(logs - peak[..., None])), peak


def softmax(logs: Float[Array, "*rows choices"]) -> Float[Array, "*rows choices"]:
    """`jax.nn.softmax`, in a form that is faster on a CPU."""
    odds, _ = scaled_exp(logs)
    return odds * (1 / row_sums(odds))[..., None]


def take(table: Array, rows: Int[Data, "*shape"]) -> Array:
    """`table[rows]` without the range checks, which cost more than the look-up."""
    return table.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def add_at(table: Array, rows: Int[Data, "*shape"], amounts: Data) -> Array:
    """`table.at[rows].add(amounts)`, for rows that are known to be in range.

    On a GPU, additions to one row wait for each other, as those of padding or of a common word do.
    So there they are dealt between copies of a small table, which also loses less to rounding.
    """
    per_row = rows.size // max(len(table), 1)
    n_copies = min(per_row // _FEWEST_IN_ROW, _MOST_COPIED // max(table.size, 1), _MOST_COPIES)
    if n_copies < 2 or loops.on_cpu():
        return table.at[rows].add(amounts, mode="promise_in_bounds", wrap_negative_indices=False)
    turns = jnp.arange(rows.size).reshape(rows.shape) % n_copies
    copies = jnp.zeros((n_copies * len(table), *table.shape[1:]), table.dtype)
    copies = copies.at[turns * len(table) + rows].add(amounts, mode="promise_in_bounds")
    return table + copies.reshape(n_copies, *table.shape).sum(0, dtype=table.dtype)


def compiled(function: Callable[..., Any]) -> Any:
    """`jit` with little optimisation: on tiny documents, compiling is nearly all the time."""
    quick = {"xla_backend_optimization_level": 1, "xla_llvm_disable_expensive_passes": True}
    return jax.jit(partial(with_own_constants, function), compiler_options=quick)


def add(*trees: Any) -> Any:
    """The sum of some trees of arrays, leaf by leaf."""
    return jax.tree.map(lambda *own: reduce(jnp.add, own), *trees)


def by_name(tree: Any) -> dict[str, Any]:
    """A tree's leaves, under names such as `0.params.alpha`.

    Saved files use these names as keys, so a field of a saved tree must never be renamed.
    """
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}
