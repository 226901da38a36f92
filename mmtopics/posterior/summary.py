"""Each site's mean and interval, with how far its draws can be trusted."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mmtopics._utils import html
from mmtopics.posterior import diagnostics

_MOST_ROWS = 12


class Estimates(NamedTuple):
    """What the draws say of one site. Each field has the site's shape.

    Attributes:
        mean: The posterior mean.
        sd: The posterior standard deviation.
        low: The lower end of the central interval.
        high: Its upper end.
        r_hat: The split r-hat, which should be at most 1.05. It is NaN for a constant.
        effective_draws: How many independent draws the chains are worth.
    """

    mean: np.ndarray
    sd: np.ndarray
    low: np.ndarray
    high: np.ndarray
    r_hat: np.ndarray
    effective_draws: np.ndarray


def estimates_of(draws: np.ndarray, probability: float) -> Estimates:
    """Those of one site, from its chains × draws."""
    flat = draws.reshape(*draws.shape[:2], -1)
    ends = np.quantile(flat, [(1 - probability) / 2, (1 + probability) / 2], axis=(0, 1))
    found = (
        flat.mean((0, 1), float),
        flat.std((0, 1), float),
        *ends,
        *diagnostics.by_number(flat)[1:],
    )
    return Estimates(*(np.reshape(own, draws.shape[2:]) for own in found))


class Summary(dict[str, Estimates]):
    """The `Estimates` of each site, by name.

    It prints as a table. Of a site with over 12 entries, that shows those with the largest means.
    """

    def _rows(self) -> Iterator[tuple[str, ...]]:
        for name, own in self.items():
            shown = np.sort(np.argsort(-np.abs(own.mean), axis=None, kind="stable")[:_MOST_ROWS])
            for at in (np.unravel_index(index, own.mean.shape) for index in shown):
                *numbers, r_hat, effective = (field[at] for field in own)
                entry = f"{name}[{', '.join(map(str, at))}]" if at else name
                yield entry, *(f"{one:.3g}" for one in numbers), f"{r_hat:.2f}", f"{effective:.0f}"
            if n_more := own.mean.size - len(shown):
                yield f"and {n_more:,} more of {name}", *[""] * len(own)

    def __repr__(self) -> str:
        rows = [("", *Estimates._fields), *self._rows()]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = (
            name.ljust(first) + "".join(map(str.rjust, row, np.add(widths, 2)))
            for name, *row in rows
        )
        return "\n".join(line.rstrip() for line in lines)

    def _repr_html_(self) -> str:
        return html.table("The posterior", ("", *Estimates._fields), self._rows())
