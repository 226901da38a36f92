"""The review page in Chromium and, in the slow run, in Firefox."""

import shlex

import pytest

from tests import browsers
from tests.pages import PAGE


@pytest.fixture(
    scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)]
)
def new_tab(request, tmp_path_factory):
    is_firefox = request.param == "firefox"
    with (
        browsers.firefox(tmp_path_factory.mktemp("saved"))
        if is_firefox
        else browsers.chromium() as new
    ):
        yield new


@pytest.fixture
def report(run, new_tab):
    """Makes the page anew, and opens it in the one tab."""
    tab = new_tab()

    def report(data="Photos", *flags):
        run("report", "m", data, "--out", PAGE, *flags)
        return tab.open(PAGE)

    return report


@pytest.fixture
def save_and_write(run):
    """Saves the table, and runs the very command that the page gives."""

    def save_and_write(tab):
        tab.save()
        changes = run(*shlex.split(tab.text("#command"))[1:])
        return [(row["action"], row["label"].removeprefix("'")) for row in changes]

    return save_and_write
