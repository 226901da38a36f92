"""The outcome of the checks, as text and as a notebook table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mmtopics._utils import html


class Result(NamedTuple):
    """The outcome of one check.

    Attributes:
        check: The check's name, such as "bound" or "geweke".
        discrepancy: How far the kernel is from the reference, in the check's own unit.
        threshold: The largest discrepancy that passes.
        note: The unit, or where the discrepancy was largest.
        kernel: The name of the kernel that was checked.
    """

    check: str
    discrepancy: float
    threshold: float
    note: str = ""
    kernel: str = ""

    @property
    def passed(self) -> bool:
        """Whether the discrepancy is within the threshold. NaN fails."""
        return bool(self.discrepancy <= self.threshold)


def worst_of(check: str, found: Mapping[str, Any], threshold: float, note: str) -> Result:
    """The result for the largest of some discrepancies, or a NaN. Its name ends the note."""
    worst = list(found)[np.argmax(list(found.values()))]
    return Result(check, found[worst], threshold, f"{note} {worst}")


def cells(result: Result) -> tuple[str, ...]:
    """A result as the texts of one table row, in the order of `HEADINGS`."""
    verdict = "ok" if result.passed else "FAILED"
    figures = f"{result.discrepancy:.3g}", f"{result.threshold:.3g}"
    return result.kernel, result.check, *figures, verdict, result.note


HEADINGS = "kernel", "check", "discrepancy", "threshold", "verdict", "note"


def line(texts: tuple[str, ...]) -> str:
    """One row of the plain-text table, with its columns aligned."""
    return "{:<14} {:<16} {:>11} {:>9}  {:<7}  {}".format(*texts).rstrip()


@dataclass(frozen=True, repr=False)
class Report:
    """The outcome of `verify`. It is true if every check passed, and prints as a table.

    Attributes:
        results: One `Result` for each check. Iterating over the report gives them too.
        unproved: What these checks do not show, even if they all pass.
    """

    results: tuple[Result, ...]
    unproved: tuple[str, ...] = ()

    @property
    def failures(self) -> list[Result]:
        """The results of the checks that failed."""
        return [result for result in self.results if not result.passed]

    @property
    def passed(self) -> bool:
        """Whether every check passed."""
        return not self.failures

    def __bool__(self) -> bool:
        return self.passed

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def summary(self) -> str:
        """Count the checks that passed.

        Returns:
            One line, such as "7 of 8 checks passed".
        """
        return f"{len(self.results) - len(self.failures)} of {len(self.results)} checks passed"

    def __repr__(self) -> str:
        table = line(HEADINGS), *(line(cells(result)) for result in self)
        return "\n".join([*table, *(f"not proved: {one}" for one in self.unproved), self.summary()])

    def _repr_html_(self) -> str:
        failed = [number for number, result in enumerate(self) if not result.passed]
        table = html.table(self.summary(), HEADINGS, map(cells, self), failed)
        rest = [(one,) for one in self.unproved]
        return table + (html.table("", ("not proved",), rest) if rest else "")
