"""A user's model whose training code is derived from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from scipy.optimize import linear_sum_assignment

from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents, first_shard, shards
from mmtopics.errors import InputError, listing, warn
from mmtopics.inference.derived.kernel import Derived, Sampled, some_documents
from mmtopics.inference.derived.reading.sites import NeedsSamplerError
from mmtopics.inference.drivers import prediction
from mmtopics.inference.drivers.run import Run
from mmtopics.inference.drivers.training import Fit
from mmtopics.inference.protocol import Kernel
from mmtopics.models import mmlda
from mmtopics.specs import collapsed
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.kernel_spec import BY_HEURISTIC, Heuristic, Predictor
from mmtopics.specs.own import NO_KERNEL, OwnSpec, has_no_kernel, require_suited_regions

# Two topics are the same one if Σ √(p q) over their words is above this.
_SAME_TOPIC = 0.9


@dataclass(frozen=True)
class DerivedSpec(OwnSpec):
    """A `TopicModel` that was given no kernel."""

    @property
    def _may_sample(self) -> bool:
        return self.settings.method in (None, "gibbs")

    def kernel(self, encoded: Corpus) -> Kernel:
        """The variational kernel or, for a model that has none, the sampler."""
        try:
            return self.derived(encoded).kernel
        except InputError:
            if not self._may_sample:
                raise
        return self.sampled(encoded).kernel

    def method(self, fitted: Fitted) -> str:
        if fitted.draws:
            return "gibbs"
        if BY_HEURISTIC in (fitted.notes or {}):
            return "cvb0"
        return "svi" if self.settings.method == "svi" else "cavi"

    def prepare(self, encoded: Documents, fitted: Fitted) -> tuple[Documents, Fitted]:
        """Refuse a model that cannot be fitted rightly, and leave out tags that it ignores."""
        if self.settings.learn_smoothing:
            raise InputError(
                "a derived kernel has no learn_smoothing; to learn a prior, draw it in the model, "
                "as in alpha = numpyro.sample('alpha', dist.Gamma(1.0, 1.0))"
            )
        first = first_shard(encoded)
        require_suited_regions(self.takes_vectors(first), isinstance(first.regions, Counts))
        if isinstance(derived := self._sound_back_end(first), Sampled):
            fitted = fitted._replace(notes={NO_KERNEL: True})
        for shard in shards(encoded) if first.extras else ():
            derived.indices.require_in_range(shard)
        if first.tags and not derived.reads_tags:
            return self.without_tags(encoded, fitted)
        return encoded, fitted

    def _sound_back_end(self, first: Corpus) -> Derived | Sampled:
        """The variational kernel if there can be one, and otherwise the sampler."""
        try:
            (derived := self.derived(first)).require_sound(some_documents(first))
            return derived
        except InputError as error:
            if not self._may_sample:
                raise
            refusal = error
        try:
            (sampled := self._sound_sampler(first)).require_no_params()
            return sampled
        except InputError as error:
            raise (error if isinstance(refusal, NeedsSamplerError) else refusal) from None

    def _sound_sampler(self, first: Corpus) -> Sampled:
        sampled = self.sampled(first)
        if first.repeats.dtype.kind == "f":
            raise InputError("a sampler needs whole counts")
        sampled.require_sound(some_documents(first))
        return sampled

    def samples(self, encoded: Documents, fitted: Fitted) -> bool:
        """Whether training ends with the sampler.

        By default it does for a hierarchy. A variational q is too narrow, and a point estimate has
        no spread at all, so either would bias the effects and spreads that are learned from it.
        """
        first = first_shard(encoded)
        if self.settings.method == "gibbs" or has_no_kernel(fitted):
            self._sound_sampler(first)
            return True
        if not (self._may_sample and self.derived(first).derivation.treatments.stepped):
            return False
        try:
            if has_hierarchy := self.sampled(first).sampler.plan.has_hierarchy:
                self._sound_sampler(first)
        except InputError as error:
            warn(f"effects and spreads may come out too large, as none can be sampled: {error}")
            return False
        return has_hierarchy

    def heuristic(self, run: Run, encoded: Documents) -> Heuristic | None:
        """It serves a model that is plain mmLDA or LDA, and it starts such a model's sampler."""
        first, method = first_shard(encoded), self.settings.method
        sizes, derived = self.sizes(first), self.derived(first)
        if not collapsed.is_chosen(None if method == "gibbs" else method, run, encoded, sizes):
            return None
        if not (plain := derived.plain):
            if method == "cvb0":
                raise InputError(
                    f'method="cvb0" is for plain LDA or mmLDA with symmetric priors, and '
                    f"{self.title} is another model; leave out the method"
                )
            return None
        words, labels = plain.modalities["regions"], plain.modalities.get("labels")
        priors = mmlda.Priors(plain.alpha, words.beta, labels.beta if labels else 1.0)

        def train(run: Run) -> Fit:
            fit = collapsed.whole_fit(run, encoded, sizes, priors, with_labels=bool(labels))
            params, stats = derived.from_plain(fit.params[1:], fit.running.stats)
            return fit._replace(
                state=None, params=params, running=fit.running._replace(stats=stats)
            )

        return train

    def chains_start(self, run: Run, encoded: Documents) -> Mapping[str, Any] | None:
        """Where the sampler starts. None is a variational fit or, failing that, a search."""
        return None

    def second_start(self, run: Run, encoded: Documents, params: Any) -> Mapping[str, Any] | None:
        """A start from the `distinct_topics`, unless these fitted parameters have them already.

        Each takes the number of the fitted topic that it is most like, since a model may treat its
        topics differently, as one with seeds does.
        """
        sizes, own = self.sizes(first_shard(encoded)), getattr(params, "visual_topics", ())
        has_topics = np.shape(own) == (sizes.n_topics, sizes.n_visual_words)
        if not (has_topics and np.min(own) >= 0 and np.allclose(np.sum(own, 1), 1, atol=1e-3)):
            return None
        if (topics := collapsed.distinct_topics(run, encoded, sizes)) is None:
            return None
        likeness = np.sqrt(np.asarray(own)) @ np.sqrt(topics).T
        pairs = linear_sum_assignment(likeness, maximize=True)
        return None if likeness[pairs].min() > _SAME_TOPIC else {"visual_topics": topics[pairs[1]]}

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
