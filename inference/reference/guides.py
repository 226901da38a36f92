"""Each variational kernel's q as a NumPyro guide. Only the checks run these."""

from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float

from mmtopics.models import parts
from mmtopics.models.batch import Batch, Data
from mmtopics.models.m3lda import draw_label_mix


def _theta(gamma: Float[Array, "documents topics"]) -> None:
    numpyro.sample("theta", dist.Dirichlet(gamma[:, None]))


def _tokens(
    site: str, q: Float[Array, "documents width choices"], weights: Float[Data, "documents width"]
) -> None:
    # Padding has no mass, and the logarithm of 0 has no gradient.
    q += 1e-280 if q.dtype == "float64" else 1e-30
    with parts.each(f"each_{site}", weights):
        numpyro.sample(site, dist.Categorical(q / q.sum(-1, keepdims=True)))


def mmlda(local: Any, batch: Batch) -> None:
    """q(θ) q(z) q(s), from a `mmlda_cavi.Plain`."""
    with parts.documents(batch):
        _theta(local.gamma)
        _tokens("z", local.phi, batch.regions.weights)
        _tokens("s", local.label_phi, batch.labels.weights)


def clda(local: Any, batch: Batch) -> None:
    """q(θ) q(z) q(y), from a `clda_cavi.Local`."""
    with parts.documents(batch):
        _theta(local.gamma)
        _tokens("z", local.phi, batch.regions.weights)
        _tokens("y", local.picks, batch.labels.weights * parts.has_any(batch.regions.weights))


def trmmlda(local: Any, batch: Batch) -> None:
    """q(θ) q(z) q(x) q(s), from a `trmmlda_cavi.Local`."""
    caption = batch.labels.weights * parts.has_any(batch.regions.weights)
    mean = jnp.where(parts.has_any(caption), local.x_mean, 0)
    scale = jnp.where(parts.has_any(caption), jnp.sqrt(local.x_variance), 1)
    with parts.documents(batch):
        _theta(local.gamma)
        _tokens("z", local.phi, batch.regions.weights)
        numpyro.sample("x", dist.Normal(mean[:, None], scale[:, None]).to_event(1))
        _tokens("s", local.eta, caption)


def m3lda(local: Any, batch: Batch) -> None:
    """q(θ) q(z) q(θ′) q(v) q(g), from a `m3lda_cavi.Local`."""
    with parts.documents(batch):
        _theta(local.gamma)
        _tokens("z", local.phi, batch.labels.weights)
        draw_label_mix(local.mix)
        sites = "v", *(f"g_{index}" for index in range(len(batch.tags)))
        for site, q, items in zip(sites, local.slots, (batch.regions, *batch.tags), strict=True):
            _tokens(site, q, items.weights * parts.has_any(batch.labels.weights))
