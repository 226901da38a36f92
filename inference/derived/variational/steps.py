"""The steps of a derived kernel's training, in the terms of the `Kernel` protocol."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mmtopics.inference.derived.families.family import Arrays
from mmtopics.inference.derived.reading.tracing import without_padding
from mmtopics.inference.derived.variational import documents
from mmtopics.inference.derived.variational.derivation import Derivation
from mmtopics.inference.derived.variational.likelihood import Likelihood, Local
from mmtopics.inference.derived.variational.parameters import Global, Stats
from mmtopics.inference.protocol import Info
from mmtopics.models.batch import Batch


def real_rows(batch: Batch) -> Float[Array, " documents"]:
    """1 for each document, and 0 for each row of padding."""
    return jnp.ones(len(batch.labels.weights)) if batch.mask is None else jnp.asarray(batch.mask)


def likelihood_of(
    derivation: Derivation, exact: Arrays, free: Arrays, batch: Batch, **options: Any
) -> Likelihood:
    """A batch's likelihood at the parameters, as a Global holds them. See `Likelihood`."""
    values, batch = derivation.parameters.values(exact, free), without_padding(batch)
    return Likelihood(derivation.on(batch), values, batch, **options)


def _seeds(key: PRNGKeyArray, batch: Batch) -> Int[Array, " documents"]:
    bits = jax.random.bits(key, batch.regions.weights.shape[:1], jnp.uint32)
    return (bits >> 1).astype(jnp.int32)


class Training:
    """The functions of a `Kernel` that read the documents. `help(Kernel)` explains each."""

    def __init__(self, derivation: Derivation) -> None:
        self._derivation = derivation

    def init_local(self, key: PRNGKeyArray, state: Global, batch: Batch) -> Local:
        """One step from the prior."""
        likelihood = likelihood_of(self._derivation, state.exact, state.free, batch)
        return documents.first(likelihood, _seeds(key, batch))

    def settled_local(self, key: PRNGKeyArray, state: Global, batch: Batch) -> Local:
        """A q near its optimum."""
        likelihood = likelihood_of(self._derivation, state.exact, state.free, batch)
        return documents.settled(likelihood, _seeds(key, batch))

    def local_step(
        self, key: PRNGKeyArray, state: Global, local: Local, batch: Batch
    ) -> tuple[Local, Stats, Info]:
        """Improve q. The Stats then follow from the bound's gradient in the parameters."""
        likelihood = likelihood_of(self._derivation, state.exact, state.free, batch)
        noise = documents.noise_of(likelihood, local)
        local, bounds = documents.improved(likelihood, local, noise)
        mask = real_rows(batch)

        def total(exact: Arrays, copies: Arrays) -> Float[Array, ""]:
            moved = likelihood_of(self._derivation, exact, state.free, batch, copies=copies)
            return (mask * moved.bound(local, noise)).sum()

        families = self._derivation.treatments.exact
        copies = {name: state.exact[name] for name in families if families[name].needs_copy}
        gradients = jax.grad(total, (0, 1))(state.exact, copies)
        # A device may be given nothing but padding.
        gradients = jax.tree.map(lambda own: jnp.where(mask.any(), own, 0), gradients)
        stats = self._derivation.parameters.statistics(state, *gradients)
        return local, stats, Info(jnp.where(mask > 0, bounds, 0))
