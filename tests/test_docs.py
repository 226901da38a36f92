"""The manual's Python examples run."""

import re
from pathlib import Path

import pytest

from mmtopics import _scenes

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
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
    for scenes, table in zip(_scenes.compose(60, 10), ("train.csv", "test.csv"), strict=True):
        _scenes.write(scenes, tmp_path / table)
    exec(f"from mmtopics import read_corpus\n{EXAMPLES[name]}", {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([\w./-]+\.\w+)[)#]", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
