"""Turning free-text captions into labels."""

import re
from collections import Counter
from collections.abc import Sequence

from mmtopics.corpus.names import name_key
from mmtopics.readers.nested import is_bracketed
from mmtopics.readers.prose import has_stop_words, is_sentence, words_of

_PROSE_HEADING = re.compile("caption|comment|description|prompt|sentence|text|title", re.IGNORECASE)
_LIST_HEADING = re.compile("label|keyword|tag|class|categor", re.IGNORECASE)
# General lists also drop words that name things in pictures, such as "fire" and "mill".
_OF_ANY_PICTURE = {"front", "image", "photo", "photograph", "picture", "three", "top", "two"}


def is_prose(heading: str, cells: Sequence[str]) -> bool:
    """Whether a column holds sentences. Its heading decides how much it takes to show that."""
    is_likely = bool(_PROSE_HEADING.search(heading))

    def looks_so(run: str) -> bool:
        n_words = len(run.split())
        if is_likely:
            return n_words >= 4 or is_sentence(run) or (n_words > 1 and has_stop_words(run))
        if _LIST_HEADING.search(heading) or n_words < 4:
            return False
        return is_sentence(run) or has_stop_words(run)

    filled = [cell for cell in cells if cell and not (is_bracketed(cell) and not is_likely)]
    long = (any(map(looks_so, re.split("[;|,\n]", cell))) for cell in filled)
    return 2 * sum(long) > len(filled)


def caption_words(documents: Sequence[Sequence[str]], min_count: int | None) -> list[list[str]]:
    """The words of each document's captions, without English stop words and rare words."""
    found = words_of([" ".join(captions) for captions in documents])
    words = [sorted(set(own) - _OF_ANY_PICTURE) for own in found]
    # Among a handful of captions, every word is rare.
    usual = 1 if len(words) < 10 else min(max(2, len(words) // 500), 50)
    return common_words(words, min_count or usual)


def common_words(documents: Sequence[Sequence[str]], min_count: int) -> list[list[str]]:
    """Each document's words, without those that fewer than `min_count` documents have."""
    uses = Counter(key for words in documents for key in set(map(name_key, words)))
    return [[word for word in words if uses[name_key(word)] >= min_count] for words in documents]
