"""What the review page shows and finds, and how it is laid out."""

import re
from pathlib import Path

import pytest

from mmtopics import load
from mmtopics.photos.plus.reliability import _trust
from tests.archives import BLUE, GREEN, RED, write_photo
from tests.pages import ACCEPT, add, many_reds, rows, shown
from tests.sidecars import as_digikam, sidecar_of, write

CURSOR = "#suggestions [aria-current]"


def in_sight(tab, selector):
    """Whether nothing hides the element's top or bottom edge."""
    hit = "document.elementFromPoint(box.x + box.width / 2, y)"
    edges = f"[box.top + 2, box.bottom - 2].every((y) => one.contains({hit}))"
    return tab.each(selector, f"((box) => {edges})(one.getBoundingClientRect())") == [True]


def test_down_after_a_click_goes_to_the_second_label(report):
    tab = report(many_reds(2))
    tab.click(".card", 1)
    second = rows(tab)[1]
    tab.press("ArrowDown", "r")
    assert tab.each(".card:has([alt='01.jpg']) .rejected bdi") == [second]


def test_the_cursor_stays_in_sight_in_a_long_list_of_labels(report):
    many_reds(2)
    write(Path("P/00.jpg"), [f"word {n}" for n in range(14)])
    tab = report("P")
    for size in ((1200, 700), (683, 500), (390, 700)):
        tab.resize(*size)
        for key in (*["ArrowDown"] * 15, *["ArrowUp"] * 12, *["ArrowDown"] * 12, "ArrowRight"):
            tab.press(key)
            assert in_sight(tab, CURSOR), (size, key)
        tab.press("ArrowLeft")
    tab.resize(1200, 700)
    tab.press(*"r" * 15)
    assert (tab.text(f"{CURSOR} .link"), in_sight(tab, CURSOR)) == ("word 13", True)
    assert in_sight(tab, "#frame")


def test_the_stated_rule_for_trust_gives_each_labels_trust(report):
    model, counts = load("m"), [(9, 8), (40, 33), (4, 3)]
    figures = [
        row._replace(trust=_trust(20, suggested, right), suggested=suggested, right=right)._asdict()
        for row, (suggested, right) in zip(model.reliability_, counts, strict=True)
    ]
    model._fitted = model._state._replace(notes={**model._state.notes, "reliability": figures})
    model.save("m")
    tab = report()
    assert "right 8 times in 9. Allowing for luck, it is right at least 69%" in "".join(
        tab.each("#suggestions .trust", "one.title")
    )
    tab.click("[data-view=labels]")
    rule = re.search(r"high if it reaches (\d+)%, medium if it reaches (\d+)%", tab.text("#labels"))
    table = tab.each("#labels tr", "[1, 5].map((n) => one.cells[n].textContent)")
    assert rule.groups() == ("70", "45")
    assert table == [["Trust", "At least"], ["high", "73%"], ["medium", "69%"], ["low", "43%"]]


def test_an_accepted_keyword_counts_as_yours_in_the_filters(report, save_and_write):
    many_reds(3)
    write(Path("P/02.jpg"), ["unreviewed"])
    tab = report("P")
    tab.press("a", "r", "r")
    save_and_write(tab)
    for reopen in (lambda: tab, lambda: report("P")):
        assert len(shown(reopen())) == 3
        tab.filter("bare")
        assert shown(tab) == ["01.jpg", "02.jpg"]
        tab.filter("keyworded")
        assert shown(tab) == ["00.jpg"]


def test_a_parent_keyword_finds_its_children(report, save_and_write):
    given = {"rome": "Places/Italy/Rome", "city": "Places/Paris", "heiress": "People/Paris"}
    for name, keyword in given.items():
        write(photo := write_photo(Path(f"P/{name}.jpg")), ["sky"])
        as_digikam(sidecar_of(photo), add=[keyword])
    write_photo(Path("P/0.jpg"), BLUE, BLUE)
    model = load("m")
    model.hierarchy_ = [("Colours", BLUE)]
    model.save("m")
    tab = report("P")
    add(tab, "Places|Oslo")
    expected = {
        "places": {"rome.jpg", "city.jpg", "0.jpg"},
        "Places|Italy": {"rome.jpg"},
        "people": {"heiress.jpg"},
        "colours": {"0.jpg"},
    }
    save_and_write(tab)
    for reopen in (lambda: tab, lambda: report("P")):
        reopen().filter("all")
        for query, names in expected.items():
            tab.search(query)
            assert set(shown(tab)) == names, query
        assert "Colours" not in rows(tab)


@pytest.mark.parametrize("width", [390, 683])
def test_long_names_and_arabic_labels_stay_within_the_window(report, width):
    long, arabic = "Donaudampfschifffahrt" * 5, "غروب الشمس فوق البحر الأبيض المتوسط"
    photo = write_photo(Path(long, f"{long}.jpg"), RED, GREEN, keywords=[long, "قطة", "كلب"])
    write(photo, [arabic, f"{long}s"])
    Path(long, f"{long}_broken.jpg").write_text("no")
    tab = report(long)
    tab.resize(width, 800)
    tab.click(ACCEPT)
    tab.search("Donau")
    spills = "one.scrollWidth > one.clientWidth"
    for view in ("topics", "labels", "skipped", "pictures"):
        tab.click(f"[data-view={view}]")
        assert not any(tab.each("html, section, #detail, #sheet", spills)), view
    # Right-to-left neighbours keep their order in a left-to-right line.
    place = "((box) => [Math.round(box.y), box.x])(one.getClientRects()[0])"
    tab.each(".card div", "one.style.whiteSpace = 'nowrap'")
    places = tab.each(".card .kept", place)
    assert (len(places), places) == (3, sorted(places))
