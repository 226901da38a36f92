"""What the library needs to know of any model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from jaxtyping import Float

from mmtopics._utils.compiled_code import keep_compiled_code
from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents
from mmtopics.encoding.encoding import Encoding
from mmtopics.errors import InputError, listing, warn
from mmtopics.inference.drivers import devices
from mmtopics.inference.drivers.run import Run
from mmtopics.results.outcome import Outcome
from mmtopics.settings.general import Settings
from mmtopics.specs.fitted import Fitted

if TYPE_CHECKING:
    from mmtopics.specs.kernel_spec import KernelSpec

Proportions = Float[np.ndarray, "documents topics"]
# For each modality and each document: the log-likelihood of its held-out tokens, and their number.
Completed = dict[str, Float[np.ndarray, "documents 2"]]


@dataclass(frozen=True)
class Spec(ABC):
    """A model with its checked settings. A `corpus` is as the user gave it, and not `encoded`."""

    settings: Settings

    # Its name in the command and in saved files. None for a user's own model.
    name: ClassVar[str | None] = None
    # The features that `mmtopics train` extracts, unless it is told otherwise.
    features: ClassVar[str] = "sift"
    # The kinds of proportions that `transform` gives.
    kinds: ClassVar[tuple[str, ...]] = ("topics",)
    # Which of "tags", "label_priors" and "extras" it has no place for, each with a model that has.
    ignores: ClassVar[Mapping[str, str]] = {}
    # Whether it learns only from documents that have labels, and whether a corpus may have none.
    needs_labels: ClassVar[bool] = False
    learns_without_labels: ClassVar[bool] = False
    # Settings that change only the labels of regions and tags, which `choose` cannot score.
    item_settings: ClassVar[tuple[str, ...]] = ()

    @property
    def title(self) -> str:
        """What messages call the model."""
        return type(self).__name__.removesuffix("Spec")

    @property
    def has_topic_for_each_label(self) -> bool:
        """Whether the topics of the regions and tags are the labels themselves."""
        return "label_mix" in self.kinds

    def topic_names(self) -> Sequence[str]:
        """The names that the user has given the first topics."""
        return ()

    def changed(self, **settings: Any) -> Self:
        """The same model with some other settings."""
        return replace(self, settings=replace(self.settings, **settings))

    def run(self, seed: int) -> Run:
        """The driver that the settings ask for."""
        own = self.settings
        return Run(seed, own.max_iter, own.tol, own.verbose, devices.chosen(own.devices))

    def select(self, corpus: Corpus) -> Corpus:
        """The corpus without the parts that the settings leave out."""
        return corpus

    def readable(self, corpus: Corpus) -> Corpus:
        """The corpus without any part that the model does not read."""
        if (taker := self.ignores.get("label_priors")) and corpus.label_priors is not None:
            warn(f"{self.title} has no place for label priors; {taker} uses them")
        empty: dict[str, Any] = {"tags": {}, "label_priors": None, "extras": {}}
        return self.select(replace(corpus, **{part: empty[part] for part in self.ignores}))

    def learn_encoding(self, corpus: Documents, seed: int) -> tuple[Encoding, Documents]:
        """The encoding of a training corpus, and that corpus in its terms."""
        own = self.settings
        return Encoding.learn(corpus, own.n_visual_words, own.concentration, seed)

    def inputs(self, fitted: Fitted, corpus: Corpus) -> Corpus:
        """Encode the parts of a corpus that prediction may read. That excludes its labels."""
        keep_compiled_code()  # Here, since not every prediction passes through a driver.
        return fitted.encoding.encode(self.readable(corpus))

    def encode(self, fitted: Fitted, corpus: Corpus) -> Corpus:
        """Encode a corpus with its labels."""
        given = corpus.labels if fitted.labels else Counts.empty(len(corpus))
        labels = fitted.encoding.labels.align(given, "label")
        return replace(self.inputs(fitted, corpus), labels=labels)

    def transform(
        self, fitted: Fitted, corpus: Corpus, given_labels: bool = False, kind: str = "topics"
    ) -> Proportions:
        """Each document's proportions of one of the `kinds`, summing to 1."""
        if kind not in self.kinds:
            raise InputError(
                f"this model's kinds of proportions are {listing(self.kinds)}, not {kind!r}"
            )
        found = np.asarray(self._proportions(fitted, corpus, given_labels, kind), float)
        return np.asarray(found / found.sum(1, keepdims=True))

    def signatures(self, fitted: Fitted, corpus: Corpus) -> Float[np.ndarray, "documents _"]:
        """A unit vector for each document, whose products are the scores of `similar`."""
        # A label mix tells documents apart far better than the few topics of their labels.
        kind = "label_mix" if self.has_topic_for_each_label else "topics"
        return np.asarray(np.sqrt(self.transform(fitted, corpus, kind=kind)))

    def predicts_labels(self, fitted: Fitted) -> bool:
        """Whether the model can say which labels a document has."""
        return bool(fitted.labels)

    def labels_of_visual_topics(self, fitted: Fitted) -> Float[np.ndarray, "topics labels"]:
        """What each visual topic is called. It is all 0 where the model does not say."""
        n_topics = len(fitted.params.visual_topics)
        if self.has_topic_for_each_label:
            return np.eye(n_topics, len(fitted.labels))
        label_topics = np.asarray(getattr(fitted.params, "label_topics", ()))
        return label_topics if len(label_topics) == n_topics else np.zeros((n_topics, 1))

    @abstractmethod
    def generative(self, fitted: Fitted) -> tuple["KernelSpec", Fitted]:
        """The model from which documents can be drawn: itself, or one that it holds."""

    @abstractmethod
    def params_type(self, encoding: Encoding) -> Any:
        """The named tuple that holds its parameters."""

    @abstractmethod
    def infer(
        self, fitted: Fitted, corpus: Corpus, items: bool = False, given_labels: bool = False
    ) -> Outcome:
        """Predict the documents' labels and, with `items`, those of their regions and tags."""

    @abstractmethod
    def completion(self, fitted: Fitted, corpus: Corpus) -> Completed:
        """Predict half of each document's tokens from the other half."""

    @abstractmethod
    def _proportions(
        self, fitted: Fitted, corpus: Corpus, given_labels: bool, kind: str
    ) -> Proportions:
        """As `transform`, with rows of any sum."""
