"""Multimodal topic models: mmLDA, Corr-LDA, tr-mmLDA, M3LDA, and any that you write in NumPyro."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mmtopics._version import __version__ as __version__

if TYPE_CHECKING:
    from mmtopics._registry import load
    from mmtopics._retrieval import Hit
    from mmtopics._scenes import write_scenes
    from mmtopics.corpus import Corpus, Counts, Skipped
    from mmtopics.corpus.sharded import ShardedCorpus
    from mmtopics.corpus.stored import open_corpus, write_corpus
    from mmtopics.errors import DataWarning, InputError
    from mmtopics.estimators.lda import LDA
    from mmtopics.estimators.m3lda import M3LDA
    from mmtopics.estimators.outcome import Outcome
    from mmtopics.estimators.presets import MMLDA, CorrLDA, TrMMLDA
    from mmtopics.estimators.ranking import Annotation, RegionLabel, TagLabel
    from mmtopics.estimators.selection import Choice, Trial, choose
    from mmtopics.estimators.topic_model import TopicModel
    from mmtopics.io.masks import Mask
    from mmtopics.plus.estimator import M3LDAPlus
    from mmtopics.plus.reliability import Reliability
    from mmtopics.reading.corpora import read_corpus

__all__ = [
    "LDA",
    "M3LDA",
    "MMLDA",
    "Annotation",
    "Choice",
    "Corpus",
    "CorrLDA",
    "Counts",
    "DataWarning",
    "Hit",
    "InputError",
    "M3LDAPlus",
    "Mask",
    "Outcome",
    "RegionLabel",
    "Reliability",
    "ShardedCorpus",
    "Skipped",
    "TagLabel",
    "TopicModel",
    "TrMMLDA",
    "Trial",
    "choose",
    "load",
    "open_corpus",
    "read_corpus",
    "write_corpus",
    "write_scenes",
]

_MODULES = {
    "_registry": ["load"],
    "_retrieval": ["Hit"],
    "_scenes": ["write_scenes"],
    "corpus": ["Corpus", "Counts", "Skipped"],
    "corpus.sharded": ["ShardedCorpus"],
    "corpus.stored": ["open_corpus", "write_corpus"],
    "errors": ["DataWarning", "InputError"],
    "estimators.lda": ["LDA"],
    "estimators.m3lda": ["M3LDA"],
    "estimators.outcome": ["Outcome"],
    "estimators.presets": ["MMLDA", "CorrLDA", "TrMMLDA"],
    "io.masks": ["Mask"],
    "estimators.ranking": ["Annotation", "RegionLabel", "TagLabel"],
    "estimators.selection": ["Choice", "Trial", "choose"],
    "estimators.topic_model": ["TopicModel"],
    "plus.estimator": ["M3LDAPlus"],
    "plus.reliability": ["Reliability"],
    "reading.corpora": ["read_corpus"],
}


def __getattr__(name: str) -> Any:
    # Importing on first use keeps JAX out of `mmtopics --help` and `mmtopics inspect`.
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"mmtopics.{module}"), name)
    raise AttributeError(f"module 'mmtopics' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
