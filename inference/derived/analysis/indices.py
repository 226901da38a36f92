"""Finding extras that index past the end of an array, as authors numbered from 1 would.

JAX reads the last entry in place of one beyond it, and says nothing.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import GatherScatterMode
from jaxtyping import Array, Bool

from mmtopics.corpus import Corpus
from mmtopics.errors import InputError, listing
from mmtopics.inference.derived.analysis.analysed import EXTRA, AnalysedModel, is_data
from mmtopics.inference.derived.reading.program import Step

_BLOCK = 512


class Indices:
    """The look-ups in a model whose places follow from its extras."""

    def __init__(self, model: AnalysedModel) -> None:
        self._traced = traced = model.on()
        self._example = model.example_types()
        choices = {site.name for site in traced.with_role("choice")}
        self._lookups: list[tuple[Step, list[str]]] = []
        for step in filter(_is_unchecked_lookup, traced.program.steps):
            reads = traced.form_of(step.inputs[1]).reads
            extras = sorted(name.removeprefix(EXTRA) for name in reads if name.startswith(EXTRA))
            if extras and all(map(is_data, reads - choices)):
                self._lookups.append((step, extras))

    def require_in_range(self, corpus: Corpus) -> None:
        """Raise InputError, naming the documents, if any of their look-ups is out of range."""
        like = self._example.extras
        given = {
            name: table.astype(like[name].dtype)
            for name, table in corpus.extras.items()
            if name in like and table.shape[1:] == like[name].shape[2:]
        }
        if not (self._lookups and given):
            return
        for start in range(0, len(corpus), _BLOCK):
            # The last block repeats its last document, so that one program serves them all.
            rows = np.minimum(np.arange(start, start + _BLOCK), len(corpus) - 1)
            found = self._by_document({name: table[rows] for name, table in given.items()})
            for (step, names), is_outside in zip(self._lookups, found, strict=True):
                if given.keys() >= set(names) and np.any(is_outside):
                    ids = [corpus.ids[row] for row in np.unique(rows[np.asarray(is_outside)])]
                    raise InputError(
                        f"the extra {listing(names)} points outside an array of shape "
                        f"{step.equation.invars[0].aval.shape}, in the documents {listing(ids)}; "
                        "number its values from 0, and give the array a row for each"
                    )

    @cached_property
    def _by_document(self) -> Any:
        return jax.jit(jax.vmap(self._outside))

    def _outside(self, extras: Mapping[str, Array]) -> list[Bool[Array, ""]]:
        """Whether each look-up is out of range, in a batch of copies of one document."""
        traced, batch = self._traced, jax.tree.map(jnp.zeros_like, self._example)
        for name, own in extras.items():
            batch.extras[name] = jnp.broadcast_to(own, batch.extras[name].shape)
        choices = (site for site in traced.with_role("choice") if site.kind != "implied")
        first = {site.name: jnp.zeros(traced.choice_shape or site.shape, int) for site in choices}
        run = traced.start(first, batch)
        values = traced.program.run(run.known, [step.inputs[1] for step, _ in self._lookups])
        return [_is_outside(step, values[step.inputs[1]]) for step, _ in self._lookups]


def _is_unchecked_lookup(step: Step) -> bool:
    """Whether it is plain indexing. A model that asks JAX to clip or to fill means to."""
    is_lookup: bool = step.equation.primitive.name == "gather"
    return is_lookup and step.equation.params["mode"] is GatherScatterMode.PROMISE_IN_BOUNDS


def _is_outside(step: Step, starts: Array) -> Bool[Array, ""]:
    settings, shape = step.equation.params, step.equation.invars[0].aval.shape
    axes = settings["dimension_numbers"].start_index_map
    last = np.array([shape[axis] - settings["slice_sizes"][axis] for axis in axes])
    return jnp.any((starts < 0) | (starts > jnp.broadcast_to(last, starts.shape)))
