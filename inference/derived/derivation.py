"""A model with its treatments chosen, which can be traced on any batch."""

import hashlib
import re
from collections.abc import Callable, Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mmtopics.errors import InputError
from mmtopics.inference.derived import treatments
from mmtopics.inference.derived.parameters import Parameters
from mmtopics.inference.derived.sites import WRITE_A_KERNEL, refuse
from mmtopics.inference.derived.tracing import EXTRA, Traced
from mmtopics.models.batch import Batch, Extras


class Derivation:
    """What is known of a model, once its sizes and priors are fixed.

    Args:
        model: The NumPyro model, as a function of the batch alone.
        example: A batch with the same modalities and extras as those that it will be given. Only
            its shapes are read.
    """

    def __init__(self, model: Callable[[Batch], Any], example: Batch) -> None:
        self.model, self._example = model, example
        self._traces: dict[Any, Traced] = {}
        self._choices_by_document = False
        try:
            traced = self.on()
        except (IndexError, TypeError, ValueError) as error:
            traced = self._second_try(error)
        self.treatments = treatments.choose(traced)

    def _second_try(self, error: Exception) -> Traced:
        """Some code, such as a `vmap` over documents, needs a row of choices for each document."""
        if isinstance(error, InputError):
            raise error
        # If the model itself is at fault, this says how.
        whole = Traced(self.model, self._example, None)
        names = [site.name for site in whole.with_role("choice") if not site.is_implied]
        self._choices_by_document = True
        try:
            return self.on()
        except (IndexError, TypeError, ValueError):
            if not names:
                raise
        refuse(
            names[0],
            "is used as a whole row of tokens, so they cannot be summed out one by one",
            f"let each token depend only on its own choices, {WRITE_A_KERNEL}",
        )

    def example_types(self) -> Any:
        """The example's shapes, with the types that JAX would now give them."""
        return jax.tree.map(_in_present_precision, self._example)

    def on(self, batch: Batch | None = None) -> Traced:
        """The model traced on a batch of these shapes, or else on the example's."""
        batch = self.example_types() if batch is None else batch
        leaves, layout = jax.tree.flatten(batch)
        key = layout, jnp.result_type(float), *((a.shape, jnp.result_type(a.dtype)) for a in leaves)
        if key not in self._traces:
            n_documents = batch.regions.weights.shape[0]
            shapes = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype), batch)
            traced = Traced(
                self.model, shapes, (n_documents if self._choices_by_document else 1, 1)
            )
            self._require_same_parameters(traced)
            self._traces[key] = traced
        return self._traces[key]

    def _require_same_parameters(self, traced: Traced) -> None:
        first = next(iter(self._traces.values()), traced)
        for old, new in zip(*(own.with_role("parameter") for own in (first, traced)), strict=True):
            if old.shape != new.shape:
                way_on = "put it inside `with parts.documents(batch)`"
                refuse(new.name, "has a shape that depends on the batch", way_on)

    @property
    def parameters(self) -> Parameters:
        """The sites that all documents share."""
        return Parameters(self.on(), self.treatments)

    def with_extras(self, batch: Batch, reads: Collection[str]) -> Batch:
        """Keep the extras among these inputs, and put zeros in place of training's others."""
        given, n_documents = Extras(batch.extras), batch.regions.weights.shape[0]
        extras = {
            name: given[name]
            if EXTRA + name in reads
            else jnp.zeros((n_documents, *own.shape[1:]), _in_present_precision(own).dtype)
            for name, own in self._example.extras.items()
        }
        return batch._replace(extras=Extras(extras))

    def digest(self) -> str:
        """A hash of all that the model computes."""
        traced = self.on()
        # A function's address differs from run to run.
        text = re.sub(r"0x[0-9a-f]+", "", f"{traced.program.traced}{traced.sites}")
        digest = hashlib.sha256(f"{text}{jax.tree.structure(self._example)}".encode())
        for constant in traced.program.constants.values():
            if not jnp.issubdtype(jnp.result_type(constant), jax.dtypes.prng_key):
                digest.update(np.asarray(constant).tobytes())
        return digest.hexdigest()


def _in_present_precision(leaf: Any) -> jax.ShapeDtypeStruct:
    is_real = leaf.dtype.kind == "f" and leaf.dtype != np.float16
    return jax.ShapeDtypeStruct(leaf.shape, jnp.result_type(float if is_real else leaf.dtype))
