"""A model that one kernel trains: a NumPyro function, its priors, and that kernel."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import jax

from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents
from mmtopics.encoding.encoding import Encoding
from mmtopics.errors import InputError
from mmtopics.inference.drivers import prediction
from mmtopics.inference.drivers.run import Run, Steps
from mmtopics.inference.drivers.training import Fit
from mmtopics.inference.protocol import Kernel
from mmtopics.metrics import LabelTable
from mmtopics.models import Sizes
from mmtopics.models.probing import Model
from mmtopics.results import ranking
from mmtopics.results.empty import warn_of_empty
from mmtopics.results.outcome import Outcome
from mmtopics.settings.general import KernelSettings
from mmtopics.specs import labelling
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.spec import Spec

# What makes a whole fit from one start, in place of the kernel.
Heuristic = Callable[[Run], Fit]
# The note in a model's file which says that it was fitted in that way.
BY_HEURISTIC = "fitted by cvb0"


class Predictor(NamedTuple):
    """The kernel that predicts, and the corpus that it is given."""

    kernel: Kernel
    # With any label priors that a classifier has added.
    corpus: Corpus
    # That classifier's own probabilities.
    prior: LabelTable | None = None
    # Why regions and tags cannot be labelled, if they cannot.
    why_no_items: str | None = None


@dataclass(frozen=True)
class KernelSpec(Spec):
    """What the drivers, NUTS and the checks need of a model."""

    settings: KernelSettings

    # Whether `summed_model` accepts equal tokens merged into one entry with a weight.
    merges_tokens: ClassVar[bool] = False

    @property
    @abstractmethod
    def model(self) -> Model:
        """The NumPyro model."""

    @property
    @abstractmethod
    def summed_model(self) -> Model | None:
        """The model for NUTS and SVI. If None, they sum the assignments out of `model`."""

    @property
    def has_classifier(self) -> bool:
        """Whether it also trains a classifier, which is no part of the NumPyro model."""
        return False

    @abstractmethod
    def priors(self, encoded: Corpus) -> Any:
        """What the model and its kernel are given as their priors."""

    @abstractmethod
    def kernel(self, encoded: Corpus) -> Kernel:
        """The kernel that trains by the `method` of the settings."""

    @abstractmethod
    def with_smoothing(self, betas: Mapping[str, float]) -> Self:
        """The same model with these values of β, which are named as in `Fitted.smoothing`."""

    def sizes(self, encoded: Corpus) -> Sizes:
        """NumPyro has no empty distribution, so a corpus without labels counts as having one."""
        sizes = Sizes.of(encoded, self.settings.n_topics)
        return sizes._replace(n_labels=max(sizes.n_labels, 1))

    def run(self, seed: int) -> Run:
        steps = Steps(self.settings.batch_size, self.settings.learning_rate)
        return replace(super().run(seed), steps=steps if self.settings.method == "svi" else None)

    def method(self, fitted: Fitted) -> str:
        """The `method` of the settings or, if that is None, what was chosen."""
        if BY_HEURISTIC in (fitted.notes or {}):
            return "cvb0"
        return self.settings.method or (
            "gibbs" if self.kernel(fitted.encoding.example()).samples else "cavi"
        )

    def prepare(self, encoded: Documents, fitted: Fitted) -> tuple[Documents, Fitted]:
        """Work between the encoding and the kernel, such as training a classifier."""
        return encoded, fitted

    def heuristic(self, run: Run, encoded: Documents) -> Heuristic | None:
        """The collapsed heuristic, if that is to train the model."""
        return None

    def start(self, run: Run, encoded: Documents) -> Mapping[str, Any] | None:
        """Starting values for some parameters, by name."""
        return None

    def diagnose(self, encoded: Documents) -> None:
        """After an objective that was not finite, raise an error that names the cause, if any."""

    def params_like(self, encoded: Corpus) -> Any:
        """The kernel's Params, with shapes in place of arrays."""
        kernel, sizes = self.kernel(encoded), self.sizes(encoded)
        return jax.eval_shape(lambda: kernel.params(kernel.init_global(jax.random.key(0), sizes)))

    def params_type(self, encoding: Encoding) -> Any:
        return type(self.params_like(encoding.example()))

    def generative(self, fitted: Fitted) -> tuple["KernelSpec", Fitted]:
        return self, fitted

    def predictor(self, fitted: Fitted, encoded: Corpus) -> Predictor:
        """What predicts labels. By default it is the kernel that trains."""
        return Predictor(self.kernel(encoded), encoded)

    def infer(
        self, fitted: Fitted, corpus: Corpus, items: bool = False, given_labels: bool = False
    ) -> Outcome:
        encoded, labels = self.inputs(fitted, corpus), fitted.encoding.labels
        given = labels.align(corpus.labels, "label") if items and given_labels else None
        return self.predict(fitted, encoded, items, given)

    def predict(
        self, fitted: Fitted, encoded: Corpus, items: bool = False, given: Counts | None = None
    ) -> Outcome:
        """As `infer`, with any `given` labels in the model's columns."""
        if not fitted.labels:
            raise InputError(
                "the model was trained without labels, so it has none; use transform or perplexity"
            )
        predictor = self.predictor(fitted, encoded)
        if items and predictor.why_no_items:
            raise InputError(f"{predictor.why_no_items}; label whole documents instead")
        shares, found = labelling.infer(
            predictor.kernel, fitted, predictor.corpus, items, given, self.settings.verbose
        )
        scores = ranking.label_scores(shares, fitted.labels_per_document)
        return Outcome(encoded, fitted.encoding.labels, shares, scores, found, predictor.prior)

    def by_document(
        self,
        fitted: Fitted,
        corpus: Corpus,
        labels: bool,
        function: Callable[..., Any],
        *options: Any,
        params: Any = None,
        labels_suffice: bool = True,
        **how: Any,
    ) -> Any:
        """Encode some documents, with or without `labels`, and call `prediction.by_document`.

        `labels_suffice` says whether labels tell anything of a document that has nothing else.
        """
        encoded = self.encode(fitted, corpus) if labels else self.inputs(fitted, corpus)
        known = encoded._keep_regions(encoded._region_sizes() > 0)
        has_labels = known.labels.row_totals() > 0
        warn_of_empty(known, (known._item_totals() == 0) & ~(has_labels & labels_suffice))
        params = fitted.params if params is None else params
        return prediction.by_document(function, params, known, *options, seed=fitted.seed, **how)


def halving(fitted: Fitted, labels_too: bool = True) -> Callable[..., Any]:
    """What deals a batch's tokens into two halves, by the model's seed."""
    return partial(prediction.halves, seed=fitted.seed, labels_too=labels_too)
