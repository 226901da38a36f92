"""Categories and dates as extras: from frames and tables, and through a corpus on disk."""

import datetime
import random
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from mmtopics import Corpus, DataWarning, InputError, open_corpus, read_corpus, write_corpus

PARTIES = ["Green", "Farmers", "Green"]
DAYS = [datetime.date(2021, 3, 1), datetime.date(2021, 4, 15), datetime.date(1789, 4, 30)]
THREE = Corpus.from_counts([[1, 2]] * 3)
BOTH = {"party": PARTIES, "day": DAYS}


def assert_has_both(corpus):
    assert corpus.extras["party"].tolist() == PARTIES
    assert corpus.extras["day"].astype("M8[D]").tolist() == DAYS


@pytest.mark.parametrize(
    "extras",
    [
        BOTH,
        {"party": np.array(PARTIES), "day": np.array(DAYS, "M8[D]")},
        {"party": tuple(f" {own} " for own in PARTIES), "day": list(map(str, DAYS))},
        pd.DataFrame(BOTH),
        pd.DataFrame({"party": pd.Categorical(PARTIES), "day": pd.to_datetime(DAYS, utc=True)}),
        pl.DataFrame(BOTH),
        pl.DataFrame(BOTH).cast({"party": pl.Categorical, "day": pl.Datetime}),
        pa.table(BOTH),
    ],
)
def test_categories_and_dates_are_the_same_from_any_holder(extras):
    assert_has_both(THREE.with_extras(extras))


@pytest.mark.parametrize(
    "column",
    [
        ["a", None, "b"],
        ["a", " ", "b"],
        pd.Series(["a", None, "b"], dtype="category"),
        pd.Series(pd.to_datetime(["2021-01-01", None, "2021-01-02"])),
        pl.Series([DAYS[0], None, DAYS[1]]),
        np.array(["2021-01-01", "NaT", "2021-01-02"], "M8[D]"),
    ],
)
def test_a_missing_one_is_named_with_its_row(column):
    with pytest.raises(InputError, match="row 1 is missing"):
        THREE.with_extras({"x": column})


def test_declared_categories_may_look_like_numbers(tmp_path):
    frame = pd.DataFrame({"text": ["owl"] * 3, "x": pd.Categorical(["01", "1", "10"])})
    frame.to_parquet(tmp_path / "t.parquet")
    read = read_corpus(tmp_path / "t.parquet", text_column="text", extra_columns=["x"])
    for corpus in read, THREE.with_extras(frame), THREE.with_extras(pl.from_pandas(frame)):
        assert corpus.extras["x"].tolist() == ["01", "1", "10"]
    assert THREE.with_extras({"x": pd.cut([1, 5, 9], [0, 4, 9])}).extras["x"][0] == "(0, 4]"


def test_they_go_through_a_corpus_on_disk(tmp_path):
    corpus = THREE.with_extras(BOTH)
    assert_has_both(write_corpus(tmp_path / "c", [corpus[:1], corpus[1:]]).load())
    assert_has_both(open_corpus(Path(__file__).parents[1] / "fixtures/corpus-3").load())
    with pytest.raises(InputError, match="of one kind"):
        write_corpus(tmp_path / "d", [corpus, corpus.with_extras({"party": [1, 2, 3]})])


def column(tmp_path, cells, **options):
    (path := tmp_path / "t.csv").write_text("text,x\n" + "".join(f'owl,"{c}"\n' for c in cells))
    return read_corpus(path, **options or {"text_column": "text", "extra_columns": ["x"]})


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%Y", "%d %B %Y"),
        *("%B %d, %Y", "%A, %B %d, %Y", "%Y-%m-%dT00:00:00Z", "%Y-%m-%d 02:00+02:00"),
        "%m/%d/%Y 12:00 AM",
    ],
)
def test_a_table_gives_the_same_dates_however_it_writes_them(tmp_path, form):
    rng = random.Random(0)
    days = [
        datetime.date(1900, 1, 1) + datetime.timedelta(rng.randrange(50_000)) for _ in range(40)
    ]
    found = column(tmp_path, [own.strftime(form) for own in days]).extras["x"]
    np.testing.assert_array_equal(found, np.array(days, "M8[s]"))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"], "for '1'.*day or with the month"),
        (["13/02/2024", "02/13/2024"], "for '2'.*no date like the others"),
        (["2024-01-02", "2024-02-30", "2024-01-05"], "for '2'.*no date"),
        (["2024-01-02", "soon", "2024-01-05"], "for '2'.*no date"),
        (["3/1/21", "3/25/21"], "no century"),
        (["Green", "", "Blue"], "needs a category for '2'"),
        (["$1,200", "$35"], "needs a number for '1'"),
        (["45%", "3,5 %"], "needs a number for '1'"),
        (["1", "NA", "3"], "needs a number for '2'"),
        (["n/a", "4"], "needs a number for '1'"),
    ],
)
def test_a_doubtful_cell_is_refused_by_its_row(tmp_path, cells, message):
    with pytest.raises(InputError, match=message):
        column(tmp_path, cells)


def test_words_that_could_be_something_else_are_categories(tmp_path):
    for cells in ["May", "June"], ["yes", "no", "yes", "maybe"], ["2019-20", "2010-11"]:
        assert column(tmp_path, cells).extras["x"].tolist() == cells
    with pytest.warns(DataWarning, match="'NA' in the column 'x' is read as a category"):
        column(tmp_path, ["EU", "NA"])


def test_a_later_table_is_read_as_the_first_was(tmp_path):
    first = column(tmp_path, ["13/02/2024", "01/02/2024"]).recipe
    assert str(column(tmp_path, ["03/04/2024"], features=first).extras["x"][0]) < "2024-04-04"
    assert str(column(tmp_path, ["03/04/2024"], features=first).extras["x"][0]) > "2024-04-03"
    first = column(tmp_path, ["A", "B", "07"]).recipe
    assert column(tmp_path, ["07"], features=first).extras["x"].tolist() == ["07"]
