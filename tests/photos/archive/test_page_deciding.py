"""No step on the review page reverses, loses or invents a decision unasked."""

import shlex
from pathlib import Path

import pytest

from mmtopics.cli import main
from tests.archives import BLUE, RED
from tests.pages import ACCEPT, PAGE, REJECT, A, add, many_reds, rows, shown, tally
from tests.sidecars import keywords, listed_anywhere, own, sidecar_of


def is_asking(tab):
    return not tab.each("#question", "one.hidden")[0]


@pytest.mark.parametrize("by_key", [True, False])
def test_a_selection_decides_the_undecided_and_asks_before_reversing(report, by_key):
    tab = report(many_reds(12))
    tab.search(RED)
    tab.press(*"a" * 9)

    def reject_all():
        tab.click("#select-all")
        tab.press("r") if by_key else tab.click(REJECT)

    reject_all()
    assert tally(tab) == "9 accepted, 3 rejected, not saved"
    assert "on 9 selected pictures" in tab.text("#asked")
    assert tab.each(".tile :checked") == []
    tab.press("r", "r", "y")  # The question does not outlast the next step.
    assert (tally(tab), is_asking(tab)) == ("9 accepted, 3 rejected, not saved", False)
    reject_all()
    tab.press("y") if by_key else tab.click("#yes")
    assert tally(tab) == "0 accepted, 12 rejected, not saved"
    tab.press("u")
    assert tally(tab) == "9 accepted, 3 rejected, not saved"


def test_adding_to_a_selection_or_clearing_it_asks_too(report):
    tab = report(many_reds(3))
    tab.search(RED)
    tab.press("r")
    tab.click("#select-all")
    add(tab, "holiday", RED)
    assert (tally(tab), is_asking(tab)) == ("5 accepted, 1 rejected, not saved", True)
    assert tab.each(".tile :checked") == []
    tab.click("#no")
    tab.click("#select-all")
    tab.click(ACCEPT, rows(tab).index("holiday"))
    assert (tally(tab), is_asking(tab)) == ("5 accepted, 1 rejected, not saved", True)
    tab.click("#yes")
    assert tally(tab) == "2 accepted, 1 rejected, not saved"


def test_the_command_names_the_table_that_has_the_latest_decisions(report, save_and_write, capsys):
    Path("review.csv").write_text("file,label,decision\n")  # From another day.
    tab = report()
    label, other = rows(tab)[0], tab.another().open(PAGE)
    tab.click(ACCEPT)
    first = tab.text("#command")  # Copied before saving.
    assert (save_and_write(tab), tab.text("#command")) == ([("accepted", label)], first)
    tab.click(REJECT)
    assert main(shlex.split(tab.text("#command"))[1:]) == 1  # It is not saved yet.
    assert (save_and_write(tab), own(A)) == ([("rejected", label)], [])
    second = tab.text("#command")
    other.wait_for(lambda: other.text("#command") == second)
    assert tab.open(PAGE).text("#command") == second
    assert main(shlex.split(first)[1:]) == 0
    assert f"{second.split()[-1]} is newer" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("anew", "label"),
    [
        (False, "Places|Rome"),
        (True, "Rome"),
        pytest.param(True, "Places|Rome", marks=pytest.mark.slow),
        pytest.param(False, "Rome", marks=pytest.mark.slow),
    ],
)
def test_a_corrected_parent_is_written(report, save_and_write, anew, label):
    tab = report()
    add(tab, "Plces|Rome")
    save_and_write(tab)
    tab = report() if anew else tab
    tab.search("a.jpg")
    tab.click(ACCEPT, 2)
    add(tab, label)
    assert tally(tab) == "1 accepted, 0 rejected, not saved"
    save_and_write(tab)
    assert listed_anywhere(sidecar_of(A)) == set(label.split("|"))


def test_a_new_parent_needs_no_clearing_and_can_be_undone_after_writing(report, save_and_write):
    tab = report()
    add(tab, "Rome", "Places|Rome")
    save_and_write(tab)
    assert keywords(A).trails == [("Places", "Rome")]
    tab.press("u")
    save_and_write(tab)
    assert keywords(A).trails == [("Rome",)]


def test_a_keyword_that_is_typed_again_without_parents_stays_where_it_is(report):
    tab = report()
    add(tab, "People|Paris")
    tab.press("ArrowRight")
    add(tab, "Places|Paris")
    tab.press("ArrowLeft")
    add(tab, "paris")
    assert tab.each(".card .accepted") == ["People › Paris", "Places › Paris"]


def test_an_undone_label_leaves_no_row_behind(report, save_and_write):
    tab = report(many_reds(3))
    before, cards = rows(tab), tab.each(".card")
    add(tab, "cow", f"Colours|{RED}")
    tab.press("u", "u")
    assert rows(tab) == before
    add(tab, "calf")
    tab.click(ACCEPT, 2)
    assert rows(tab) == [*before, "calf"]  # Nothing moves under the mouse.
    tab.press("ArrowRight", "ArrowLeft")
    assert rows(tab) == before
    tab.search(BLUE)
    tab.click("#select-all")
    tab.press("a")
    tab.save()
    tab.press("u")
    for reopen in (lambda: tab, lambda: report("P")):
        reopen().search(".jpg")
        assert (rows(tab), tab.each(".card")) == (before, cards)
        tab.click("#select-all")
        assert set(rows(tab)) == set(before)
    assert save_and_write(tab) == []


def test_undo_keeps_a_later_decision_from_another_tab(report):
    first = report(many_reds(3))
    second = first.another().open(PAGE)
    first.click("#select-all")
    first.press("r")
    second.wait_for(lambda: tally(second) == "0 accepted, 3 rejected, not saved")
    second.press("a")
    first.wait_for(lambda: tally(first) == "1 accepted, 2 rejected, not saved")
    first.press("u")
    assert first.text("#where") == "Kept 1 later decision from another tab."
    assert tally(first) == tally(first.open(PAGE)) == "1 accepted, 0 rejected, not saved"
    # Nor is a later decision undone because it happens to be the same.
    second.wait_for(lambda: tally(second) == tally(first))
    first.click(REJECT)
    second.wait_for(lambda: tally(second) == "0 accepted, 1 rejected, not saved")
    second.click(ACCEPT)
    second.click(REJECT)
    second.click(ACCEPT, 1)
    first.wait_for(lambda: tally(first) == "1 accepted, 1 rejected, not saved")
    first.press("u")
    assert tally(first) == "1 accepted, 1 rejected, not saved"


def test_a_comma_makes_one_keyword_only_on_request(report, save_and_write):
    tab = report()
    tab.click("#add")
    tab.type("sun, field\n")
    assert (tally(tab), is_asking(tab)) == ("0 accepted, 0 rejected", True)
    tab.type("\nNew York, NY\n")
    tab.click("#no")
    tab.type(f"{BLUE}\n1,000\nsea,\noak; elm\n\n")
    tab.press("Escape", "u")
    save_and_write(tab)
    assert own(A) == ["sun", "field", "New York, NY", BLUE, "1,000", "sea"]


def test_a_click_advances_a_search_as_a_key_does(report):
    tab = report(many_reds(4))
    tab.search(RED)
    order = shown(tab)
    tab.click(ACCEPT)
    tab.click(REJECT)
    assert (tab.text("#name"), tally(tab)) == (order[2], "1 accepted, 1 rejected, not saved")
    tab.click(ACCEPT, 1)  # Not the label that was searched for.
    tab.each(ACCEPT, "one.dispatchEvent(new MouseEvent('click', { detail: 2 }))")
    assert (tab.text("#name"), tally(tab)) == (order[2], "2 accepted, 1 rejected, not saved")
