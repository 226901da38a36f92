"""Multimodal topic models: mmLDA, Corr-LDA, tr-mmLDA, M3LDA, and your own in NumPyro."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mmtopics._version import __version__ as __version__

if TYPE_CHECKING:
    from mmtopics._loading import load
    from mmtopics._reading import read_corpus
    from mmtopics.corpus import Corpus, Counts, Skipped
    from mmtopics.corpus.sharded import ShardedCorpus
    from mmtopics.corpus.stored import open_corpus, write_corpus
    from mmtopics.errors import DataWarning, InputError
    from mmtopics.estimators.lda import LDA
    from mmtopics.estimators.presets import M3LDA, MMLDA, CorrLDA, TrMMLDA
    from mmtopics.estimators.selection import Choice, Trial, choose
    from mmtopics.estimators.structural import StructuralTopicModel
    from mmtopics.estimators.topic_model import TopicModel
    from mmtopics.photos.masks.mask_files import Mask
    from mmtopics.photos.plus.estimator import M3LDAPlus
    from mmtopics.photos.plus.reliability import Reliability
    from mmtopics.photos.scenes import write_scenes
    from mmtopics.readers.tokeniser import Tokeniser
    from mmtopics.results.outcome import Outcome
    from mmtopics.results.ranking import Annotation, RegionLabel, TagLabel
    from mmtopics.results.retrieval import Hit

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
    "StructuralTopicModel",
    "TagLabel",
    "Tokeniser",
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
    "_loading": ["load"],
    "_reading": ["read_corpus"],
    "corpus": ["Corpus", "Counts", "Skipped"],
    "corpus.sharded": ["ShardedCorpus"],
    "corpus.stored": ["open_corpus", "write_corpus"],
    "errors": ["DataWarning", "InputError"],
    "estimators.lda": ["LDA"],
    "estimators.presets": ["M3LDA", "MMLDA", "CorrLDA", "TrMMLDA"],
    "estimators.selection": ["Choice", "Trial", "choose"],
    "estimators.structural": ["StructuralTopicModel"],
    "estimators.topic_model": ["TopicModel"],
    "photos.masks.mask_files": ["Mask"],
    "photos.plus.estimator": ["M3LDAPlus"],
    "photos.plus.reliability": ["Reliability"],
    "photos.scenes": ["write_scenes"],
    "readers.tokeniser": ["Tokeniser"],
    "results.outcome": ["Outcome"],
    "results.ranking": ["Annotation", "RegionLabel", "TagLabel"],
    "results.retrieval": ["Hit"],
}


def __getattr__(name: str) -> Any:
    # Importing on first use keeps JAX out of `mmtopics --help` and `mmtopics inspect`.
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"mmtopics.{module}"), name)
    raise AttributeError(f"module 'mmtopics' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
