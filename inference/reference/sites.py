"""Running a model at given values, and reading the density of each of its sites."""

import copy
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

import jax.numpy as jnp
import numpyro.distributions as dist
from jax.scipy.special import gammaln
from jaxtyping import Array, Bool, Float
from numpyro import handlers

from mmtopics.errors import InputError
from mmtopics.inference.numerics.distributions import layers_of
from mmtopics.models import probing
from mmtopics.models.probing import Model

# NumPyro's message. The key "is_free" marks a site or param to which the model gave no value.
Site = dict[str, Any]
Sites = dict[str, Site]


def refuse(name: str, fault: str, way_on: str) -> NoReturn:
    """Raise the InputError that says what is wrong with a site, and what to write instead."""
    raise InputError(f"the site {name!r} {fault}; {way_on}")


def run(model: Model, arguments: tuple[Any, ...], value_of: Callable[[Site], Any]) -> Sites:
    """A model's sites and params, with `value_of` each free one. No outer handler sees them."""
    with (recorder := _Recorder(value_of)):
        probing.call(model, *arguments)
    return recorder.sites


class _Recorder(handlers.Messenger):  # type: ignore[misc]
    def __init__(self, value_of: Callable[[Site], Any]) -> None:
        super().__init__()
        self._value_of = value_of
        self.sites: Sites = {}

    def process_message(self, message: Site) -> None:
        _require_fixed_density(message)
        message["stop"] = True
        if message["type"] not in ("sample", "param", "deterministic"):
            return
        if earlier := self.sites.get(message["name"]):
            if not earlier["type"] == message["type"] == "param":
                refuse(message["name"], "is declared twice", "give each site a name of its own")
            message["value"] = earlier["value"]
            return
        message["is_free"] = message["value"] is None
        if message["is_free"]:
            message["value"] = self._value_of(message)
        self.sites[message["name"]] = message


def _require_fixed_density(message: Site) -> None:
    kind = message["type"]
    if kind == "plate" and message["args"][1] not in (None, message["args"][0]):
        raise InputError(
            f"the plate {message['name']!r} subsamples, so the density would be random; leave out "
            "subsample_size, and give a smaller corpus"
        )
    if kind == "mutable":
        refuse(message["name"], "is mutable state, which has no density", "use a plain array")
    if kind == "control_flow":
        raise InputError(
            "the sites inside NumPyro's scan or cond cannot be read; draw them outside as one "
            "array, and compute with jax.lax.scan or jnp.where"
        )
    if kind == "prng_key" and message["kwargs"]["rng_key"] is None:
        # `block` asks for a key to draw a site that it hides, and only its frame has the name.
        for frame, _ in traceback.walk_stack(None):
            if isinstance(frame.f_locals.get("self"), handlers.block):
                fault = "is latent, but handlers.block hides its density"
                way_on = "take the block off, or fix its value with handlers.condition"
                refuse(frame.f_locals["msg"]["name"], fault, way_on)
        raise InputError(
            "the model calls numpyro.prng_key, so its density would be random; draw with "
            "numpyro.sample"
        )


def is_choice(site: Site) -> bool:
    """Whether it is a discrete latent variable."""
    return bool(site["is_free"] and site["type"] == "sample" and site["fn"].support.is_discrete)


def in_documents(site: Site) -> bool:
    """Whether it is inside `parts.documents`, whose name `handlers.scope` may have prefixed."""
    return any(f.dim == -2 and f.name.endswith("documents") for f in site["cond_indep_stack"])


def shape_of(site: Site) -> tuple[int, ...]:
    """The shape of a sample site's value."""
    return tuple(site["fn"].shape(site["kwargs"].get("sample_shape", ())))


def base_of(site: Site) -> Any:
    """A sample site's distribution, without the wrappers of plates, masks and `to_event`."""
    return layers_of(site["fn"])[-1]


def is_counted(site: Site) -> Bool[Array, "..."]:
    """For each number of a latent site's value, whether no mask takes its density away."""
    counted = jnp.ones(shape_of(site), bool)
    for layer in layers_of(site["fn"]):
        if isinstance(layer, dist.MaskedDistribution):
            counted &= jnp.expand_dims(layer._mask, tuple(range(-layer.event_dim, 0)))
    return counted


def log_prob(site: Site, logs: Array | None = None) -> Float[Array, "..."]:
    """A site's log density, masked and scaled, before the sum over its batch axes.

    Args:
        site: A sample site with its value.
        logs: For a Dirichlet or a Beta, the logarithms of its shares, which may be too small for
            the value to hold.
    """
    *wrappers, base = layers_of(site["fn"])

    def of_base(value: Any, *_: Any, **__: Any) -> Any:
        if logs is not None:
            return _dirichlet(base, logs)
        if type(base) is dist.CategoricalProbs:
            # A mask has spread a choice over all the tokens, which would only be slower.
            found = _categorical(base.probs, site["value"] if site["is_free"] else value)
        else:
            found = base.log_prob(value)
        if not site["is_observed"] or base.event_shape:
            return found
        # NumPyro tests this only while it validates, but a Uniform's limits may be latent.
        return jnp.where(base.support(value), found, -jnp.inf)

    # NumPyro's own wrappers then mask, expand and sum that.
    whole = copy.copy(base)
    whole.log_prob = of_base
    for wrapper in map(copy.copy, reversed(wrappers)):
        wrapper.base_dist, whole = whole, wrapper
    scale = 1.0 if site["scale"] is None else site["scale"]
    return jnp.asarray(whole.log_prob(site["value"]) * scale, float)


def _dirichlet(base: Any, logs: Float[Array, "*batch shares"]) -> Float[Array, "..."]:
    if isinstance(base, dist.Beta):
        alpha = jnp.stack(jnp.broadcast_arrays(base.concentration1, base.concentration0), -1)
    else:
        alpha = jnp.asarray(base.concentration)
    alpha = alpha.astype(float)
    return ((alpha - 1) * logs).sum(-1) - gammaln(alpha).sum(-1) + gammaln(alpha.sum(-1))


def _categorical(probs: Any, value: Any) -> Float[Array, "..."]:
    """NumPyro's own would copy the whole vocabulary for each token, and has no gradient at 0."""
    rank = max(jnp.ndim(probs), jnp.ndim(value) + 1)
    index = jnp.array(jnp.asarray(value, int)[..., None], ndmin=rank)
    probs = jnp.array(probs, float, ndmin=rank)
    if probs.size > index.size:  # Take whichever logarithms are fewer.
        return _log(jnp.take_along_axis(probs, index, -1))[..., 0]
    return jnp.take_along_axis(_log(probs), index, -1)[..., 0]


def _log(probs: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return jnp.where(probs == 0, -jnp.inf, jnp.log(jnp.where(probs == 0, 1, probs)))
