"""All that sets one topic model apart from another. The rest of the library is generic."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import Documents
from mmtopics.encoding.rescaling import Rescaling
from mmtopics.inference.protocol import Kernel
from mmtopics.models import Sizes
from mmtopics.models.probing import Model
from mmtopics.results.ranking import Table
from mmtopics.specs.fitted import Fitted


class Predictor(NamedTuple):
    """The kernel that predicts, and the corpus that it is given."""

    kernel: Kernel
    # With any label priors that a classifier has added.
    corpus: Corpus
    # That classifier's own probabilities.
    prior: Table | None = None
    # Why regions and tags cannot be labelled, if they cannot.
    why_no_items: str | None = None


def usual_sizes(estimator: Any, corpus: Corpus) -> Sizes:
    """NumPyro has no empty distribution, so a corpus without labels counts as having one."""
    sizes = Sizes.of(corpus, estimator.n_topics)
    return sizes._replace(n_labels=max(sizes.n_labels, 1))


@dataclass(frozen=True)
class Definition:
    """A model, its priors and its kernels.

    Each function here takes the estimator as its first argument, to read its settings. A corpus
    that it takes is already encoded, except in `select` and where it says otherwise.
    """

    # The model's name on the command line and in saved files. None for a user's own model.
    name: str | None
    model: Model
    # The model that NUTS and SVI use. If None, the assignments are summed out of `model`.
    summed_model: Model | None
    # The model's Params. None takes the type from the kernel.
    params: Any
    priors: Callable[[Any, Corpus], Any]
    # For each method, what makes a kernel from the priors. "svi" uses that of "cavi".
    kernels: Mapping[str, Callable[..., Kernel]]
    # Further arguments to make the kernel with.
    kernel_options: Callable[[Any, Corpus], Mapping[str, Any]] = lambda *_: {}
    sizes: Callable[[Any, Corpus], Sizes] = usual_sizes
    # For each kind of proportions that `transform` gives: a function of the estimator, a corpus
    # that is not yet encoded, and whether its labels are given.
    proportions: Mapping[str, Callable[[Any, Corpus, bool], Any]] = field(default_factory=dict)
    # For `held_out_likelihood`, likewise. It returns what `predictors.proportions.completion` does.
    completion: Callable[[Any, Corpus], Any] = lambda *_: {}

    # The features that `mmtopics train` extracts, unless it is told otherwise.
    features: str = "sift"
    # False if the model takes only words, so that vectors always get a codebook; True if it takes
    # only vectors. None leaves that to the features. Its corpus is not yet encoded.
    continuous: Callable[[Any, Corpus], bool | None] = lambda *_: None
    # Whether vectors that stay continuous reach the model as they were given, with no projection.
    keeps_vectors: Callable[[Any, Corpus], bool] = lambda *_: False
    # How to rescale vectors that stay continuous, given the corpus and the seed.
    rescaling: Callable[[Any, Documents, int], Rescaling | None] = lambda *_: None
    # Which of a corpus's "tags", "label_priors" and "extras" the model has no place for.
    ignores: tuple[str, ...] = ()
    # The corpus without the parts that the settings leave out.
    select: Callable[[Any, Corpus], Corpus] = lambda _, corpus: corpus
    # Whether it can learn only from documents that have labels.
    needs_labels: bool = False
    # Whether it can learn from a corpus that has no label at all.
    learns_without_labels: bool = False
    # Whether `summed_model` accepts equal tokens merged into one entry with a weight.
    merges_tokens: bool = False

    # Work between the encoding and the kernel, such as training a classifier.
    prepare: Callable[[Any, Documents, Fitted], tuple[Documents, Fitted]] = lambda _, *own: own
    # Given a `Run` and the corpus, it returns starting values for some parameters, by name.
    start: Callable[[Any, Any, Documents], Mapping[str, Any] | None] = lambda *_: None
    # None predicts with the kernel that trains.
    predictor: Callable[[Any, Corpus], Predictor] | None = None
    # Called when training's objective is not finite. It may raise an error that names the cause.
    diagnose: Callable[[Any, Documents], None] = lambda *_: None
    # Settings that change only the labels of regions and tags, which `choose` cannot score.
    item_settings: tuple[str, ...] = ()
    # What `mmtopics check` gives to `verify`: the `priors`, and any other of its arguments.
    check: Mapping[str, Any] | None = None


def definition_of(estimator: Any) -> Definition:
    """The definition of an estimator, or of a stock estimator's class."""
    definition: Definition = estimator._definition
    return definition


def is_stock(estimator: Any) -> bool:
    """Whether its class is one of the library's presets. A subclass of one is not."""
    return isinstance(vars(type(estimator)).get("_definition"), Definition)
