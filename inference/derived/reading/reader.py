"""A NumPyro handler that describes each site of a model, or refuses what cannot be described."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import dropwhile
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from jaxtyping import Array
from numpyro import handlers
from numpyro.distributions import constraints

from mmtopics.inference.derived.reading.sites import (
    OBSERVED,
    UNOBSERVED,
    WRITE_A_KERNEL,
    Argument,
    Parts,
    Role,
    Site,
    refuse,
)
from mmtopics.inference.numerics.distributions import layers_of
from mmtopics.models.batch import Words

_CATEGORICAL = dist.CategoricalProbs, dist.CategoricalLogits
_BERNOULLI = dist.BernoulliProbs, dist.BernoulliLogits
_NOT_NEGATIVE = constraints.positive, constraints.simplex, constraints.unit_interval


class Reader(handlers.Messenger):  # type: ignore[misc]
    """A handler that lists a model's sites. `value_of` gives each latent one its value."""

    def __init__(self, value_of: Callable[[Site], Array]) -> None:
        super().__init__()
        self._value_of = value_of
        self.sites: dict[str, Site] = {}

    def process_message(self, message: dict[str, Any]) -> None:
        """Read one site, after the model's own plates and handlers have acted on it."""
        kind, name = message["type"], message.get("name", "")
        _require_plain(message)
        if kind not in ("sample", "param", "deterministic"):
            return
        if kind == "param" and name in self.sites:  # NumPyro lets a model ask for one twice.
            if message["value"] is None:
                message["value"] = self._value_of(self.sites[name])
            return
        if name in self.sites:
            refuse(name, "occurs twice", "give each site a name of its own")
        site, value = _located(message), message["value"]
        if kind == "deterministic" and self._has_obs_mask(name):
            found = [self.sites.pop(name + OBSERVED)._replace(name=name)]
        elif kind == "sample" and value is not None:
            found = list(_observed(site, message))
        elif value is not None:  # A param that a handler has set is as good as deterministic.
            found = [site._replace(shape=jnp.shape(value), parts={"value": value})]
        else:
            if kind == "param":
                site = _param(site, message)
            elif (
                name.endswith(UNOBSERVED) and name.removesuffix(UNOBSERVED) + OBSERVED in self.sites
            ):
                site = _missing(site, message)
            else:
                site = _latent(site, message)
            message["value"] = value = self._value_of(site)
            if kind == "sample" and site.role in ("parameter", "local"):
                site.parts["log_prob"] = _unmasked_log_prob(message["fn"], value)
            found = [site]
        self.sites |= {site.name: site for site in found}

    def _has_obs_mask(self, name: str) -> bool:
        other = self.sites.get(name + UNOBSERVED)
        return other is not None and other.role == "missing"


def _require_plain(message: Mapping[str, Any]) -> None:
    """Refuse the primitives that change from call to call, or hide their sites."""
    kind, name = message["type"], message.get("name", "")
    if kind == "mutable":
        refuse(name, "is numpyro.mutable state", "use numpyro.param, or a constant")
    if kind == "control_flow":
        way_on = (
            "draw its steps as one array, and use jnp.cumsum, jnp.where or jax.lax.scan on that"
        )
        refuse("scan", "is in NumPyro's control flow, scan or cond", way_on)
    if kind == "plate" and message["args"][1] not in (None, message["args"][0]):
        way_on = 'leave that out, and use method="svi" for minibatches'
        refuse(name, "is a plate with a subsample_size", way_on)
    if kind == "sample" and message["infer"].get("was_observed"):
        way_on = "take that off, and use mmtopics.models.simulate to draw documents"
        refuse(name, "is under handlers.uncondition, so its data would be ignored", way_on)


def _located(message: Mapping[str, Any]) -> Site:
    name, plates = message["name"], {one.dim: one.name for one in message["cond_indep_stack"]}
    in_documents = plates.get(-2) == "documents"
    if not in_documents and plates.get(-2, "").endswith("documents"):
        way_on = "put handlers.scope inside parts.documents, and leave the emissions out of it"
        refuse(name, f"is in the plate {plates[-2]!r}, which should be 'documents'", way_on)
    if in_documents and min(plates) < -2:
        refuse(name, "is in a plate outside that of the documents", "make that an event axis")
    plate = plates.get(-1) if in_documents else None
    return Site(name, "deterministic", (), in_documents, plate, {})


def _unmasked_log_prob(distribution: Any, value: Any) -> Array:
    """Masks on whole events are left out, to be applied by whoever adds the sites up."""
    layers = layers_of(distribution)
    core = next(one for one in layers if isinstance(one, dist.Independent) or one is layers[-1])
    return jnp.broadcast_to(core.log_prob(value), _batch_shape(distribution, value))


def _batch_shape(distribution: Any, value: Any) -> tuple[int, ...]:
    own = jnp.shape(value)[: max(jnp.ndim(value) - distribution.event_dim, 0)]
    return tuple(jnp.broadcast_shapes(own, distribution.batch_shape))


def _handled(message: Mapping[str, Any]) -> Parts:
    """The mask and the scale that the user gave a site, apart from the masks of padding."""
    parts: Parts = {} if message["scale"] is None else {"scale": _padded(message["scale"], 2)}
    for layer in layers_of(message["fn"]):
        if isinstance(layer, dist.Independent):
            break
        is_padding = any(layer is own for own in message.get("padding", ()))
        if isinstance(layer, dist.MaskedDistribution) and not is_padding:
            parts["mask"] = parts.get("mask", True) & _padded(layer._mask, 2)
    return parts


def _positions(message: Mapping[str, Any]) -> Parts:
    return {"positions": jnp.asarray(message["weights"], float)} if "weights" in message else {}


def _padded(array: Any, rank: int) -> Array:
    """Add leading axes, so that the array has that of the documents first."""
    return jnp.reshape(jnp.asarray(array), (1,) * (rank - jnp.ndim(array)) + jnp.shape(array))


def _param(site: Site, message: Mapping[str, Any]) -> Site:
    given = message["fn"](*message["args"])
    try:
        start = jnp.asarray(given, float) if given is not None else None
    except (TypeError, ValueError):
        start = None
    if start is None:
        fault = "is a param whose first value is not one array, as those of a module are not"
        refuse(site.name, fault, "give each array a numpyro.param of its own, with a first value")
    n_event_axes = message["kwargs"].get("event_dim")
    if site.in_documents and n_event_axes is not None and start.ndim >= n_event_axes + 2:
        refuse(site.name, "is a param for each document", "draw it with numpyro.sample")
    support = message["kwargs"].get("constraint", constraints.real)
    parts: Parts = {"mean": start, "support": support}
    # No plate copies a param, so all documents share one wherever it stands.
    return Site(site.name, "parameter", start.shape, False, None, parts, "param")


def _missing(site: Site, message: Mapping[str, Any]) -> Site:
    whole = message["fn"]
    return site._replace(role="missing", shape=whole.shape(), n_choices=whole.support.is_discrete)


def _latent(site: Site, message: Mapping[str, Any]) -> Site:
    """Describe a site that is not observed, or refuse one that cannot be fitted."""
    whole, base = message["fn"], layers_of(message["fn"])[-1]
    shape = tuple(message["kwargs"].get("sample_shape", ()) + whole.shape())
    site = site._replace(distribution=type(base), shape=shape)
    if whole.support.is_discrete:
        return _choice(site, message)
    if "weights" in message:
        way_on = f"draw it once for each document, {WRITE_A_KERNEL}"
        refuse(site.name, "is continuous and drawn for each token", way_on)
    inner_masks = (one for one in layers_of(whole) if isinstance(one, dist.MaskedDistribution))
    if _handled(message) or len(list(inner_masks)) > len(message.get("padding", ())):
        refuse(
            site.name,
            "is a continuous latent variable under handlers.mask, .mask or handlers.scale",
            "put those around observed sites only, and for a flat prior use numpyro.param",
        )
    parts: Parts = {"support": whole.support, "spread": _spread(base)}
    parts |= _mean(base, shape) | _width(base, shape)
    for name in base.arg_constraints:
        if (own := vars(base).get(name)) is not None:
            parts[Argument(name)] = _padded(own, len(shape)).astype(float)
    signed = not any(base.support is own for own in _NOT_NEGATIVE)
    role: Role = "local" if site.in_documents else "parameter"
    return site._replace(role=role, parts=parts, signed=signed)


def _spread(base: Any) -> list[Any]:
    names = [name for name in base.arg_constraints if name not in ("loc", "rate")]
    return [vars(base)[name] for name in names or ["base_dist"] if name in vars(base)]


def _width(base: Any, shape: tuple[int, ...]) -> Parts:
    if base.support is constraints.real and hasattr(base, "scale"):
        return {"width": jnp.broadcast_to(base.scale, shape)}
    if base.support is constraints.real_vector and hasattr(base, "scale_tril"):
        return {"width": jnp.broadcast_to(jnp.linalg.norm(base.scale_tril, axis=-1), shape)}
    return {}


def _mean(base: Any, shape: tuple[int, ...]) -> Parts:
    with suppress(NotImplementedError):
        return {"mean": jnp.broadcast_to(jnp.asarray(base.mean, float), shape)}
    return {}


def _chances(base: Any) -> Array:
    probabilities = jnp.asarray(base.probs, float)
    if isinstance(base, _BERNOULLI):
        probabilities = jnp.stack([1 - probabilities, probabilities], -1)
    return _padded(probabilities, 3)


def _choice(site: Site, message: Mapping[str, Any]) -> Site:
    whole, base = message["fn"], layers_of(message["fn"])[-1]
    if not site.in_documents:
        way_on = f"move it into parts.documents or make it continuous, {WRITE_A_KERNEL}"
        refuse(site.name, "is a discrete variable that all documents share", way_on)
    for_each_position = len(site.shape) == 2 and (site.plate or site.shape[1] == 1)
    if not isinstance(base, _CATEGORICAL + _BERNOULLI) or whole.event_dim or not for_each_position:
        way_on = f"draw it with parts.assign, in parts.each if it is a token's, {WRITE_A_KERNEL}"
        refuse(site.name, "is discrete, but not one choice for a document or a token", way_on)
    parts: Parts = {"chances": _chances(base), **_handled(message), **_positions(message)}
    return site._replace(role="choice", parts=parts, n_choices=parts["chances"].shape[-1])


def _feasible_unless(distribution: Any, is_kept: Any, value: Any) -> Any:
    """Put a value of the distribution's support in each other place, lest it spoil the gradient."""
    with suppress(NotImplementedError):
        by_entry = jnp.reshape(is_kept, jnp.shape(is_kept) + (1,) * distribution.event_dim)
        return jnp.where(by_entry, value, distribution.support.feasible_like(jnp.asarray(value)))
    return value


def _without_masked(message: Mapping[str, Any], value: Any) -> Any:
    """The value, without the placeholders that lie under the user's masks."""
    for layer in layers_of(message["fn"]):
        is_padding = any(layer is own for own in message.get("padding", ()))
        if isinstance(layer, dist.MaskedDistribution) and not is_padding:
            value = _feasible_unless(layer, layer._mask, value)
    return value


def _observed(site: Site, message: Mapping[str, Any]) -> Iterator[Site]:
    """Describe an observed site, with the arrays that its density needs."""
    whole, base, value = message["fn"], layers_of(message["fn"])[-1], message["value"]
    shape, parts = _batch_shape(whole, value), _handled(message) | _positions(message)
    site = site._replace(role="observed", shape=shape, parts=parts)
    if site.in_documents and len(shape) != 2:
        way_on = "use parts.emit for bags of words, and .to_event for other axes"
        refuse(site.name, f"has the shape {shape}, and not documents × positions", way_on)
    if "positions" in parts:
        parts["weights"] = parts["positions"]
    if emission := message["infer"].get("emission"):
        if value is not emission.items[0] and emission.proportions is None:
            way_on = "give parts.emit the items that it should observe"
            refuse(site.name, "has other values than its items, from a handler", way_on)
        yield from _emitted(site._replace(kind="emission"), emission)
        return
    if isinstance(base, dist.Unit):
        parts["log_prob"] = _unmasked_log_prob(whole, value)
        yield site._replace(kind="factor")
        return
    if tokens := message["infer"].get("tokens"):
        parts["tokens"] = tokens
    # NumPyro checks no value inside a compiled program, and would read class −1 as the last.
    parts["value"], value = value, _without_masked(message, value)
    parts["possible"] = possible = jnp.broadcast_to(whole.support(value), shape)
    value = _feasible_unless(whole, possible, value)
    parts["log_prob"] = _unmasked_log_prob(whole, value)
    if isinstance(base, _CATEGORICAL):
        parts["mean"] = _padded(base.probs, 3 + whole.event_dim)
    else:
        parts |= _mean(base, shape + whole.event_shape)
    # A Dirichlet site may be conjugate to a category's probability, but not to its logarithm.
    is_category = isinstance(base, dist.CategoricalProbs | dist.BernoulliProbs)
    if is_category and site.in_documents and not whole.event_dim:
        ids, chances = jnp.broadcast_to(value, shape).astype(int), _chances(base)
        parts["chance"] = jnp.take_along_axis(chances, ids[..., None], -1)[..., 0]
        if "weights" in parts:
            parts |= {"chances": chances, "items": Words(ids, parts["weights"])}
    is_count = whole.support.is_discrete and not isinstance(base, _CATEGORICAL + _BERNOULLI)
    event = dropwhile(lambda layer: not isinstance(layer, dist.Independent), layers_of(whole))
    is_masked = any(isinstance(layer, dist.MaskedDistribution) for layer in event)
    yield site if is_masked else site._replace(distribution=type(base), is_count=is_count)


def _emitted(site: Site, emission: Any) -> Iterator[Site]:
    """The site of `emit`. For `emit_from_mixture`, first the choice that it sums out."""
    topics, parts = jnp.asarray(emission.topics, float), site.parts
    parts |= {"topics": topics, "items": emission.items}
    if emission.proportions is None:
        if "weights" not in parts or not site.in_documents:
            refuse(site.name, "is outside parts.each", "call parts.emit in documents and each")
        parts["index"] = _padded(emission.topic, 2)
        yield site
        return
    chances, n_topics = _padded(emission.proportions, 3), topics.shape[-2]
    if site.plate or not site.in_documents or chances.shape[-1] != n_topics:
        way_on = (
            "call it in parts.documents but not in parts.each, with a proportion for each topic"
        )
        refuse(site.name, "is a misplaced emit_from_mixture", way_on)
    parts["weights"] = jnp.asarray(emission.items.weights, float) * parts.pop("scale", 1)
    site = site._replace(plate=f"tokens of {site.name}", shape=parts["weights"].shape)
    choice = Site(f"topic of {site.name}", "choice", site.shape, True, site.plate, {}, "implied")
    yield choice._replace(parts={"chances": chances}, n_choices=n_topics)
    yield site
