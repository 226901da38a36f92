"""Splitting prose, in any script, into the words that carry its meaning."""

import html
import unicodedata
from collections.abc import Sequence

import regex

from mmtopics.errors import warn

# Marks are the vowels of many scripts, and Persian joins the parts of a word with U+200C.
_LETTERS = r"\p{L}[\p{L}\p{M}\u200c\u200d]*"
_WORD = regex.compile(rf"{_LETTERS}(?:['’-]{_LETTERS})*")
# Scripts that put no space between words.
_UNSPACED = regex.compile(
    r"[\p{Ideographic}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}]"
)
# Text that is exported from web sites holds tags and links.
_MARKUP = regex.compile(r"</?[a-z][^<>]*>|https?://\S+", regex.IGNORECASE)
_STOP_WORDS = """
    a about above across after against all along alongside also among an and another any are around
    as at atop be because been before behind being below beneath beside between both but by can
    could did do does down during each either few for from had has have having he her here hers him
    his how i if in inside into is it its itself just like many me more most much my near nearby
    next no not of off on one onto or other our out outside over several she so some such than that
    the their them then there these they this those through to together too toward towards under
    underneath up upon us very was we were what when where which while who whose will with within
    without would you your
"""
_STOPS = frozenset(_STOP_WORDS.split())
# A full stop after a short word may end an abbreviation.
_END = regex.compile(r"(\w{4}\s*\.|(?!\.)\p{Sentence_Terminal})$")
# A run of this many characters of an unspaced script is a phrase, and no word.
_PHRASE = 8


def words_of(texts: Sequence[str], more_stop_words: Sequence[str] = ()) -> list[list[str]]:
    """Each text's words in lower case, without English stop words and single letters."""
    stop, documents = {*_STOPS, *more_stop_words}, []
    for text in texts:
        # Case folding gives the Turkish İ a second dot.
        plain = html.unescape(_MARKUP.sub(" ", text)).casefold().replace("i\u0307", "i")
        found = _WORD.findall(unicodedata.normalize("NFC", plain).replace("’", "'"))
        words = (word.removesuffix("'s") for word in found)
        documents.append([w for w in words if w not in stop and (w[1:] or _is_a_word_alone(w))])
    if phrase := next((w for own in documents for w in own if is_phrase(w)), None):
        warn(
            f"{phrase[:30]!r} has no spaces between its words, so it counts as one; split such "
            "text into words first, with a segmenter for its language"
        )
    return documents


def _is_a_word_alone(letter: str) -> bool:
    """A Chinese character or a Korean syllable can be a whole word."""
    return bool(regex.match(r"[\p{Ideographic}\p{Hangul}]", letter))


def is_phrase(run: str) -> bool:
    """Whether a run without spaces is several words, in a script that does not separate them."""
    return len(run) >= _PHRASE and len(_UNSPACED.findall(run)) >= _PHRASE


def has_stop_words(text: str) -> bool:
    """Whether a text has a word such as "the", which a list of keywords seldom has."""
    return not _STOPS.isdisjoint(text.casefold().split())


def is_sentence(text: str) -> bool:
    """Whether a text is too long for a label, or ends as a sentence does."""
    n_words, has_end = len(text.split()), bool(_END.search(text))
    is_unspaced = len(_UNSPACED.findall(text)) > 3
    return n_words > 5 or is_phrase(text) or (has_end and (n_words > 2 or is_unspaced))
