"""Text as people have it: records, gzip, folders and sparse counts."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from mmtopics import DataWarning, InputError, read_corpus

FRAME = pd.DataFrame(
    {
        "id": ["a", "b", "c"],
        "body": ['Herons, "wading"\nslowly', None, "Goats\u2028climb"],
        "party": ["Green", "Farmers", "Green"],
        "day": pd.to_datetime(["2021-03-01", "2021-04-15", "2022-01-09"]),
        "age": [31, 4.5, 60],
    }
)
WORDS = [("herons", "slowly", "wading"), (), ("climb", "goats")]
AS_JSON = {"orient": "records", "date_format": "iso", "force_ascii": False}
WRITERS = {
    "t.csv.gz": lambda path: FRAME.to_csv(path, index=False),
    "t.parquet": FRAME.to_parquet,
    "t.json": lambda path: FRAME.to_json(path, indent=1, **AS_JSON),
    "lines.json": lambda path: FRAME.to_json(path, lines=True, **AS_JSON),
    "t.JSONL": lambda path: FRAME.to_json(path, lines=True, **AS_JSON),
    "t.jsonl.gz": lambda path: FRAME.to_json(path, lines=True, **AS_JSON),
}


def words_in(corpus):
    return [
        tuple(np.array(corpus.words.names)[row > 0]) for row in corpus.visual_counts().toarray()
    ]


@pytest.mark.parametrize("name", WRITERS)
def test_every_form_of_a_table_gives_the_same_documents(tmp_path, name):
    WRITERS[name](tmp_path / name)
    columns = {"file_column": "id", "extra_columns": ["party", "day", "age"]}
    corpus = read_corpus(tmp_path / name, text_column="body", **columns)
    assert (corpus.ids, words_in(corpus)) == (("a", "b", "c"), WORDS)
    for extra in columns["extra_columns"]:
        np.testing.assert_array_equal(corpus.extras[extra], FRAME[extra].to_numpy())


def test_records_may_nest_their_fields_and_list_their_labels(tmp_path):
    records = [{"text": "owl", "by": {"party": p}, "kinds": ["x;y", p]} for p in "AB"]
    (path := tmp_path / "t.jsonl").write_text("\n\n".join(map(json.dumps, records)))
    corpus = read_corpus(path, text_column="text", label_column="kinds", extra_columns=["by.party"])
    assert corpus.labels.named_rows() == [("A", "x;y"), ("B", "x;y")]
    assert corpus.extras["by.party"].tolist() == ["A", "B"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", b'{"text": "a"}\n{"text": b}', "line 2 is not valid JSON"),
        ("t.json", b'["owl"]', "record 1 is no JSON object"),
        ("t.json", b"[]", "no records"),
        ("t.json", b"[" * 10**5, "nested too deeply"),
        ("t.jsonl", b'{"body": "a"}', "no 'text' column among 'body'"),
        ("t.parquet", b"text\nowl\n", "cannot be read as Parquet"),
        ("t.csv.gz", b"text\nowl\n", "cannot be unpacked"),
        ("t.csv.gz", gzip.compress(b"text\nowl\n")[:-9], "cannot be unpacked"),
    ],
    ids=range(8),
)
def test_a_broken_file_is_refused_by_its_fault(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_corpus(tmp_path / name, text_column="text")


def test_a_folder_of_texts(tmp_path):
    for name, text in {
        "b/2.TXT": "Goats",
        "a/1.txt": "Héron",
        ".x/3.txt": "no",
        "a/.4.txt": "",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, "utf-16")
    (tmp_path / "index.csv").write_text("a,b")
    with pytest.warns(DataWarning, match="left out 1 file other than .txt: 'index.csv'"):
        corpus = read_corpus(tmp_path, extra_columns=["folder"])
    assert (corpus.ids, words_in(corpus)) == (("a/1.txt", "b/2.TXT"), [("héron",), ("goats",)])
    assert corpus.extras["folder"].tolist() == ["a", "b"]


COUNTS, NAMES = np.array([[2, 0, 1], [0, 0, 0], [0, 5, 0], [1, 1, 0]]), ("owl", "goat", "wren")
UCI = "4\n3\n5\n1 1 2\n1 3 1\n3 2 5\n4 1 1\n4 2 1\n"
MATRICES = {
    "x.mtx": lambda path: io.mmwrite(path, sparse.coo_array(COUNTS)),
    "by-word.mtx": lambda path: io.mmwrite(path, sparse.coo_array(COUNTS.T.astype(float))),
    "x.npz": lambda path: sparse.save_npz(path, sparse.csr_array(COUNTS)),
    "x.uci": lambda path: path.write_text(UCI.replace("\n", "  \r\n"), newline=""),
    "docword.x.txt.gz": lambda path: path.write_bytes(gzip.compress(UCI.encode())),
    "x.ldac.gz": lambda path: path.write_bytes(gzip.compress(b"2 0:2 2:1\n0\n1 1:5\n2 0:1 1:1")),
}


@pytest.mark.parametrize("name", MATRICES)
def test_every_sparse_file_gives_the_same_counts(tmp_path, name):
    MATRICES[name](tmp_path / name)
    (tmp_path / ("vocab.x.txt" if "docword" in name else "vocab.txt")).write_text("\n".join(NAMES))
    corpus = read_corpus(tmp_path / name)
    assert (corpus.visual_counts().toarray().tolist(), corpus.words.names) == (
        COUNTS.tolist(),
        NAMES,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (UCI.replace("\n5\n", "\n6\n"), "cannot be read as UCI"),
        (UCI.replace("3 2 5", "3 4 5"), "cannot be read as UCI"),
        (UCI.replace("3 2 5", "3 2 0.5"), "whole"),
        (UCI.replace("4\n3", "9999999999\n3"), "documents, over"),
        ("", "cannot be read as UCI"),
    ],
    ids=range(5),
)
def test_a_broken_sparse_file_is_refused(tmp_path, text, message):
    (tmp_path / "x.uci").write_text(text)
    with pytest.raises(InputError, match=message):
        read_corpus(tmp_path / "x.uci")
