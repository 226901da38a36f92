from pathlib import Path

import numpy as np
import pytest

from mmtopics.errors import InputError
from mmtopics.readers import label_xml
from mmtopics.readers.mulan import read_arff

HEADER = """% Two blobs and two labels
@relation toy
@attribute b1 integer
@attribute sky {0,1}
@attribute b2 numeric
@attribute 'café noir' {0,1}
@data
"""
DENSE = HEADER + "2,1,0,0\n0,0,0,0\n1,1,3,1\n"
SPARSE = HEADER + "{0 2,1 1}\n{}\n{3 1,0 1,1 1,2 3}\n"


def xml(*names: str) -> str:
    labels = "".join(f'<label name="{name}"/>' for name in names)
    return f'<labels xmlns="http://mulan.sourceforge.net/labels">{labels}</labels>'


BOTH = xml("café noir", "sky")


def read(folder: Path, content: str | bytes, beside: dict[str, str] | None = None):
    for name, text in ({"labels.xml": BOTH} if beside is None else beside).items():
        (folder / name).write_text(text, encoding="utf-8")
    path = folder / "toy-train.arff"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_arff(path)


SAME_DATA = {
    "dense": DENSE,
    "sparse": SPARSE,
    "mixed": HEADER + "{0 2,1 1}\n% none\n\n0, 0, 0, 0\n1.0,1,3,1",
    "windows": SPARSE.replace("\n", "\r\n").encode("cp1252"),
    "byte-order mark": DENSE.encode("utf-8-sig"),
    "tabs and capitals": DENSE.replace("@attribute ", "\t@ATTRIBUTE\t"),
    "omitted means first": HEADER.replace("sky {0,1}", "sky {1,0}") + "{0 2}\n{1 0}\n{0 1,2 3,3 1}",
}


@pytest.mark.parametrize("form", SAME_DATA)
def test_every_form_gives_the_same_corpus(tmp_path, form):
    corpus = read(tmp_path, SAME_DATA[form])
    assert corpus.ids == ("0", "1", "2")
    assert (corpus.words.names, corpus.labels.names) == (("b1", "b2"), ("sky", "café noir"))
    assert corpus.visual_counts().toarray().tolist() == [[2, 0], [0, 0], [1, 3]]
    assert corpus.labels.matrix.toarray().tolist() == [[1, 0], [0, 0], [1, 1]]


@pytest.mark.parametrize("seed", range(10))
def test_random_counts_are_read_back(tmp_path, seed):
    rng = np.random.default_rng(seed)
    table = rng.poisson(0.8, (12, 4))
    table[:, 1::2] = table[:, 1::2] > 0
    lines = [
        ",".join(map(str, row))
        if seed % 2
        else "{" + ",".join(f"{i} {row[i]}" for i in rng.permutation(np.flatnonzero(row))) + "}"
        for row in table
    ]
    corpus = read(tmp_path, HEADER + "\n".join(lines))
    np.testing.assert_array_equal(corpus.visual_counts().toarray(), table[:, ::2])
    np.testing.assert_array_equal(corpus.labels.matrix.toarray(), table[:, 1::2])


def test_a_question_mark_is_an_unknown_label(tmp_path):
    corpus = read(tmp_path, HEADER + "2,?,1,?\n1,1,1,?\n1,0,1,0\n")
    assert corpus.labels.row_totals().tolist() == [0, 1, 0]
    assert corpus.unknown_labels().tolist() == [[True, True], [False, True], [False, False]]


@pytest.mark.parametrize(("stated", "expected"), [("-C 2", ("a", "b")), ("-C -1 -split", ("c",))])
def test_meka_states_its_labels_in_the_relation(tmp_path, stated, expected):
    attributes = "".join(f"@attribute {name} numeric\n" for name in "abc")
    (path := tmp_path / "m.arff").write_text(f"@relation 'x: {stated}'\n{attributes}@data\n1,1,1\n")
    assert read_arff(path).labels.named_rows() == [expected]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (DENSE + "-1,0,0,0", r"'b1' is negative \(-1\) in data row 3"),
        (DENSE + "1.5,0,0,0", r"'b1' is fractional \(1.5\)"),
        (SPARSE + "{2 0.25}", r"'b2' is fractional \(0.25\)"),
        (DENSE + "1,0,?,0", "'b2' is missing"),
        (SPARSE + "{0 ?}", "'b1' is missing"),
        (DENSE + "inf,0,0,0", "above the limit"),
        (DENSE + "1,0,5%", "line 11 does not have one value for each attribute"),
        (SPARSE + "{4 1}", "line 11 does not have one value"),
        (SPARSE + "{0 1,", "line 11"),
        (DENSE + "1,2,0,0", "line 11 has a value that its attribute does not declare"),
        (DENSE + "one,0,0,0", "line 11 has a value that is not a number"),
        (DENSE.replace("b2 numeric", "b2 string"), "'b2' holds text"),
        (DENSE.replace("b2 numeric", "b2 {low,high}"), "'b2' holds text"),
        (DENSE.replace("b2", "b1"), "line 5 repeats"),
        (HEADER, "no rows"),
        ("", "empty"),
        ("file,labels\n", "not what ARFF expects"),
    ],
)
def test_a_fault_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "beside",
    [
        {"toy.xml": BOTH, "labels.xml": xml("sky"), "to.xml": xml("sky")},
        {"Toy-Train.XML": BOTH, "toy.xml": xml("sky")},
        {"a.xml": BOTH, "b.xml": xml("sky", "tiger"), "c.xml": "<annotation/>", "d.xml": "<"},
        {"a.xml": BOTH, "copy of a.xml": BOTH},
        {"a.xml": '<labels><label name="sky"><label name="café noir"/></label></labels>'},
    ],
)
def test_the_right_label_file_is_found(tmp_path, beside):
    assert read(tmp_path, DENSE, beside).labels.names == ("sky", "café noir")


@pytest.mark.parametrize(
    ("beside", "message"),
    [
        ({}, "add toy-train.xml"),
        ({"a.xml": BOTH, "b.xml": xml("sky")}, "'a.xml', 'b.xml' list different labels"),
        ({"toy.xml": xml("tiger"), "b.xml": BOTH}, "no attribute 'tiger'"),
        ({"a.xml": BOTH[:-3]}, "cannot be read as label XML"),
        ({"a.xml": '<!DOCTYPE labels [<!ENTITY s "sky">]>' + xml("&s;")}, "entities are forbidden"),
        ({"a.xml": xml("b1", "b2", "sky", "café noir")}, "leaves no words"),
    ],
)
def test_a_wrong_label_file_is_named(tmp_path, beside, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, DENSE, beside)


def test_an_oversized_label_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(label_xml, "MAX_XML_BYTES", 10)
    with pytest.raises(InputError, match="larger than the limit"):
        read(tmp_path, DENSE)
