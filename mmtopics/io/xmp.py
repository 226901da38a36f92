"""The keywords in an XMP packet, and changing them without touching anything else."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from lxml import etree

from mmtopics.corpus.names import name_key, tidy
from mmtopics.errors import InputError
from mmtopics.io.item import union, without
from mmtopics.io.label_xml import MAX_XML_BYTES

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{_RDF[1:-1]}">
  <rdf:Description rdf:about="">
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>""".encode()
_TOOLS = {"darktable", "_digikam_internal_tags_"}

Trail = tuple[str, ...]


class _List(NamedTuple):
    prefix: str
    namespace: str
    name: str
    # Between the levels of a hierarchy.
    separator: str = ""
    container: str = "Bag"

    @property
    def tag(self) -> str:
        return f"{{{self.namespace}}}{self.name}"

    def trail(self, text: str) -> Trail:
        levels = text.split(self.separator) if self.separator else [text]
        return tuple(filter(None, map(tidy, levels))) or ("",)


_SUBJECT = _List("dc", "http://purl.org/dc/elements/1.1/", "subject")
_LIGHTROOM = _List("lr", "http://ns.adobe.com/lightroom/1.0/", "hierarchicalSubject", "|")
_DIGIKAM = _List("digiKam", "http://www.digikam.org/ns/1.0/", "TagsList", "/", "Seq")
_SUGGESTED = _List("mmtopics", "urn:x-mmtopics:xmp/1.0/", "Suggested")
_REJECTED = _SUGGESTED._replace(name="Rejected")
_ACCEPTED = _SUGGESTED._replace(name="Accepted")
_COPIED = _SUGGESTED._replace(name="Copied")


class Keywords(NamedTuple):
    # Those that a person gave or accepted.
    own: list[str]
    # The entries of its hierarchies.
    trails: Sequence[Trail] = ()
    # Written by us and not yet reviewed.
    suggested: Sequence[str] = ()
    # With any that we wrote and a person has since deleted.
    rejected: Sequence[str] = ()
    # If we began this list: the keywords that we took from the source that it hides.
    copied: Sequence[str] | None = None


class Packet:
    def __init__(self, content: bytes = _EMPTY) -> None:
        if len(content) > MAX_XML_BYTES:
            raise InputError(f"its XMP is larger than the limit of {MAX_XML_BYTES:,} bytes")
        parser = etree.XMLParser(resolve_entities=False, huge_tree=True, strip_cdata=False)
        try:
            self._tree: Any = etree.fromstring(content, parser).getroottree()
        except etree.XMLSyntaxError as error:
            raise InputError(f"its XMP is not valid XML ({error})") from error
        self._rdf: Any = next(self._tree.iter(f"{_RDF}RDF"), None)
        if self._rdf is None or self._tree.docinfo.doctype:
            raise InputError("its XMP has no rdf:RDF element, or has a DOCTYPE")

    def to_bytes(self) -> bytes:
        return bytes(etree.tostring(self._tree, encoding="utf-8")) + b"\n"

    def keywords(self) -> Keywords | None:
        """None if the packet does not speak of keywords, or has only a tool's own."""
        nested = [own.trail(text) for own in (_LIGHTROOM, _DIGIKAM) for text in self._texts(own)]
        written, rejected = self._texts(_SUGGESTED), self._texts(_REJECTED)
        rejected += self._texts(_ACCEPTED)  # Unless they are still there.
        flat = [(t,) if t in written else _LIGHTROOM.trail(t) for t in self._texts(_SUBJECT)]
        tools = [trail for trail in nested + flat if name_key(trail[0]) in _TOOLS and trail[1:]]
        trails = [trail for trail in nested if trail not in tools]
        # A flat list may repeat each level of a tool's tag.
        leaves = (trail[-1] for trail in flat if trail not in tools)
        plain = without(leaves, (level for trail in tools for level in trail))
        # A slash in digiKam's list is no hierarchy if the flat list has the whole text.
        trails = [trail for trail in trails if "/".join(trail) not in plain or not trail[1:]]
        present = union(plain, (trail[-1] for trail in trails))
        copied = self._texts(_COPIED) if self._holders(_COPIED) else None
        if (
            not (present or written or rejected)
            and copied is None
            and (tools or not self._holders(_SUBJECT))
        ):
            return None
        deleted = without(written, present)
        return Keywords(
            without(present, written),
            list(dict.fromkeys(trails)),
            without(written, deleted),
            without(union(rejected, deleted), present),
            copied,
        )

    def begin_with(self, hidden: Keywords) -> None:
        """A sidecar's keywords hide those in the picture, so it starts with them."""
        self._container(_COPIED)
        for label in hidden.own:
            self._append(_COPIED, label)
        nested = any(trail[1:] for trail in hidden.trails)
        for trail in hidden.trails if nested else ():
            etree.SubElement(self._container(_LIGHTROOM), f"{_RDF}li").text = "|".join(trail)
        levels = [level for trail in hidden.trails for level in trail] if nested else []
        for label in (*hidden.own, *hidden.suggested):
            self._append(_SUBJECT, label)
            if without([label], levels):
                self.add(label, None)
        for label in hidden.suggested:
            self._append(_SUGGESTED, label)
        for label in hidden.rejected:
            self.reject(label)

    def add(self, label: str, trail: Trail | None, *, suggested: bool = False) -> None:
        """digiKam and Lightroom prefer their own lists, so one that is there gets the label too."""
        self._append(_SUBJECT, label)
        trail = trail or (label,)
        for own in (_LIGHTROOM, _DIGIKAM):
            fits = not any(own.separator in level for level in trail)
            if fits and (self._holders(own) or (own is _LIGHTROOM and trail[1:])):
                if not self._holders(own):  # A new list must not hide the flat keywords.
                    for other in without(self._texts(_SUBJECT), [label]):
                        self._append(own, other)
                self._append(own, own.separator.join(trail))
        if suggested:
            self._append(_SUGGESTED, label)

    def accept(self, label: str) -> None:
        self._remove([_SUGGESTED, _REJECTED], label)
        self._append(_ACCEPTED, label)

    def reject(self, label: str) -> None:
        self._remove([_SUBJECT, _LIGHTROOM, _DIGIKAM, _SUGGESTED, _ACCEPTED], label)
        self._append(_REJECTED, label)

    def _holders(self, own: _List) -> list[Any]:
        descriptions = self._rdf.iterfind(f"{_RDF}Description")
        return [
            one for one in descriptions if own.tag in one.attrib or one.find(own.tag) is not None
        ]

    def _texts(self, own: _List) -> list[str]:
        texts = []
        for holder in self._holders(own):
            texts.append(holder.get(own.tag, ""))
            for element in holder.iterfind(own.tag):
                texts += [entry.text or "" for entry in (element, *element.iter(f"{_RDF}li"))]
        return list(filter(None, map(tidy, texts)))

    def _append(self, own: _List, text: str) -> None:
        if without([own.trail(text)[-1]], (own.trail(old)[-1] for old in self._texts(own))):
            etree.SubElement(self._container(own), f"{_RDF}li").text = text

    def _remove(self, lists: Iterable[_List], label: str) -> None:
        for own in filter(self._holders, lists):
            for entry in (container := self._container(own)).findall(f"{_RDF}li"):
                if name_key(own.trail(entry.text or "")[-1]) == name_key(label):
                    container.remove(entry)

    def _container(self, own: _List) -> Any:
        """The list's element. A keyword that stood by itself becomes its first entry."""
        holders = self._holders(own) or self._rdf.findall(f"{_RDF}Description")
        holder = holders[0] if holders else etree.SubElement(self._rdf, f"{_RDF}Description")
        if (element := holder.find(own.tag)) is None:
            element = etree.SubElement(holder, own.tag, nsmap={own.prefix: own.namespace})
            element.text, element.tail = holder.attrib.pop(own.tag, None), "\n  "
        if (container := element.find(f"{_RDF}*")) is None:
            container = etree.SubElement(element, _RDF + own.container)
            if (element.text or "").strip():
                etree.SubElement(container, f"{_RDF}li").text, element.text = element.text, None
        return container
