"""From texts to the words that carry their meaning."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from mmtopics.corpus import Corpus
from mmtopics.corpus.arrays import is_missing
from mmtopics.corpus.frames import rows_of
from mmtopics.corpus.names import name_key
from mmtopics.corpus.order import common_index
from mmtopics.corpus.recipes import Remembered, with_reading
from mmtopics.errors import InputError, warn
from mmtopics.readers import languages, prose

Words = list[list[str]]


@dataclass(frozen=True)
class Tokeniser:
    """Splits texts into words, as `read_corpus` does with those in a file.

    It drops markup, links, plain numbers, single letters and stop words, and gives the rest in
    lower case. A model remembers its corpus's tokeniser, and uses it on any strings it is given.

    Attributes:
        language: Whose stop words to drop: a code or a name, such as "de" or "German"; several,
            as in "de,en"; or "none". None is English, unless the texts are plainly in another
            language, which a warning then names.
        stop_words: More words to drop. One that begins with "-", such as "-gut", is kept,
            although the language's list has it.
        stem: Cut each word to its stem, by Snowball's stemmer for the first language.

    Examples:
        >>> from mmtopics import Tokeniser
        >>> Tokeniser(stem=True)(["The herons are wading in rivers."])
        [['heron', 'wade', 'river']]
        >>> Tokeniser("de", stop_words=["Plan"]).corpus(["Der Wald und der Plan"]).words.names
        ('wald',)
    """

    language: str | None = None
    stop_words: Sequence[str] = ()
    stem: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.language, str | None):
            raise InputError(f"language must be text, such as 'de,en', not {self.language!r}")
        languages.codes_of(self.language or "en")
        object.__setattr__(self, "stop_words", tuple(sorted(_texts(self.stop_words, "stop_words"))))

    def __call__(self, texts: Iterable[str]) -> Words:
        """Split some texts.

        Args:
            texts: A list or a column of strings. A missing one is an empty text.

        Returns:
            Each text's words, in order.
        """
        return self._split(_texts(texts, "texts"))[0]

    def corpus(
        self,
        texts: Iterable[str],
        labels: Any = None,
        *,
        ids: Sequence[str] | None = None,
        extras: Any = None,
        min_count: int = 1,
    ) -> Corpus:
        """Make a corpus of some texts, which remembers how they were split.

        Args:
            texts: A list or a column of strings.
            labels: Their labels, as for `Corpus.from_counts`.
            ids: The name of each document. By default it is the row number, as text.
            extras: A data frame or a dict of their covariates and responses.
            min_count: Leave out words that fewer documents have.

        Returns:
            A document for each text.
        """
        index = common_index(texts=texts, labels=labels, ids=ids, extras=extras)
        words, settled = self._split(_texts(texts, "texts"))
        found = Corpus.from_counts(common_words(words, min_count), labels, ids=ids, extras=extras)
        return replace(found, recipe=with_reading(None, noted_of(settled)), _index=index)

    def _split(
        self, texts: Sequence[str], english: Collection[str] | None = None
    ) -> tuple[Words, "Tokeniser"]:
        """The words, and this tokeniser with its language. `english` replaces that one's list."""
        terms = list(map(prose.terms_of, texts))
        uses = Counter(chain.from_iterable(terms))
        language = self.language or languages.language_of(uses)
        codes = languages.codes_of(language)
        stop, stem = self._stopped(codes, english), self.stem and languages.stemmer_of(codes)

        def word_of(term: str) -> str | None:
            first, _, rest = term.partition("'")
            # As in "l'état" and "dell'arte".
            is_elided = rest and set(codes) - {"en"} and (first in stop or not first[1:])
            word = rest if is_elided else term
            if term in stop or word in stop or not prose.is_word(word):
                return None
            return stem(word) if stem else word

        words = {term: word for term in uses if (word := word_of(term))}
        if phrase := next(filter(prose.is_phrase, words), None):
            warn(
                f"{phrase[:30]!r} has no spaces between its words, so it counts as one; split such "
                "text into words first, with a segmenter for its language"
            )
        found = [[words[term] for term in own if term in words] for own in terms]
        return found, replace(self, language=language)

    def _stopped(self, codes: list[str], english: Collection[str] | None) -> set[str]:
        lists = (english if english and c == "en" else languages.stop_words_of(c) for c in codes)
        own = [(one.strip().startswith("-"), prose.terms_of(one)) for one in self.stop_words]
        kept, added = ({t for keep, terms in own if keep == k for t in terms} for k in (1, 0))
        return added.union(*lists) - kept


def are_texts(given: Any) -> bool:
    """Whether documents are given as a list or a column of strings."""
    is_column = isinstance(given, list | tuple) or len(getattr(given, "shape", ())) == 1
    return is_column and isinstance(next((own for own in given if not is_missing(own)), 0), str)


def _texts(given: Any, what: str) -> list[str]:
    if not isinstance(rows := rows_of(given, what), list):
        raise InputError(f"{what}: give a list or a column of strings, not {given!r:.40}")
    for number, row in enumerate(rows):
        if not (isinstance(row, str) or is_missing(row)):
            raise InputError(f"{what}: row {number} holds {row!r:.40}, which is no string")
    return [row if isinstance(row, str) else "" for row in rows]


def common_words(documents: Sequence[Sequence[str]], min_count: int) -> Words:
    """Each document's words, without those that fewer than `min_count` documents have."""
    uses = Counter(key for words in documents for key in set(map(name_key, words)))
    return [[word for word in words if uses[name_key(word)] >= min_count] for words in documents]


def noted_of(tokeniser: Tokeniser) -> dict[str, Any]:
    """What a model remembers of a tokeniser."""
    return {**vars(tokeniser), "stop_words": list(tokeniser.stop_words)}


def remembered_in(remembered: Remembered) -> Tokeniser:
    """A model's tokeniser. One that remembers none was trained with English stop words."""
    language, stop_words = remembered.get("language", "en"), remembered.get("stop_words", ())
    return Tokeniser(language, stop_words, remembered.get("stem", False))


_of_files: ContextVar[tuple[Tokeniser, dict[str, Any]]] = ContextVar("tokeniser")


@contextmanager
def tokenised_by(tokeniser: Tokeniser) -> Iterator[dict[str, Any]]:
    """Within the block, `words_of` uses this tokeniser, and notes that in the dict it yields."""
    token = _of_files.set((tokeniser, noted := dict[str, Any]()))
    try:
        yield noted
    finally:
        _of_files.reset(token)


def words_of(texts: Sequence[str], english: Collection[str] | None = None) -> Words:
    """The words of the texts in a file that is being read. `english` replaces that stop list."""
    tokeniser, noted = _of_files.get((Tokeniser(), {}))
    words, settled = tokeniser._split(texts, english)
    noted |= noted_of(settled) if any(texts) else {}
    return words
