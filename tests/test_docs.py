"""The examples in the manual and in the docstrings run, and every public name explains itself."""

import doctest
import inspect
import re
from pathlib import Path

import pytest

from mmtopics import write_scenes
from tests.public import documented, is_called_by_users

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "notebooks/README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {
    f"{page.name}-{number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
}


@pytest.mark.slow
@pytest.mark.numpyro
@pytest.mark.filterwarnings("ignore::mmtopics.DataWarning")
@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_scenes(tmp_path, 60, 10)
    exec(EXAMPLES[name], {})


@pytest.mark.parametrize("page", [*PAGES, *ROOT.glob("notebooks/*.ipynb")], ids=lambda p: p.name)
def test_links_lead_to_files_and_headings(page):
    links = re.findall(r"\]\(((?:[\w./-]+\.\w+)?)(?:#([\w-]+))?\)", page.read_text("utf-8"))
    for file, anchor in links:
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


DOCUMENTED = dict(documented())
DOCTESTS = {one.__qualname__: one for one in DOCUMENTED.values() if ">>>" in (one.__doc__ or "")}


@pytest.mark.example
@pytest.mark.numpyro
@pytest.mark.parametrize("name", DOCTESTS)
def test_a_docstrings_example_gives_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(DOCTESTS[name].__doc__, {}, name, None, None)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert (failed, attempted > 0) == (0, True)


def test_every_public_name_explains_its_parameters_and_result():
    unexplained = []
    for name, thing in DOCUMENTED.items():
        text = inspect.cleandoc(thing.__doc__ or "")
        signature = inspect.signature(thing) if is_called_by_users(thing) else inspect.Signature()
        wanted = [rf"^    \**{one}: " for one in signature.parameters if one != "self"]
        if not inspect.isclass(thing) and signature.return_annotation not in (
            None,
            signature.empty,
        ):
            wanted.append("^(Returns|Yields):")
        unexplained += [(name, one) for one in [r"\.", *wanted] if not re.search(one, text, re.M)]
    assert unexplained == []
