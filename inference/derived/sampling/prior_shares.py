"""The share of each topic that a model expects of a document, before it sees any word."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jaxtyping import Array, Float, PRNGKeyArray

from mmtopics.errors import InputError
from mmtopics.inference.derived.reading.tracing import without_padding
from mmtopics.inference.derived.sampling import next_token
from mmtopics.inference.derived.sampling.density import At
from mmtopics.inference.derived.sampling.forward import completed
from mmtopics.inference.derived.sampling.sampler import ModelSampler, promoting
from mmtopics.inference.numerics.arrays import dot
from mmtopics.models.batch import Batch

_REGIONS = "regions"


class PriorShares:
    """The expected shares of the regions, as a function of the shared sites and the covariates.

    Attributes:
        reads: Every site and input that they depend on.
        is_exact: Whether they have a closed form. If not, the documents' own sites are drawn.
    """

    def __init__(self, sampler: ModelSampler, n_topics: int) -> None:
        self._sampler, self._n_topics, plan = sampler, n_topics, sampler.plan
        if (site := plan.sites.get(_REGIONS)) is None or site.kind != "emission":
            raise InputError("topics have shares only if the model emits its regions from a table")
        choices = next_token.choices_beside(plan.traced, _REGIONS)
        read = {*choices, *plan.traced.form(site, "index").reads}
        if has_rates := f"total of {_REGIONS}" in plan.sites:  # Then the topics' sums matter.
            read |= plan.traced.form(site, "topics").reads
        self.reads = plan.ancestors(read)
        own = {s.name for s in plan.traced.latent(self.reads) if s.in_documents} - {*choices}

        def enters_linearly(name: str) -> bool:
            entries = {r: e for r, e in plan.entries.get(name, {}).items() if r in self.reads}
            is_shares = plan.sites[name].distribution in (dist.Dirichlet, dist.Beta)
            is_read_once = len(entries) == 1 and entries.keys() <= {*choices}
            return is_shares and is_read_once and all(entries.values()) and not has_rates

        self._means = list(filter(enters_linearly, own))
        self.is_exact = own == {*self._means}
        self.summed = jax.jit(self._summed, static_argnums=4)

    @promoting
    def _summed(
        self, key: PRNGKeyArray, draws: Any, batch: Batch, weights: Array, n_repeats: int
    ) -> Float[Array, "draws topics"]:
        """For each draw of the shared sites, the documents' weighted sum of shares.

        `draws` are the sites that stay fixed, and then those that have a value for each draw.
        """
        sampler = self._sampler
        batch = without_padding(sampler.model.with_extras(batch, self.reads))
        fixed, varying = draws

        def of_draw(given: Any) -> Array:
            key, values = given
            shared = sampler.first_shared(fixed | values).places
            outside = At.of(sampler.model.on(batch), shared, batch)

            def once(key: PRNGKeyArray) -> Array:
                at = completed(sampler, key, outside, batch, means=self._means)[0]
                return next_token.shares(at, _REGIONS, self._n_topics)

            return dot(weights, jax.vmap(once)(jax.random.split(key, n_repeats)).mean(0))

        keys = jax.random.split(key, len(jax.tree.leaves(varying)[0]))
        return jnp.asarray(jax.lax.map(of_draw, (keys, varying)))
