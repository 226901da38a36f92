"""A formula's design matrix, with all that is needed to build its rows for new documents."""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from mmtopics.corpus.arrays import first_row
from mmtopics.encoding.formula import Factor, Term
from mmtopics.errors import InputError, warn

Columns = Float[np.ndarray, "documents columns"]
# Each covariate as numbers. A category is its code.
Coded = Mapping[str, np.ndarray]

_MOST_COLUMNS = 1000


class RowError(InputError):
    """A fault in one row of a covariate. The caller knows which document that is."""

    def __init__(self, covariate: str, row: int, fault: str) -> None:
        super().__init__(fault)
        self.covariate, self.row = covariate, row


class Basis(NamedTuple):
    """The columns that a factor gives. Its fields are JSON values, and keys of a model's file."""

    covariate: str
    # "C", "bs", "poly", "log", "sqrt", or "" for none.
    function: str
    degree: int
    # A category's codes, or a spline's knots. Otherwise each column's origin, then each one's unit.
    points: Sequence[float]

    @classmethod
    def learn(cls, factor: Factor, values: np.ndarray, is_centred: bool) -> "Basis":
        """The basis that suits training's values, whatever their units."""
        name, function, df, degree = factor
        if function in ("C", "bs", "poly") and values[0].size > 1:
            raise InputError(f"{function}() takes one number a document, and {name!r} has several")
        if function == "C":
            points = np.unique(values)
        elif function == "bs":
            inner = np.unique(np.quantile(values, np.linspace(0, 1, df - degree + 2)))
            points = np.pad(inner, degree, "edge")
        else:
            own = _transformed(name, function, values)
            # A flag becomes ±½, and any other number gets that spread too (Gelman 2008).
            is_flag = np.array([len(np.unique(column)) < 3 for column in own.T])
            middles = np.where(is_flag, (own.min(0) + own.max(0)) / 2, own.mean(0))
            origins = middles * (is_centred or function == "poly")
            units = np.where(is_flag, np.ptp(own, 0), 2 * own.std(0))
            points = np.append(origins, np.where(units > 0, units, 1))
        return cls(name, function, degree, points.astype(float).tolist())

    def __call__(self, coded: Coded) -> Columns:
        """The factor's columns. Past the ends of training's values, a spline stays level."""
        values, points = coded[self.covariate], np.array(self.points)
        if self.function == "C":
            found = values.reshape(-1, 1) == points
            if (row := first_row(~found.any(1))) is not None:
                fault = f"is {values[row]}, which training never saw"
                raise RowError(self.covariate, row, fault)
            return np.asarray(found, float)
        if self.function == "bs":
            from scipy.interpolate import BSpline

            inside = np.clip(values.ravel(), points[0], points[-1])
            if (inside != values.ravel()).any():
                warn(f"{self.covariate!r} goes beyond training's range, where its spline is level")
            return np.asarray(BSpline(points, np.eye(self.width), self.degree)(inside))
        origins, units = points.reshape(2, -1)
        scaled = (_transformed(self.covariate, self.function, values) - origins) / units
        powers = np.arange(1, self.degree + 1) if self.function == "poly" else 1
        return np.asarray(scaled**powers)

    @property
    def width(self) -> int:
        """The number of its columns."""
        n_points = len(self.points)
        widths = {"C": n_points, "bs": n_points - self.degree - 1, "poly": self.degree}
        return widths.get(self.function, n_points // 2)


def _transformed(name: str, function: str, values: np.ndarray) -> Columns:
    own = values.reshape(len(values), np.prod(values.shape[1:], dtype=int)).astype(float)
    if function not in ("log", "sqrt"):
        return own
    if (row := first_row(own <= 0 if function == "log" else own < 0)) is not None:
        raise RowError(name, row, f"is {values[row]}, which has no {function}")
    return np.asarray(np.log(own) if function == "log" else np.sqrt(own))


class Design(NamedTuple):
    """Every term's columns, centred, and rotated to their principal axes.

    Each category has a column, so that no result depends on which one is the baseline. The rotation
    leaves an even prior as it is, and makes the columns uncorrelated, so that their effects mix
    quickly. Axes along which training does not vary stay too. Their effects keep their priors, and
    so widen the interval of any contrast that the data cannot settle.
    """

    terms: Sequence[Sequence[Basis]]
    means: Float[np.ndarray, " columns"]
    rotation: Float[np.ndarray, "columns axes"]

    @classmethod
    def learn(cls, terms: Sequence[Term], coded: Coded) -> "Design":
        """The design for training's covariates."""
        bases = [
            [Basis.learn(own, coded[own.covariate], _can_centre(term, terms)) for own in term]
            for term in terms
        ]
        if (n := sum(np.prod([own.width for own in term]) for term in bases)) > _MOST_COLUMNS:
            raise InputError(
                f"prevalence needs {n:,} columns, over the limit of {_MOST_COLUMNS:,}; join rare "
                "categories, or use fewer interactions"
            )
        columns = _columns(bases, coded)
        centred = columns - columns.mean(0)
        return cls(bases, columns.mean(0), np.linalg.eigh(centred.T @ centred)[1][:, ::-1])

    @property
    def covariates(self) -> list[str]:
        """The names of the covariates that it reads."""
        return sorted({own.covariate for term in self.terms for own in term})

    def __call__(self, coded: Coded) -> Float[np.ndarray, "documents axes"]:
        """A row for each document."""
        return np.asarray((_columns(self.terms, coded) - self.means) @ self.rotation)

    @classmethod
    def of_file(cls, terms: Any, arrays: Mapping[str, np.ndarray]) -> "Design":
        """A design from its terms as JSON values, and its arrays by name."""
        return cls([[Basis(*own) for own in term] for term in terms], **arrays)


def _can_centre(term: Term, terms: Sequence[Term]) -> bool:
    """Whether the formula has every term that moving these numbers' origins would add."""
    numbers = [own for own in term if own.function in ("", "log", "sqrt")]
    present = {frozenset[Factor](), *map(frozenset, terms)}
    dropped = (own for n in range(len(numbers)) for own in combinations(numbers, n + 1))
    return all(frozenset(term).difference(own) in present for own in dropped)


def _columns(terms: Sequence[Sequence[Basis]], coded: Coded) -> Columns:
    def products(first: Columns, second: Columns) -> Columns:
        return np.hstack([first * column[:, None] for column in second.T])

    each = {repr(own): own for term in terms for own in term}
    columns = {key: own(coded) for key, own in each.items()}
    return np.hstack([reduce(products, (columns[repr(own)] for own in term)) for term in terms])
