"""Writing sidecars and reading them back, with ExifTool as the judge."""

import shutil

import numpy as np
import pytest

from mmtopics import InputError
from mmtopics.photos.archive.merging import Plan, places_in
from mmtopics.photos.archive.sidecar_writer import SidecarWriter
from mmtopics.photos.item import Decision, Item
from mmtopics.photos.metadata.packet import Packet
from tests.archives import FIXTURES, packet, write_photo
from tests.sidecars import (
    MANAGERS,
    as_darktable,
    keywords,
    listed_anywhere,
    own,
    sidecar_of,
    write,
)
from tests.tools import copy_keywords_in, embed, exiftool, fields

AWKWARD = ["=1+1", "<script>&amp;", "Köln, Dom", "AC/DC", "日本"]
WRAPPER = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><!-- mine -->
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/"
 xmlns:lr="http://ns.adobe.com/lightroom/1.0/" xmlns:digiKam="http://www.digikam.org/ns/1.0/"
 xmlns:odd="urn:odd/" odd:note="two&#xA;lines" {}</rdf:Description></rdf:RDF></x:xmpmeta>"""


def listed(name, *entries, kind="Bag"):
    inner = "".join(f"<rdf:li>{entry}</rdf:li>" for entry in entries)
    return f"<{name}><rdf:{kind}>{inner}</rdf:{kind}></{name}>"


LISTS = "XMP-dc:Subject", "XMP-lr:HierarchicalSubject", "XMP-digiKam:TagsList"
EARLY, LATE = "2020-01-01T00:00:00.000Z", "2021-01-01T00:00:00.000Z"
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
    assert all(set(AWKWARD) <= set(after[name]) for name in LISTS)
    assert after["XMP-odd:Note"] == "two\nlines"
    for field, value in before.items():
        assert set(np.atleast_1d(value)) - {""} <= set(np.atleast_1d(after[field]))
    assert (own(photo), "<!-- mine -->" in sidecar.read_text("utf-8")) == (expected, True)
    assert (sidecar.stat().st_mode & 0o777, len(list(tmp_path.iterdir()))) == (0o640, 2)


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
    assert (write(photo, three, **decisions), write(photo, three)) == ([("updated", "")], [])
    assert listed_anywhere(sidecar) == {"sky", "cow"}
    assert (own(photo), photo.read_bytes()) == (["sky", "cow"], original)


def test_a_label_joins_the_archives_hierarchy_in_each_programs_list(tmp_path):
    twins = [write_photo(tmp_path / name, keywords=["sky"]) for name in ("a.jpg", "a.webp")]
    hierarchies = [("Trees", "oak"), ("Old", "cow")], [("Animals", "cow")]
    writer, nested = SidecarWriter(None, hierarchies, adobe=True), Decision("A|B", "accepted")
    items = (Item(path.name, path, [], decisions=[nested]) for path in twins)
    changes = [one for item in items for one in writer.write(item, {"cow": 0.9, "oak": 0.9})]
    assert {change.sidecar for change in changes} == {"a.jpg.xmp", "a.webp.xmp"}
    assert [set(fields(tmp_path / "a.webp.xmp")[name]) for name in LISTS] == [
        {"sky", "B", "cow", "oak"},
        {"sky", "A|B", "Animals|cow", "Trees|oak"},
        {"sky", "A/B", "Animals/cow", "Trees/oak"},
    ]
    found = keywords(twins[0])
    assert (found.own, found.with_verdict("rejected", "deleted")) == (["sky", "B"], [])


@pytest.mark.parametrize(
    "content",
    [
        b"<x:xmpmeta",
        b"<html/>",
        b'<!DOCTYPE x [<!ENTITY e "e">]>' + WRAPPER.format(">").encode(),
        WRAPPER.format('xmlns:m="urn:x-mmtopics:xmp/1.0/" m:Version="3">').encode(),
    ],
)
def test_a_sidecar_that_cannot_be_understood_is_left_alone(content, tmp_path):
    (sidecar := tmp_path / "a.jpg.xmp").write_bytes(content)
    assert write(write_photo(tmp_path / "a.jpg"), ["cow"])[0][0] == "failed"
    assert sidecar.read_bytes() == content


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".heic", ".dng"])
def test_a_new_sidecar_starts_from_all_the_pictures_xmp(suffix, tmp_path):
    given = {"Title": "T", "Description": "D", "Creator": "C", "Rights": "©", "Rating": 4}
    given |= {"Label": "Red", "Title-de": "Titel", "RegionName": "Ada", "Exposure2012": 1}
    given |= {"Instructions": "long " * 20_000, "Subject": "sky", "CatalogSets": "Old|sky"}
    photo = embed(write_photo(tmp_path / f"a{suffix}"), {f"XMP:{k}": v for k, v in given.items()})
    write(photo, ["cow"])
    inside, beside = fields(photo), fields(sidecar_of(photo))
    assert len(inside) >= len(given)
    missing = {name for name, value in inside.items() if beside.get(name) != value}
    assert missing <= {"XMP-x:XMPToolkit", "XMP-xmpNote:HasExtendedXMP", "XMP-dc:Subject"}
    assert beside["XMP-dc:Subject"] == ["sky", "cow"]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".dng"])
def test_a_new_sidecar_mirrors_exif_and_iptc(suffix, tmp_path):
    given = {
        "EXIF:Artist": ("Zoë", "XMP-dc:Creator", ["Zoë"]),
        "EXIF:Copyright": ("© 日本", "XMP-dc:Rights", "© 日本"),
        "EXIF:UserComment": ("née", "XMP-exif:UserComment", "née"),
        "EXIF:RatingPercent": (75, "XMP-xmp:Rating", 4),
        "EXIF:DateTimeOriginal": ("2020:01:02 03:04:05", "XMP-exif:DateTimeOriginal", None),
        "EXIF:GPSLatitude": (10.5125, "XMP-exif:GPSLatitude", "10 deg 30' 45.00\" S"),
        "EXIF:GPSLatitudeRef": ("S", "XMP-tiff:Orientation", "absent"),
        "IPTC:Caption-Abstract": ("café", "XMP-dc:Description", "café"),
        "IPTC:ObjectName": ("title", "XMP-dc:Title", "title"),
        "IPTC:City": ("Köln", "XMP-photoshop:City", "Köln"),
        "IPTC:DateCreated": ("1999:12:31", "XMP-photoshop:DateCreated", None),
        "IPTC:Keywords": ("old", "XMP-dc:Subject", ["new", "old", "cow"]),
        "XMP:Subject": ("new", "XMP-mmtopics:Suggested", ["cow"]),
    }
    photo = embed(write_photo(tmp_path / f"a{suffix}"), {k: v[0] for k, v in given.items()})
    write(photo, ["cow"])
    beside = fields(sidecar_of(photo))
    for value, name, expected in given.values():
        assert beside.get(name, "absent") == (expected or value)
    assert (own(photo), keywords(photo).overruled) == (["new"], ["old"])


def test_our_sidecar_follows_the_picture_but_keeps_what_was_changed_in_it(tmp_path):
    given = {"XMP:Title": "T", "XMP:Rights": "R", "XMP:Label": "Red", "XMP:Rating": 1}
    photo = embed(write_photo(tmp_path / "a.jpg", keywords=["sky", "sea"]), given)
    write(photo, ["cow|calf"])
    embed(sidecar_of(photo), {"XMP:Rights": "mine", "XMP:Label": ""})
    embed(photo, {"XMP:Title": "new", "XMP:Rights": "new", "XMP:Rating": "", "XMP:Creator": "C"})
    exiftool("-overwrite_original", "-XMP:Subject-=sea", "-XMP:Subject+=sun", photo)
    assert own(photo) == ["sky", "sun"]
    assert (write(photo, ["cow|calf"]), write(photo)) == ([("updated", "")], [])
    beside = {name.partition(":")[2]: value for name, value in fields(sidecar_of(photo)).items()}
    names = "Title", "Rights", "Label", "Rating", "Creator"
    assert list(map(beside.get, names)) == ["new", "mine", None, None, ["C"]]
    assert listed_anywhere(sidecar_of(photo)) == {"sky", "sun", "cow", "calf"}


def test_a_picture_that_is_damaged_later_costs_its_sidecar_nothing(tmp_path):
    photo = embed(write_photo(tmp_path / "a.jpg", keywords=["sky"]), {"XMP:Title": "T"})
    write(photo, ["cow"])
    photo.write_bytes(b"ruined")
    assert write(photo, accepted=["cow"]) == [("accepted", "cow")]
    assert (own(photo), fields(sidecar_of(photo))["XMP-dc:Title"]) == (["sky", "cow"], "T")


def test_no_sidecar_is_made_that_would_hide_what_cannot_be_copied(tmp_path):
    photo = write_photo(tmp_path / "a.jpg", keywords=["sky"])
    photo.write_bytes(photo.read_bytes().replace(b"</rdf:Bag>", b"</rdf:Bug>"))
    assert (write(photo, ["cow"])[0][0], sidecar_of(photo).exists()) == ("failed", False)


@pytest.mark.parametrize("imported", [False, True])
@pytest.mark.parametrize("version", [1, 2])
def test_a_released_sidecar_opens_whole_and_is_mended(version, imported, tmp_path):
    photo = write_photo(tmp_path / "a.jpg", keywords=["sky", "Paris, FR"])
    embed(photo, {"XMP:Title": "T", "EXIF:Copyright": "R"})
    sidecar = shutil.copyfile(FIXTURES / f"sidecar-{version}.xmp", sidecar_of(photo))
    if imported:
        as_darktable(sidecar)
    for _ in range(2):
        found = keywords(photo)
        assert set(found.own) == {"sky", "Paris, FR", "cow", "New Zealand"}
        assert found.suggested == ["dog", "New York, NY"]
        assert found.with_verdict("rejected", "deleted") == ["cat"]
        write(photo)
    after = fields(sidecar)
    assert (after["XMP-dc:Title"], after["XMP-dc:Rights"], write(photo)) == ("T", "R", [])
    assert {"sky", "cow", "Animals/Mammals/dog"} <= set(after["XMP-digiKam:TagsList"])


@pytest.mark.parametrize("manager", MANAGERS)
@pytest.mark.parametrize("label", ["dog", "New York, NY", "AC/DC", "Mall", "cow"])
def test_a_photo_manager_turns_no_suggestion_into_a_keyword(manager, label, tmp_path):
    photo = write_photo(tmp_path / "a.jpg", keywords=["sky", "Paris, FR"])
    write(photo, [label])
    manager(sidecar_of(photo))
    for _ in range(2):
        found = keywords(photo)
        assert set(found.own) == {"sky", "Paris, FR"}
        assert (found.suggested, found.decisions) == ([label], [])
        assert write(photo, [label]) == []
    assert write(photo, rejected=[label]) == [("rejected", label)]
    assert listed_anywhere(sidecar_of(photo)) <= {"sky", "Paris, FR", "Paris"}


def test_the_owners_keyword_is_told_from_an_echo_that_is_spelled_alike(tmp_path):
    photo = write_photo(tmp_path / "a.jpg", keywords=["New York", "Animals"])
    write(photo, ["New York, NY", "dog"])
    as_darktable(sidecar_of(photo), add=["Mammals"])
    assert set(own(photo)) == {"New York", "Animals", "Mammals"}
    write(photo, rejected=["New York, NY", "dog"])
    assert (
        set(own(photo)) == listed_anywhere(sidecar_of(photo)) == {"New York", "Animals", "Mammals"}
    )


@pytest.mark.parametrize("manager", MANAGERS)
def test_what_is_deleted_in_a_photo_manager_stays_deleted_until_it_is_put_back(manager, tmp_path):
    photo = write_photo(tmp_path / "a.jpg")
    write(photo, ["dog"], accepted=["cow"], time=EARLY)
    manager(sidecar_of(photo), delete=["dog", "cow"])
    assert write(photo, ["dog", "cow"], accepted=["cow"], time=EARLY) == [("updated", "")]
    assert (write(photo, accepted=["cow"]), listed_anywhere(sidecar_of(photo))) == ([], set())
    manager(sidecar_of(photo), add=["dog"])
    assert write(photo, accepted=["cow"], time=LATE) == [("accepted", "cow")]
    assert set(own(photo)) == {"dog", "cow"}


def test_our_copy_of_a_keyword_does_not_outlive_the_owners(tmp_path):
    photo = write_photo(tmp_path / "a.jpg")
    sidecar_of(photo).write_bytes(packet("sky", "sea"))
    write(photo, ["cow"])
    as_darktable(sidecar_of(photo), delete=["sea"])
    assert (own(photo), write(photo)) == (["sky"], [("updated", "")])
    assert listed_anywhere(sidecar_of(photo)) == {"sky", "cow"}


@pytest.mark.parametrize("verdict", ["rejected", "cleared"])
def test_an_accepted_label_can_be_taken_out_again_but_not_by_an_older_table(verdict, tmp_path):
    photo = write_photo(tmp_path / "a.jpg")
    write(photo, accepted=["dog"], time=EARLY)
    assert write(photo, ["dog"], time=LATE, **{verdict: ["dog"]}) == [(verdict, "dog")]
    assert write(photo, accepted=["dog"], time=EARLY) == []
    assert listed_anywhere(sidecar_of(photo)) == set()
    assert write(photo, ["dog"]) == [("suggested", "dog")] * (verdict == "cleared")


@pytest.mark.parametrize("manager", [None, *MANAGERS])
@pytest.mark.parametrize("label", ["Places|Rome", "Places|Italy|Rome", "plces|ROME", "|Rome"])
def test_a_later_decision_moves_a_keyword_and_an_older_one_does_not(label, manager, tmp_path):
    photo = write_photo(tmp_path / "a.jpg", keywords=["sky"])
    write(photo, accepted=["Plces|Rome"], time=EARLY)
    if manager:
        manager(sidecar_of(photo))
    assert write(photo, accepted=[label], time=LATE) == [("accepted", label)]
    assert write(photo, accepted=["Plces|Rome"], time=EARLY) == []
    assert listed_anywhere(sidecar_of(photo)) == {"sky", *label.strip("|").split("|")}


def test_accepting_a_written_suggestion_moves_it_only_if_a_parent_is_given(tmp_path):
    photo = write_photo(tmp_path / "a.jpg")
    write(photo, ["Farm|cow", "dog"])
    write(photo, accepted=["cow", "Pets|dog"])
    assert keywords(photo).trails == [("Farm", "cow"), ("Pets", "dog")]


def test_adobes_name_belongs_to_the_raw_twin(tmp_path):
    raw, jpeg = write_photo(tmp_path / "a.dng"), write_photo(tmp_path / "a.jpg", keywords=["sky"])
    for photo in (raw, jpeg):
        write(photo, accepted=[photo.suffix], adobe=True)
    assert sorted(path.name for path in tmp_path.glob("*.xmp")) == ["a.jpg.xmp", "a.xmp"]
    assert fields(tmp_path / "a.xmp")["XMP-photoshop:SidecarForExtension"] == "dng"
    assert (own(raw), own(jpeg)) == ([".dng"], ["sky", ".jpg"])


def test_a_raw_twins_keywords_serve_only_a_picture_without_its_own(tmp_path):
    for name, given in {"a": [], "b": ["sky"]}.items():
        (tmp_path / f"{name}.CR2").write_text("raw")
        (sidecar := tmp_path / f"{name}.xmp").write_bytes(packet("raw's"))
        photo = write_photo(tmp_path / f"{name}.jpg", keywords=given)
        assert write(photo, ["cow"]) == [("suggested", "cow")]
        assert (own(photo), sidecar.read_bytes()) == (given or ["raw's"], packet("raw's"))


def test_two_sidecars_of_one_file_stay_alike(tmp_path):
    raw, adobes = write_photo(tmp_path / "a.dng"), tmp_path / "a.xmp"
    write(raw, ["cow", "sea"], accepted=["oak"])
    write(raw, adobe=True)
    assert listed_anywhere(adobes) == {"cow", "sea", "oak"}
    exiftool("-overwrite_original", "-XMP:Subject-=cow", "-XMP:Subject+=sky", adobes)
    as_darktable(sidecar_of(raw), delete=["sea"])
    assert (set(own(raw)), keywords(raw).suggested) == ({"oak", "sky"}, [])
    write(raw, ["cow", "sea"], accepted=["elm"], rejected=["oak"])
    assert listed_anywhere(adobes) == listed_anywhere(sidecar_of(raw)) == {"elm", "sky"}
    assert (keywords(raw).with_verdict("accepted"), write(raw)) == (["elm"], [])


def test_the_manuals_exiftool_command_copies_keywords_in_and_loses_nothing(tmp_path):
    photo = embed(write_photo(tmp_path / "Photos/a.jpg", keywords=["sky"]), {"XMP:Title": "T"})
    other = write_photo(tmp_path / "Photos/b.jpg")
    untouched = other.read_bytes()
    write(photo, ["cow"], accepted=["dog", "New York, NY"])
    exiftool("-overwrite_original", "-XMP:Subject+=later", photo)
    for _ in range(2):
        copy_keywords_in(tmp_path)
    inside = fields(photo)
    assert sorted(inside["XMP-dc:Subject"]) == ["New York, NY", "cow", "dog", "later", "sky"]
    assert "Animals|Mammals|dog" in inside["XMP-lr:HierarchicalSubject"]
    assert (inside["XMP-dc:Title"], other.read_bytes()) == ("T", untouched)
    assert set(own(photo)) == {"sky", "later", "dog", "New York, NY"}


def test_oversized_xmp_is_refused():
    with pytest.raises(InputError, match="limit"):
        Packet(b" " * 16_000_001)


def test_any_run_of_suggestions_decisions_and_edits_leaves_the_keywords_that_were_decided(tmp_path):
    rng, words = np.random.default_rng(0), [*AWKWARD, "dog", "Mall", "Mammals", "cow"]
    for trial in range(40):
        photo, expected = write_photo(tmp_path / f"{trial}.jpg", keywords=["cow"]), {"cow"}
        for _ in range(5):
            chosen = np.split(rng.permutation(words)[:5], [2, 3, 4])
            suggested, accepted, rejected, cleared = (some.tolist() for some in chosen)
            decisions = {"accepted": accepted, "rejected": rejected, "cleared": cleared}
            write(photo, suggested, **decisions)
            expected = (expected | set(accepted)) - {*rejected, *cleared} | {"cow"}
            if sidecar_of(photo).exists():
                MANAGERS[rng.integers(3)](sidecar_of(photo))
            assert set(own(photo)) == expected
            assert write(photo, suggested, **decisions) == []


def test_a_label_keeps_its_spelling_beside_a_hierarchy_of_that_name():
    plan = Plan([], [], places_in([("People", "Marie Curie")]))
    assert list(map(plan.trail, ["people", "marie curie"])) == [
        ("people",),
        ("People", "Marie Curie"),
    ]
