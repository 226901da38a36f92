"""Bags of vectors, from a table and from multi-instance ARFF."""

import numpy as np
import pytest

from mmtopics import DataWarning, InputError, read_corpus

TABLE = "id,Bag,x,y,labels\n0,one,1,2.5,cat\n1,two,5,6,\n2,one,3,-4,cat;dog\n"
ARFF = """@relation r
@attribute id {one,two}
@attribute bag relational
  @attribute x numeric
  @attribute y numeric
@end bag
@attribute cat {0,1}
@attribute dog {0,1}
@data
one,"1,2.5\\n3,-4",1,1
two,'5,6',0,0
"""


def read(tmp_path, name, text, **options):
    (tmp_path / name).write_text(text, newline="")
    return read_corpus(tmp_path / name, **options)


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("a.csv", TABLE, {}),
        ("a.csv", TABLE.replace("Bag", "clip"), {"bag_column": "clip"}),
        ("a.csv", TABLE.replace(";", "|").replace(",", ";").replace(".", ","), {}),
        ("a.csv", f"Who,,Size,,\n{TABLE}", {}),
        ("a.arff", ARFF, {}),
        ("a.arff", ARFF.replace("\n", "\r\n").replace("relational", "RELATIONAL"), {}),
    ],
)
def test_each_form_gives_the_same_bags(tmp_path, name, text, options):
    corpus = read(tmp_path, name, text, **options)
    assert (corpus.ids, corpus.labels.named_rows()) == (("one", "two"), [("cat", "dog"), ()])
    assert np.array_equal(corpus.regions, [[1, 2.5], [3, -4], [5, 6]])
    assert corpus.region_totals().tolist() == [2, 1]


def test_wekas_class_gives_a_label_for_each_value(tmp_path):
    text = ARFF.replace("cat {0,1}\n@attribute dog {0,1}", "class {cat,dog}")
    corpus = read(tmp_path, "a.arff", text.replace(",1,1", ",dog").replace(",0,0", ",cat"))
    assert corpus.labels.named_rows() == [("dog",), ("cat",)]


def test_a_fault_names_its_place(tmp_path):
    with pytest.raises(InputError, match="'y' needs a number for 'two', but it is empty"):
        read(tmp_path, "a.csv", TABLE.replace("5,6", "5,"))
    with pytest.raises(InputError, match="each instance of bag 'two' needs 2 numbers"):
        read(tmp_path, "a.arff", ARFF.replace("5,6", "5,?"))
    with pytest.raises(InputError, match=r"'4\.100' in the column 'x' may be thousands"):
        read(tmp_path, "a.csv", "bag;x;y;labels\na;4.100;0,2;cat\n")
    with pytest.warns(DataWarning, match="left out 'note'"):
        read(tmp_path, "a.csv", "bag,note,x,labels\na,hello,1,cat\n")
