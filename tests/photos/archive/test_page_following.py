"""The browser's decisions follow their pictures to a new page, or are named as left behind."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from tests.archives import BLUE, FIXTURES, GREEN, RED, write_photo
from tests.pages import PAGE, REJECT, add, data_of, many_reds, shown, tally
from tests.sidecars import own


def label_each(tab):
    """Give each picture its name's stem as a keyword."""
    for name in shown(tab):
        add(tab, f"was {Path(name).stem}")
        tab.press("ArrowRight")


def accepted(tab):
    tab.filter("all")
    words = "[...one.querySelectorAll('.accepted bdi')].map((word) => word.textContent)"
    words += ".sort().join()"
    return {name: found for name, found in tab.each(".card", f"[one.title, {words}]") if found}


def left_behind(tab):
    return tab.each("#behind:not([hidden]) li > bdi")


def rotate(path):
    Image.open(path).transpose(Image.Transpose.ROTATE_90).save(path, quality=90)


def test_decisions_follow_pictures_that_are_moved_renamed_or_rotated(report, save_and_write):
    label_each(report(many_reds(6)))
    Path("P/sub").mkdir()
    Path("P/00.jpg").rename("P/sub/moved.jpg")
    Path("P/01.jpg").rename("P/00.jpg")
    rotate("P/02.jpg")
    (exif := Image.Exif())[0x112] = 6
    Image.open("P/03.jpg").save("P/03.jpg", quality="keep", exif=exif)
    shutil.copyfile("P/04.jpg", "P/01.jpg")  # A copy is a picture of its own.
    expected = {f"0{n}.jpg": f"was 0{n}" for n in (2, 3, 4, 5)}
    expected |= {"sub/moved.jpg": "was 00", "00.jpg": "was 01"}
    tab = report("P")
    assert (accepted(tab), left_behind(tab)) == (expected, [])
    rotate("P/sub/moved.jpg")
    assert accepted(report("P")) == expected
    Path("P").rename("Q")
    assert (accepted(report("Q")), tab.text("#elsewhere-count")) == ({}, "6")
    tab.click("#take-over")
    assert (accepted(tab.open(PAGE)), tab.each("#elsewhere", "one.hidden")) == (expected, [True])
    save_and_write(tab)
    assert {name: own(Path("Q", name))[0] for name in expected} == expected


def test_a_copy_of_a_folder_is_offered_its_decisions_and_never_changes_them(report):
    label_each(report(many_reds(3)))
    shutil.copytree("P", "Copy")
    write_photo(Path("Copy/02.jpg"), BLUE, BLUE)
    tab = report("Copy")
    tab.click("#take-over")
    assert (len(accepted(tab)), left_behind(tab)) == (2, ["02.jpg"])
    tab.click(REJECT, 2)
    assert list(accepted(tab)) == ["01.jpg"]
    assert (len(accepted(report("P"))), tab.text("#elsewhere-count")) == (3, "1")
    tab.click("#leave")
    assert (len(accepted(tab.open(PAGE))), tab.each("#elsewhere", "one.hidden")) == (3, [True])


def test_the_pages_of_a_folder_and_of_its_parent_share_their_decisions(report):
    for n, name in enumerate(("P/x/a.jpg", "P/y/b.jpg")):
        write_photo(Path(name), RED, GREEN if n else BLUE)
    label_each(report("P"))
    tab = report("P/x")
    assert (accepted(tab), left_behind(tab)) == ({"a.jpg": "was a"}, [])
    add(tab, "cow")
    assert accepted(report("P")) == {"x/a.jpg": "cow,was a", "y/b.jpg": "was b"}


def test_decisions_that_cannot_follow_are_named_and_reach_no_other_picture(report, save_and_write):
    label_each(report(many_reds(3)))
    Path("P/00.jpg").rename("away.jpg")
    write_photo(Path("P/01.jpg"), BLUE, BLUE)
    tab = report("P")
    assert (accepted(tab), sorted(left_behind(tab))) == ({"02.jpg": "was 02"}, ["00.jpg", "01.jpg"])
    assert save_and_write(tab) == [("accepted", "was 02")]
    tab.click("#behind summary")
    tab.click("#behind li button")
    assert (save_and_write(tab), left_behind(tab)) == ([("accepted", "was 01")], ["00.jpg"])
    tab.click("#dismiss")
    assert left_behind(tab.open(PAGE)) == []
    Path("away.jpg").rename("P/back.jpg")
    assert accepted(report("P"))["back.jpg"] == "was 00"


@pytest.mark.parametrize("version", [1, 2, 3])
def test_what_a_released_page_stored_opens_whole(report, version):
    for name, colour in {"a": RED, "b": GREEN, "gone": BLUE}.items():
        write_photo(Path(f"P/{name}.png"), colour, colour)
    tab = report("P")
    text, data = (FIXTURES / f"browser-{version}.json").read_text("utf-8"), data_of(PAGE)
    # The folder's key depends on its path, and a thumbnail's hash on the encoder.
    text = text.replace("0123456789abcdef", data["key"])
    for picture, digit in zip(data["pictures"], "abc", strict=True):
        text = text.replace(digit * 12, picture["key"][-12:])
    for name, value in json.loads(text).items():
        tab.run(f"localStorage.setItem({json.dumps(name)}, {json.dumps(json.dumps(value))})")
    Path("P/b.png").rename("P/renamed.png")
    Path("P/gone.png").unlink()
    assert accepted(report("P")) == {"a.png": "cow", "renamed.png": "Places › Rome"}
    assert (tally(tab), left_behind(tab)) == ("2 accepted, 1 rejected, not saved", ["gone.png"])


@pytest.mark.parametrize(
    "fault",
    ["localStorage.clear()", "void (Storage.prototype.setItem = () => { throw new Error(); })"],
    ids=["emptied", "full"],
)
def test_an_open_page_keeps_its_decisions_when_the_storage_fails(report, save_and_write, fault):
    tab = report()
    add(tab, "cow")
    tab.run(fault)
    add(tab, "calf", "oops")
    tab.press("u")
    assert save_and_write(tab) == [("accepted", "cow"), ("accepted", "calf")]
    assert tab.each("#forgetful", "one.hidden") == ["clear" in fault]


def test_a_full_storage_gives_up_sightings_before_decisions(report):
    label_each(tab := report(many_reds(3)))
    tab.run("""(() => {
      for (let size = 2 ** 24, n = 0; size >= 1; size /= 2) {
        try { localStorage.setItem(n++, "x".repeat(size)); } catch {}
      }
    })()""")
    add(tab, "cow")
    assert tab.each("#forgetful", "one.hidden") == [True]
    assert accepted(tab.open(PAGE))["02.jpg"] == "cow,was 02"
