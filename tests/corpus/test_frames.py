"""Every ordinary way to hold counts or lists of words gives the same corpus."""

from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from mmtopics import Corpus, Counts, InputError

LISTS = [["sky", "sea", "sky"], [], ["cow"]]
NAMES, COUNTS = ("cow", "sea", "sky"), [[0, 1, 2], [0, 0, 0], [1, 0, 0]]
COLUMNS = dict(zip(NAMES, np.transpose(COUNTS).tolist(), strict=True))
WITH_GAP = [LISTS[0], None, LISTS[2]]
FORMS = {
    "tuples": lambda: tuple(map(tuple, LISTS)),
    "generators": lambda: (iter(own) for own in LISTS),
    "dict values": lambda: dict(enumerate(LISTS)).values(),
    "arrays": lambda: [np.array(own) for own in LISTS],
    "object array": lambda: np.array(LISTS, object),
    "padded array": lambda: np.array([[*own, "", "", ""][:3] for own in LISTS]),
    "counters": lambda: [Counter(own) for own in LISTS],
    "word pairs": lambda: [list(Counter(own).items()) for own in LISTS],
    "pandas series": lambda: pd.Series(LISTS, index=[7, 3, 5]),
    "pandas split": lambda: pd.Series(["sky sea sky", None, "cow"]).str.split(),
    "pandas from Arrow": lambda: pa.table({"w": WITH_GAP}).to_pandas()["w"],
    "pandas on Arrow": lambda: pd.Series(WITH_GAP, dtype=pd.ArrowDtype(pa.list_(pa.string()))),
    "pandas column": lambda: pd.DataFrame({"words": LISTS}),
    "pandas values": lambda: pd.Series(LISTS).array,
    "polars series": lambda: pl.Series(WITH_GAP),
    "polars column": lambda: pl.DataFrame({"words": LISTS}),
    "arrow array": lambda: pa.array(WITH_GAP),
    "arrow chunks": lambda: pa.chunked_array([LISTS]),
    "pandas counts": lambda: pd.DataFrame(COLUMNS),
    "pandas nullable": lambda: pd.DataFrame(COLUMNS, dtype="Int64"),
    "pandas sparse": lambda: pd.DataFrame(COLUMNS).astype(pd.SparseDtype(int, 0)),
    "polars counts": lambda: pl.DataFrame(COLUMNS),
    "polars lazy": lambda: pl.LazyFrame(COLUMNS),
    "arrow counts": lambda: pa.table(COLUMNS),
}


def plain(counts):
    return counts.names, counts.matrix.toarray().tolist()


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_counts(form):
    corpus = Corpus.from_counts(FORMS[form](), FORMS[form](), FORMS[form]())
    assert plain(corpus.labels) == plain(corpus.tags["tags"]) == (NAMES, COUNTS)
    assert (corpus.words.names, corpus.visual_counts().toarray().tolist()) == (NAMES, COUNTS)


@pytest.mark.parametrize("names", [NAMES, dict(enumerate(NAMES)), {"sky": 2, "cow": 0, "sea": 1}])
def test_gensims_pairs_take_their_names_in_any_form(names):
    assert plain(Counts.of([[(1, 1), (2, 2.0)], [], [[0, 1]]], names)) == (NAMES, COUNTS)
    assert plain(Counts.of(sparse.csr_array(COUNTS), names)) == (NAMES, COUNTS)


def test_headings_that_are_numbers_or_given_names_put_the_columns_in_order():
    assert plain(Counts.of(pd.DataFrame(COUNTS)[[2, 0, 1]])) == (None, COUNTS)
    assert plain(Counts.of(pd.DataFrame(COLUMNS)[["sky", "cow", "sea"]], NAMES)) == (NAMES, COUNTS)
    assert Counts.of(pd.DataFrame(COLUMNS), "abc").names == ("a", "b", "c")


def test_headings_that_differ_only_in_case_keep_their_columns_in_any_order():
    frame = pl.DataFrame({"us": [1], "US": [2], "us (2)": [3]})
    for order in (frame.columns, frame.columns[::-1]):
        names, (row,) = plain(Counts.of(frame[order]))
        assert dict(zip(names, row, strict=True)) == {"us": 1, "US (3)": 2, "us (2)": 3}


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_a_frames_columns_are_extras(kind):
    extras = Corpus.from_counts(LISTS, extras=kind({"stars": [1, 2, 3], "x": [0.5, 0, 1]})).extras
    assert [(name, own.dtype.kind) for name, own in extras.items()] == [("stars", "i"), ("x", "f")]


@pytest.mark.parametrize(
    ("visual", "labels", "message"),
    [
        (pd.Series(["sky sea", "cow"]), None, "a list of words.*row 0 is 'sky sea'"),
        (pd.DataFrame({"id": ["a"], "sky": [1]}), None, "columns 'id' do not hold numbers"),
        (pl.DataFrame({"sky": [1, None]}), None, "row 1, column 0 is NaN"),
        ([[(0, 0.5)]], None, "fractional"),
        ([[(-1, 1), (3, 1)]], None, "word id -1"),
        ([[(10**9, 1)]], None, "must be below"),
        ([["sky", (0, 1)]], None, "one kind"),
        ([[(0, 1, 2)]], None, "gensim's"),
        (pd.DataFrame(COLUMNS), pd.Series(LISTS)[::-1], r"labels\.loc\[visual\.index\]"),
    ],
)
def test_a_mistake_is_named(visual, labels, message):
    with pytest.raises(InputError, match=message):
        Corpus.from_counts(visual, labels)
