"""Multimodal topic models: mmLDA, Corr-LDA, tr-mmLDA and M3LDA."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmtopics._reading import read_corpus
    from mmtopics._scenes import write_scenes
    from mmtopics.corpus import Corpus
    from mmtopics.corpus.sharded import ShardedCorpus
    from mmtopics.corpus.stored import open_corpus, write_corpus
    from mmtopics.errors import DataWarning, InputError
    from mmtopics.estimators import M3LDA, MMLDA, CorrLDA, M3LDAPlus, TrMMLDA, choose, load

__all__ = [
    "M3LDA",
    "MMLDA",
    "Corpus",
    "CorrLDA",
    "DataWarning",
    "InputError",
    "M3LDAPlus",
    "ShardedCorpus",
    "TrMMLDA",
    "choose",
    "load",
    "open_corpus",
    "read_corpus",
    "write_corpus",
    "write_scenes",
]

_HOMES = {
    "read_corpus": "_reading",
    "write_scenes": "_scenes",
    "Corpus": "corpus",
    "ShardedCorpus": "corpus.sharded",
    "open_corpus": "corpus.stored",
    "write_corpus": "corpus.stored",
    "DataWarning": "errors",
    "InputError": "errors",
}


def __getattr__(name: str) -> Any:
    # Importing on first use keeps JAX out of `mmtopics --help` and `mmtopics inspect`.
    if name not in __all__:
        raise AttributeError(f"module 'mmtopics' has no attribute {name!r}")
    return getattr(import_module(f"mmtopics.{_HOMES.get(name, 'estimators')}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
