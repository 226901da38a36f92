import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from mmtopics._reading import read_corpus
from mmtopics.errors import DataWarning, InputError
from mmtopics.photos.reading.corpora import Entry, read_listing


@pytest.fixture
def write_table(tmp_path, monkeypatch):
    """Write a table beside pictures of 6, 1 and 2 patches, and a truncated one."""
    monkeypatch.setenv("MMTOPICS_CACHE", str(tmp_path / "cache"))
    rng = np.random.default_rng(0)
    for name, shape in {"a.jpg": (45, 65), "b.png": (5, 5), "c.jpg": (40, 20)}.items():
        Image.fromarray(rng.integers(0, 256, (*shape, 3), np.uint8)).save(tmp_path / name)
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:-500])

    def write(text: str):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return tmp_path / "table.csv"

    return write


MESSY = """file,labels,tags
./a.jpg,sky;Sea;sky,beach
gone.jpg,tiger,zoo
b.png,,
cut.jpg,sky,
c.jpg,SKY ;sea,Rome;beach
c.jpg,sea,
"""


def test_a_table_becomes_aligned_vectors_and_words(write_table):
    with pytest.warns(DataWarning, match="skipped 2 of 5 pictures: 'gone.jpg'") as caught:
        corpus = read_corpus(write_table(MESSY))
    assert len(caught) == 1
    assert corpus.ids == ("./a.jpg", "b.png", "c.jpg")
    assert [entry.id for entry in corpus.skipped] == ["gone.jpg", "cut.jpg"]
    assert corpus.region_totals().tolist() == [6, 1, 2]
    assert (corpus.regions.shape, corpus.regions.dtype) == ((9, 164), np.float16)
    assert corpus.boxes[6:].tolist() == [[0, 0, 5, 5], [0, 0, 20, 20], [0, 20, 20, 20]]
    assert corpus.labels.names == ("sea", "sky")
    assert corpus.labels.matrix.toarray().tolist() == [[1, 1], [0, 0], [1, 1]]
    assert corpus.tags["tags"].matrix.toarray().tolist() == [[1, 0], [0, 0], [1, 1]]


def test_the_listing_spells_and_skips_as_the_corpus_does(write_table):
    documents, skipped, *_ = read_listing(write_table(MESSY))
    assert documents == [
        Entry("./a.jpg", ("sea", "sky"), ("beach",)),
        Entry("b.png", (), ()),
        Entry("c.jpg", ("sea", "sky"), ("beach", "Rome")),
    ]
    assert skipped[0] == ("gone.jpg", "no such file")
    assert skipped[1].reason.startswith("truncated")


def test_a_listing_imports_nothing_heavy(write_table):
    program = (
        "import sys; from mmtopics.photos.reading.corpora import read_listing;"
        "read_listing(sys.argv[1]);"
        "print(sorted({'jax', 'cv2', 'sklearn'} & set(sys.modules)))"
    )
    output = subprocess.check_output([sys.executable, "-c", program, write_table(MESSY)], text=True)
    assert output.strip() == "[]"


def test_a_stored_recipe_gives_the_same_vectors_for_unlabelled_pictures(write_table, monkeypatch):
    table = write_table("file,labels\na.jpg,sky\nc.jpg,sea\n")
    trained = read_corpus(table, features={"name": "sift", "patch": 10})
    monkeypatch.setenv("MMTOPICS_CACHE", str(table.parent / "another"))
    fresh = read_corpus(write_table("file\nc.jpg\n"), features=trained.recipe)
    np.testing.assert_array_equal(fresh.regions, trained[1].regions)
    assert (fresh.recipe, fresh.labels.n_words, fresh.tags) == (trained.recipe, 0, {})


def test_progress_goes_to_standard_error_on_request(write_table, capsys):
    read_corpus(write_table("file\na.jpg\n"))
    assert capsys.readouterr() == ("", "")
    read_corpus(write_table("file\na.jpg\n"), verbose=True)
    assert capsys.readouterr() == ("", "describing pictures: 1 of 1\n")


def test_all_unreadable_is_an_error_that_a_listing_explains(write_table):
    table = write_table("file\ngone.jpg\n")
    with pytest.raises(InputError, match=r"no picture could be read: 'gone\.jpg': no such file"):
        read_corpus(table)
    assert read_listing(table)[:2] == ([], [("gone.jpg", "no such file")])


def test_arff_is_recognised_by_its_suffix(tmp_path):
    path = tmp_path / "toy.ARFF"
    path.write_text("@relation r\n@attribute b real\n@attribute sky {0,1}\n@data\n3,1\n1,0\n")
    (tmp_path / "toy.xml").write_text('<labels><label name="sky"/></labels>')
    assert read_corpus(path).region_totals().tolist() == [3, 1]
    assert read_listing(path)[:2] == ([Entry("0", ("sky",), ()), Entry("1", (), ())], [])
    with pytest.raises(InputError, match="--label-column does not apply"):
        read_corpus(path, label_column="sky")


@pytest.mark.parametrize(
    ("name", "message"),
    [(".", "no pictures or videos"), ("gone.csv", "No such file")],
)
def test_other_paths_are_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        read_corpus(tmp_path / name)
