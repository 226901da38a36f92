"""The classifiers that can supply M3LDA's label priors."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import expit
from sklearn.base import clone

from mmtopics.classifiers.kernel_machine import KernelMachine, picture_features
from mmtopics.classifiers.svm import fit_svms
from mmtopics.corpus import Corpus


class SklearnClassifiers(NamedTuple):
    """For each label, a fitted classifier, or 0 or 1 if no document or every one had it."""

    by_label: list[Any]


def fit_classifier(kind: Any, corpus: Corpus, seed: int) -> KernelMachine | SklearnClassifiers:
    """Train one classifier for each label. `kind` is "svm" or a scikit-learn classifier."""
    if kind == "svm":
        return fit_svms(corpus, seed)
    features, truth = picture_features(corpus), corpus.labels.presence().T
    return SklearnClassifiers(
        [clone(kind).fit(features, y) if 0 < y.mean() < 1 else y.mean() for y in truth]
    )


def chances(
    classifier: KernelMachine | SklearnClassifiers, corpus: Corpus
) -> Float[np.ndarray, "documents labels"]:
    """The probability that each label applies, which the paper calls h."""
    if isinstance(classifier, KernelMachine):
        return np.asarray(expit(classifier.decide(corpus)))
    if not len(corpus):
        return np.empty((0, len(classifier.by_label)))
    features = picture_features(corpus)

    def of_label(one: Any) -> Any:
        if isinstance(one, float):
            return np.full(len(corpus), one)
        if hasattr(one, "predict_proba"):
            return one.predict_proba(features)[:, 1]
        return expit(one.decision_function(features))

    return np.column_stack(list(map(of_label, classifier.by_label)))
