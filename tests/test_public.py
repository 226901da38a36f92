"""Programs that were written against a release must keep working.

A line of tests/fixtures/public.txt may gain an optional parameter, a trailing field with a default,
or a choice. It may never go, or change in another way.
"""

import re
from pathlib import Path

from tests.public import interface

ROOT = Path(__file__).parents[1]
PINNED = (ROOT / "tests/fixtures/public.txt").read_text("utf-8").splitlines()


def test_the_public_names_and_flags_are_those_pinned():
    assert list(interface()) == PINNED


def test_the_manual_mentions_each():
    manual = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    words = set(re.findall(r"[\w-]+", manual))
    flags = {flag for line in PINNED for flag in re.findall(r"--[\w-]+", line)}
    names = {line.partition("(")[0].rpartition(".")[2] for line in PINNED if line[0] != "$"}
    settings = {f"--{word.replace('_', '-')}" for word in words}
    assert sorted((flags - settings | names) - words) == []
