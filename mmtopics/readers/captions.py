"""Turning free-text captions into labels."""

import re
from collections.abc import Sequence

from mmtopics.corpus.recipes import Remembered
from mmtopics.readers.nested import is_bracketed
from mmtopics.readers.prose import STOP_WORDS, has_stop_words, is_sentence
from mmtopics.readers.tokeniser import common_words, remembered_in, tokenised_by, words_of

_PROSE_HEADING = re.compile("caption|comment|description|prompt|sentence|text|title", re.IGNORECASE)
_LIST_HEADING = re.compile("label|keyword|tag|class|categor", re.IGNORECASE)
# General lists also drop words that name things in pictures, such as "fire" and "mill".
_OF_ANY_PICTURE = {"front", "image", "photo", "photograph", "picture", "three", "top", "two"}
_STOP_WORDS = STOP_WORDS | _OF_ANY_PICTURE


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
    """The words of each document's captions, without stop words and rare words."""
    found = words_of([" ".join(captions) for captions in documents], _STOP_WORDS)
    words = [sorted(set(own)) for own in found]
    # Among a handful of captions, every word is rare.
    usual = 1 if len(words) < 10 else min(max(2, len(words) // 500), 50)
    return common_words(words, min_count or usual)


def query_words(text: str, remembered: Remembered) -> list[str]:
    """The words of a query, split as a model's captions were."""
    with tokenised_by(remembered_in(remembered)):
        return words_of([text], _STOP_WORDS)[0]
