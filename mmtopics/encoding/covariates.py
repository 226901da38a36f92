"""Turning a corpus's categories and dates into the numbers that a model computes with."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from mmtopics.corpus import Corpus, dates
from mmtopics.corpus.extras import DESIGN, ExtraTables, joined_extras, kind_of
from mmtopics.corpus.names import name_key, vocabulary
from mmtopics.corpus.sharded import Documents, first_shard, shards
from mmtopics.encoding.design import Design, RowError
from mmtopics.encoding.formula import Factor, terms_of
from mmtopics.errors import InputError, listing

_DAY = np.timedelta64(1, "D")


@dataclass(frozen=True, eq=False)
class Covariates:
    """How a model codes its extras. Those that are numbers stay as they are."""

    # Each category's names. One's code is its place among them.
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Each date counts the days since training's earliest, which is given here.
    origins: Mapping[str, str] = field(default_factory=dict)
    # If the model has a formula, its design takes the place of all the extras.
    design: Design | None = None

    @classmethod
    def learn(cls, corpus: Documents, formula: str | None = None) -> "Covariates":
        """The coding of a training corpus."""
        first, terms = first_shard(corpus), terms_of(formula or "")
        named = {factor.covariate for term in terms for factor in term}
        _require(first, sorted(named))
        names = named or [n for n, own in first.extras.items() if kind_of(own) != "numbers"]
        if not names:
            return cls()
        parts = [({n: own.extras[n] for n in names}, own.ids) for own in shards(corpus)]
        extras = joined_extras([own for own, _ in parts])
        kinds = {name: kind_of(table) for name, table in extras.items()}
        found = cls(
            {n: vocabulary(extras[n].tolist()) for n in kinds if kinds[n] == "categories"},
            {n: str(extras[n].min()) for n in kinds if kinds[n] == "dates"},
        )
        if not terms:
            return found
        with _naming([name for _, ids in parts for name in ids]):
            coded = found._coded(extras)
            if same := [name for name, own in coded.items() if (own == own[0]).all()]:
                raise InputError(f"every document has the same {listing(same)}, so leave it out")
            typed = [tuple(_typed(own, kinds[own.covariate]) for own in term) for term in terms]
            return replace(found, design=Design.learn(typed, coded))

    def __call__(self, corpus: Corpus) -> Corpus:
        """The corpus with its extras coded. A fault in one document names its row."""
        if self.design is None:
            with _naming(corpus.ids):
                return replace(corpus, extras=self._coded(corpus.extras))
        if corpus.extras.keys() == {DESIGN}:  # It has been encoded already.
            return corpus
        _require(corpus, names := self.design.covariates)
        with _naming(corpus.ids):
            rows = self.design(self._coded({name: corpus.extras[name] for name in names}))
        return replace(corpus, extras={DESIGN: rows})

    def kind(self, name: str) -> str:
        """What an extra held in training, as `kind_of` says it."""
        if name in self.categories:
            return "categories"
        return "dates" if name in self.origins else "numbers"

    def _coded(self, extras: ExtraTables) -> ExtraTables:
        found = dict(extras)
        for name, table in extras.items():
            if name in self.categories:
                found[name] = self._codes(name, table)
            elif kind_of(table) != self.kind(name):
                raise InputError(
                    f"extras[{name!r}] holds {kind_of(table)}, and in training it held "
                    f"{self.kind(name)}"
                )
            elif name in self.origins:
                found[name] = (table - np.array(self.origins[name], dates.DATE)) / _DAY
        return found

    def _codes(self, name: str, table: np.ndarray) -> np.ndarray:
        known = self.categories[name]
        code_of = {name_key(own): code for code, own in enumerate(known)}
        distinct, rows, places = np.unique(table, return_index=True, return_inverse=True)
        codes = np.array([code_of.get(name_key(str(own)), -1) for own in distinct], np.int64)
        if (codes < 0).any():
            row = int(rows[codes < 0].min())
            fault = f"is {str(table[row])!r}, and training saw only {listing(known, 8)}"
            raise RowError(name, row, fault)
        return np.asarray(codes[places])


def _require(corpus: Corpus, names: Sequence[str]) -> None:
    if lacking := [name for name in names if name not in corpus.extras]:
        raise InputError(
            f"prevalence needs {listing(lacking)}, and the corpus's extras are "
            f"{listing(list(corpus.extras), 8) or 'none'}; add it with extra_columns= or extras="
        )


def _typed(factor: Factor, kind: str) -> Factor:
    """The factor with the function that a covariate of this kind implies."""
    allowed = {"categories": ("", "C"), "dates": ("", "C", "bs", "poly")}.get(kind)
    if allowed and factor.function not in allowed:
        raise InputError(
            f"prevalence cannot take {factor.function}() of the {kind} in {factor.covariate!r}"
        )
    return factor._replace(function="C") if kind == "categories" else factor


@contextmanager
def _naming(ids: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except RowError as error:
        where = f"row {error.row} (the document {ids[error.row]!r})"
        raise InputError(f"in {where}, {error.covariate!r} {error}") from None
