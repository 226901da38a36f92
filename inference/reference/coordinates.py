"""The unconstrained coordinates in which NUTS and SVI move. Each leaves the posterior as it is."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jaxtyping import Array, Float, PRNGKeyArray
from numpyro import handlers
from numpyro.distributions import biject_to, constraints

from mmtopics.inference.reference.sites import Site, base_of, in_documents, refuse, shape_of

# The sum of a Dirichlet's weights is log-normal. Any density would do, since nothing reads it.
_TOTAL, _SPREAD_OF_LOG_TOTAL = 20.0, 0.35


class Point(NamedTuple):
    """A site's value at some coordinates."""

    value: Float[Array, "..."]
    # What the change of variables adds to the log density, for each draw that the site holds.
    log_jacobian: Float[Array, "..."]
    # For a Dirichlet or a Beta, the logarithms of its shares.
    logs: Float[Array, "..."] | None = None


def start(site: Site, key: PRNGKeyArray, radius: Any) -> Float[Array, "..."]:
    """Random coordinates within `radius` of the centre, or those of a param's initial value."""
    if site["type"] == "param":
        with handlers.seed(rng_seed=key):
            first = site["fn"](*site["args"], **site["kwargs"])
        if not jax.tree_util.all_leaves([first]):
            refuse(site["name"], "is a param that is no array", "declare each array as a param")
        return jnp.asarray(_transform(site).inv(jnp.asarray(first, float)))
    shape, centre = shape_of(site), jnp.zeros(())
    if _has_shares(site):
        shape = (*shape, 2) if isinstance(base_of(site), dist.Beta) else shape
        centre = jnp.log1p(_TOTAL / shape[-1])
    else:
        shape = _transform(site).inverse_shape(shape)
    return centre + jax.random.uniform(key, shape, minval=-radius, maxval=radius)


def point(site: Site, free: Float[Array, "..."], *, little_data: bool = False) -> Point:
    """The value of a continuous latent site or a param. A param has no Jacobian."""
    if site["type"] == "param":
        return Point(jnp.asarray(_transform(site)(free)), jnp.zeros(()))
    if _has_shares(site):
        return _shares(free, is_beta=isinstance(base_of(site), dist.Beta))
    transform = _transform(site, little_data)
    value = transform(free)
    return Point(value, by_draw(site, transform.log_abs_det_jacobian(free, value)))


def by_draw(site: Site, array: Any) -> Array:
    """Sum over the axes that lie within one draw from the site's distribution."""
    n_batch_axes = len(shape_of(site)) - base_of(site).event_dim
    return jnp.sum(array, tuple(range(n_batch_axes, jnp.ndim(array))))


def _has_shares(site: Site) -> bool:
    return type(base_of(site)) in (dist.Dirichlet, dist.Beta)


def _shares(free: Float[Array, "*batch shares"], is_beta: bool) -> Point:
    """Shares as weights over their sum, where log weight = u − exp(−u).

    Under a concentration α, the logarithm of an unused share has a tail of length 1/α, while that
    of a used one is known closely. No step size suits both. In u, that tail has length 1 for any α.
    """
    log_weights = free - jnp.exp(-free)
    log_total = jax.nn.logsumexp(log_weights, -1)
    logs = log_weights - log_total[..., None]
    of_total = dist.Normal(jnp.log(_TOTAL), _SPREAD_OF_LOG_TOTAL).log_prob(log_total)
    log_jacobian = (logs + jax.nn.softplus(-free)).sum(-1) + of_total
    # The model may take the logarithm of a share, of a product of two, or of 1 less a Beta's.
    limits = np.finfo(free.dtype)
    shares = jnp.exp(jnp.maximum(logs, jnp.log(limits.tiny) / 2))
    value = jnp.minimum(shares[..., 0], 1 - limits.eps) if is_beta else shares
    return Point(value, log_jacobian, logs)


def _transform(site: Site, little_data: bool = False) -> Any:
    if site["type"] == "param":
        support = site["kwargs"].get("constraint", constraints.real)
    else:
        support = (base := base_of(site)).support
        # One document says little of its own Normal, so that follows its prior's mean and spread.
        # With little data, so does a shared one.
        follows_prior = little_data or in_documents(site)
        if follows_prior and type(base) is dist.Normal:
            return dist.transforms.AffineTransform(base.loc, base.scale)
        if follows_prior and type(base) is dist.MultivariateNormal:
            return _Correlating(base.loc, base.scale_tril)
    try:
        return biject_to(support)
    except NotImplementedError:
        way_on = "wrap it in handlers.reparam, or draw real numbers and transform them"
        refuse(site["name"], f"has the support {support}, which has no real coordinates", way_on)


class _Correlating:
    """NumPyro's `LowerCholeskyAffine`, for a factor that may differ between documents."""

    def __init__(self, mean: Any, root: Any) -> None:
        self._mean, self._root = mean, root

    def __call__(self, free: Any) -> Any:
        return self._mean + (self._root * free[..., None, :]).sum(-1)

    def inverse_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape

    def log_abs_det_jacobian(self, free: Any, value: Any) -> Any:
        return jnp.broadcast_to(jnp.log(jnp.diagonal(self._root, 0, -2, -1)), value.shape)
