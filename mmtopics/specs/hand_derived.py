"""A user's model with a kernel that they derived by hand."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from numpyro import handlers
from numpyro.distributions import constraints

from mmtopics._utils.made_once import made_once
from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents
from mmtopics.errors import InputError, listing
from mmtopics.inference.derived.kernel import Derived
from mmtopics.inference.drivers.chunk_store import init_global
from mmtopics.inference.numerics.distributions import core_of
from mmtopics.inference.predictors.proportions import by_local_steps
from mmtopics.inference.protocol import Kernel, traced
from mmtopics.models import pad, probing
from mmtopics.models.simulation import as_sites
from mmtopics.settings.general import OwnSettings
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.own import OwnSpec, name_of, require_suited_regions
from mmtopics.specs.spec import Proportions


class _Site(NamedTuple):
    shape: tuple[int, ...]
    on_simplex: bool


@dataclass(frozen=True)
class HandDerivedSpec(OwnSpec):
    """A `TopicModel` that was given a kernel."""

    def made_kernel(self) -> Kernel:
        """The user's kernel, which needs no documents."""
        make, priors, method = self.settings.kernel, self.settings.priors, self.settings.method
        assert make is not None
        kernel = made_once(make, priors, self.occasion, partial(make, priors))
        if not isinstance(kernel, Kernel):
            raise InputError(f"{name_of(make)}(priors) must return a Kernel")
        if method == "cvb0":
            raise InputError('method="cvb0" would not run your kernel; leave out one of the two')
        if method and kernel.samples != (method == "gibbs"):
            asker = "partial_fit, or " * (method == "svi") + f"method={method!r}"
            kind = "a sampler" if kernel.samples else "a variational kernel"
            raise InputError(f"{name_of(make)} makes {kind}, which does not suit {asker}")
        return kernel

    def kernel(self, encoded: Corpus) -> Kernel:
        return self.made_kernel()

    def prepare(self, encoded: Documents, fitted: Fitted) -> tuple[Documents, Fitted]:
        """Refuse a model that does not suit the corpus, and leave out tags that it ignores."""
        if self.settings.n_chains != OwnSettings.n_chains:
            raise InputError("n_chains is for a derived sampler; for your own, use fit_gibbs")
        example = fitted.encoding.example()
        sites = self._sites(example)
        if "visual_topics" in sites:
            has_words = isinstance(example.regions, Counts)
            require_suited_regions(not sites["visual_topics"].on_simplex, has_words)
        params = self.params_like(example)
        fields = as_sites(params).values() if hasattr(params, "_asdict") else [None]
        if not all(isinstance(field, jax.ShapeDtypeStruct) for field in fields):
            raise InputError("the kernel's `params` must return a named tuple of arrays")
        if example.tags and self._runs_alike_without_tags(example, sites):
            return self.without_tags(encoded, fitted)
        return encoded, fitted

    def _sites(self, example: Corpus) -> dict[str, _Site]:
        """Trace the model without computing any values, to find each site's shape and support."""
        found, given = {}, (self.sizes(example), self.settings.priors)

        def run(batch: Any) -> None:
            trace = handlers.trace(handlers.seed(self.model, 0)).get_trace(batch, *given)
            for name, site in trace.items():
                support = core_of(site["fn"].support) if site["type"] == "sample" else None
                found[name] = _Site(np.shape(site["value"]), support is constraints.simplex)

        with jax.numpy_rank_promotion("allow"), probing.explained(self.model):
            jax.eval_shape(run, pad(example))
        return found

    def _runs_alike_without_tags(self, example: Corpus, sites: dict[str, _Site]) -> bool:
        try:
            return self._sites(replace(example, tags={})) == sites
        except (IndexError, TypeError, ValueError):
            return False

    def predicting(self, fitted: Fitted, corpus: Corpus | None = None) -> Derived:
        """Training has not checked that anything can be derived, so this does."""
        derived = super().predicting(fitted, corpus)
        assert isinstance(derived, Derived)
        derived.require_sound(fitted.encoding.example())
        if missing := [n for n in derived.shared_sites if n not in as_sites(fitted.params)]:
            raise InputError(f"the kernel's Params lack the model's site {listing(missing)}")
        return derived

    def _proportions(
        self, fitted: Fitted, corpus: Corpus, given_labels: bool, kind: str
    ) -> Proportions:
        """Where nothing can be derived, the kernel's own local steps find θ."""
        try:
            self.predicting(fitted)
        except InputError as error:
            kernel, sizes = self.made_kernel(), self.sizes(fitted.encoding.example())
            if kernel.topic_counts is None or not hasattr(fitted.params, "alpha"):
                advice = "transform needs a kernel with `topic_counts` and the parameter `alpha`"
                raise InputError(f"{advice}, since {error}") from None
            state = init_global(traced(kernel.init_global), jax.random.key(0), sizes)
            state = kernel.with_params(state, jax.device_put(fitted.params._asdict()))
            steps = (
                traced(kernel.init_local),
                traced(kernel.local_step),
                traced(kernel.topic_counts),
            )
            how: Any = {"params": (steps, state, fitted.params.alpha), "merge": not kernel.samples}
            return np.asarray(self.by_document(fitted, corpus, given_labels, by_local_steps, **how))
        return super()._proportions(fitted, corpus, given_labels, kind)
