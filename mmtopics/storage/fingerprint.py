"""Telling one user's model from another, although a saved file holds none of their code."""

import hashlib
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Array
from numpyro import handlers
from numpyro.distributions import biject_to, constraints

from mmtopics.encoding.encoding import Encoding
from mmtopics.inference.drivers import prediction
from mmtopics.inference.reference.target import precisely, widened
from mmtopics.models import Batch, pad
from mmtopics.models.probing import any_value, call
from mmtopics.models.simulation import as_sites
from mmtopics.specs.derived import DerivedSpec
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.kernel_spec import KernelSpec

# Far above float32's rounding on any backend, and far below a change to the mathematics.
_TOLERANCE = 2e-3


def behaviour(spec: KernelSpec, fitted: Fitted) -> dict[str, np.ndarray]:
    """Record what a user's fitted model computes for a few made-up documents.

    The record has each site's log density, and the kernel's predictions. Renaming or tidying the
    code leaves it the same, but changing those results does not.
    """
    example, params = fitted.encoding.example(), fitted.params
    arguments = spec.sizes(example), spec.priors(example)

    def densities(params: Any, batch: Any) -> dict[str, Any]:
        fixed = handlers.substitute(spec.model, as_sites(params))
        filled = handlers.substitute(handlers.seed(fixed, 0), substitute_fn=any_value)
        return {
            f"the site {name!r}": site["fn"].log_prob(site["value"]).sum()
            / (np.size(site["value"]) or 1)
            for name, site in handlers.trace(filled).get_trace(batch, *arguments).items()
            if site["type"] == "sample"
        }

    with jax.numpy_rank_promotion("allow"), numpyro.validation_enabled(False):
        found = jax.device_get(jax.jit(densities)(params, pad(example)))
    if isinstance(spec, DerivedSpec):  # Its kernel follows from those densities.
        return dict(found)
    kernel = spec.kernel(example)
    found["the kind of kernel"] = np.array([kernel.samples, kernel.samples_to_predict], np.float32)
    if not kernel.samples_to_predict:  # Random numbers may change with the version of JAX.
        found["the kernel's predictions"] = prediction.predict(kernel, params, example)
    return dict(found)


def differences(saved: Mapping[str, np.ndarray], found: Mapping[str, np.ndarray]) -> list[str]:
    """The parts in which two results of `behaviour` disagree."""
    return [
        name
        for name in sorted({*saved, *found}, reverse=True)
        if name not in saved
        or name not in found
        or not np.allclose(saved[name], found[name], _TOLERANCE, _TOLERANCE, equal_nan=True)
    ]


def code_digest(spec: KernelSpec, encoding: Encoding) -> str:
    """Hash a user's code, priors included, to identify a checkpoint."""
    if isinstance(spec, DerivedSpec):
        # A model may not run in float64, or have a site with no real coordinates.
        with suppress(TypeError, NotImplementedError):
            return _density_digest(spec, encoding)
    return _program_digest(spec, encoding)


def _density_digest(spec: DerivedSpec, encoding: Encoding) -> str:
    """Hash each site's log density at made-up values. No release or device should change those."""
    example = encoding.example()
    sizes, priors = spec.sizes(example), spec.priors(example)

    def densities(batch: Batch) -> dict[str, Array]:
        filled = handlers.substitute(handlers.seed(spec.model, 0), substitute_fn=_uneven_value)
        sites = call(handlers.trace(filled).get_trace, widened(batch), sizes, widened(priors))
        kinds = "sample", "deterministic"
        return {name: _total(site) for name, site in sites.items() if site["type"] in kinds}

    batch = pad(example)
    with precisely():
        found = jax.device_get(jax.jit(densities)(batch))
    text = " ".join(f"{name}={found[name] + 0:.8e}" for name in sorted(found))
    return hashlib.sha256(text.encode()).hexdigest()


def _total(site: Any) -> Array:
    """The sum of a site's log densities, or of a deterministic site's values."""
    terms = site["fn"].log_prob(site["value"]) if site["type"] == "sample" else site["value"]
    scale = 1.0 if site.get("scale") is None else site["scale"]
    # One impossible value must not hide the rest.
    return jnp.nan_to_num(jnp.asarray(terms) * scale, neginf=1, posinf=2).sum()


def _uneven_value(site: Any) -> Any:
    """Like `any_value`, and for a param too. Zeros or equal shares would hide many a change."""
    if site["type"] == "param":
        first, support = site["args"][0], site["kwargs"].get("constraint", constraints.real)
        if not isinstance(first, Array | np.ndarray | float):
            return None
    elif (first := any_value(site)) is None:
        return None
    else:
        support = site["fn"].support
    if support.is_discrete:
        chosen = jnp.arange(np.size(first)).reshape(np.shape(first)) % 5
        return first if support.event_dim else jnp.where(support(chosen), chosen, first)
    shape = (transform := biject_to(support)).inverse_shape(np.shape(first))
    return transform(jnp.cos(jnp.arange(math.prod(shape))).reshape(shape))


def _program_digest(spec: KernelSpec, encoding: Encoding) -> str:
    """Hash the computation of one training pass, since a user's kernel may do anything."""
    example, key = encoding.example(), jax.random.key(0)
    kernel, sizes = spec.kernel(example), spec.sizes(example)

    def one_pass(batch: Any) -> Any:
        state = kernel.init_global(key, sizes)
        _, stats, info = kernel.local_step(key, state, kernel.init_local(key, state, batch), batch)
        return kernel.global_step(key, state, stats), info

    program = jax.make_jaxpr(one_pass)(pad(example))
    # A function's address differs from run to run.
    digest = hashlib.sha256(re.sub(r"0x[0-9a-f]+", "", str(program)).encode())
    for constant in program.consts:
        is_key = jnp.issubdtype(constant.dtype, jax.dtypes.prng_key)
        digest.update(np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes())
    return digest.hexdigest()
