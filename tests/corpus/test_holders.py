"""A corpus has the numbers that were given, on their own documents, however they were held."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from mmtopics import LDA, Corpus, Counts, DataWarning, InputError
from mmtopics.corpus.joining import join

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
TABLE, GAP = [[3, 1], [0, 2], [5, 4]], [[3, 1], [None, 2], [5, 4]]
MASKED = np.ma.masked_equal(TABLE, 0)
WORDS, IDS = [["a"], ["b"], ["c"]], ["x", "y", "z"]
CORPUS = Corpus.from_counts(WORDS, [["cow"], ["sky"], []])


def columns(table):
    return {"p": [row[0] for row in table], "q": [row[1] for row in table]}


def cells(table, change):
    return [[own if own is None else change(own) for own in row] for row in table]


def marked(mark):
    return [[3, 1], [mark, 2], [5, 4]]


def structured():
    return np.array(list(map(tuple, TABLE)), [("p", ">i4"), ("q", "f4")])


def arrow_categories(table):
    return pa.table({n: pa.array(own).dictionary_encode() for n, own in columns(table).items()})


# Each of these takes a table with or without a gap.
FRAMES = {
    "nullable": lambda t: pd.DataFrame(columns(t), dtype="Int64"),
    "pandas on Arrow": lambda t: pd.DataFrame(columns(t), dtype="int64[pyarrow]"),
    "objects": lambda t: pd.DataFrame(columns(t), dtype=object),
    "decimals": lambda t: pd.DataFrame(columns(cells(t, Decimal))),
    "categories": lambda t: pd.DataFrame(columns(t), dtype="category"),
    "sparse": lambda t: pd.DataFrame(columns(t), dtype=float).astype(pd.SparseDtype(float, 0)),
    "sparse in NaN": lambda t: pd.DataFrame(columns(t), dtype=float).astype(pd.SparseDtype(float)),
    "sparse in 2": lambda t: pd.DataFrame(columns(t), dtype=float).astype(pd.SparseDtype(float, 2)),
    "polars": lambda t: pl.DataFrame(columns(t)),
    "polars decimals": lambda t: pl.DataFrame(columns(cells(t, Decimal))),
    "arrow": lambda t: pa.table(columns(t)),
    "arrow categories": arrow_categories,
}
ROWS = {
    "lists": lambda t: t,
    "object array": lambda t: np.array(t, object),
    "pandas lists": pd.Series,
    "column of lists": lambda t: pd.DataFrame({"both": t}),
    "pandas lists on Arrow": lambda t: pd.Series(t, dtype=pd.ArrowDtype(pa.list_(pa.int8()))),
    "polars lists": pl.Series,
    "polars arrays": lambda t: pl.Series(t, dtype=pl.Array(pl.Int64, 2)),
    "arrow lists": pa.array,
}
WHOLE = {name: make(TABLE) for name, make in (FRAMES | ROWS).items()} | {
    **{kind: np.array(TABLE, kind) for kind in (">i4", ">f8", "u1", "u8", "f2", "g")},
    "nothing masked": np.ma.array(TABLE, mask=False),
    "matrix": sparse.csr_matrix(TABLE).todense(),
    "structured": structured(),
    "a word named sparse": pd.DataFrame(TABLE, columns=["dense", "sparse"]),
}
WITH_GAP = {name: make(GAP) for name, make in (FRAMES | ROWS).items()} | {
    **{repr(mark): marked(mark) for mark in (np.nan, pd.NA, pd.NaT, np.ma.masked)},
    "masked": MASKED,
    "masked rows": list(MASKED),
    "masked objects": MASKED.astype(object),
    "masked fields": np.ma.array(structured(), mask=[(0, 0), (1, 0), (0, 0)]),
    "a whole row": [TABLE[0], None, TABLE[2]],
    "a whole row in polars": pl.Series([TABLE[0], None, TABLE[2]]),
}
PLACES = {
    "counts": lambda t: Corpus.from_counts(t).visual_counts().toarray(),
    "labels": lambda t: Corpus.from_counts(WORDS, t).labels.matrix.toarray(),
    "LDA": lambda t: LDA()._documents(t, training=True).visual_counts().toarray(),
    "regions": lambda t: Corpus.from_regions([t]).words.matrix.toarray(),
    "vectors": lambda t: Corpus.from_regions(vectors=[t]).regions,
    "picture vectors": lambda t: Corpus.from_counts(WORDS, picture_vectors=t).picture_vectors,
    "label priors": lambda t: CORPUS.with_label_priors(t).label_priors,
    "an extra": lambda t: CORPUS.with_extras({"x": t}).extras["x"],
}


@pytest.mark.parametrize("holder", WHOLE)
def test_every_holder_gives_the_same_numbers(holder):
    for place, read in PLACES.items():
        found = read(WHOLE[holder])
        assert (place, type(found), found.tolist()) == (place, np.ndarray, TABLE)


@pytest.mark.parametrize("holder", WITH_GAP)
def test_a_missing_number_is_refused_by_its_row(holder):
    for read in (*PLACES.values(), CORPUS.with_unknown_labels):
        with pytest.raises(InputError, match=r"row 1\b.* missing"):
            read(WITH_GAP[holder])


@pytest.mark.parametrize("frame", FRAMES)
def test_a_frames_columns_are_extras_unless_one_has_a_gap(frame):
    extras = CORPUS.with_extras(FRAMES[frame](TABLE)).extras
    assert {name: own.tolist() for name, own in extras.items()} == columns(TABLE)
    with pytest.raises(InputError, match=r"'p'.*row 1 .* missing.*second extra.*obs_mask="):
        CORPUS.with_extras(FRAMES[frame](GAP))


FLAGS = np.ma.array([True, True, False], mask=[0, 1, 0])
DATES = pd.Series(pd.to_datetime(["2020-01-01", None, "2020-01-03"]))


@pytest.mark.parametrize(
    "use",
    [
        lambda: CORPUS.with_unknown_labels(FLAGS),
        lambda: CORPUS.with_extras({"x": pd.array([True, None, False])}),
        lambda: CORPUS.with_extras({"x": pl.Series([True, None, False])}),
        lambda: CORPUS.with_extras({"x": DATES}),
        lambda: CORPUS.with_extras({"x": DATES.to_numpy()}),
        lambda: CORPUS[FLAGS],
        lambda: CORPUS[MASKED[:, 0] % 3],
        lambda: CORPUS[pd.Series([True, None, False], dtype="boolean")],
        lambda: Corpus.from_regions([MASKED[:, 0]], n_words=6),
        lambda: Corpus.from_regions([[0, 0, 0]], n_words=1, boxes=[np.ma.hstack([MASKED] * 2)]),
        lambda: Corpus.from_counts(np.ma.masked_equal(WORDS, "b")),
        lambda: Corpus.from_counts(list(np.ma.masked_equal(WORDS, "b"))),
        lambda: Corpus.from_counts([[(0, 1)], [(1, np.ma.masked)]]),
        lambda: Corpus.from_counts([{"a": 1}, {"a": None}]),
    ],
)
def test_other_things_that_are_missing_are_refused_too(use):
    with pytest.raises(InputError, match=r"row 1\b.* missing"):
        use()


def test_whole_numbers_and_flags_stay_whole():
    held = pd.array([1, 0, 1]), pd.array([True, False, True]), pd.Categorical([1, 0, 1])
    for own in (*held, np.array([1, 0, 1], object), np.ma.array([1, 0, 1]), pa.array([1, 0, 1])):
        found = CORPUS.with_extras({"x": own}).extras["x"]
        assert (found.dtype, found.tolist()) == (np.int64, [1, 0, 1])


@pytest.mark.parametrize("holder", [list, pd.Series, pl.Series, pa.array])
def test_each_documents_regions_may_be_a_cell_of_a_column(holder):
    corpus = Corpus.from_regions(vectors=holder([TABLE[:2], TABLE[2:]]))
    assert (corpus.offsets.tolist(), corpus.regions.tolist()) == ([0, 2, 3], TABLE)


def test_the_rows_of_a_matrix_are_word_ids_as_an_arrays_are():
    corpus = Corpus.from_regions(sparse.csr_matrix([[1, 1], [0, 1]]).todense(), n_words=2)
    assert corpus.visual_counts().toarray().tolist() == [[0, 2], [1, 1]]


def indexed(index, values=(1, 2, 3)):
    return pd.Series(values, index=list(index))


FRAME = pd.DataFrame(TABLE, index=IDS, columns=["p", "q"])
NAMED = Corpus.from_counts(WORDS, ids=IDS)
TWICE = pd.DataFrame(TABLE, columns=["p", "p"])
SHUFFLED = indexed([2, 0, 1])


@pytest.mark.parametrize(
    "use",
    [
        lambda: Corpus.from_counts(FRAME, extras={"a": indexed("zxy")}),
        lambda: Corpus.from_counts(FRAME, extras={"a": indexed("yzw")}),
        lambda: Corpus.from_counts(FRAME, tags={"a": indexed("zxy", WORDS)}),
        lambda: Corpus.from_counts(FRAME, picture_vectors=FRAME[::-1]),
        lambda: Corpus.from_counts(FRAME, ids=indexed("zxy")),
        lambda: Corpus.from_counts(WORDS, extras={"a": indexed("xyz"), "b": indexed("zxy")}),
        lambda: Corpus.from_counts(pd.DataFrame(TABLE), FRAME, extras=FRAME[::-1]),
        lambda: Corpus.from_counts(WORDS, ids=IDS, extras=FRAME[::-1]),
        lambda: Corpus.from_counts(WORDS, ids=pd.Series(IDS), extras=FRAME[::-1]),
        lambda: Corpus.from_regions(vectors=indexed("xyz", [TABLE] * 3), paths=indexed("zxy", IDS)),
        lambda: CORPUS.with_extras({"a": SHUFFLED}),
        lambda: CORPUS[[2, 0, 1]].with_extras({"a": indexed(range(3))}),
        lambda: CORPUS[[2, 1]].with_extras({"a": indexed(range(3))[1:]}),
        lambda: NAMED.with_extras({"a": SHUFFLED}),
        lambda: NAMED.with_extras(FRAME[::-1]),
        lambda: NAMED.with_extras({"a": indexed("yzw")}),
        lambda: NAMED.with_label_priors(FRAME[::-1]),
        lambda: NAMED.with_unknown_labels(FRAME.p[::-1] > 0),
        lambda: NAMED[FRAME.p[::-1] > 0],
        lambda: CORPUS[SHUFFLED > 1],
        lambda: Corpus.from_counts(FRAME).with_extras(FRAME[::-1]),
        lambda: Corpus.from_counts(FRAME)[::-1].with_extras(FRAME),
        lambda: join([Corpus.from_counts(own) for own in (FRAME[1:], FRAME[:1])]).with_extras(
            FRAME
        ),
        lambda: Counts.of(FRAME, ["q", "r"]),
    ],
)
def test_rows_in_another_order_are_refused(use):
    with pytest.raises(InputError, match="in another order"):
        use()


@pytest.mark.parametrize(
    "make",
    [
        lambda: Corpus.from_counts(WORDS, extras={"a": SHUFFLED}),
        lambda: Corpus.from_counts(indexed([2, 0, 1], WORDS)).with_extras({"a": SHUFFLED}),
        lambda: Corpus.from_counts(pd.DataFrame(TABLE), extras={"a": indexed([0, 2, 7])}),
        lambda: Corpus.from_counts(pd.DataFrame(TABLE), ids=[2, 0, 1], extras={"a": [1, 2, 3]}),
        lambda: Corpus.from_counts(WORDS, ids=SHUFFLED - 1, extras={"a": SHUFFLED}),
        lambda: CORPUS.with_extras({"a": indexed([0, 2, 7])}),
        lambda: CORPUS[[2, 0, 1]].with_extras({"a": SHUFFLED}),
        lambda: NAMED.with_extras({"a": indexed(IDS)}),
        lambda: NAMED.with_extras({"a": indexed(range(3))}),
        lambda: CORPUS.with_extras({"a": [3, 1, 2]})[pd.Series([1, 2, 0], index=[2, 0, 1])],
    ],
)
def test_rows_that_agree_are_taken_by_position(make):
    assert make().extras["a"].tolist() == [1, 2, 3]


def test_a_mask_may_be_any_column():
    for mask in (FRAME.p > 0, (FRAME.p > 0).astype("boolean"), pl.Series([True, False, True])):
        assert NAMED[mask].ids == ("x", "z")
    assert NAMED[[]].ids == ()


def test_headings_find_their_labels_in_any_case():
    frame = pd.DataFrame({"Sky": [True, False, False], "COW": [False, False, True]})
    assert np.argwhere(CORPUS.with_unknown_labels(frame).unknown_labels()).tolist() == [
        [0, 1],
        [2, 0],
    ]


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: Corpus.from_counts(TWICE), "share a name.*'p'"),
        (lambda: CORPUS.with_extras(TWICE), "share a name.*'p'"),
        (lambda: CORPUS.with_extras(pa.table([[1, 2, 3]] * 2, names=["p", "p"])), "share a name"),
        (lambda: NAMED.with_extras({"a": dict(zip(IDS, TABLE, strict=True))}), "corpus.ids"),
        (lambda: NAMED[["x"]], "expected numbers, not 'x'"),
        (lambda: NAMED.with_extras({"a": np.arange(3).astype("m8[ns]")}), "expected numbers"),
        (lambda: Corpus.from_regions(vectors={"x": TABLE}), "not a dict"),
        (lambda: Corpus.from_regions(vectors=[TABLE, None]), "document 1 is missing"),
        (lambda: Corpus.from_counts([indexed("xyz"), indexed("zxy")]), "indexes differ"),
        (lambda: CORPUS.with_extras({"a": np.full(3, 2**63, "u8")}), "beyond"),
        (lambda: join([CORPUS.with_label_priors(np.ones((3, n))) for n in (1, 2)]), r"\[1, 2\]"),
    ],
)
def test_a_mistake_is_named(use, message):
    with pytest.raises(InputError, match=message):
        use()


@pytest.mark.parametrize("place", ["an extra", "vectors", "picture vectors"])
def test_rounding_to_float32_is_reported_only_if_it_matters(place):
    for blurred in (1.7e9 + np.array(TABLE), 1e-42 * np.array(TABLE)):
        with pytest.warns(DataWarning, match="float32 rounds"):
            PLACES[place](blurred)
    for harmless in (
        1.7e9 + 1e6 * np.array(TABLE),
        1e7 + np.array(TABLE),
        [[0.1 + 0.2], [0.3], [0.3]],
    ):
        PLACES[place](harmless)
