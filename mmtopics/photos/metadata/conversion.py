"""Converting EXIF and IPTC fields to the matching XMP properties (XMP specification, part 3)."""

import re
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from PIL.ExifTags import GPS, Base

from mmtopics.photos.metadata.encodings import decoded, exif_text
from mmtopics.photos.metadata.packet import FORBIDDEN, Packet, qualified

# The kind of XMP list that each of these properties is. All others hold a single value.
_KINDS = {
    **dict.fromkeys(("dc:title", "dc:description", "dc:rights", "exif:UserComment"), "Alt"),
    **dict.fromkeys(("dc:creator", "exif:ISOSpeedRatings"), "Seq"),
    **dict.fromkeys(("dc:subject", "photoshop:SupplementalCategories"), "Bag"),
}
# By the field's number in IPTC's record 2. Of two fields for one property, the first wins.
_IPTC = {
    5: "dc:title",
    10: "photoshop:Urgency",
    15: "photoshop:Category",
    20: "photoshop:SupplementalCategories",
    25: "dc:subject",
    40: "photoshop:Instructions",
    80: "dc:creator",
    85: "photoshop:AuthorsPosition",
    90: "photoshop:City",
    92: "Iptc4xmpCore:Location",
    95: "photoshop:State",
    100: "Iptc4xmpCore:CountryCode",
    101: "photoshop:Country",
    103: "photoshop:TransmissionReference",
    105: "photoshop:Headline",
    110: "photoshop:Credit",
    115: "photoshop:Source",
    116: "dc:rights",
    120: "dc:description",
    122: "photoshop:CaptionWriter",
}
_IPTC_DATES = {(55, 60): "photoshop:DateCreated", (62, 63): "xmp:CreateDate"}
# Each has a tag for the time, for its fraction of a second, and for its time zone.
_TAKEN = Base.DateTimeOriginal, Base.SubsecTimeOriginal, Base.OffsetTimeOriginal
_EXIF_DATES = {
    "exif:DateTimeOriginal": _TAKEN,
    "photoshop:DateCreated": _TAKEN,
    "xmp:CreateDate": (Base.DateTimeDigitized, Base.SubsecTimeDigitized, Base.OffsetTimeDigitized),
    "xmp:ModifyDate": (Base.DateTime, Base.SubsecTime, Base.OffsetTime),
}


def from_iptc(block: bytes) -> Packet:
    """Convert an IPTC block's fields to an XMP packet."""
    fields, at = defaultdict(list), 0
    # A field is a marker, its record, its number, its length and its content.
    while block[at : at + 1] == b"\x1c" and len(block) >= at + 5:
        record, number, length = struct.unpack_from(">BBH", block, at + 1)
        at += 5
        if length >= 0x8000:  # A long field: this gives the size of its real length.
            at, length = at + length - 0x8000, int.from_bytes(block[at : at + length - 0x8000])
        if record == 2:
            fields[number].append(decoded(block[at : at + length]))
        at += length
    packet = Packet()
    for number, name in _IPTC.items():
        _add(packet, name, fields[number])
    for (date, time), name in _IPTC_DATES.items():
        day, hour = "".join(fields[date][:1]).strip(), "".join(fields[time][:1]).strip()
        with suppress(ValueError):
            moment = datetime.fromisoformat(f"{day}T{hour or '00'}")
            _add(packet, name, [(moment if hour else moment.date()).isoformat()])
    return packet


def from_exif(tags: Mapping[int, Any], gps: Mapping[int, Any]) -> Packet:
    """Convert EXIF's descriptions, dates, place and exposure to XMP. Invalid tags are left out."""
    packet = Packet()
    for directory, table in ((tags, _EXIF), (gps, _GPS)):
        for tag, name, convert in table:
            with suppress(ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
                _add(packet, name, convert(directory[tag]))
    for name, parts in _EXIF_DATES.items():
        time, fraction, zone = (str(tags.get(tag, "")).strip("\0 ") for tag in parts)
        with suppress(ValueError):
            text = datetime.strptime(time, "%Y:%m:%d %H:%M:%S").isoformat()
            text += f".{fraction}" if fraction.isdecimal() else ""
            _add(packet, name, [text + (zone if re.fullmatch(r"[+-]\d\d:\d\d", zone) else "")])
    for name in ("GPSLatitude", "GPSLongitude"):
        with suppress(ArithmeticError, LookupError, TypeError, ValueError):
            _add(packet, f"exif:{name}", _coordinate(gps[GPS[name]], gps[GPS[f"{name}Ref"]]))
    return packet


def from_joined_keywords(texts: Iterable[str]) -> Packet:
    """A packet with the keywords from fields that join them by semicolons, or else by commas."""
    packet = Packet()
    _add(packet, "dc:subject", [word for text in texts for word in split_joined(text)])
    return packet


def split_joined(text: str) -> list[str]:
    """Split a field that holds several keywords: at semicolons if it has any, or else commas."""
    return text.split(";" if ";" in text else ",")


def _add(packet: Packet, name: str, texts: Iterable[str]) -> None:
    """Set a property unless it is already set. Blank texts, which cameras write, are ignored."""
    texts = [clean for text in texts if (clean := FORBIDDEN.sub("", text).strip())]
    if texts and qualified(name) not in packet:
        if kind := _KINDS.get(name):
            packet.set_texts(qualified(name), texts[:1] if kind == "Alt" else texts, kind)
        else:
            packet.set_text(qualified(name), texts[0])


def _text(value: str | bytes) -> list[str]:
    return [exif_text(value)]


def _windows_text(value: Any) -> list[str]:
    return [bytes(value).decode("utf-16-le", "replace")]


def _windows_list(value: Any) -> list[str]:
    return _windows_text(value)[0].split(";")


def _comment(value: str) -> list[str]:
    return [value]


def _whole(value: Any) -> list[str]:
    return [str(int(one)) for one in (value if isinstance(value, tuple | bytes) else [value])]


def _stars(percent: int) -> list[str]:
    """Windows stores one to five stars as 1, 25, 50, 75 and 99."""
    return [str(min(round(percent / 25) + 1, 5))] if percent else []


def _fraction(value: Any) -> list[str]:
    return [f"{value.numerator}/{value.denominator}"] if value.denominator else []


def _coordinate(parts: Any, side: str) -> list[str]:
    degrees, minutes, seconds = map(float, parts)
    whole, minutes = divmod(60 * degrees + minutes + seconds / 60, 60)
    return [f"{int(whole)},{minutes:.8f}{side}"] if side in ("N", "S", "E", "W") else []


_Table = list[tuple[int, str, Callable[[Any], list[str]]]]
# Of several tags for one property, the first that is not blank wins. The orientation is left out:
# no program needs it in a sidecar, where it would be wrong once the picture has been turned.
_EXIF: _Table = [
    (Base.ImageDescription, "dc:description", _text),
    (Base.UserComment, "dc:description", _comment),
    (Base.XPComment, "dc:description", _windows_text),
    (Base.UserComment, "exif:UserComment", _comment),
    (Base.XPTitle, "dc:title", _windows_text),
    (Base.Artist, "dc:creator", _text),
    (Base.XPAuthor, "dc:creator", _windows_list),
    (Base.Copyright, "dc:rights", _text),
    (Base.XPKeywords, "dc:subject", _windows_list),
    (Base.Rating, "xmp:Rating", _whole),
    (Base.RatingPercent, "xmp:Rating", _stars),
    (Base.Software, "xmp:CreatorTool", _text),
    (Base.Make, "tiff:Make", _text),
    (Base.Model, "tiff:Model", _text),
    (Base.LensModel, "aux:Lens", _text),
    (Base.CameraOwnerName, "aux:OwnerName", _text),
    (Base.ExposureTime, "exif:ExposureTime", _fraction),
    (Base.FNumber, "exif:FNumber", _fraction),
    (Base.FocalLength, "exif:FocalLength", _fraction),
    (Base.ISOSpeedRatings, "exif:ISOSpeedRatings", _whole),
]
_GPS: _Table = [
    (GPS.GPSAltitude, "exif:GPSAltitude", _fraction),
    (GPS.GPSAltitudeRef, "exif:GPSAltitudeRef", _whole),
]
