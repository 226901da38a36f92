"""Numbers for each document, from arrays or a table to a batch."""

from pathlib import Path

import numpy as np
import pytest

from mmtopics import MMLDA, Corpus, DataWarning, InputError, open_corpus, read_corpus, write_corpus
from mmtopics.corpus import stored
from mmtopics.models import pad
from mmtopics.photos.datasets.table import read_table
from tests.archives import FIXTURES, write_photo


def with_extras(n_documents, **extras):
    return Corpus.from_counts(np.ones((n_documents, 2), int), [["a"]] * n_documents, extras=extras)


def test_extras_follow_their_documents_through_slices_shards_and_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "_SHARD_BYTES", 10_000)
    rng = np.random.default_rng(0)
    extras = {"class": np.arange(30), "x.y": rng.normal(size=(30, 2, 3))}
    corpus = with_extras(30, **extras)
    on_disk = write_corpus(tmp_path / "c", [corpus[:7], corpus[7:]])
    assert len(list(on_disk.shards())) > 3
    for rows in (rng.permutation(30)[:9], rng.random(30) < 0.5, slice(4, 4)):
        some = on_disk.load()[rows]
        batch = pad(some, rows=len(some) + 2)
        assert batch.mask.tolist() == [1] * len(some) + [0, 0]
        assert batch.extras["class"].dtype == np.int32
        for name, values in extras.items():
            assert np.array_equal(some.extras[name], values[rows])
            np.testing.assert_allclose(batch.extras[name][:-2, 0], values[rows], 1e-6)
            assert not batch.extras[name][-2:].any()


def test_a_later_fraction_makes_every_shard_hold_fractions(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "_SHARD_BYTES", 1)
    on_disk = write_corpus(tmp_path / "c", [with_extras(2, s=[1, 2]), with_extras(1, s=[2.5])])
    assert [shard.extras["s"].dtype.kind for shard in on_disk.shards()] == ["f"] * 3
    with pytest.raises(InputError, match="must all have 's'"):
        write_corpus(tmp_path / "d", [with_extras(2, s=[1, 2]), with_extras(1)])


def test_a_corpus_of_format_2_opens():
    extras = open_corpus(FIXTURES / "corpus-2").load().extras
    assert {n: v.tolist() for n, v in extras.items()} == {"stars": [5, 1], "usual": [0.5, -0.25]}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, 2, 3], "3 rows for 2 documents"),
        ([1, np.nan], "row 1 holds nan"),
        ([2**40, 0], "row 0"),
        (["1", "2"], "expected numbers"),
        (3, "for each document"),
    ],
)
def test_bad_extras_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        with_extras(2, stars=values)


def test_a_stock_model_says_that_it_ignores_them():
    with pytest.warns(DataWarning, match="no place for extras"):
        model = MMLDA(2, max_iter=1).fit(with_extras(2, stars=[1, 2]))
    assert model.encode(with_extras(2, stars=[1, 2])).extras == {}


def column(tmp_path, *cells, files="abc"):
    rows = "".join(f"{name}.jpg;sky;{cell}\n" for name, cell in zip(files, cells, strict=False))
    (tmp_path / "t.csv").write_text(f"file;labels; Star_Rating\n{rows}", "utf-8")
    items = read_table(tmp_path / "t.csv", extra_columns=["star rating"]).items
    return [item.extras["star rating"] for item in items]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (("5", "1.0", "−2"), [5, 1, -2]),
        (("4,5", "1,234", "1e1"), [4.5, 1.234, 10.0]),
        (("TRUE", "no"), [1, 0]),
    ],
)
def test_a_column_is_read_as_people_type_it(tmp_path, cells, numbers):
    assert repr(column(tmp_path, *cells)) == repr(numbers)


@pytest.mark.parametrize(
    ("cells", "files", "message"),
    [
        (("1,234", "2"), "ab", "'1,234' is not a plain number"),
        (("1.234,5", "2,5"), "ab", "not a plain number"),
        (("3", ""), "ab", "'b.jpg', but it is empty"),
        (("3", "NaN"), "ab", "'NaN'"),
        (("3", "", "4"), "aaa", "both 3 and 4"),
    ],
)
def test_a_doubtful_cell_is_named(tmp_path, cells, files, message):
    with pytest.raises(InputError, match=message):
        column(tmp_path, *cells, files=files)


def test_extras_stay_with_their_pictures_and_are_no_labels(tmp_path):
    for name in "ac":
        write_photo(tmp_path / f"{name}.jpg")
    table = Path(tmp_path, "t.csv")
    table.write_text("file,liked,sky\na.jpg,1,1\nb.jpg,1,1\nc.jpg,0,1\n")
    with pytest.warns(DataWarning, match="skipped 1"):
        corpus = read_corpus(table, extra_columns=["liked"])
    assert (corpus.extras["liked"].tolist(), corpus.labels.names) == ([1, 0], ("sky",))
    with pytest.raises(InputError, match="no 'stars' column"):
        read_corpus(table, extra_columns="stars")
    with pytest.raises(InputError, match="--extra-column does not apply"):
        read_corpus(tmp_path, extra_columns=["liked"])
