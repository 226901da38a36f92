"""An XMP packet, whose properties can be read and changed without touching anything else."""

import copy
import hashlib
import re
from collections.abc import Callable, Sequence
from typing import Any

from lxml import etree

from mmtopics.corpus.names import tidy
from mmtopics.errors import InputError
from mmtopics.readers import safe_xml
from mmtopics.readers.safe_xml import MAX_XML_BYTES

NAMESPACES = {
    "acdsee": "http://ns.acdsee.com/iptc/1.0/",
    "aux": "http://ns.adobe.com/exif/1.0/aux/",
    "darktable": "http://darktable.sf.net/",
    "dc": "http://purl.org/dc/elements/1.1/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "expressionmedia": "http://ns.microsoft.com/expressionmedia/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "mediapro": "http://ns.iview-multimedia.com/mediapro/1.0/",
    "MicrosoftPhoto": "http://ns.microsoft.com/photo/1.0/",
    # Windows itself leaves out the last slash.
    "MicrosoftPhoto_1_": "http://ns.microsoft.com/photo/1.0",
    "mmtopics": "urn:x-mmtopics:xmp/1.0/",
    "mwg-kw": "http://www.metadataworkinggroup.com/schemas/keywords/",
    "pdf": "http://ns.adobe.com/pdf/1.3/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "xmpNote": "http://ns.adobe.com/xmp/note/",
}
# Characters that XML has no way to write.
FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_XML = "{http://www.w3.org/XML/1998/namespace}"
_PREFIXES = {namespace: prefix for prefix, namespace in NAMESPACES.items()}
_EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{_RDF[1:-1]}">
  <rdf:Description rdf:about="">
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>""".encode()


def qualified(name: str) -> str:
    """A name such as `dc:title` with its namespace spelled out, which is how `Packet` takes it."""
    prefix, local = name.split(":")
    return f"{{{NAMESPACES[prefix]}}}{local}"


class Packet:
    """XMP from a sidecar or a picture. Made with no content, it is an empty packet.

    XMP lets a property be either an attribute or an element, in any of several `rdf:Description`
    elements. The methods hide that difference.
    """

    def __init__(self, content: bytes = _EMPTY) -> None:
        if len(content) > MAX_XML_BYTES:
            raise InputError(f"its XMP is larger than the limit of {MAX_XML_BYTES:,} bytes")
        try:
            self._tree: Any = safe_xml.parse(content, verbatim=True).getroottree()
        except ValueError as error:
            raise InputError(f"its XMP is not valid XML ({error})") from error
        self._rdf: Any = next(self._tree.iter(f"{_RDF}RDF"), None)
        if self._rdf is None or self._tree.docinfo.doctype:
            raise InputError("its XMP has no rdf:RDF element, or has a DOCTYPE")

    def to_bytes(self) -> bytes:
        """The packet as UTF-8."""
        return bytes(etree.tostring(self._tree, encoding="utf-8")) + b"\n"

    def __contains__(self, name: str) -> bool:
        return bool(self._holders(name))

    def names(self) -> list[str]:
        """The name of every property."""
        found: list[str] = []
        for holder in self._descriptions():
            found += [*holder.attrib, *(child.tag for child in holder.iterfind("*"))]
        foreign = (name for name in found if name[0] == "{" and not name.startswith((_RDF, _XML)))
        return list(dict.fromkeys(foreign))

    def element(self, name: str) -> Any:
        """A copy of the property as an XML element, or None."""
        for holder in self._holders(name):
            if name not in holder.attrib:
                return copy.deepcopy(holder.find(name))
            namespace = etree.QName(name).namespace
            prefixes = {prefix: own for prefix, own in holder.nsmap.items() if own == namespace}
            element = etree.Element(name, nsmap=prefixes)
            element.text = holder.get(name)
            return element
        return None

    def put(self, element: Any) -> None:
        """Add a property that `element` gave, in place of any of the same name."""
        self.remove(element.tag)
        element.tail = "\n  "
        descriptions = self._descriptions() or [etree.SubElement(self._rdf, f"{_RDF}Description")]
        descriptions[0].append(element)

    def remove(self, name: str) -> None:
        """Take the property out, if it is there."""
        for holder in self._holders(name):
            holder.attrib.pop(name, None)
            for element in holder.findall(name):
                holder.remove(element)

    def values(self, name: str) -> list[str]:
        """Every piece of text in the property, sorted, so that its XML spelling does not matter."""
        element = self.element(name)
        found: list[str] = []
        for part in () if element is None else element.iter("{*}*"):
            fields = (text for key, text in part.attrib.items() if not key.startswith((_RDF, _XML)))
            found += [part.text or "", part.get(f"{_RDF}resource", ""), *fields]
        return sorted(filter(None, map(str.strip, found)))

    def texts(self, name: str) -> list[str]:
        """The entries of a list, or the property's single value, with their spacing tidied."""
        texts = []
        for holder in self._holders(name):
            texts.append(holder.get(name, ""))
            for element in holder.iterchildren(name):
                texts += [entry.text or "" for entry in (element, *element.iter(f"{_RDF}li"))]
        return list(filter(None, map(tidy, texts)))

    def set_text(self, name: str, text: str) -> None:
        """Set the property to a single value."""
        if name not in self or self.texts(name) != [text] * bool(text):
            element = _new(name)
            element.text = text
            self.put(element)

    def set_texts(self, name: str, texts: Sequence[str], kind: str = "Bag") -> None:
        """Make the property a list: `Bag`, `Seq`, or `Alt` for one translatable text."""
        if name not in self or self.texts(name) != list(texts):
            element = _new(name)
            container = etree.SubElement(element, _RDF + kind, nsmap={"rdf": _RDF[1:-1]})
            language = {f"{_XML}lang": "x-default"} if kind == "Alt" else {}
            for text in texts:
                etree.SubElement(container, f"{_RDF}li", language).text = text
            self.put(element)

    def append(self, name: str, text: str, kind: str = "Bag") -> None:
        """Add an entry to a list, which is made if need be."""
        if name not in self:
            self.set_texts(name, [], kind)
        etree.SubElement(self._containers(name, kind)[0], f"{_RDF}li").text = text

    def discard(self, name: str, unwanted: Callable[[str], bool]) -> None:
        """Take out the entries of a list whose tidied text is `unwanted`."""
        if any(map(unwanted, self.texts(name))):
            for container in self._containers(name, "Bag"):
                for entry in container.findall(f"{_RDF}li"):
                    if unwanted(tidy(entry.text or "")):
                        container.remove(entry)

    def _descriptions(self) -> list[Any]:
        return list(self._rdf.iterchildren(f"{_RDF}Description"))

    def _holders(self, name: str) -> list[Any]:
        # This runs hundreds of times for each file, and `find` would parse the name as a path.
        every = self._rdf.iterchildren(f"{_RDF}Description")
        return [one for one in every if name in one.attrib or list(one.iterchildren(name))]

    def _containers(self, name: str, kind: str) -> list[Any]:
        """The elements that hold a list's entries. A single value becomes a list's first entry."""
        found = []
        for holder in self._holders(name):
            if name in holder.attrib:
                holder.append(element := _new(name))
                element.text = holder.attrib.pop(name)
            for element in holder.iterfind(name):
                if (container := element.find(f"{_RDF}*")) is None:
                    container = etree.SubElement(element, _RDF + kind)
                    if (element.text or "").strip():
                        etree.SubElement(container, f"{_RDF}li").text = element.text
                    element.text = None
                found.append(container)
        return found


def fingerprint(*texts: str) -> str:
    """An eight-character hash of some texts, to tell later whether they have changed."""
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:8]


def _new(name: str) -> Any:
    namespace = etree.QName(name).namespace
    return etree.Element(name, nsmap={_PREFIXES[namespace]: namespace})
