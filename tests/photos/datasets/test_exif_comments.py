"""EXIF's UserComment, which a new sidecar inherits as its description."""

import pytest
from PIL import ExifTags, Image

from mmtopics.photos.metadata.packet import Packet, qualified
from tests.sidecars import sidecar_of, write

CODECS = {">": "utf-16-be", "<": "utf-16-le"}


def inherited(folder, comment, order=">"):
    exif = Image.Exif()
    exif.endian = order
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.UserComment] = comment
    Image.new("RGB", (60, 40)).save(photo := folder / "a.jpg", exif=exif)
    write(photo, ["cow"])
    return Packet(sidecar_of(photo).read_bytes()).texts(qualified("dc:description"))


@pytest.mark.parametrize("order", CODECS)
@pytest.mark.parametrize(
    "text", ["東京タワー", "富士山", "一", "一刀切", "서울 여행", "대관령", "㐂寿", "Hi", "海 🌊"]
)
def test_unicode_is_in_the_order_of_its_block(tmp_path, text, order):
    assert inherited(tmp_path, b"UNICODE\0" + text.encode(CODECS[order]), order) == [text]


@pytest.mark.parametrize(("order", "other"), ["><", "<>"])
@pytest.mark.parametrize(
    "text", ["\ufeff北京", "née", "Москва", "Łódź", "我们全家在北京故宫博物院门前的合影"]
)
def test_a_mark_or_plain_nonsense_overrules_the_block(tmp_path, text, order, other):
    comment = b"UNICODE\0" + f"{text}\0".encode(CODECS[other])
    assert inherited(tmp_path, comment, order) == [text.lstrip("\ufeff")]


@pytest.mark.parametrize(
    "comment",
    [
        *(header + "富士山".encode() for header in (b"ASCII\0\0\0", bytes(8), b"")),
        b"JIS\0\0\0\0\0" + "富士山".encode("iso2022_jp")[3:-3],
        b"UNICODE\0" + "富士山".encode("utf-16-be") + bytes(6),
    ],
)
def test_other_encodings_keep_their_letters(tmp_path, comment):
    assert inherited(tmp_path, comment) == ["富士山"]
