"""Present, absent and unknown, through slicing, joining, the disk and a review."""

import numpy as np
import pandas as pd
import pytest

from mmtopics import Corpus, InputError, open_corpus, read_corpus, write_corpus
from tests.archives import FIXTURES, RED, write_photo


def states(corpus):
    table = np.where(corpus.unknown_labels(), "?", np.where(corpus.labels.presence(), "+", "-"))
    return [dict(zip(corpus.labels.words, row, strict=True)) for row in table]


@pytest.mark.parametrize("seed", range(4))
def test_any_mask_survives_slicing_and_the_disk(seed, tmp_path):
    rng = np.random.default_rng(seed)
    present, unknown = rng.random((2, 12, 4)) < 0.3
    whole = Corpus.from_counts(np.ones((12, 1)), present, label_names=list("abcd"))
    corpus = whole.with_unknown_labels(unknown)
    assert np.array_equal(corpus.unknown_labels(), unknown & ~present)
    parts = whole[:2], corpus[2:7], whole[7:9].with_unknown_labels(), corpus[9:]
    stored = write_corpus(tmp_path / "c", parts).load()
    assert states(stored) == [row for part in parts for row in states(part)]


def test_a_frame_names_its_columns_and_a_wrong_shape_is_refused():
    corpus = Corpus.from_counts([[1]] * 2, [["a"], ["b", "c"]])
    frame = pd.DataFrame({"c": [True, False], "b": False, "a": False})
    assert states(corpus.with_unknown_labels(frame))[0] == {"a": "+", "b": "-", "c": "?"}
    for wrong in ([True], [[True]] * 2, "yes", np.ones((3, 3))):
        with pytest.raises(InputError, match="unknown labels"):
            corpus.with_unknown_labels(wrong)


def test_a_stored_corpus_with_unknown_labels_still_opens():
    stored = open_corpus(FIXTURES / "corpus-unknown-2").load()
    assert states(stored) == [{"a": "+", "b": "-", "c": "?"}, {"a": "-", "b": "+", "c": "+"}]


def test_a_review_tells_only_what_was_decided_and_so_do_its_sidecars(run, tmp_path):
    for name, keywords in {"a": [], "b": [], "c": ["cow", "sky"], "d": []}.items():
        write_photo(tmp_path / f"P/{name}.jpg", RED, RED, keywords)
    rows = [
        "a.jpg,grass,accepted",
        "a.jpg,sky,rejected",
        "b.jpg,cow,rejected",
        "c.jpg,sky,rejected",
    ]
    (review := tmp_path / "r.csv").write_text("\nP/".join(["file,label,decision", *rows]))
    expected = [{"cow": "?", "grass": "+"}, {"cow": "-", "grass": "?"}, {"cow": "+", "grass": "-"}]
    assert states(read_corpus(tmp_path / "P", review=review))[:3] == expected
    run("annotate", "m", tmp_path / "P", "--write-xmp", "--trust", "reviewed", "--review", review)
    found = states(read_corpus(tmp_path / "P"))
    assert [{name: row[name] for name in ("cow", "grass")} for row in found[:3]] == expected
