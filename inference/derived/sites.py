"""Reading a NumPyro model's sites: where each stands, and the arrays that define its density."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple, NoReturn

import jax.numpy as jnp
import numpyro.distributions as dist
from jaxtyping import Array
from numpyro import handlers
from numpyro.distributions import constraints

from mmtopics.errors import InputError
from mmtopics.inference.numerics.distributions import layers_of
from mmtopics.models.batch import Words

# A parameter is shared by all documents, and a local belongs to one. Both are continuous. A choice
# is a discrete latent variable, such as a token's topic.
Role = Literal["parameter", "local", "choice", "observed", "deterministic"]
Parts = dict[str, Any]

WRITE_A_KERNEL = "or give TopicModel a kernel= of your own"
_CATEGORICAL = dist.CategoricalProbs, dist.CategoricalLogits
_BERNOULLI = dist.BernoulliProbs, dist.BernoulliLogits
_NOT_NEGATIVE = constraints.positive, constraints.simplex, constraints.unit_interval


class Site(NamedTuple):
    """One site of a model.

    Its `parts` are arrays, or once it is traced their places in a program. A site has those that
    apply to it:

        log_prob        its log density
        mask, scale     what handlers of the user's own did to that density
        weights         how often each position of its plate counts
        value, mean     its value, and the mean of its distribution
        possible        whether the observed value lies in the distribution's support
        support         the constraint on a continuous latent variable
        concentration   of a Dirichlet, or of a Beta as a Dirichlet of two
        loc, sd         of a Normal
        width           about how far a real variable may lie from its mean, in its own units
        spread          the parameters of its prior, other than a location or a rate
        chances         the probability of each value of a choice, or of an observed category
        chance          the probability of the category that was observed
        topics, index, items   of an emission: the table, the row of it, and what is emitted
    """

    name: str
    role: Role
    # Its distribution's class, "param", "emission" or "factor".
    family: str
    shape: tuple[int, ...]
    in_documents: bool
    # The plate of positions that it stands in, inside that of the documents.
    plate: str | None
    parts: Parts
    n_choices: int = 0
    signed: bool = True
    # True for the choice that `emit_from_mixture` sums out, which the model does not name.
    is_implied: bool = False

    @property
    def is_dirichlet(self) -> bool:
        """Whether its prior is a Dirichlet, or a Beta."""
        return "concentration" in self.parts


def refuse(site: str, fault: str, way_on: str) -> NoReturn:
    """Refuse to derive a kernel, naming the site and what the user can do."""
    raise InputError(f"no kernel can be derived: the site {site!r} {fault}; {way_on}")


class Reader(handlers.Messenger):  # type: ignore[misc]
    """A handler that lists a model's sites. `value_of` gives each latent one its value."""

    def __init__(self, value_of: Callable[[Site], Array]) -> None:
        super().__init__()
        self._value_of = value_of
        self.sites: dict[str, Site] = {}

    def process_message(self, message: dict[str, Any]) -> None:
        """Read one site, after the model's own plates and handlers have acted on it."""
        kind, name = message["type"], message.get("name", "")
        if kind in ("mutable", "control_flow") or (kind == "plate" and message["value"] is None):
            refuse(
                name or "scan",
                "uses subsampling, mutable state or NumPyro's control flow",
                'write it with plain arrays, and use method="svi" for minibatches',
            )
        if kind not in ("sample", "param", "deterministic"):
            return
        if kind == "param" and name in self.sites:  # NumPyro lets a model ask for one twice.
            message["value"] = self._value_of(self.sites[name])
            return
        if name in self.sites:
            refuse(name, "occurs twice", "give each site a name of its own")
        site = _located(message)
        if kind == "deterministic":
            value = message["value"]
            found = [site._replace(shape=jnp.shape(value), parts={"value": value})]
        elif kind == "sample" and message["value"] is not None:
            found = list(_observed(site, message))
        else:
            site = _param(site, message) if kind == "param" else _latent(site, message)
            message["value"] = value = self._value_of(site)
            if kind == "sample" and site.role != "choice":
                site.parts["log_prob"] = _unmasked_log_prob(message["fn"], value)
            found = [site]
        self.sites |= {site.name: site for site in found}


def _located(message: Mapping[str, Any]) -> Site:
    name, plates = message["name"], {one.dim: one.name for one in message["cond_indep_stack"]}
    in_documents = plates.get(-2) == "documents"
    if in_documents and min(plates) < -2:
        refuse(name, "is in a plate outside that of the documents", "make that an event axis")
    plate = plates.get(-1) if in_documents else None
    return Site(name, "deterministic", "", (), in_documents, plate, {})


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


def _padded(array: Any, rank: int) -> Array:
    """Add leading axes, so that the array has that of the documents first."""
    return jnp.reshape(jnp.asarray(array), (1,) * (rank - jnp.ndim(array)) + jnp.shape(array))


def _param(site: Site, message: Mapping[str, Any]) -> Site:
    if site.in_documents:
        refuse(site.name, "is a param in the plate of documents", "draw it with numpyro.sample")
    start = jnp.asarray(message["fn"](*message["args"]), float)
    parts = {"mean": start, "support": message["kwargs"].get("constraint", constraints.real)}
    return site._replace(role="parameter", family="param", shape=start.shape, parts=parts)


def _latent(site: Site, message: Mapping[str, Any]) -> Site:
    """Describe a site that is not observed, or refuse one that cannot be fitted."""
    whole, base = message["fn"], layers_of(message["fn"])[-1]
    shape = tuple(message["kwargs"].get("sample_shape", ()) + whole.shape())
    site = site._replace(family=type(base).__name__, shape=shape)
    if whole.support.is_discrete:
        return _choice(site, message)
    if "weights" in message:
        way_on = f"draw it once for each document, {WRITE_A_KERNEL}"
        refuse(site.name, "is continuous and drawn for each token", way_on)
    inner_masks = (one for one in layers_of(whole) if isinstance(one, dist.MaskedDistribution))
    if _handled(message) or len(list(inner_masks)) > len(message.get("padding", ())):
        refuse(site.name, "is a latent variable with a mask or a scale", "take that off it")
    parts = {"support": whole.support, "spread": _spread(base)} | _mean(base, shape)
    parts |= _width(base, shape)
    if type(base) is dist.Dirichlet:
        parts["concentration"] = _padded(base.concentration, len(shape))
    elif type(base) is dist.Beta:
        pair = jnp.stack(jnp.broadcast_arrays(base.concentration1, base.concentration0), -1)
        parts["concentration"] = _padded(pair, len(shape) + 1)
    elif type(base) is dist.Normal:
        parts |= {"loc": _padded(base.loc, len(shape)), "sd": _padded(base.scale, len(shape))}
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
    parts = {"chances": _chances(base)} | _handled(message)
    return site._replace(role="choice", parts=parts, n_choices=parts["chances"].shape[-1])


def _observed(site: Site, message: Mapping[str, Any]) -> Iterator[Site]:
    """Describe an observed site, with the arrays that its density needs."""
    whole, base, value = message["fn"], layers_of(message["fn"])[-1], message["value"]
    shape, parts = _batch_shape(whole, value), _handled(message)
    site = site._replace(role="observed", family=type(base).__name__, shape=shape, parts=parts)
    if site.in_documents and len(shape) != 2:
        way_on = "use parts.emit for bags of words, and .to_event for other axes"
        refuse(site.name, f"has the shape {shape}, and not documents × positions", way_on)
    if "weights" in message:
        parts["weights"] = jnp.asarray(message["weights"], float)
    if emission := message["infer"].get("emission"):
        yield from _emitted(site._replace(family="emission"), emission)
        return
    if isinstance(base, dist.Unit):
        parts["log_prob"] = _unmasked_log_prob(whole, value)
        yield site._replace(family="factor")
        return
    # NumPyro checks no value inside a compiled program, and would read class −1 as the last.
    possible = jnp.broadcast_to(whole.support(value), shape)
    parts |= {"value": value, "possible": possible}
    with suppress(NotImplementedError):  # A masked value must not spoil the gradient.
        by_entry = jnp.reshape(possible, shape + (1,) * whole.event_dim)
        value = jnp.where(by_entry, value, whole.support.feasible_like(jnp.asarray(value)))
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
    yield site


def _emitted(site: Site, emission: Any) -> Iterator[Site]:
    """The site of `emit`. For `emit_from_mixture`, first the choice that it sums out."""
    topics, parts = jnp.asarray(emission.topics, float), site.parts
    if topics.ndim != 2:
        way_on = "give one table of topics × words, and choose its row with the index"
        refuse(site.name, f"is emitted from topics of shape {topics.shape}", way_on)
    parts |= {"topics": topics, "items": emission.items}
    if emission.proportions is None:
        if "weights" not in parts or not site.in_documents:
            refuse(site.name, "is outside parts.each", "call parts.emit in documents and each")
        parts["index"] = _padded(emission.topic, 2)
        yield site
        return
    chances = _padded(emission.proportions, 3)
    if site.plate or not site.in_documents or chances.shape[-1] != len(topics):
        way_on = (
            "call it in parts.documents but not in parts.each, with a proportion for each topic"
        )
        refuse(site.name, "is a misplaced emit_from_mixture", way_on)
    parts["weights"] = jnp.asarray(emission.items.weights, float) * parts.pop("scale", 1)
    site = site._replace(plate=f"tokens of {site.name}", shape=parts["weights"].shape)
    name, own = f"topic of {site.name}", {"chances": chances}
    yield Site(name, "choice", "", site.shape, True, site.plate, own, len(topics), is_implied=True)
    yield site
