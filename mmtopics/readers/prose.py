"""Splitting prose, in any script, into its terms."""

import unicodedata

import regex

from mmtopics.readers.markup import plain_text

# Scripts that put no space between words.
_UNSPACED_LETTER = r"[\p{Ideographic}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}]"
_UNSPACED = regex.compile(_UNSPACED_LETTER)
_INVISIBLE = regex.compile(
    rf"""\u00ad\s*\n\s*                              # A line that ends within a word.
    |(?<=\p{{L}}-)\r?\n(?=\p{{L}})
    |(?<!{_UNSPACED_LETTER})\u200b(?!{_UNSPACED_LETTER})  # In Thai and Khmer it is the space.
    |(?<![\p{{Arabic}}\p{{M}}])[\u200c\u200d]        # They belong to Persian and Indic spelling.
    |\u200c(?!\p{{L}})
    |\u0640                                          # It stretches an Arabic word.
    |(?![\u200b-\u200d])\p{{Default_Ignorable_Code_Point}}""",
    regex.VERBOSE,
)
# Ligatures and other printers' forms. NFKC on all the text would also respell Thai, and add the
# letters of ™ to a name.
_PRINTED_FORM = regex.compile(r"[²³¹⁰⁴-⁺₀-₉\ufb00-\ufdf9\ufe70-\uffdc\p{dt=Font}]+")
_SAME_MARKS = str.maketrans("’‘ʼ´‐‑−", "''''---")
_JOINER = r"""
    ['_·׳״־-]
    |(?<=\p{L})–(?=\d)                               # COVID–19, as journals print it
    |(?<=\p{Hebrew})"(?=\p{Hebrew})
    |(?<=\b\w\w?)&                                   # R&D
    |(?<=\d)\.(?=\d)|(?<=\b\d+),(?=\d)               # PM2.5 and 1,3-butadiene
    |(?<=\b\p{LC})(?:[./](?=\p{LC}\b)|\.(?=\d))      # U.S., I/O and H.264
    |(?<=\b\p{Lu}\p{Ll})\.(?=\p{Lu}\b)               # Ph.D.
    |\.(?=(?:com|org|net|js|py)\b)                   # Any other dot may end a sentence.
"""
# Marks are the vowels of many scripts.
_PART = r"[\p{L}\p{Nd}][\p{L}\p{Nd}\p{M}\u200c\u200d]*+"
_TERM = regex.compile(
    rf"{_PART}(?:(?:{_JOINER}){_PART})*+(?:[+\#]{{1,2}}(?![\w+\#]))?", regex.VERBOSE
)
_LETTER = regex.compile(r"\p{L}")
# A Chinese character or a Korean syllable can be a whole word.
_WORD_ALONE = regex.compile(r"[\p{Ideographic}\p{Hangul}]")
_ENGLISH = """
    a about above across after against all along alongside also among an and another any are around
    as at atop be because been before behind being below beneath beside between both but by can
    could did do does down during each either few for from had has have having he her here hers him
    his how i if in inside into is it its itself just like many me more most much my near nearby
    next no not of off on one onto or other our out outside over several she so some such than that
    the their them then there these they this those through to together too toward towards under
    underneath up upon us very was we were what when where which while who whose will with within
    without would you your e.g i.e n/a w/o
"""
# Those of any English text, a caption included.
STOP_WORDS = frozenset(_ENGLISH.split())
# A full stop after a short word may end an abbreviation.
_END = regex.compile(r"(\w{4}\s*\.|(?!\.)\p{Sentence_Terminal})$")
# A run of this many characters of an unspaced script is a phrase, and no word.
_PHRASE = 8


def terms_of(text: str) -> list[str]:
    """A text's terms in lower case. Each is whole, as "covid-19" is, and has a letter."""
    text = _PRINTED_FORM.sub(lambda form: unicodedata.normalize("NFKC", form[0]), plain_text(text))
    text = _INVISIBLE.sub("", unicodedata.normalize("NFC", text).translate(_SAME_MARKS))
    # Case folding would respell ς and ß. Lower case gives the Turkish İ a second dot.
    terms = (term.lower().replace("i\u0307", "i") for term in _TERM.findall(text))
    terms = (term.removesuffix("'s").replace("–", "-") for term in terms)
    return [term for term in terms if term.isalpha() or _LETTER.search(term)]


def is_word(term: str) -> bool:
    """Whether a term is more than a single letter."""
    return bool(term[1:] or _WORD_ALONE.match(term))


def is_phrase(run: str) -> bool:
    """Whether a run without spaces is several words, in a script that does not separate them."""
    return len(run) >= _PHRASE and len(_UNSPACED.findall(run)) >= _PHRASE


def has_stop_words(text: str) -> bool:
    """Whether a text has a word such as "the", which a list of keywords seldom has."""
    return not STOP_WORDS.isdisjoint(text.casefold().split())


def is_sentence(text: str) -> bool:
    """Whether a text is too long for a label, or ends as a sentence does."""
    n_words, has_end = len(text.split()), bool(_END.search(text))
    is_unspaced = len(_UNSPACED.findall(text)) > 3
    return n_words > 5 or is_phrase(text) or (has_end and (n_words > 2 or is_unspaced))
