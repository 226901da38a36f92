import tomllib
from pathlib import Path

import mmtopics

ROOT = Path(__file__).parents[1]


def test_the_package_list_matches_the_folders():
    setuptools = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = {
        ".".join([package, *init.parent.relative_to(ROOT / folder).parts])
        for package, folder in setuptools["package-dir"].items()
        for init in (ROOT / folder).rglob("__init__.py")
    }
    assert found == set(setuptools["packages"])


def test_every_public_name_imports():
    assert [getattr(mmtopics, name).__name__ for name in mmtopics.__all__] == mmtopics.__all__
