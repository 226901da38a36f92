"""Removing the HTML, XML and links that text from web sites and publishers holds."""

import html

import regex

_HIDDEN = regex.compile(
    r"<!--.*?-->|<(script|style)(?:\s[^<>]*)?>.*?</\1\s*>|<(?:!doctype|\?xml)[^<>]*>|<!\[cdata\[",
    regex.IGNORECASE | regex.DOTALL,
)
_TAG = regex.compile(
    r"""</?(?P<name>[a-z][\w:-]*+)
    (?:\s*+(?:[\w:.-]++\s*=\s*(?:(?P<quoted>"[^"<]*"|'[^'<]*')|[^\s<>]++)|(?P<bare>[\w-]++)))*+
    \s*/?>""",
    regex.IGNORECASE | regex.VERBOSE,
)
_CLOSING_TAG = regex.compile(r"</([\w:-]+)\s*>")
# These may stand within a word, as in CO<sub>2</sub>. Publishers' XML has its own names for some.
_INLINE = regex.compile("b|i|u|em|strong|mark|small|font|span|sub|sup|wbr|inf|italic|bold")
# A log that was copied from a terminal has these.
_COLOUR_CODE = regex.compile(r"\x1b\[[\d;]*m")
# html.unescape alone would also find "&eth" in "health&ethics".
_ENTITY = regex.compile(r"&(?:amp;)*(#?\w+;|(?:amp|nbsp|quot|lt|gt|#\d+)\b)")
# Where no space follows a link, a dash or another script does.
_LINK = regex.compile(
    r"""(?:(?<![a-z])[a-z]++://|\bwww\.|\bmailto:|\bdoi:\s?(?=10\.))
    [^\s<>"–—…，。、；！？（）\p{Ideographic}\p{Hiragana}\p{Katakana}]+
    |(?<![a-z\d_.+-])[a-z\d_.+-]++@(?:[a-z\d-]++\.)+[a-z]{2,}""",
    regex.IGNORECASE | regex.VERBOSE,
)


def plain_text(text: str) -> str:
    """The text without its tags, links and mail addresses, and with its entities spelled out."""
    if "<" in text:
        closed = set(_CLOSING_TAG.findall(text.lower()))
        text = _TAG.sub(lambda tag: _shown(tag, closed), _HIDDEN.sub(" ", text))
    text = _COLOUR_CODE.sub("", text)
    return str(_LINK.sub(" ", _ENTITY.sub(lambda one: html.unescape(f"&{one[1]}"), text)))


def _shown(tag: regex.Match, closed: set[str]) -> str:
    """What stands for something that has the form of a tag, as `<n and n>` has in `k<n and n>2`."""
    from lxml.html.defs import tags

    name = tag["name"].lower()
    if tag["bare"]:
        is_real = tag["quoted"] or (name in closed and not _INLINE.fullmatch(name))
    else:
        is_real = name in tags or name in closed or regex.search("[=/]", tag[0])
    return str(tag[0]) if not is_real else "" if _INLINE.fullmatch(name) else " "
