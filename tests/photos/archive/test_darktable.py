"""The round trip through the real darktable."""

import shutil

import pytest
from PIL import Image

from benchmarks import darktable
from tests.archives import FIXTURES, write_photo
from tests.sidecars import keywords, listed_anywhere, own, sidecar_of, write
from tests.tools import embed, fields, program

pytestmark = pytest.mark.slow
SIX = {"Title": "T", "Description": "D", "Creator": "C", "Rights": "R", "Rating": 4, "Label": "Red"}
SIX = {f"XMP:{name}": value for name, value in SIX.items()}
SUGGESTED = ["dog", "New York, NY", "AC/DC", "Mall"]


@pytest.fixture(autouse=True)
def _needs_darktable():
    program("darktable-cli")


def test_all_that_darktable_showed_is_still_shown_and_exported(tmp_path):
    older = {"EXIF:Artist": "A", "EXIF:Copyright": "R", "EXIF:Rating": 3, "IPTC:Keywords": "old"}
    older |= {"IPTC:Caption-Abstract": "D", "GPSLatitude": 10, "GPSLatitudeRef": "S"}
    older |= {"GPSLongitude": 20, "GPSLongitudeRef": "W", "DateTimeOriginal": "2020:01:02 03:04:05"}
    photos = [
        embed(write_photo(tmp_path / f"{number}{suffix}"), given | {"XMP:Subject": "sky"})
        for suffix in (".jpg", ".png", ".tif", ".dng", ".heic")
        for number, given in enumerate([SIX, older])
    ]
    before = darktable.shown(photos, tmp_path / "before")
    for photo in photos:
        write(photo, ["cow"])
    after = darktable.shown(photos, tmp_path / "after")
    assert len(before) == len(photos)
    assert len(before[photos[0]]) >= 7
    for photo in photos:
        assert after[photo] - before[photo] >= {("keyword", "cow")}
        assert before[photo] - after[photo] == set()
    exported = fields(tmp_path / "after/0.jpg.jpg")
    assert [name for name in SIX if not any(key.endswith(name[3:]) for key in exported)] == []


def test_a_released_sidecar_hides_the_copyright_until_it_is_mended(tmp_path):
    photo = embed(write_photo(tmp_path / "a.jpg", keywords=["sky", "Paris, FR"]), SIX)
    before = darktable.shown([photo], tmp_path / "before")[photo]
    shutil.copyfile(FIXTURES / "sidecar-1.xmp", sidecar_of(photo))
    assert len(before - darktable.shown([photo], tmp_path / "hidden")[photo]) >= 6
    write(photo)
    assert before - darktable.shown([photo], tmp_path / "after")[photo] == set()


def test_importing_and_exporting_make_no_suggestion_a_keyword(tmp_path):
    photo = write_photo(tmp_path / "a.jpg", keywords=["sky", "Paris, FR"])
    write(photo, SUGGESTED, accepted=["Places|New Zealand"])
    darktable.shown([photo], tmp_path / "library", write_sidecars=True)
    assert "darktable:history" in sidecar_of(photo).read_text("utf-8")
    found = keywords(photo)
    assert set(found.own) == {"sky", "Paris, FR", "New Zealand"}
    assert (found.suggested, found.with_verdict("rejected", "deleted")) == (SUGGESTED, [])
    exported = set(own(tmp_path / "library/a.jpg.jpg"))
    assert {"sky", "New Zealand"} <= exported <= {*found.own, "Paris"}
    write(photo, rejected=[*SUGGESTED, "New Zealand"])
    assert listed_anywhere(sidecar_of(photo)) == {"sky", "Paris", "Paris, FR"}


def test_an_export_is_not_edited_a_second_time(tmp_path):
    photo = write_photo(tmp_path / "a.dng")
    darktable.shown([photo], tmp_path / "first")
    export = tmp_path / "first/a.dng.jpg"
    assert b"darktable:history" in export.read_bytes()
    darktable.shown([export], tmp_path / "before")
    write(export, ["cow"])
    darktable.shown([export], tmp_path / "after")
    before, after = (Image.open(tmp_path / f"{name}/a.dng.jpg.jpg") for name in ("before", "after"))
    assert before.tobytes() == after.tobytes()
