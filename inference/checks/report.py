"""The outcome of the checks, as text and as a notebook table."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mmtopics._utils import html


class Result(NamedTuple):
    check: str
    discrepancy: float
    threshold: float
    note: str = ""
    kernel: str = ""

    @property
    def passed(self) -> bool:
        # NaN fails.
        return bool(self.discrepancy <= self.threshold)


def cells(result: Result) -> tuple[str, ...]:
    verdict = "ok" if result.passed else "FAILED"
    figures = f"{result.discrepancy:.3g}", f"{result.threshold:.3g}"
    return result.kernel, result.check, *figures, verdict, result.note


HEADINGS = "kernel", "check", "discrepancy", "threshold", "verdict", "note"


def line(texts: tuple[str, ...]) -> str:
    return "{:<14} {:<16} {:>11} {:>9}  {:<7}  {}".format(*texts).rstrip()


@dataclass(frozen=True, repr=False)
class Report:
    """One result for each check. It is true when all of them passed."""

    results: tuple[Result, ...]

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if not result.passed]

    @property
    def passed(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.passed

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def summary(self) -> str:
        return f"{len(self.results) - len(self.failures)} of {len(self.results)} checks passed"

    def __repr__(self) -> str:
        return "\n".join([line(HEADINGS), *(line(cells(r)) for r in self), self.summary()])

    def _repr_html_(self) -> str:
        failed = [number for number, result in enumerate(self) if not result.passed]
        return html.table(self.summary(), HEADINGS, map(cells, self), failed)
