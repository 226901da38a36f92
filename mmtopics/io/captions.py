"""Turning free-text captions into labels."""

import html
import re
from collections import Counter
from collections.abc import Sequence

from mmtopics.corpus.names import name_key

_WORD = re.compile(r"[^\W\d_]+(?:['’-][^\W\d_]+)*")
# Descriptions that are exported from photo sites hold tags and links.
_MARKUP = re.compile(r"</?[a-z][^<>]*>|https?://\S+", re.IGNORECASE)
# We keep our own list, because general ones also drop words that name things in pictures, such as
# "fire" and "mill".
_STOP_WORDS = """
    a about above across after against all along alongside also among an and another any are around
    as at atop be because been before behind being below beneath beside between both but by can
    could did do does down during each either few for from front had has have having he her here
    hers him his how i if image in inside into is it its itself just like many me more most much my
    near nearby next no not of off on one onto or other our out outside over photo photograph
    picture several she so some such than that the their them then there these they this those
    three through to together too top toward towards two under underneath up upon us very was we
    were what when where which while who whose will with within without would you your
"""


def is_prose(cells: Sequence[str]) -> bool:
    """Whether most cells hold a run of four words or more, which a keyword seldom is."""
    filled = [cell for cell in cells if cell]
    long = (any(len(run.split()) >= 4 for run in re.split("[;|,\n]", cell)) for cell in filled)
    return 2 * sum(long) > len(filled)


def caption_words(documents: Sequence[Sequence[str]], min_count: int | None) -> list[list[str]]:
    """The words of each document's captions, without English stop words and rare words."""
    stop = set(_STOP_WORDS.split())
    texts = (html.unescape(_MARKUP.sub(" ", " ".join(captions))) for captions in documents)
    found = (_WORD.findall(name_key(text)) for text in texts)
    words = [sorted({re.sub("['’]s$", "", word) for word in own} - stop) for own in found]
    words = [[word for word in own if len(word) > 1] for own in words]
    # Among a handful of captions, every word is rare.
    usual = 1 if len(words) < 10 else min(max(2, len(words) // 500), 50)
    return common_words(words, min_count or usual)


def common_words(documents: Sequence[Sequence[str]], min_count: int) -> list[list[str]]:
    """Each document's words, without those that fewer than `min_count` documents have."""
    uses = Counter(key for words in documents for key in set(map(name_key, words)))
    return [[word for word in words if uses[name_key(word)] >= min_count] for words in documents]
