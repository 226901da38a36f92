"""A model and its kernel, with the small ragged corpora that the checks draw from that model."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from numpyro import handlers

from mmtopics.corpus.extras import ExtraTables
from mmtopics.errors import InputError
from mmtopics.inference.checks.seeding import seeded
from mmtopics.inference.derived.kernel import Derived, Sampled, derive, derive_sampler
from mmtopics.inference.derived.sampling import guards as sampling_guards
from mmtopics.inference.derived.variational import guards
from mmtopics.inference.numerics.arrays import compiled
from mmtopics.inference.protocol import Kernel, Sampler, Variational
from mmtopics.models.batch import Bags, Batch, Sizes, Words, pad_extras
from mmtopics.models.probing import Model
from mmtopics.models.responses import DrawResponses
from mmtopics.models.simulation import as_sites, blank_for, from_sites, take_observed

Sites = dict[str, Any]

# The regions, labels and tags of each document, repeated for a larger corpus.
_LENGTHS = (3, 2, 2), (2, 1, 1), (3, 0, 1), (0, 2, 0), (1, 2, 2), (3, 2, 0)
N_SHAPES = len(_LENGTHS)
N_REPLICATES = 64
_LEAST_PROBABILITY = 1e-6


def sample_sites(
    model: Callable[..., Any],
    values: Mapping[str, Any],
    *arguments: Any,
    key: PRNGKeyArray | None = None,
) -> Sites:
    """Run a model or guide with `values` in place, drawing the rest, and return its sites."""
    fixed = handlers.substitute(model, dict(values))
    trace = handlers.trace(fixed if key is None else seeded(fixed, key)).get_trace(*arguments)
    return {name: site for name, site in trace.items() if site["type"] == "sample"}


def by_document(sites: Iterable[Any]) -> Float[Array, " documents"]:
    """The total log density of some sites, for each document."""
    logs = (site["fn"].log_prob(site["value"]) * _scale(site) for site in sites)
    return jnp.stack([own.reshape(len(own), -1).sum(1) for own in logs]).sum(0)


def _scale(site: Any) -> Any:
    return 1 if site["scale"] is None else site["scale"]


def rows(tree: Any, index: Any) -> Any:
    """Index every leaf of a tree along its first axis."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def cast(tree: Any) -> Any:
    """Convert every leaf to JAX's current float type, or to int32."""

    def one(leaf: Any) -> Array:
        array = np.asarray(leaf)
        return jnp.asarray(array, float if array.dtype.kind == "f" else jnp.int32)

    return jax.tree.map(one, tree)


def _on_the_simplex(value: Any) -> Any:
    """Make drawn probabilities fit for the float64 checks, and leave any other value alone.

    In float32 they miss a sum of 1. A sparse prior also draws some so near 0 that NumPyro's own
    densities and Jacobians lose their precision.
    """
    if value.dtype.kind != "f" or not value.ndim or not np.allclose(value.sum(-1), 1):
        return value
    inside = np.where(value < 0, value, np.maximum(value, _LEAST_PROBABILITY)).astype(np.float64)
    return inside / inside.sum(-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Subject:
    """The model and kernel under test, with the settings that `verify` was given."""

    model: Model
    # None stands for the kernel that is derived from the model.
    given_kernel: Kernel | None
    sizes: Sizes
    priors: Any
    summed_model: Model | None
    words_per_region: int
    seed: int
    # Extras that the model does not draw. Their rows are repeated to fill the documents.
    covariates: ExtraTables = field(default_factory=dict)
    lengths: tuple[tuple[int, int, int], ...] = _LENGTHS
    # Whether the given kernel is the sampler that is derived from the model.
    is_derived: bool = False

    @cached_property
    def derived(self) -> Derived:
        """What follows from the model, once its guards have passed on the example."""
        batch = self.example[1]
        derived = derive(self.model, self.sizes, self.priors, rows(batch, slice(5)))
        guards.require_sound(derived.derivation, self.sizes, rows(batch, slice(3)))
        return derived

    @cached_property
    def sampled(self) -> Sampled:
        """The same for the sampling back end."""
        batch = self.example[1]
        sampled = derive_sampler(self.model, self.sizes, self.priors, rows(batch, slice(5)))
        sampling_guards.require_sound(sampled.sampler, self.sizes, cast(rows(batch, slice(3))))
        return sampled

    @cached_property
    def why_no_kernel(self) -> str | None:
        """Why no variational kernel can be derived, or None if one can."""
        try:
            _ = self.derived
        except InputError as error:
            return str(error)
        return None

    @property
    def kernel(self) -> Kernel:
        """The kernel under test."""
        return self.given_kernel or self.derived.kernel

    @property
    def plain(self) -> Variational:
        """The kernel's `Variational` part, which it must have."""
        assert self.kernel.variational is not None
        return self.kernel.variational

    @property
    def sampler(self) -> Sampler:
        """The kernel's `Sampler` part, which it must have."""
        assert self.kernel.sampler is not None
        return self.kernel.sampler

    @cached_property
    def responses(self) -> list[str]:
        """The sites that are observed at extras, and that the model draws if those are missing."""
        drawing, arguments = DrawResponses(self.model), (self.sizes, self.priors)

        def run(batch: Batch) -> None:
            sample_sites(drawing, {}, batch, *arguments, key=self.key(0))

        jax.eval_shape(run, cast(self.blank))
        return drawing.response_sites

    def key(self, purpose: int) -> PRNGKeyArray:
        """A random key from the seed. Each `purpose` number gives an independent one."""
        return jax.random.fold_in(jax.random.key(self.seed), purpose)

    @property
    def n_documents(self) -> int:
        """The corpus's size. SVI needs enough for distinct topics; a sampler needs few.

        A sampler's faults show best on little data.
        """
        return len(self.lengths) * (1 if self.given_kernel and self.given_kernel.samples else 8)

    @cached_property
    def blank(self) -> Batch:
        """A batch of documents of several lengths, whose words are still to be drawn."""
        lengths = np.tile(self.lengths, (self.n_documents // len(self.lengths), 1))
        if self.sizes.n_background and self.lengths == _LENGTHS:
            # Each slot of θ′ is one more dimension to integrate, and the background takes some.
            lengths[:, 1] = lengths[:, 1].clip(max=1)
        regions, labels, tags = (
            Words(None, (np.arange(n.max()) < n[:, None]).astype(np.float32)) for n in lengths.T
        )
        every = np.arange(self.n_documents)
        covariates = {name: table[every % len(table)] for name, table in self.covariates.items()}
        extras, mask = pad_extras(covariates, self.n_documents), np.ones(self.n_documents)
        all_tags = (tags,) * len(self.sizes.n_tags)
        shape = Batch(regions, labels, all_tags, extras=extras, mask=mask)
        arguments = self.sizes, self.priors, self.words_per_region, self.seed
        return blank_for(self.model, shape, *arguments)

    def draw(self, key: PRNGKeyArray, given: Mapping[str, Any]) -> tuple[Sites, Batch]:
        """The latent sites and the data, drawn from the model where they are not `given`."""
        blank, drawing = cast(self.blank), DrawResponses(self.model)
        drawn = sample_sites(drawing, given, blank, self.sizes, self.priors, key=key)
        sites = {name: site["value"] for name, site in drawn.items() if not site["is_observed"]}
        return sites, take_observed(blank, sites, drawing.take_responses(sites))

    @cached_property
    def draw_replicates(self) -> Callable[[PRNGKeyArray], tuple[Sites, Batch]]:
        """A compiled function from a key to `N_REPLICATES` independent results of `draw`."""

        def replicates(key: PRNGKeyArray) -> tuple[Sites, Batch]:
            return jax.vmap(lambda key: self.draw(key, {}))(jax.random.split(key, N_REPLICATES))

        draw: Callable[[PRNGKeyArray], tuple[Sites, Batch]] = compiled(replicates)
        return draw

    @cached_property
    def example(self) -> tuple[Sites, Batch]:
        """The replicate whose topics differ most, since like topics hide mistakes."""
        _ = self.blank  # No traced function may be the first to ask for it.
        sites, batches = jax.device_get(self.draw_replicates(self.key(0)))
        spread = sum(
            np.sqrt(np.abs(value)).var(axis=1).mean(-1)
            for name, value in sites.items()
            if name.endswith("topics") and value.ndim == 3
        )
        chosen, batch = rows((sites, batches), np.argmax(spread))
        if isinstance(batch.regions, Bags):
            # A word that a region repeats is where emission code goes wrong.
            counts = batch.regions.counts * np.append(2, np.ones(self.words_per_region - 1))
            batch = batch._replace(regions=batch.regions._replace(counts=counts))
        return jax.tree.map(_on_the_simplex, chosen), batch

    @cached_property
    def parameter_names(self) -> list[str]:
        """The names of the kernel's parameters that the model draws."""
        named = as_sites(jax.eval_shape(lambda: self.kernel.params(self.state({}))))
        return [name for name in named if name in self.example[0]]

    def draw_now(self) -> None:
        """Fill the cached properties, since no traced function may be the first to ask for them."""
        _ = self.blank, self.responses, self.example, self.kernel, self.parameter_names

    def state(self, sites: Mapping[str, Any]) -> Any:
        """The kernel's Global at these parameters, in the present precision."""
        start = self.kernel.init_global(self.key(1), self.sizes)
        return self.kernel.with_params(start, from_sites(self.kernel.params(start), sites))

    def params(self, sites: Mapping[str, Any]) -> Any:
        """The model's Params at these values. A sampler's own would be a mean over its draws."""
        like = self.kernel.params(self.state(sites))
        return like._replace(**from_sites(like, sites))

    def parameters(self, sites: Mapping[str, Any]) -> Sites:
        """Keep only the sites that are the kernel's parameters."""
        return {name: sites[name] for name in self.parameter_names}

    def local_sites(self, sites: Mapping[str, Any]) -> Sites:
        """Keep only the sites that belong to documents."""
        return {name: value for name, value in sites.items() if name not in self.parameter_names}

    def sites(self, values: Mapping[str, Any], batch: Batch) -> Sites:
        """Run the model with these values, and return its sample sites."""
        return sample_sites(self.model, values, batch, self.sizes, self.priors)

    def log_densities(self, values: Mapping[str, Any], batch: Batch) -> dict[str, Array]:
        """Each site's total log density at these values."""
        sites = self.sites(values, batch)
        return {name: site["fn"].log_prob(site["value"]).sum() for name, site in sites.items()}
