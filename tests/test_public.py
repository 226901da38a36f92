"""Programs that were written against a release must keep working.

A line of tests/fixtures/public.txt may gain an optional parameter, a trailing field with a default,
or a choice. It may never go, or change in another way. `mkdocs build` fails if the generated
reference lacks one.
"""

from pathlib import Path

from tests.public import interface

ROOT = Path(__file__).parents[1]
PINNED = (ROOT / "tests/fixtures/public.txt").read_text("utf-8").splitlines()


def test_the_public_names_and_flags_are_those_pinned():
    assert list(interface()) == PINNED
