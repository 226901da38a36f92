"""The one parser for XML. It refuses entities, and opens no other file or address."""

from contextlib import suppress
from typing import IO, Any

from lxml import etree

MAX_XML_BYTES = 16_000_000
# Callers limit the size. Without `huge_tree`, one long text, such as a depth map, is refused.
_SAFE = {"resolve_entities": False, "load_dtd": False, "no_network": True, "huge_tree": True}


def parse(content: bytes | str, *, verbatim: bool = False) -> Any:
    """The root element. It raises ValueError for XML that is invalid or has entities.

    Comments, instructions and CDATA's marks are dropped unless `verbatim`, so that every child is
    an element. Text is already decoded, so the encoding that it declares is ignored.
    """
    dropped = dict.fromkeys(("remove_comments", "remove_pis", "strip_cdata"), not verbatim)
    data, encoding = (content.encode(), "utf-8") if isinstance(content, str) else (content, None)
    try:
        root = etree.fromstring(data, etree.XMLParser(encoding=encoding, **dropped, **_SAFE))
    except etree.XMLSyntaxError as error:
        raise ValueError(str(error)) from error
    _require_no_entities(root)
    return root


def refuse_entities(file: IO[bytes]) -> None:
    """Raise ValueError if a file is XML that declares entities. Only its start is read."""
    with suppress(etree.XMLSyntaxError):
        _require_no_entities(next(etree.iterparse(file, ("start",), **_SAFE))[1])


def _require_no_entities(root: Any) -> None:
    dtd = root.getroottree().docinfo.internalDTD
    if dtd is not None and (dtd.entities() or any(True for _ in root.iter(etree.Entity))):
        raise ValueError("entities are forbidden")
