"""Reading keywords and writing sidecars, with ExifTool as the judge."""

import re

import numpy as np
import pytest

from mmtopics import InputError
from mmtopics.archive.sidecars import write_sidecars
from mmtopics.io.folder import with_keywords
from mmtopics.io.item import Item
from mmtopics.io.keywords import read_keywords
from mmtopics.io.xmp import Packet
from tests.archives import packet, write_photo
from tests.tools import exiftool, fields

AWKWARD = ["=1+1", "<script>&amp;", "Köln, Dom", "AC/DC", "日本"]
WRAPPER = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><!-- mine -->
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/"
 xmlns:lr="http://ns.adobe.com/lightroom/1.0/" xmlns:digiKam="http://www.digikam.org/ns/1.0/"
 xmlns:odd="urn:odd/" odd:note="two&#xA;lines" {}</rdf:Description></rdf:RDF></x:xmpmeta>"""


def listed(name, *entries, kind="Bag"):
    inner = "".join(f"<rdf:li>{entry}</rdf:li>" for entry in entries)
    return f"<{name}><rdf:{kind}>{inner}</rdf:{kind}></{name}>"


def own(path):
    return read_keywords(path, []).own


def write(path, suggested=(), dry_run=False, adobe=False, **decisions):
    item = Item(path.name, path, own(path), **decisions)
    changes = write_sidecars([(item, dict.fromkeys(suggested, 0.9))], adobe=adobe, dry_run=dry_run)
    return [(change.action, change.label) for change in changes]


SPELLINGS = {
    "bag": (">" + listed("dc:subject", "sky", " Sky", "sea"), ["sky", "sea"]),
    "seq": (">" + listed("dc:subject", "sky", kind="Seq"), ["sky"]),
    "bare": ("><dc:subject>sky</dc:subject>", ["sky"]),
    "attribute": ('dc:subject="sky">', ["sky"]),
    "lightroom": (">" + listed("lr:hierarchicalSubject", "Nature|sky"), ["sky"]),
    "digikam": (
        ">" + listed("digiKam:TagsList", "Nature/sky", "_Digikam_Internal_Tags_/x"),
        ["sky"],
    ),
    "slash": (">" + listed("digiKam:TagsList", "b/w") + listed("dc:subject", "b/w"), ["b/w"]),
    "darktable": (
        ">"
        + listed("dc:subject", "darktable", "format", "jpg", "sky")
        + listed("lr:hierarchicalSubject", "darktable|format|jpg"),
        ["sky"],
    ),
    "only a tool's": (">" + listed("dc:subject", "darktable|exported"), ["inside"]),
    "emptied": (">" + listed("dc:subject"), []),
    "silent": (">", ["inside"]),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_sidecar_is_read_and_merged_with_nothing_lost(name, tmp_path):
    photo, (body, expected) = write_photo(tmp_path / "a.jpg", keywords=["inside"]), SPELLINGS[name]
    (sidecar := tmp_path / "a.xmp").write_text(WRAPPER.format(body))
    sidecar.chmod(0o640)
    assert own(photo) == expected
    before = fields(sidecar)
    assert write(photo, AWKWARD) == [("suggested", label) for label in AWKWARD]
    after = fields(sidecar)
    assert set(AWKWARD) <= set(after["XMP-dc:Subject"])
    assert after["XMP-odd:Note"] == "two\nlines"
    for field, value in before.items():
        assert set(np.atleast_1d(value)) - {""} <= set(np.atleast_1d(after[field]))
    assert (own(photo), "<!-- mine -->" in sidecar.read_text("utf-8")) == (expected, True)
    assert (sidecar.stat().st_mode & 0o777, len(list(tmp_path.iterdir()))) == (0o640, 2)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_we_read_what_exiftool_embeds(suffix, tmp_path):
    photo = write_photo(tmp_path / f"a{suffix}")
    if suffix in (".jpg", ".tif"):
        exiftool("-overwrite_original", "-IPTC:Keywords=café", photo)
        assert own(photo) == ["café"]
        exiftool(
            "-overwrite_original",
            "-charset",
            "iptc=UTF8",
            "-IPTC:Keywords=日本",
            "-IPTC:Keywords=b",
            photo,
        )
        assert own(photo) == ["日本", "b"]
    exiftool("-overwrite_original", *(f"-XMP:Subject={label}" for label in AWKWARD), photo)
    assert own(photo) == AWKWARD
    photo.with_suffix(".xmp").write_bytes(packet("adobe"))
    assert own(photo) == ["adobe"]
    photo.with_suffix(f"{suffix}.xmp").write_bytes(packet("digikam"))
    assert own(photo) == ["digikam"]


def test_a_suggestion_is_written_once_and_trained_on_only_when_accepted(tmp_path):
    photo, sidecar = write_photo(tmp_path / "a.jpg", keywords=["sky"]), tmp_path / "a.jpg.xmp"
    original, three = photo.read_bytes(), ["cow", "dog", "sea"]
    planned = write(photo, ["SKY", *three], dry_run=True)
    assert not sidecar.exists()
    assert write(photo, ["SKY", *three]) == planned == [("suggested", label) for label in three]
    written = sidecar.stat().st_mtime_ns
    assert (write(photo, three), sidecar.stat().st_mtime_ns, own(photo)) == ([], written, ["sky"])
    decisions = {"accepted": ["cow"], "rejected": ["dog", "sky"]}
    assert write(photo, three, **decisions) == [("accepted", "cow"), ("rejected", "dog")]
    assert fields(sidecar)["XMP-dc:Subject"] == ["sky", "cow", "sea"]
    exiftool("-overwrite_original", "-XMP:Subject-=sea", sidecar)  # As in a photo manager.
    assert (write(photo, three, **decisions), write(photo, three)) == ([], [])
    assert (own(photo), photo.read_bytes()) == (["sky", "cow"], original)


def test_a_label_joins_the_archives_hierarchy_and_twins_get_a_sidecar_each(tmp_path):
    known, *twins = (write_photo(tmp_path / name) for name in ("k.jpg", "a.jpg", "a.png"))
    body = ">" + listed("lr:hierarchicalSubject", "Animals|cow")
    known.with_suffix(".xmp").write_text(WRAPPER.format(body))
    items = with_keywords([Item(path.name, path, []) for path in (known, *twins)])
    wanted = [(items[0], {"cow": 0.9}), *((item, {"cow": 0.9, "oak": 0.9}) for item in items[1:])]
    changes = list(
        write_sidecars(wanted, [["Trees", "oak"], ["Old", "cow"]], adobe=True, dry_run=False)
    )
    assert {change.sidecar for change in changes} == {"a.jpg.xmp", "a.png.xmp"}
    assert fields(tmp_path / "a.png.xmp")["XMP-lr:HierarchicalSubject"] == [
        "Animals|cow",
        "Trees|oak",
    ]


@pytest.mark.parametrize(
    "content",
    [b"<x:xmpmeta", b"<html/>", b'<!DOCTYPE x [<!ENTITY e "e">]>' + WRAPPER.format(">").encode()],
)
def test_a_sidecar_that_cannot_be_understood_is_left_alone(content, tmp_path):
    (sidecar := tmp_path / "a.jpg.xmp").write_bytes(content)
    assert write(write_photo(tmp_path / "a.jpg"), ["cow"])[0][0] == "failed"
    assert sidecar.read_bytes() == content


def test_an_accepted_keyword_that_is_then_deleted_is_not_suggested_again(tmp_path):
    photo = write_photo(tmp_path / "a.jpg")
    assert write(photo, accepted=["cow"]) == [("accepted", "cow")]
    sidecar = tmp_path / "a.jpg.xmp"
    entry = re.compile(r"(<dc:subject.*?)<rdf:li>cow</rdf:li>", re.DOTALL)
    sidecar.write_text(entry.sub(r"\1", sidecar.read_text("utf-8"), 1), "utf-8")
    assert (own(photo), write(photo, ["cow"])) == ([], [])


def test_our_sidecar_follows_the_picture_and_leaves_a_raw_files_alone(tmp_path):
    photo = write_photo(tmp_path / "a.jpg", keywords=["sky", "sea"])
    assert write(photo, ["cow|calf"]) == [("suggested", "cow|calf")]
    assert own(write_photo(photo, keywords=["sky", "sun"])) == ["sky", "sun"]
    (tmp_path / "b.CR2").write_text("raw")
    (tmp_path / "b.xmp").write_bytes(packet("raw's"))
    assert write(write_photo(tmp_path / "b.jpg"), ["cow"]) == [("suggested", "cow")]
    assert (tmp_path / "b.xmp").read_bytes() == packet("raw's")


def test_oversized_xmp_is_refused():
    with pytest.raises(InputError, match="limit"):
        Packet(b" " * 16_000_001)


def test_any_run_of_suggestions_and_decisions_leaves_the_keywords_that_were_decided(tmp_path):
    rng, words = np.random.default_rng(0), np.array([*AWKWARD, "cow"])
    for trial in range(20):
        photo, expected = write_photo(tmp_path / f"{trial}.jpg", keywords=["cow"]), {"cow"}
        for _ in range(5):
            suggested, accepted, rejected = map(list, np.split(rng.permutation(words)[:4], [2, 3]))
            write(photo, suggested, accepted=accepted, rejected=rejected)
            expected |= set(accepted)
            assert set(own(photo)) == expected
            assert write(photo, suggested, accepted=accepted, rejected=rejected) == []
