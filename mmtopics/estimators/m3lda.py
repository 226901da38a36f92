"""M3LDA as a preset of `TopicModel`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmtopics import metrics
from mmtopics.classifiers import choice as classifiers
from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents, in_memory
from mmtopics.errors import InputError, listing
from mmtopics.estimators.definition import Definition, Predictor, usual_sizes
from mmtopics.estimators.presets import CHECKED_PRIORS, Preset, shared_priors
from mmtopics.estimators.settings import Setting, number, one_of, whole_number, with_settings
from mmtopics.inference import m3lda_cavi, m3lda_collapsed, m3lda_gibbs
from mmtopics.inference.drivers import prediction
from mmtopics.inference.predictors import five_steps, five_steps_blocked, five_steps_expected
from mmtopics.inference.predictors import proportions as proportions_of
from mmtopics.inference.protocol import Kernel, Prediction
from mmtopics.models import Sizes, m3lda
from mmtopics.results.ranking import Table
from mmtopics.specs import proportions
from mmtopics.specs.fitted import Fitted

# A label beyond these has too low a score to move the topics.
_LIKELIEST = 64
# Where the paper's form of prediction overtakes the blocked one, on held-out rows of Corel5K.
_FEW_ITEMS, _LABELS_PER_ITEM = 16, 8


def _require_weights(value: Any, name: str) -> None:
    weights = list(value.values()) if isinstance(value, Mapping) else [value]
    fractions = all(isinstance(w, int | float | np.floating) and w >= 0 for w in weights)
    if value is not None and not (fractions and sum(weights) <= 1 + 1e-9):
        raise InputError(f"{name} must be from 0 to 1, in all if there are several, not {value!r}")


SETTINGS = {
    "visual_smoothing": Setting(
        "β, the Dirichlet prior on a label's visual words. For continuous regions, the precision "
        "of the Normal prior on a label's mean.",
        number(),
    ),
    "method": Setting(
        'How to train. "gibbs" draws all the regions at once. "collapsed" is the paper\'s own '
        'sampler, which has the same posterior but draws one at a time, far more slowly. "cavi" is '
        'variational EM, and "svi" is the same with an M-step after each minibatch.',
        one_of("gibbs", "cavi", "svi", "collapsed"),
    ),
    "n_background": Setting(
        "How many background components there are. Every document may use them, for regions and "
        'tags that none of its labels names; those get the label "". The paper has none.',
        whole_number(0, 1000),
    ),
    "tag_smoothing": Setting("β, the Dirichlet prior on a label's tags.", number()),
    "label_strength": Setting(
        "η in training: how evenly a document's labels share its regions and tags. None is 20 for "
        "words, and 1,000 for continuous regions, where it keeps one label from taking another's.",
        number(optional=True),
    ),
    "topic_strength": Setting(
        "η in prediction: how much weight the label topics have beside the regions and tags. None "
        "is twice the regions and tags of an average training document, and at least 20.",
        number(least=0, optional=True),
        for_prediction=True,
    ),
    "label_prior": Setting(
        "ξ, the weight that every label has in prediction, besides what the topics give it.",
        number(),
        for_prediction=True,
    ),
    "classifier_strength": Setting(
        "What the classifier's probability is multiplied by, before it is added to ξ. None means "
        "`topic_strength`, as in the paper.",
        number(least=0, optional=True),
        for_prediction=True,
    ),
    "tag_weight": Setting(
        "λ, the tags' share of a document's weight, or a dict with a share for each modality. None "
        "counts every region and tag alike.",
        _require_weights,
    ),
    "modalities": Setting(
        'What to read: "all", "visual" to ignore the tags, or "tags" to ignore the regions.',
        one_of("all", "visual", "tags"),
    ),
    "classifier": Setting(
        '"svm", or a scikit-learn classifier, which makes this the paper\'s M3LDA+. It is trained '
        "for each label, on the corpus's picture vectors or else its pooled regions.",
        classifiers.require_classifier,
    ),
    "prediction": Setting(
        '"sample" runs the paper\'s five steps. "expect" takes their expectations, which is far '
        'faster but follows a single mode. "auto" samples for words, and takes expectations for '
        "continuous regions.",
        one_of("auto", "sample", "expect"),
        for_prediction=True,
    ),
    "n_chains": Setting(
        "How many chains prediction averages. More chains help more than more sweeps.",
        whole_number(most=1024),
        for_prediction=True,
    ),
    "burn_in": Setting(
        "The sweeps that each chain discards.", whole_number(0, 10**6), for_prediction=True
    ),
    "n_sweeps": Setting(
        "The sweeps that each chain then averages.", whole_number(most=10**6), for_prediction=True
    ),
}


def _priors(model: "M3LDA", corpus: Corpus) -> m3lda.Priors:
    eta = model.label_strength or (20 if isinstance(corpus.regions, Counts) else 1000)
    return m3lda.Priors(*shared_priors(model, corpus), float(model.tag_smoothing), float(eta))


def _tag_weights(model: "M3LDA", corpus: Corpus) -> tuple[float, ...] | None:
    weights = model.tag_weight
    if weights is None or not corpus.tags:
        return None
    if not isinstance(weights, Mapping):
        return (float(weights) / len(corpus.tags),) * len(corpus.tags)
    if weights.keys() != corpus.tags.keys():
        raise InputError(f"tag_weight needs a weight for each of {listing(list(corpus.tags))}")
    return tuple(float(weights[name]) for name in corpus.tags)


def _chosen_modalities(model: "M3LDA", corpus: Corpus) -> Corpus:
    if model.modalities == "tags":
        nothing = corpus._keep_regions(np.zeros(len(corpus.repeats), bool))
        unseen: dict[str, Any] = dict.fromkeys(("picture_vectors", "codebook", "boxes", "places"))
        return replace(nothing, regions=Counts.empty(0, 1), **unseen)
    return replace(corpus, tags={}) if model.modalities == "visual" else corpus


def _with_classifier(model: "M3LDA", corpus: Documents, fitted: Fitted) -> tuple[Documents, Fitted]:
    if model.classifier is None:
        return corpus, fitted
    if model.modalities == "tags":
        raise InputError("a classifier reads the pictures, which modalities='tags' leaves out")
    labelled = in_memory(corpus).labelled()
    classifier = classifiers.fit_classifier(model.classifier, labelled, fitted.seed)
    return corpus, fitted._replace(classifier=classifier)


def _topic_strength(model: "M3LDA") -> float:
    usual = max(20, 2 * model._state.items_per_document)
    return float(usual if model.topic_strength is None else model.topic_strength)


def _five_step_settings(model: "M3LDA", corpus: Corpus) -> five_steps.Settings:
    # A label that training never saw has flat topics, which would attract every odd region.
    xi = model.label_prior * np.where(model.label_counts_ > 0, 1, 1e-6)
    lengths = model.n_sweeps, model.burn_in, model.n_chains
    return five_steps.Settings(_topic_strength(model), xi, *lengths, _tag_weights(model, corpus))


def _draws_one_by_one(model: "M3LDA") -> bool:
    """Whether to predict in the paper's form, and not with all of a document's draws at once.

    With few regions and many labels, drawing θ′ costs more than the regions do, and adds noise.
    """
    few = min(_FEW_ITEMS, len(model.labels_) / _LABELS_PER_ITEM)
    return model.method == "collapsed" or model._state.items_per_document <= few


def five_step_kernel(
    model: "M3LDA", corpus: Corpus, steps: Callable[..., Prediction] | None = None
) -> Kernel:
    """The kernel that predicts with the model's settings: by its own five steps, or by `steps`."""
    has_words = isinstance(corpus.regions, Counts)
    samples = not steps and (
        has_words if model.prediction == "auto" else model.prediction == "sample"
    )
    settings = _five_step_settings(model, corpus)
    sampler = five_steps if _draws_one_by_one(model) else five_steps_blocked
    steps = steps or (sampler.predict if samples else five_steps_expected.predict)
    kernel = model._kernel(corpus)._replace(samples_to_predict=samples)
    return five_steps.with_prediction(kernel, _priors(model, corpus).eta, settings, steps)


def with_more_prior(corpus: Corpus, xi: Table) -> Corpus:
    """The corpus with `xi` added to any label priors of its own."""
    own = 0 if corpus.label_priors is None else corpus.label_priors
    return replace(corpus, label_priors=xi + own)


def _predictor(model: "M3LDA", corpus: Corpus) -> Predictor:
    kernel, fitted = five_step_kernel(model, corpus), model._state
    if fitted.classifier is None:
        return Predictor(kernel, corpus)
    chances = classifiers.chances(fitted.classifier, fitted.encoding.for_classifier(corpus))
    strength = model.classifier_strength
    strength = _topic_strength(model) if strength is None else strength
    return Predictor(kernel, with_more_prior(corpus, strength * chances), chances)


def topic_proportions(model: Any, corpus: Corpus, given_labels: bool) -> Any:
    """θ, which depends on a document only through its labels.

    Where they are not given, each of its likeliest labels counts by its score.
    """
    weights = np.zeros((len(corpus), len(model.labels_)))
    if given_labels:
        weights += model.encode(corpus).labels.matrix.toarray()
    if (unseen := np.flatnonzero(~weights.any(1))).size:
        scores = model.label_scores(corpus[unseen])
        best = metrics.best_labels(scores, _LIKELIEST)
        weights[unseen[:, None], best] = np.take_along_axis(scores, best, 1)
    captions = Corpus.from_counts(Counts.of(weights, fractions=True))
    tables = model.params_.alpha, model.params_.label_topics
    return prediction.by_document(proportions_of.of_lda, tables, captions)


def _label_mix(model: "M3LDA", corpus: Corpus, given_labels: bool) -> Table:
    """θ′, which is eq. 4."""
    mix, example = np.zeros((len(corpus), len(model.labels_))), model._state.encoding.example()
    is_given = np.zeros(len(corpus), bool)
    if given_labels:
        is_given = model.encode(corpus).labels.row_totals() > 0
    if is_given.any():
        given = model.params_, _five_step_settings(model, example), _priors(model, example).eta
        function = proportions_of.given_label_mix
        mix[is_given] = proportions.run(model, corpus[is_given], True, function, params=given)
    if not is_given.all():
        mix[~is_given] = model.predict_proba(corpus[~is_given])
    return mix


def complete(model: "M3LDA", corpus: Corpus) -> Any:
    """Document completion, in which half of the regions and tags predict all the rest."""
    given = model.params_, _five_step_settings(model, model._state.encoding.example())
    functions = proportions_of.completion, proportions_of.of_m3lda
    halve = proportions.halving(model)
    return proportions.run(model, corpus, True, *functions, params=given, halve=halve)


@with_settings(SETTINGS)
@dataclass(eq=False, repr=False, kw_only=True)
class M3LDA(Preset):
    """Multi-modal multi-instance multi-label LDA (Nguyen, Zhan and Zhou 2013).

    Topics generate a document's labels, and each region or tag comes from one of those labels.
    Without tags it is the paper's MIML-LDA. Only documents that have labels can teach it.

    Args:
        {settings}

    Examples:
        >>> from mmtopics import M3LDA, Corpus
        >>> labels, tags = [["sky"], ["grass"]] * 5, [["blue"], ["lawn"]] * 5
        >>> corpus = Corpus.from_counts([[9, 0], [0, 9]] * 5, labels, tags)
        >>> model = M3LDA(n_topics=2, max_iter=20).fit(corpus)
        >>> [(one.tag, one.label) for one in model.annotate_tags(corpus[1])[0]]
        [('lawn', 'grass')]
    """

    topic_smoothing: float = 0.02
    visual_smoothing: float = 0.03
    label_smoothing: float = 0.1
    method: str = "gibbs"
    tag_smoothing: float = 0.03
    label_strength: float | None = None
    topic_strength: float | None = None
    label_prior: float = 0.01
    classifier_strength: float | None = None
    tag_weight: float | Mapping[str, float] | None = None
    modalities: str = "all"
    classifier: Any = None
    prediction: str = "auto"
    n_chains: int = 16
    burn_in: int = 10
    n_sweeps: int = 25
    n_background: int = 0

    def _signatures(self, corpus: Corpus) -> np.ndarray:
        """The label mix tells documents apart far better than the few topics of their labels."""
        return np.asarray(np.sqrt(self.transform(corpus, kind="label_mix")))

    _definition = Definition(
        "m3lda",
        m3lda.model,
        m3lda.summed_model,
        m3lda.Params,
        _priors,
        {
            "cavi": m3lda_cavi.kernel,
            "gibbs": m3lda_gibbs.kernel,
            "collapsed": m3lda_collapsed.kernel,
        },
        kernel_options=lambda model, corpus: {"tag_weights": _tag_weights(model, corpus)},
        sizes=lambda model, own: usual_sizes(model, own)._replace(n_background=model.n_background),
        proportions={"topics": topic_proportions, "label_mix": _label_mix},
        completion=complete,
        ignores=("extras",),
        select=_chosen_modalities,
        needs_labels=True,
        merges_tokens=True,
        prepare=_with_classifier,
        predictor=_predictor,
        check={
            "priors": m3lda.Priors(*CHECKED_PRIORS, 0.9, 3.0),
            "sizes": Sizes(3, 5, 4, n_tags=(3,), n_text_topics=2),
            "words_per_region": 2,
        },
    )
