"""No keyword that ExifTool writes into a file is silently missed."""

import struct

import pytest
from PIL import Image

from mmtopics import DataWarning
from mmtopics.photos.reading.corpora import read_listing
from tests.archives import RED, halves, packet, write_clip, write_photo
from tests.sidecars import own, write
from tests.tools import embed, exiftool

WORDS = ["Köln", "日本"]
PICTURES = ".jpg", ".png", ".tif", ".webp", ".heic", ".dng"
PLACES = [
    *((suffix, "XMP-dc:Subject") for suffix in (*PICTURES, ".gif", ".jp2", ".mp4", ".mov")),
    *((suffix, "EXIF:XPKeywords") for suffix in PICTURES),
    *((suffix, "IPTC:Keywords") for suffix in (".jpg", ".png", ".tif", ".dng")),
    *(
        (".jpg", f"XMP:{name}")
        for name in ("LastKeywordXMP", "CatalogSets", "HierarchicalKeywords1")
    ),
    *((".jpg", name) for name in ("XMP-pdf:Keywords", "XMP-acdsee:Keywords")),
    *((".mp4", name) for name in ("Keys:Keywords", "ItemList:Keyword", "Microsoft:Category")),
]
JOINED = "EXIF:XPKeywords", "XMP-pdf:Keywords", "Keys:Keywords", "ItemList:Keyword"


def labels(path, **options):
    return {one.id: set(one.labels) for one in read_listing(path, **options).documents}


@pytest.mark.parametrize(("suffix", "place"), PLACES)
def test_keywords_are_read_wherever_exiftool_puts_them(suffix, place, tmp_path):
    path = tmp_path / f"a{suffix}"
    write_clip(path, [halves(RED, RED)]) if suffix in (".mp4", ".mov") else write_photo(path)
    settings = (f"-{place}={text}" for text in ([";".join(WORDS)] if place in JOINED else WORDS))
    exiftool("-m", "-overwrite_original", "-charset", "iptc=UTF8", *settings, path)
    assert own(path) == WORDS
    assert (write(path, ["cow"]), own(path)) == ([("suggested", "cow")], WORDS)


def test_acdsees_and_the_working_groups_trees_give_their_leaves(tmp_path):
    tree = '<Category Assigned="0">A<Category Assigned="1">b</Category></Category>'
    given = {"XMP-acdsee:Categories": f"<Categories>{tree}</Categories>"}
    given["XMP-mwg-kw:KeywordInfo"] = "{Hierarchy=[{Keyword=C,Children=[{Keyword=d}]}]}"
    assert own(embed(write_photo(tmp_path / "a.jpg"), given)) == ["b", "d"]


def box(kind, content):
    return struct.pack(">I4s", 8 + len(content), kind) + content


def test_each_kind_of_raw_container_gives_its_keywords(tmp_path):
    # The layouts are those of ExifTool's documentation. No camera made these files.
    dng = embed(write_photo(tmp_path / "a.dng"), {"XMP:Subject": "sky"}).read_bytes()
    jpeg = write_photo(tmp_path / "a.jpg", keywords=["sky"]).read_bytes()
    uuid = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
    for name, content in {
        "a.orf": b"IIRO" + dng[4:],
        "a.rw2": b"IIU\0" + dng[4:],
        "a.raf": b"FUJIFILMCCD-RAW".ljust(84) + struct.pack(">II", 92, len(jpeg)) + jpeg,
        "a.cr3": box(b"ftyp", b"crx \0\0\0\1") + box(b"uuid", uuid + packet("sky")),
        "a.crw": b"II\x1a\0\0\0HEAPCCDR" + bytes(100) + packet("sky") + bytes(100),
    }.items():
        (tmp_path / name).write_bytes(content)
        assert own(tmp_path / name) == ["sky"], name


def test_the_first_source_wins_and_what_it_overrules_is_named(tmp_path):
    photo = embed(write_photo(tmp_path / "a.jpg"), {"EXIF:XPKeywords": "exif"})
    for word, add in {
        "iptc": lambda: embed(photo, {"IPTC:Keywords": "iptc"}),
        "xmp": lambda: embed(photo, {"XMP:Subject": "xmp"}),
        "adobe": lambda: (tmp_path / "a.xmp").write_bytes(packet("adobe")),
        "digikam": lambda: (tmp_path / "a.jpg.xmp").write_bytes(packet("digikam")),
    }.items():
        add()
        with pytest.warns(DataWarning, match="left out keywords of 1 file.*exif"):
            assert labels(tmp_path) == {"a.jpg": {word}}


def test_iptc_in_latin_is_read(tmp_path):
    assert own(embed(write_photo(tmp_path / "a.jpg"), {"IPTC:Keywords": "café"})) == ["café"]


def test_a_very_large_jpeg_has_its_keywords_read(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert own(write_photo(tmp_path / "a.jpg", keywords=["sky"])) == ["sky"]


def test_keywords_that_a_program_joined_are_split_or_questioned(tmp_path):
    given = {"a": "sky,sea", "b": "sky; sea", "c": "New York, NY", "d": "1,000", "e": "sky, sea"}
    for name, text in given.items():
        write_photo(tmp_path / f"{name}.jpg", keywords=[text])
    both = {"sky", "sea"}
    with pytest.warns(DataWarning, match="^'sky, sea' kept whole.*--separator"):
        found = list(labels(tmp_path).values())
    assert found == [both, both, {"New York, NY"}, {"1,000"}, {"sky, sea"}]
    assert labels(tmp_path, separator=";,")["e.jpg"] == both
