"""The outcome of the checks, as text and as a notebook table."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import NamedTuple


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

    def cells(self) -> tuple[str, ...]:
        verdict = "ok" if self.passed else "FAILED"
        figures = f"{self.discrepancy:.3g}", f"{self.threshold:.3g}"
        return self.kernel, self.check, *figures, verdict, self.note


HEADINGS = "kernel", "check", "discrepancy", "threshold", "verdict", "note"


def line(cells: tuple[str, ...]) -> str:
    return "{:<14} {:<16} {:>11} {:>9}  {:<7}  {}".format(*cells).rstrip()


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
        return "\n".join([line(HEADINGS), *(line(r.cells()) for r in self), self.summary()])

    def _repr_html_(self) -> str:
        def row(tag: str, cells: tuple[str, ...], style: str = "") -> str:
            content = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)
            return f'<tr style="{style}">{content}</tr>'

        rows = (
            row("td", r.cells(), "" if r.passed else "color:#d22;font-weight:bold") for r in self
        )
        caption = f"<caption>{self.summary()}</caption>"
        return f"<table>{caption}{row('th', HEADINGS)}{''.join(rows)}</table>"
