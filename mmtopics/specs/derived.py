"""A user's model whose kernel is derived from it."""

from dataclasses import dataclass

import jax
import numpy as np

from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents, first_shard, shards
from mmtopics.errors import InputError, listing
from mmtopics.inference.derived.kernel import some_documents
from mmtopics.inference.drivers import prediction
from mmtopics.inference.protocol import Kernel
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.kernel_spec import Predictor
from mmtopics.specs.own import OwnSpec, require_suited_regions


@dataclass(frozen=True)
class DerivedSpec(OwnSpec):
    """A `TopicModel` that was given no kernel."""

    def kernel(self, encoded: Corpus) -> Kernel:
        if self.settings.method == "gibbs":
            raise InputError("a derived kernel is variational; to sample, give kernel= a sampler")
        if self.settings.learn_smoothing:
            raise InputError(
                "a derived kernel has no learn_smoothing; to learn a prior, draw it in the model, "
                "as in alpha = numpyro.sample('alpha', dist.Gamma(1.0, 1.0))"
            )
        return self.derived(encoded).kernel

    def prepare(self, encoded: Documents, fitted: Fitted) -> tuple[Documents, Fitted]:
        """Refuse a model that cannot be fitted rightly, and leave out tags that it ignores."""
        first = first_shard(encoded)
        require_suited_regions(self.takes_vectors(first), isinstance(first.regions, Counts))
        self.kernel(first)
        derived = self.derived(first)
        derived.require_sound(some_documents(first))
        for shard in shards(encoded) if first.extras else ():
            derived.indices.require_in_range(shard)
        if first.tags and not derived.reads_tags:
            return self.without_tags(encoded, fitted)
        return encoded, fitted

    def diagnose(self, encoded: Documents) -> None:
        """Name the site and the documents at fault."""
        first = first_shard(encoded)
        derived, key, sizes = self.derived(first), jax.random.key(0), self.sizes(first)
        params = jax.jit(lambda: derived.kernel.params(derived.kernel.init_global(key, sizes)))()
        for shard in shards(encoded):
            unfit = prediction.by_document(derived.unfit_documents, params, shard)
            for site, is_unfit in unfit.items():
                if ids := [shard.ids[row] for row in np.flatnonzero(is_unfit)]:
                    raise InputError(
                        f"the site {site!r} has no finite density in the documents {listing(ids)}; "
                        "look there for a value outside its distribution's support"
                    )
        raise InputError(
            f"the objective of {self.title} overflowed in training; look for "
            "a density that has no upper limit, or give its parameters narrower priors"
        )

    def predicts_labels(self, fitted: Fitted) -> bool:
        return not self.why_no_labels(fitted)

    def predictor(self, fitted: Fitted, encoded: Corpus) -> Predictor:
        derived = self.predicting(fitted, encoded)
        if fault := self.why_no_labels(fitted):
            raise InputError(f"{fault}, so it predicts none; use transform or predictive_mean")
        return Predictor(derived.kernel, encoded, why_no_items=derived.labels.why_no_regions())
