"""Documents as arrays on the host: regions, labels and tags."""

from mmtopics.corpus.corpus import Corpus, Skipped
from mmtopics.corpus.counts import Counts

__all__ = ["Corpus", "Counts", "Skipped"]
