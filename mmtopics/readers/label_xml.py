"""The XML file that tells which attributes of a Mulan ARFF file are labels."""

import re
from contextlib import suppress
from pathlib import Path

from mmtopics._utils.files import note_input
from mmtopics.corpus.names import tidy
from mmtopics.errors import InputError, listing
from mmtopics.readers import safe_xml
from mmtopics.readers.safe_xml import MAX_XML_BYTES


def _xml_beside(arff_path: Path) -> list[Path]:
    return sorted(path for path in arff_path.parent.glob("*.[xX][mM][lL]") if path.is_file())


def namesakes_of(arff_path: Path) -> list[Path]:
    """The XML files named after it, as `scene.xml` is for `scene-train.arff`."""
    return [
        path
        for path in _xml_beside(arff_path)
        if re.match(rf"{re.escape(path.stem)}($|[\W_])", arff_path.stem, re.IGNORECASE)
    ]


def find_labels(arff_path: Path, attributes: set[str]) -> frozenset[str]:
    """Read the labels from the XML named after the ARFF file, or else any beside it that fits."""
    beside = _xml_beside(arff_path)
    if namesakes := namesakes_of(arff_path):
        return _labels(max(namesakes, key=lambda path: len(path.stem)), attributes)
    if len(beside) == 1:
        return _labels(beside[0], attributes)
    fitting: dict[frozenset[str], str] = {}
    for path in beside:
        with suppress(InputError):
            fitting[_labels(path, attributes)] = path.name
    wanted = f"{arff_path.stem}.xml"
    if not fitting:
        raise InputError(f"{arff_path}: no XML file beside it lists its labels; add {wanted}")
    if len(fitting) > 1:
        raise InputError(
            f"{arff_path}: {listing(list(fitting.values()))} list different labels for it; "
            f"copy the right one to {wanted}"
        )
    return next(iter(fitting))


def _labels(path: Path, attributes: set[str]) -> frozenset[str]:
    note_input(path)
    if path.stat().st_size > MAX_XML_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_XML_BYTES:,} bytes for label XML")
    try:
        root = safe_xml.parse(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as label XML ({error})") from error
    names = frozenset(tidy(label.get("name", "")) for label in root.iterfind(".//{*}label"))
    if not names:
        raise InputError(f'{path}: lists no labels; each needs a <label name="..."> element')
    if unknown := sorted(names - attributes):
        raise InputError(
            f"{path}: the ARFF file has no attribute {listing(unknown)}; "
            "use the XML that came with it"
        )
    return names
