"""LDA, mmLDA, cLDA and tr-mmLDA, and what every stock model has."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, ClassVar, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents, first_shard
from mmtopics.encoding.encoding import Encoding
from mmtopics.errors import InputError
from mmtopics.inference import (
    clda_cavi,
    clda_gibbs,
    mmlda_cavi,
    mmlda_gibbs,
    trmmlda_cavi,
    trmmlda_gibbs,
)
from mmtopics.inference.blocks import regression
from mmtopics.inference.drivers.run import Run
from mmtopics.inference.predictors import proportions
from mmtopics.inference.protocol import Kernel
from mmtopics.models import Gaussian, Sizes, clda, mmlda, trmmlda
from mmtopics.models.probing import Model
from mmtopics.settings.stock import LabelSmoothing, StockSettings, TrMMLDASettings
from mmtopics.specs import collapsed
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.kernel_spec import Heuristic, KernelSpec, halving
from mmtopics.specs.spec import Completed, Proportions

# For each method, what makes a kernel from the priors. "svi" uses that of "cavi".
Kernels = Mapping[str, Callable[..., Kernel]]

# Limits on the short mmLDA fit that other models start from: its passes, the documents that it
# visits with stochastic steps, and its passes when it starts mmLDA's own sampler.
_START_PASSES, _START_DOCUMENTS, _BURN_IN_PASSES = 30, 50_000, 10
# tr-mmLDA's ρ, and its κ. With the usual κ, one topic takes most of a picture, and the regression
# learns the captions of those few pictures by heart.
_RIDGE_OF_WORDS, _RIDGE_OF_VECTORS, _SHARP = 0.02, 0.1, 300.0


@dataclass(frozen=True)
class StockSpec(KernelSpec):
    """A model in `mmtopics.models`, with hand-derived kernels, whose priors are plain settings."""

    settings: StockSettings

    # It has the `model`, the `summed_model` and the `Params`.
    module: ClassVar[ModuleType]
    kernels: ClassVar[Kernels]

    @property
    def model(self) -> Model:
        return cast(Model, self.module.model)

    @property
    def summed_model(self) -> Model:
        return cast(Model, self.module.summed_model)

    def params_type(self, encoding: Encoding) -> Any:
        return self.module.Params

    def smoothing(self, encoded: Corpus) -> mmlda.Priors:
        """α and the two β, with which every stock model's Priors begin."""
        own, beta = self.settings, float(self.settings.visual_smoothing)
        visual = beta if isinstance(encoded.regions, Counts) else Gaussian(beta)
        label = (own if isinstance(own, LabelSmoothing) else LabelSmoothing).label_smoothing
        return mmlda.Priors(float(own.topic_smoothing), visual, float(label))

    def priors(self, encoded: Corpus) -> Any:
        return self.smoothing(encoded)

    def kernel(self, encoded: Corpus, **options: Any) -> Kernel:
        make = self.kernels.get(str(self.settings.method), self.kernels["cavi"])
        return make(self.priors(encoded), **options)

    def with_smoothing(self, betas: Mapping[str, float]) -> Self:
        named = {f"{name}_smoothing": beta for name, beta in betas.items()}
        return self.changed(**{n: beta for n, beta in named.items() if hasattr(self.settings, n)})


@dataclass(frozen=True)
class MMLDASpec(StockSpec):
    """mmLDA. Its relatives start from it, and differ in how the labels get their topics."""

    name = "mmlda"
    module: ClassVar[ModuleType] = mmlda
    kernels: ClassVar[Kernels] = {"cavi": mmlda_cavi.kernel, "gibbs": mmlda_gibbs.kernel}
    ignores: ClassVar[Mapping[str, str]] = {
        "tags": "M3LDA",
        "label_priors": "M3LDA",
        "extras": "StructuralTopicModel, or a TopicModel of your own,",
    }
    learns_without_labels = True
    merges_tokens = True
    # It gives the proportions of each modality.
    fold_in: ClassVar[Callable[..., Any]] = proportions.of_mmlda
    # The kinds of proportions that a document's labels inform, even if it has no region.
    informed_by_labels: ClassVar[tuple[str, ...]] = ("topics",)

    def heuristic(self, run: Run, encoded: Documents) -> Heuristic | None:
        own, sizes = self.settings, self.sizes(first := first_shard(encoded))
        if not collapsed.is_chosen(own.method, run, encoded, sizes):
            return None
        given = encoded, sizes, self.smoothing(first)
        return lambda run: collapsed.whole_fit(run, *given, learns=own.learn_smoothing)

    def start(self, run: Run, encoded: Documents) -> Mapping[str, Any] | None:
        """Collapsed passes, where words are rare. Otherwise only the sampler needs a start."""
        sizes = self.sizes(first := first_shard(encoded))
        if not run.steps and collapsed.suits(run, encoded, sizes):
            fit = collapsed.start(run, encoded, sizes, self.smoothing(first))
            return dict(fit.params._asdict())
        if self.settings.method != "gibbs":
            return None
        # A sampler that draws its topics burns in slowly.
        return self._short_fit(run, encoded, self.settings.n_topics, _BURN_IN_PASSES)

    def _short_fit(
        self, run: Run, encoded: Documents, n_topics: int, most: int = _START_PASSES
    ) -> dict[str, Any]:
        """The parameters after a few variational passes of mmLDA."""
        first, stage = first_shard(encoded), f"starting {n_topics} topics"
        most = min(most, -(-_START_DOCUMENTS // len(encoded))) if run.steps else most
        sizes = self.sizes(first)._replace(n_topics=n_topics, n_text_topics=None)
        fit = run(mmlda_cavi.kernel(self.smoothing(first)), encoded, sizes, most=most, stage=stage)
        return dict(fit.params._asdict())

    def _proportions(
        self, fitted: Fitted, corpus: Corpus, given_labels: bool, kind: str
    ) -> Proportions:
        function, suffice = type(self).fold_in, kind in self.informed_by_labels
        found = self.by_document(fitted, corpus, given_labels, function, labels_suffice=suffice)
        return np.asarray(found["regions" if kind == "topics" else "labels"])

    def completion(self, fitted: Fitted, corpus: Corpus) -> Completed:
        functions = proportions.completion, type(self).fold_in
        return dict(self.by_document(fitted, corpus, True, *functions, halve=halving(fitted)))


@dataclass(frozen=True)
class LDASpec(MMLDASpec):
    """mmLDA with the labels left out."""

    name = "lda"

    def select(self, corpus: Corpus) -> Corpus:
        return replace(corpus, labels=Counts.empty(len(corpus)))

    def prepare(self, encoded: Documents, fitted: Fitted) -> tuple[Documents, Fitted]:
        """Refuse fractions for the sampler."""
        if self.settings.method == "gibbs" and first_shard(encoded).repeats.dtype.kind == "f":
            raise InputError('a sampler needs whole counts; use method="cavi" for fractions')
        return encoded, fitted


@dataclass(frozen=True)
class CorrLDASpec(MMLDASpec):
    """cLDA."""

    name = "clda"
    module: ClassVar[ModuleType] = clda
    kernels: ClassVar[Kernels] = {"cavi": clda_cavi.kernel, "gibbs": clda_gibbs.kernel}
    learns_without_labels = False
    merges_tokens = False  # The caption depends on z̄, which is summed a region at a time.
    fold_in = proportions.of_clda
    informed_by_labels = ()

    def start(self, run: Run, encoded: Documents) -> Mapping[str, Any]:
        """Topics from mmLDA. From flat ones, it finds poor optima."""
        return self._short_fit(run, encoded, self.settings.n_topics)


@dataclass(frozen=True)
class TrMMLDASpec(MMLDASpec):
    """tr-mmLDA."""

    settings: TrMMLDASettings

    name = "trmmlda"
    module: ClassVar[ModuleType] = trmmlda
    kernels: ClassVar[Kernels] = {"cavi": trmmlda_cavi.kernel, "gibbs": trmmlda_gibbs.kernel}
    kinds = "topics", "text_topics"
    learns_without_labels = False
    merges_tokens = False
    fold_in = proportions.of_trmmlda
    informed_by_labels = ("text_topics",)

    def priors(self, encoded: Corpus) -> trmmlda.Priors:
        usual = _RIDGE_OF_WORDS if isinstance(encoded.regions, Counts) else _RIDGE_OF_VECTORS
        return trmmlda.Priors(*self.smoothing(encoded), float(self.settings.ridge or usual))

    def learn_encoding(self, corpus: Documents, seed: int) -> tuple[Encoding, Documents]:
        own = self.settings
        return Encoding.learn(corpus, own.n_visual_words, own.concentration or _SHARP, seed)

    def sizes(self, encoded: Corpus) -> Sizes:
        return Sizes.of(encoded, self.settings.n_topics, self.settings.n_text_topics)

    def start(self, run: Run, encoded: Documents) -> Mapping[str, Any]:
        """Both sets of topics from mmLDA. From flat ones, it finds poor optima."""
        n_topics, n_text_topics = self.settings.n_topics, self.settings.n_text_topics
        visual = text = self._short_fit(run, encoded, n_topics)
        if n_text_topics is not None and n_text_topics != n_topics:
            text = self._short_fit(run, encoded, n_text_topics)
        return {"visual_topics": visual["visual_topics"], "label_topics": text["label_topics"]}

    def labels_of_visual_topics(self, fitted: Fitted) -> Float[np.ndarray, "topics labels"]:
        """The caption that the regression gives a picture of each topic alone."""
        alone = jnp.eye(len(fitted.params.visual_topics))
        return np.asarray(regression.caption_words(jax.device_put(fitted.params), alone))
