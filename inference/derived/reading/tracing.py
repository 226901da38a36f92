"""A model traced on one shape of batch, so that any part of any site can be computed by itself."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
from jaxtyping import Array, PRNGKeyArray
from numpyro import handlers

from mmtopics.inference.derived.reading.program import Output, Program
from mmtopics.inference.derived.reading.reader import Reader
from mmtopics.inference.derived.reading.sites import Part, Parts, Role, Site
from mmtopics.models.batch import Batch, Vectors

Values = Mapping[str, Any]

PRIME = "′"
# NumPyro keeps one stack of handlers for all threads.
_HANDLERS = threading.RLock()


def read_sites(
    model: Callable[[Batch], Any], batch: Batch, value_of: Callable[[Site], Array], seed: Any = 0
) -> dict[str, Site]:
    """Run the model, and return its sites in order."""
    run_under(reader := Reader(value_of), model, batch, jax.random.key(seed))
    return reader.sites


def run_under(handler: Any, model: Callable[[Batch], Any], batch: Batch, key: PRNGKeyArray) -> None:
    """Run the model under one handler, and no other from outside it."""
    if isinstance(regions := batch.regions, Vectors):  # A batch may store them in half precision.
        batch = batch._replace(regions=regions._replace(values=jnp.asarray(regions.values, float)))
    with (
        _HANDLERS,
        jax.numpy_rank_promotion("allow"),
        # An accelerator would round the operands of the model's own products to 10 bits or fewer.
        jax.default_matmul_precision("highest"),
        numpyro.validation_enabled(False),
        handlers.block(),
        handlers.seed(rng_seed=key),
        handler,
    ):
        model(batch)


def without_padding(batch: Batch) -> Batch:
    """Put a real document in each row of padding, where a covariate of 0 could give a NaN."""
    if batch.mask is None:
        return batch._replace(mask=jnp.ones(batch.regions.weights.shape[0]))
    is_real, source = jnp.asarray(batch.mask) > 0, jnp.argmax(batch.mask)

    def filled(own: Array) -> Array:
        rows = jnp.expand_dims(is_real, range(1, own.ndim))
        return jnp.where(rows, own, jnp.asarray(own)[source][None])

    return jax.tree.map(filled, batch)  # type: ignore[no-any-return]


class Traced:
    """A model's sites, each with its parts as outputs of one program.

    The program's inputs are the batch and the latent variables. A choice has one value for all the
    positions, of shape `choice_shape`, so that a table over its values stays small. With None, it
    has its true shape.
    """

    def __init__(
        self, model: Callable[[Batch], Any], batch: Batch, choice_shape: tuple[int, int] | None
    ) -> None:
        self.choice_shape, self.n_documents = choice_shape, batch.regions.weights.shape[0]
        types = self._latent_types(model, batch)
        paths, structure = jax.tree.flatten_with_path(batch)
        n_fields = len(paths)
        self.sites: dict[str, Site] = {}

        def all_parts(*given: Array) -> list[Any]:
            *inputs, seed = given
            values = dict(zip(types, inputs[n_fields:], strict=True))
            own = jax.tree.unflatten(structure, inputs[:n_fields])
            leaves: list[Any] = []
            for name, site in read_sites(model, own, lambda site: values[site.name], seed).items():
                places: Parts = {}
                for part, tree in site.parts.items():
                    flat, shape = jax.tree.flatten(tree)
                    places[part] = Output(shape, tuple(range(len(leaves), len(leaves) + len(flat))))
                    leaves += flat
                self.sites[name] = site._replace(parts=places)
            return leaves

        paired = [n_fields + i for i, (_, is_paired) in enumerate(types.values()) if is_paired]
        inputs = [*(leaf for _, leaf in paths), *(kind for kind, _ in types.values())]
        self.program = program = Program(all_parts, [*inputs, 0], paired)
        # The seed is an input only so that what depends on it can be found.
        *input_nodes, seed_node = program.inputs
        program.constants[seed_node], self._random = 0, program.after(seed_node)
        for site in self.sites.values():
            for part, (shape, places) in site.parts.items():
                site.parts[part] = Output(shape, tuple(program.outputs[i] for i in places))
        self.nodes = dict(zip(types, input_nodes[n_fields:], strict=True))
        # The place in the batch of each input that is data.
        self.fields = dict(zip(input_nodes, (path for path, _ in paths), strict=False))
        choices = (site.name for site in self.with_role("choice") if site.kind != "implied")
        self._after_choice = {name: program.after(self.nodes[name]) for name in choices}
        self._tell_plates_apart()

    def _tell_plates_apart(self) -> None:
        """A plate that is entered again with other weights holds other tokens, so gets a prime."""
        entries: dict[str, list[Any]] = {}
        for name, site in self.sites.items():
            if site.plate and "positions" in site.parts:
                recipe = self.program.recipe(site.parts["positions"].nodes[0])
                seen = entries.setdefault(site.plate, [])
                seen += [recipe] * (recipe not in seen)
                self.sites[name] = site._replace(plate=site.plate + PRIME * seen.index(recipe))

    def _latent_types(self, model: Callable[[Batch], Any], batch: Batch) -> dict[str, Any]:
        """Each latent variable's shape and type, and whether it is paired."""
        types = {}

        def placeholder(site: Site) -> Array:
            is_choice = site.role == "choice"
            shape = (is_choice and self.choice_shape) or site.shape
            value = jnp.zeros(shape, int) if site.n_choices else jnp.ones(shape)
            types[site.name] = jax.ShapeDtypeStruct(value.shape, value.dtype), site.is_paired
            return value

        jax.eval_shape(lambda batch: read_sites(model, batch, placeholder) and None, batch)
        return types

    def with_role(self, *roles: Role) -> list[Site]:
        """The sites that have any of these roles, in the model's order."""
        return [site for site in self.sites.values() if site.role in roles]

    @property
    def document_choices(self) -> tuple[str, ...]:
        """The names of the choices that are made once for a document."""
        return tuple(site.name for site in self.with_role("choice") if site.plate is None)

    def choices_read(self, site: Site, *parts: Part) -> list[Site]:
        """The choices on which these parts of a site depend."""
        nodes = {node for part in parts for node in site.parts[part].nodes}
        return [self.sites[name] for name, after in self._after_choice.items() if after & nodes]

    def is_random(self, site: Site, *parts: Part) -> bool:
        """Whether these parts of a site depend on a random number that the model drew itself."""
        return any(not self._random.isdisjoint(site.parts[part].nodes) for part in parts)

    def shape(self, site: Site, part: Part) -> tuple[int, ...]:
        """The shape of a part that is one array."""
        return tuple(self.program.types[site.parts[part].nodes[0]].shape)

    def start(self, values: Values, batch: Batch | None = None) -> "Run":
        """Begin to compute, from these latent variables and this batch."""
        leaves = [] if batch is None else map(jnp.asarray, jax.tree.leaves(batch))
        return Run(self, dict(zip(self.fields, leaves, strict=False))).given(values)


class ByChoices(NamedTuple):
    """An array with a leading axis for each of some choices."""

    choices: tuple[str, ...]
    array: Array

    def map(self, function: Callable[[Array], Array]) -> "ByChoices":
        """Apply a function to the array that each value of the choices has."""
        for _ in self.choices:
            function = jax.vmap(function)
        return ByChoices(self.choices, function(self.array))

    def mean(self) -> Array:
        """The mean over the values of the choices."""
        return self.array.mean(tuple(range(len(self.choices))))

    def over(self, choices: Sequence[str]) -> Array:
        """The array with an axis for each of these, in order. A new one has size 1."""
        places = [choices.index(name) for name in self.choices]
        absent = [place for place in range(len(choices)) if place not in places]
        expanded = jnp.expand_dims(self.array, range(len(places), len(choices)))
        return jnp.moveaxis(expanded, range(len(choices)), places + absent)


class Run(NamedTuple):
    """A traced model with some of its inputs given. A Beta's value is the pair (s, 1 − s)."""

    traced: Traced
    known: Mapping[int, Any]

    def given(self, values: Values) -> "Run":
        """The run with more latent variables given."""
        known, complements = dict(self.known), self.traced.program.complements
        for name, value in values.items():
            if (node := self.traced.nodes[name]) in complements:
                known[node], known[complements[node]] = jnp.unstack(value, axis=-1)
            else:
                known[node] = value
        return Run(self.traced, known)

    def ahead(self, outputs: Iterable[Output]) -> "Run":
        """Do all the work towards these that can be done yet, so that no loop repeats it."""
        nodes = [node for output in outputs for node in output.nodes]
        return Run(self.traced, self.traced.program.run(self.known, nodes))

    def part(self, site: Site, part: Part) -> Any:
        """Compute one part of a site."""
        structure, nodes = site.parts[part]
        values = self.traced.program.run(self.known, nodes)
        return jax.tree.unflatten(structure, [jnp.asarray(values[node]) for node in nodes])

    def table(
        self, site: Site, *parts: Part, combine: Callable[..., Array] = lambda only: only
    ) -> ByChoices:
        """Compute a part, or `combine` several, for every value of each choice that they read."""
        choices = self.traced.choices_read(site, *parts)

        def tabulate(run: Run, rest: Sequence[Site]) -> Any:
            if not rest:
                return combine(*(run.part(site, part) for part in parts))

            def at(value: Array) -> Any:
                full = jnp.broadcast_to(value, self.traced.choice_shape or ())
                return tabulate(run.given({rest[0].name: full}), rest[1:])

            return jax.vmap(at)(jnp.arange(rest[0].n_choices))

        return ByChoices(tuple(one.name for one in choices), tabulate(self, choices))
