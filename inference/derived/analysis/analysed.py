"""A traced model with the form of each of its arrays, on a batch of any shapes."""

import hashlib
import re
from collections.abc import Callable, Collection, Sequence
from functools import cache, cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mmtopics.errors import InputError
from mmtopics.inference.derived.analysis.forms import Form, forms_of, joined
from mmtopics.inference.derived.reading.sites import SAMPLE_IT, Part, Site, refuse
from mmtopics.inference.derived.reading.tracing import Traced
from mmtopics.models.batch import Batch, Extras

# What a form calls the fields of a batch. A latent variable goes by its site's name.
REGIONS, LABELS, TAGS, EXTRA = "batch.regions", "batch.labels", "batch.tags", "batch.extras."


def is_data(name: str) -> bool:
    """Whether this input is a field of the batch."""
    return name.startswith("batch.")


class Analysed(Traced):
    """A trace that also knows how each of its arrays depends on its inputs."""

    @cached_property
    def _forms(self) -> dict[int, Form]:
        forms = {node: _field_form(path) for node, path in self.fields.items()}
        for name, node in self.nodes.items():
            own = Form.of_input(name, self.sites[name].signed)
            forms |= dict.fromkeys({node, self.program.complements.get(node, node)}, own)
        return forms_of(self.program, forms)

    def form(self, site: Site, *parts: Part) -> Form:
        """The form of some parts of a site together. Those that it lacks are left out."""
        outputs = (site.parts[part] for part in parts if part in site.parts)
        return joined(self._forms[node] for output in outputs for node in output.nodes)

    def form_of(self, node: int) -> Form:
        """The form of one array of the program."""
        return self._forms[node]

    def latent(self, names: Collection[str]) -> list[Site]:
        """The sites among these inputs, in the model's order."""
        return [site for name, site in self.sites.items() if name in names]

    def is_shared(self, form: Form) -> bool:
        """Whether an array of this form is the same for all documents."""
        return not any(is_data(name) or self.sites[name].in_documents for name in form.reads)


def _field_form(path: Sequence[Any]) -> Form:
    field = f"batch.{path[0].name}"
    if field + "." == EXTRA:
        return Form.of_input(EXTRA + path[1].key, signed=True)
    return Form.of_input(field, signed=getattr(path[-1], "name", "") in ("values", "places"))


class AnalysedModel:
    """What is known of a model, once its sizes and priors are fixed.

    Args:
        model: The NumPyro model, as a function of the batch alone.
        example: A batch with the same modalities and extras as those that it will be given. Only
            its shapes are read.
    """

    def __init__(self, model: Callable[[Batch], Any], example: Batch) -> None:
        self.model, self._example = model, example
        self._choices_by_document, self._analysed = False, cache(self._analyse)
        try:
            self.on()
        except (IndexError, TypeError, ValueError) as error:
            self._second_try(error)

    def _second_try(self, error: Exception) -> Analysed:
        """Some code, such as a `vmap` over documents, needs a row of choices for each document."""
        if isinstance(error, InputError):
            raise error
        # If the model itself is at fault, this says how.
        whole = Traced(self.model, self._example, None)
        names = [site.name for site in whole.with_role("choice") if site.kind != "implied"]
        self._choices_by_document = True
        try:
            return self.on()
        except (IndexError, TypeError, ValueError):
            if not names:
                raise
        refuse(
            names[0],
            "is used as a whole row of tokens, so they cannot be summed out one by one",
            SAMPLE_IT,
        )

    def example_types(self) -> Any:
        """The example's shapes, with the types that JAX would now give them."""
        return jax.tree.map(_in_present_precision, self._example)

    def on(self, batch: Batch | None = None) -> Analysed:
        """The model traced on a batch of these shapes, or else on the example's."""
        leaves, layout = jax.tree.flatten(self.example_types() if batch is None else batch)
        types = (jax.ShapeDtypeStruct(own.shape, jnp.result_type(own.dtype)) for own in leaves)
        found = self._analysed(layout, jnp.result_type(float), *types)
        if batch is not None:
            pairs = (own.with_role("parameter") for own in (self.on(), found))
            for name in (
                new.name for old, new in zip(*pairs, strict=True) if old.shape != new.shape
            ):
                way_on = "put it inside `with parts.documents(batch)`"
                refuse(name, "has a shape that depends on the batch", way_on)
        return found

    def _analyse(self, layout: Any, precision: Any, *types: jax.ShapeDtypeStruct) -> Analysed:
        """The precision is an argument only so that each has a trace of its own."""
        batch = jax.tree.unflatten(layout, types)
        n_rows = batch.regions.weights.shape[0] if self._choices_by_document else 1
        return Analysed(self.model, batch, (n_rows, 1))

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
