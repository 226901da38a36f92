"""The stock estimators by name, which `load`, the command and its checks all go by."""

import os
from pathlib import Path
from typing import Any

from mmtopics.estimators import loading
from mmtopics.estimators.base import Estimator
from mmtopics.estimators.definition import definition_of
from mmtopics.estimators.lda import LDA
from mmtopics.estimators.m3lda import M3LDA
from mmtopics.estimators.presets import MMLDA, CorrLDA, TrMMLDA
from mmtopics.photos.plus.estimator import M3LDAPlus

BY_NAME: dict[str, type[Estimator]] = {
    str(definition_of(kind).name): kind for kind in (MMLDA, CorrLDA, TrMMLDA, M3LDA, M3LDAPlus, LDA)
}


def load(
    path: str | os.PathLike[str], *, model: Any = None, kernel: Any = None, strict: bool = True
) -> Estimator:
    """Read a model that `save` or `mmtopics train` wrote.

    A file holds no code, and never makes this function import any. So for a model of your own, give
    your code again. The settings and the priors come from the file.

    Args:
        path: The model's file.
        model: Only for a model of your own: its NumPyro function, a `TopicModel` that has it, or
            your own subclass of an estimator.
        kernel: With a NumPyro function, what makes its kernel. None if that was derived.
        strict: Refuse functions that compute something else than those that trained the model.
            False lets you try a changed `predict` on the same parameters.

    Returns:
        The fitted estimator.

    Raises:
        InputError: The file is damaged, or needs other code than was given. The message names it.

    Examples:
        >>> from mmtopics import MMLDA, Corpus, load
        >>> corpus = Corpus.from_counts([[9, 0], [0, 9]] * 5, [["sky"], ["grass"]] * 5)
        >>> MMLDA(n_topics=2).fit(corpus).save("my.model")
        >>> load("my.model").labels_
        ('grass', 'sky')
    """
    estimator: Estimator = loading.load(Path(path), BY_NAME, model, kernel, strict)
    return estimator
