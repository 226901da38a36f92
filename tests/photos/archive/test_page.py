"""The review page in Chromium and, in the slow run, in Firefox."""

import csv
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from mmtopics import Corpus, load
from mmtopics.estimators.display import informative_topics
from mmtopics.inference.drivers.prediction import TopLabels
from mmtopics.photos.archive.collection import Part
from mmtopics.photos.archive.page.rendering import _regions
from mmtopics.photos.reading.corpora import read_listing
from mmtopics.results.outcome import Outcome
from tests.archives import BLUE, GREEN, RED, write_photo
from tests.pages import ACCEPT, PAGE, REJECT, TABLE, A, add, many_reds, rows
from tests.sidecars import as_darktable, keywords, listed_anywhere, own, sidecar_of, write


def test_a_review_by_keyboard_reaches_training_and_the_sidecars(report, save_and_write):
    tab = report()
    assert len(tab.each(".card")) == 3
    assert tab.wait_for(lambda: tab.each("#large", "one.naturalWidth")[0]) == 80
    first, second = rows(tab)  # The third label scores under 5%.
    assert ({first, second}, tab.each("b")) == ({RED, GREEN}, [])
    assert tab.each("#suggestions .trust") == ["label's trust: high"] * 2

    tab.click("#suggestions .link", rows(tab).index(RED))
    shade = "[...one.getContext('2d').getImageData(0, 0, 80, 1).data].filter((_, n) => n % 4 == 3)"
    assert [alpha > 100 for alpha in tab.each("#overlay", shade)[0]] == [0] * 40 + [1] * 40
    tab.press("ArrowRight", "ArrowLeft", "a", "a", "u", "r")
    tab.filter("keyworded")
    tab.search(RED)
    tab.press("a")  # The best match has that label already.
    assert tab.text("#tally") == "1 accepted, 1 rejected, not saved"
    tab.filter("bare")
    tab.search(".JPG b.")
    assert tab.text("#name") == "new/b.jpg"
    add(tab, "a;b")
    tab.click("#no")
    tab.press("Escape")
    n_topics = len(informative_topics(load("m").topics(), 3))
    for view, selector, count in (
        ("topics", ".topic", n_topics),
        ("labels", "tr", 4),
        ("skipped", "tr", 2),
    ):
        tab.click(f"[data-view={view}]")
        assert len(tab.each(f"#{view} {selector}")) == count

    tab.save(TABLE)
    for listing in (read_listing(TABLE), read_listing("Photos", review=TABLE)):
        found = {one.id: one.labels for one in listing.documents}
        assert (found["new/a.jpg"], found["new/b.jpg"], bool(found["0.jpg"])) == (
            (first,),
            ("a;b",),
            True,
        )
    assert save_and_write(tab) == [("accepted", first), ("rejected", second), ("accepted", "a;b")]


@pytest.mark.parametrize("anew", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("button", "action"), [(REJECT, "rejected"), (ACCEPT, "cleared")])
def test_a_written_label_can_be_rejected_or_cleared(report, save_and_write, anew, button, action):
    tab = report()
    label = rows(tab)[0]
    tab.click(ACCEPT)
    assert (save_and_write(tab), own(A)) == ([("accepted", label)], [label])
    tab = report() if anew else tab
    tab.click("#search")
    tab.type("new/a.jpg\n")
    tab.click(button)
    assert (save_and_write(tab), listed_anywhere(sidecar_of(A))) == ([(action, label)], set())
    assert save_and_write(report()) == []


def test_tabs_keep_each_others_decisions_and_know_what_is_not_saved(report):
    old = report(many_reds(11))
    new = old.another().open(PAGE)
    old.press(*"a" * 20)
    new.click(".card", 10)
    new.press("r")
    old.wait_for(lambda: old.text("#tally") == "20 accepted, 1 rejected, not saved")
    assert new.open(PAGE).text("#tally") == "20 accepted, 1 rejected, not saved"
    old.save(TABLE)
    assert len(TABLE.read_text("utf-8").splitlines()) == 22
    new.wait_for(lambda: new.text("#tally") == "20 accepted, 1 rejected")
    assert new.open(PAGE).text("#tally") == "20 accepted, 1 rejected"


def test_a_keyword_that_was_deleted_elsewhere_stays_deleted(report, save_and_write, run):
    tab = report()
    label = rows(tab)[0]
    tab.press("a")
    save_and_write(tab)
    as_darktable(sidecar_of(A), delete=[label])
    assert save_and_write(tab) == [("updated", "")]
    tab = report()
    assert (save_and_write(tab), own(A)) == ([], [])
    tab.click(ACCEPT)
    assert (save_and_write(tab), own(A)) == ([("accepted", label)], [label])


def test_typed_labels_are_labels_and_can_be_found(report, save_and_write):
    tab = report()
    add(tab, "grass", "Places | New Zealand", "ursa")
    assert tab.text("#tally") == "3 accepted, 0 rejected, not saved"
    for query in ("new zealand", "Places|New Zealand", "URSA"):
        tab.search(query)
        assert tab.each(".card", "one.title") == ["new/a.jpg"]
    save_and_write(tab)
    assert own(A) == ["grass", "New Zealand", "ursa"]
    assert ("Places", "New Zealand") in keywords(A).trails
    assert report().each(".card .accepted") == ["grass", "New Zealand", "ursa"]


def test_keys_work_on_any_layout_and_leave_an_input_method_alone(report):
    tab = report()

    def send(selector, **fields):
        options = json.dumps({"bubbles": True, "cancelable": True, **fields})
        return tab.each(selector, f"one.dispatchEvent(new KeyboardEvent('keydown', {options}))")

    send("body", key="ф", code="KeyA")
    send("body", key="p", code="KeyR")  # Dvorak's P, which is no command.
    send("body", key="r", code="KeyR", repeat=True)
    assert tab.text("#tally") == "1 accepted, 0 rejected, not saved"
    tab.click("#add")
    tab.type("neko")
    assert send("#add", key="Enter", isComposing=True) == [False]
    assert (tab.text("#tally")[0], tab.each("#add", "one.value")) == ("1", ["neko"])


def test_a_sweep_resumes_at_the_first_undecided_picture_and_stops_at_the_end(report):
    tab = report(many_reds(5))
    tab.search(RED)
    order = tab.each(".card", "one.title")
    tab.press("r", "a", "r")
    tab.open(PAGE).search(RED)
    assert tab.text("#name") == order[3]
    tab.press(*"aaaaaa")
    assert tab.text("#tally") == "3 accepted, 2 rejected, not saved"
    assert tab.text("#where") == "Nothing shown is left to decide."


def test_unreviewed_keywords_show_as_written_and_can_be_rejected(report, save_and_write):
    write(A, [BLUE, "unknown to the model"])
    tab = report("Photos", "--top", 1)
    tab.filter("written")
    assert rows(tab)[1:] == [BLUE, "unknown to the model"]
    assert tab.each("#suggestions .written") == ["written, not reviewed"] * 2
    tab.click(REJECT, 1)
    assert save_and_write(tab) == [("rejected", BLUE)]


def test_one_decision_covers_a_selection_and_one_undo_takes_it_back(report):
    tab = report(many_reds(6))
    tab.click(".tile input", 1)
    tab.click(".card", 4, shift=True)
    assert tab.text("#name").startswith("4 selected")
    tab.press("r", "u")
    assert tab.text("#tally") == "0 accepted, 0 rejected"
    add(tab, "holiday")
    tab.click("#select-all")
    tab.click(REJECT)
    tab.save(TABLE)
    with TABLE.open(encoding="utf-8-sig", newline="") as file:
        saved = [(row["id"], row["decision"]) for row in csv.DictReader(file)]
    assert [name for name, verdict in saved if verdict == "accepted"] == [
        f"0{n}.jpg" for n in (1, 2, 3, 4)
    ]
    assert len(saved) == 10


@pytest.mark.parametrize("width", [390, 683, 1200])
def test_the_page_is_readable_and_a_decision_moves_nothing(report, width):
    tab = report()
    tab.resize(width, 800)
    box = "[...Object.values(one.getBoundingClientRect().toJSON())].slice(0, 4)"
    moving = "header > *, #suggestions li, #suggestions button, .card, #add"
    before = tab.each(moving, box)
    tab.click(ACCEPT)
    assert tab.each(moving, box) == before
    assert min(tab.each("#suggestions .link", "one.offsetWidth")) > 120
    assert tab.run("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_decision_reaches_its_file_whatever_the_name(report, save_and_write):
    names = " a", "b\\c", "d\ne\r", '=f,"g"', os.fsdecode(b"caf\xe9"), "e\u0301", "\xe9", "%41"
    photos = [write_photo(Path(f"it's #t=1,2/{name}.jpg")) for name in names]
    tab = report("it's #t=1,2")
    tab.click("#select-all")
    add(tab, "cow")
    assert save_and_write(tab) == [("accepted", "cow")] * len(names)
    assert [own(photo) for photo in photos] == [["cow"]] * len(names)
    tab.save(TABLE)
    assert len(read_listing(TABLE).documents) == len(names)


def test_a_label_that_wins_no_region_still_shows_where_it_is():
    cat, tiger, grass = range(3)
    ranked = TopLabels(
        np.array([[cat, tiger], [grass, cat], [cat, tiger], [grass, tiger]]),
        np.array([[0.9, 0.04], [1, 0], [0.9, 0.01], [1, 0]]),
    )
    boxes = [[(x, y, 1, 1) for y in (0, 1) for x in (0, 1)]]
    corpus = Corpus.from_regions([[0] * 4], n_words=1, boxes=boxes)
    outcome = Outcome(corpus, None, None, None, [ranked])
    maps = {tiger: "9040"}
    assert _regions(Part(None, corpus, outcome), 0, [tiger]) == {"columns": 2, "maps": maps}
