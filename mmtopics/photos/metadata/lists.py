"""The lists in which programs keep keywords in XMP, and what each of their entries stands for.

Programs rewrite each other's entries. darktable cuts `New York, NY` at its comma, and adds the
parents in `Animals|Mammals|dog` to the flat list. digiKam takes the slash in `AC/DC` for a
hierarchy. We call such a by-product an echo. It must not be mistaken for a keyword that the owner
gave.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from mmtopics.corpus.names import name_key, tidy
from mmtopics.photos.item import Trail
from mmtopics.photos.metadata.conversion import split_joined
from mmtopics.photos.metadata.packet import Packet, qualified
from mmtopics.readers import safe_xml

_TOOLS = {"darktable", "_digikam_internal_tags_"}


class KeywordList(NamedTuple):
    """An XMP property that lists keywords."""

    prefix: str
    local_name: str
    # Between the levels of a hierarchy.
    separator: str = "|"
    kind: str = "Bag"

    @property
    def name(self) -> str:
        """The property's name with its namespace spelled out, as `Packet` takes it."""
        return qualified(f"{self.prefix}:{self.local_name}")

    def trail(self, text: str, unsplit: Iterable[str] = ()) -> Trail:
        """Split an entry into its levels. A last level that is in `unsplit` keeps its slashes."""
        last = max((w for w in unsplit if f"/{text}".endswith(f"/{w}")), key=len, default="")
        levels = *text.removesuffix(last).split(self.separator), last
        return tuple(filter(None, map(tidy, levels))) or ("",)

    def text(self, trail: Trail) -> str:
        """The entry for a keyword with these levels."""
        return trail[-1] if self == FLAT else self.separator.join(trail)


# We write these three. Lightroom and darktable prefer the second, digiKam and Immich the third.
FLAT = KeywordList("dc", "subject")
LIGHTROOM = KeywordList("lr", "hierarchicalSubject")
DIGIKAM = KeywordList("digiKam", "TagsList", "/", "Seq")
MAIN = FLAT, LIGHTROOM, DIGIKAM
# Other programs' lists, most of which digiKam also fills.
MINOR = (
    KeywordList("MicrosoftPhoto", "LastKeywordXMP", "/"),
    KeywordList("MicrosoftPhoto_1_", "LastKeywordXMP", "/"),
    KeywordList("MicrosoftPhoto", "LastKeywordIPTC", "/"),
    KeywordList("MicrosoftPhoto_1_", "LastKeywordIPTC", "/"),
    KeywordList("mediapro", "CatalogSets"),
    KeywordList("expressionmedia", "CatalogSets"),
    KeywordList("acdsee", "keywords"),
)
_JOINED = qualified("pdf:Keywords"), qualified("xmp:Keywords")
_ACDSEE_TREE, _MWG_TREE = qualified("acdsee:categories"), qualified("mwg-kw:Keywords")
NAMES = *(one.name for one in (*MAIN, *MINOR)), *_JOINED, _ACDSEE_TREE, _MWG_TREE


class Entry(NamedTuple):
    """One entry of a main list."""

    source: KeywordList
    text: str
    trail: Trail
    # The keywords that it stands for, by `name_key`. A parent that a program repeated has none.
    keywords: dict[str, str]


def read_entries(packet: Packet, ours: Sequence[str], owners: Sequence[str]) -> list[Entry]:
    """The entries of the main lists, without the tags that programs keep for themselves.

    `ours` are the keywords that we wrote, and `owners` those that the owner had at that time.
    """
    known = {name_key(word): word for word in (*owners, *ours)}
    entries = _literal_entries(packet, known.values())
    nested = [entry.trail for entry in entries if entry.source != FLAT]
    listed = {(entry.source, name_key(entry.trail[-1])) for entry in entries}

    def is_ours(trail: Trail) -> bool:
        return any(name_key(trail[-1]) in {name_key(word), *_pieces([word])} for word in ours)

    def parents(trails: Iterable[Trail]) -> set[str]:
        levels = [level for trail in trails for level in trail[:-1]]
        return {*map(name_key, levels), *_pieces(levels)}

    repeated = parents(filter(is_ours, nested)) - parents(t for t in nested if not is_ours(t))
    echoes: dict[tuple[KeywordList, str], dict[str, str]] = {}
    for key, word in known.items():
        above = [level for trail in nested if name_key(trail[-1]) == key for level in trail[:-1]]
        for source in MAIN:
            for piece in _pieces(above if (source, key) in listed else [*above, word]):
                echoes.setdefault((source, piece), {})[key] = word
    # A program may have cut one of our entries within a parent, which leaves a shorter trail.
    cut = [trail for trail in nested if (LIGHTROOM, name_key(trail[-1])) in echoes]
    repeated |= parents(trail for trail in cut if name_key(trail[-1]) not in known)

    def meaning(entry: Entry) -> dict[str, str]:
        key = name_key(entry.trail[-1])
        wholes = echoes.get((entry.source, key), {})
        is_echo = wholes or (entry.source == FLAT and key in repeated)
        return wholes if is_echo and key not in known else entry.keywords | wholes

    return [entry._replace(keywords=meaning(entry)) for entry in entries]


def _literal_entries(packet: Packet, known: Iterable[str]) -> list[Entry]:
    """The main lists' entries taken literally, before echoes are recognised."""
    texts = {source: packet.texts(source.name) for source in MAIN}
    # A slash in digiKam's list is no hierarchy if the keyword has it elsewhere too.
    elsewhere = (FLAT.trail(text)[-1] for text in (*texts[FLAT], *texts[LIGHTROOM]))
    slashed = [word for word in (*known, *elsewhere) if "/" in word]
    trails = [
        (source, text, source.trail(text, slashed if source == DIGIKAM else ()))
        for source in MAIN
        for text in texts[source]
    ]
    # A flat list may repeat each level of a program's own tag.
    internal = (trail for *_, trail in trails if is_internal_tag(trail))
    of_tools = {name_key(level) for trail in internal for level in trail}
    return [
        Entry(source, text, trail, {key: trail[-1]})
        for source, text, trail in trails
        if (key := name_key(trail[-1]))
        and not (is_internal_tag(trail) or (source == FLAT and key in of_tools))
    ]


def is_internal_tag(trail: Trail) -> bool:
    """Whether this is a program's internal tag, such as `darktable|format|jpg`."""
    return len(trail) > 1 and name_key(trail[0]) in _TOOLS


def _pieces(levels: Iterable[str]) -> set[str]:
    """The keys of what is left when programs cut these at commas and slashes."""
    cut = (re.split("[,/]", level) for level in levels)
    return {name_key(piece) for pieces in cut if len(pieces) > 1 for piece in pieces}


def minor_trails(packet: Packet) -> list[Trail]:
    """The keywords in every other place that XMP has for them."""
    flat = [text for text in packet.texts(FLAT.name) if "/" in text]
    found = [source.trail(text, flat) for source in MINOR for text in packet.texts(source.name)]
    joined = (text for name in _JOINED for text in packet.texts(name))
    found += [FLAT.trail(word) for text in joined for word in split_joined(text)]
    for text in packet.texts(_ACDSEE_TREE):  # This is XML of its own, kept as text.
        with suppress(ValueError):
            found += _acdsee_trails(safe_xml.parse(text), ())
    if (tree := packet.element(_MWG_TREE)) is not None:
        found += _mwg_trails(tree, ())
    return [trail for trail in found if trail[-1] and not is_internal_tag(trail)]


def _acdsee_trails(parent: Any, above: Trail) -> Iterator[Trail]:
    for category in parent:
        trail = *above, tidy(category.text or "")
        if category.get("Assigned") == "1":
            yield trail
        yield from _acdsee_trails(category, trail)


def _mwg_trails(node: Any, above: Trail) -> Iterator[Trail]:
    """The leaves of the Metadata Working Group's tree."""
    name = qualified("mwg-kw:Keyword")
    word = tidy(node.get(name) or node.findtext(name) or "")
    trail = (*above, word) if word else above
    below = [one for child in node.iterfind("*") for one in _mwg_trails(child, trail)]
    yield from below or [trail] * bool(word)
