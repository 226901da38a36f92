"""A corpus that is read a shard at a time, and functions that take it or a plain corpus."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, takewhile
from typing import TypeAlias

from mmtopics._utils.audience import Audience
from mmtopics._utils.temporary import TemporaryList
from mmtopics.corpus.corpus import Corpus, Skipped
from mmtopics.corpus.joining import join_mapped
from mmtopics.errors import InputError


class ShardedCorpus:
    """Documents on disk, from `open_corpus`. Models train and predict on it in bounded memory.

    Attributes:
        skipped: The inputs that were left out when the corpus was made, each with its reason.
    """

    skipped: tuple[Skipped, ...] = ()

    def __init__(
        self,
        read: Callable[[], Iterable[Corpus]],
        length: int | None,
        skipped: tuple[Skipped, ...] = (),
    ) -> None:
        self._read, self._length, self.skipped = read, length, skipped

    def shards(self) -> Iterator[Corpus]:
        """Read the documents in order, a shard at a time.

        Returns:
            An iterator of corpora that share their vocabularies.
        """
        return iter(self._read())

    def load(self) -> Corpus:
        """Read all the documents at once.

        Returns:
            One corpus. Its vectors stay on disk, memory-mapped.
        """
        return replace(join_mapped(self.shards()), skipped=self.skipped)

    def __len__(self) -> int:
        if self._length is None:
            self._length = sum(map(len, self.shards()))
        return self._length

    def __repr__(self) -> str:
        return f"<ShardedCorpus: {len(self):,} documents>"

    def _repr_html_(self) -> str:
        return first_shard(self)._first_documents(repr(self))


Documents: TypeAlias = Corpus | ShardedCorpus


def shards(documents: Documents) -> Iterator[Corpus]:
    """Iterate over the shards. A plain corpus is its own only shard."""
    if not isinstance(documents, Corpus | ShardedCorpus):
        raise InputError(
            f"expected a Corpus, not {type(documents).__name__}; "
            "make one with Corpus.from_counts or read_corpus"
        )
    return documents.shards() if isinstance(documents, ShardedCorpus) else iter([documents])


def first_shard(documents: Documents) -> Corpus:
    """The first shard, which shows the vocabularies and the kind of regions of them all."""
    return next(shards(documents))


def in_memory(documents: Documents) -> Corpus:
    """The documents as one plain corpus, loaded if they are sharded."""
    return documents.load() if isinstance(documents, ShardedCorpus) else first_shard(documents)


def audience_of(documents: Documents) -> Audience:
    """Who may read all the documents' pictures. Everyone may, if they have none."""
    paths = (shard.paths or () for shard in shards(documents))
    return Audience.of(chain.from_iterable(takewhile(bool, paths)))


def map_shards(
    documents: Documents, change: Callable[[Corpus], Corpus], *, costly: bool = False
) -> Documents:
    """Apply `change` to each shard whenever it is read.

    A `costly` change is applied only once, and its results are kept in a temporary file.
    """
    if not isinstance(documents, ShardedCorpus):
        return change(first_shard(documents))
    if costly:
        kept = TemporaryList(map(change, documents.shards()))
        return ShardedCorpus(lambda: kept, documents._length)
    return ShardedCorpus(lambda: map(change, documents.shards()), documents._length)


def labelled(documents: Documents) -> Documents:
    """The documents that have a label, sharded if the input is."""
    if isinstance(documents, Corpus):
        return documents.labelled()
    return ShardedCorpus(lambda: map(Corpus.labelled, documents.shards()), None)
