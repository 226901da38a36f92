"""The models behind one interface that follows scikit-learn's habits."""

import os
from pathlib import Path

from mmtopics.estimators import storage
from mmtopics.estimators.base import TopicModel
from mmtopics.estimators.clda import CorrLDA
from mmtopics.estimators.m3lda import M3LDA
from mmtopics.estimators.mmlda import MMLDA
from mmtopics.estimators.plus import M3LDAPlus
from mmtopics.estimators.selection import choose
from mmtopics.estimators.trmmlda import TrMMLDA

__all__ = ["M3LDA", "MMLDA", "CorrLDA", "M3LDAPlus", "TrMMLDA", "choose", "load"]

BY_NAME: dict[str, type[TopicModel]] = {
    estimator._name: estimator for estimator in (MMLDA, CorrLDA, TrMMLDA, M3LDA, M3LDAPlus)
}


def load(path: str | os.PathLike[str]) -> TopicModel:
    """Read a model that `save` or `mmtopics train` wrote."""
    model: TopicModel = storage.load(Path(path), BY_NAME)
    return model
