"""Steps that the tests of the review page share."""

import json
from pathlib import Path

from tests.archives import GREEN, RED, write_photo

PAGE, TABLE, A = Path("review.html"), Path("review.csv"), Path("Photos/new/a.jpg")
ACCEPT, REJECT = (f"#suggestions [title={verb}]" for verb in ("Accept", "Reject"))


def rows(tab):
    return tab.each("#suggestions .link")


def add(tab, *labels):
    tab.click("#add")
    tab.type("".join(f"{label}\n" for label in labels))
    tab.press("Escape")


def many_reds(count):
    for number in range(count):
        write_photo(Path(f"P/{number:02}.jpg"), RED, GREEN, seed=200 + number)
    return "P"


def data_of(page):
    return json.loads(page.read_text("utf-8").split('type="application/json">')[1].split("</")[0])


def shown(tab):
    return tab.each(".card", "one.title")


def tally(tab):
    return tab.text("#tally")
