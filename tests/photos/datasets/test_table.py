import csv
import io
import random
import unicodedata
from pathlib import Path

import pytest

from mmtopics.errors import DataWarning, InputError
from mmtopics.photos.datasets.table import read_table

pytestmark = pytest.mark.filterwarnings("error::mmtopics.errors.DataWarning")

CLEAN = "file,labels\np/a.jpg,sky;café\np/b.jpg,sky\n"
EXPECTED = {"p/a.jpg": ["café", "sky"], "p/b.jpg": ["sky"]}


def read(folder: Path, content: str | bytes, **options):
    path = folder / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, **options).items


def labels_by_file(folder: Path, content: str | bytes, **options):
    items = read(folder, content, **options)
    return {item.path.relative_to(folder).as_posix(): sorted(item.labels) for item in items}


SAME_TABLE = {
    "clean": CLEAN,
    "semicolons": 'file;labels\np/a.jpg;"sky;café"\np/b.jpg;sky\n',
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows code page": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "empty rows": CLEAN.replace("\n", "\n\n,\n"),
    "padded by a spreadsheet": CLEAN.replace("\n", ",,\n"),
    "title": "Photo,\nKeywords of 2024; second draft\n\n" + CLEAN,
    "excel hint": "sep=,\n" + CLEAN,
    "header case and spaces": CLEAN.replace("file,labels", " File Name , KEYWORDS "),
    "path and caption": CLEAN.replace("file,labels", "path,caption"),
    "exact heading wins": "image,file,caption,labels\n1,p/a.jpg,A,sky;café\n2,p/b.jpg,B,sky",
    "index column": ",file,labels\n0,p/a.jpg,sky;café\n1,p/b.jpg,sky\n",
    "backslashes": CLEAN.replace("/", "\\"),
    "bars": CLEAN.replace(";", "|"),
    "bare commas": CLEAN.replace("sky;café", '"sky,café"'),
    "one label a line": CLEAN.replace("sky;café", '"sky\ncafé"'),
    "one label a row": "file,label\np/a.jpg,sky\np/b.jpg,sky\n./p/a.jpg,café\np/a.jpg,sky\n",
    "flags": "file,sky,café\np/a.jpg,1,1\np/b.jpg,1,0\n",
    "spreadsheet flags": "file;sky;café\np/a.jpg;1,00;TRUE\np/b.jpg;x;\n",
    "loose lists": CLEAN.replace("sky;café", " sky ; café;;sky; "),
    "decomposed": unicodedata.normalize("NFD", CLEAN),
    "joined tables": CLEAN + CLEAN,
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_form_gives_the_same_table(tmp_path, form):
    assert labels_by_file(tmp_path, SAME_TABLE[form]) == EXPECTED


def test_text_stays_text(tmp_path):
    (item,) = read(tmp_path, 'file,labels\na.jpg,"NA;None;007;New York, NY;=1+1;<script>"\n')
    assert item.labels == ["NA", "None", "007", "New York, NY", "=1+1", "<script>"]


def test_labels_that_look_like_headings_are_data(tmp_path):
    (item,) = read(tmp_path, "file,labels\na.jpg,sky;photo;label;tag\n")
    assert item.labels == ["sky", "photo", "label", "tag"]


def test_the_id_is_the_file_as_written(tmp_path):
    (item,) = read(tmp_path, "file\n.\\p\\a.jpg\n")
    assert item[:4] == (".\\p\\a.jpg", tmp_path / "p" / "a.jpg", [], None)


def test_a_file_is_found_in_either_unicode_form(tmp_path):
    (tmp_path / unicodedata.normalize("NFD", "bär.jpg")).touch()
    assert read(tmp_path, "file\nbär.jpg\n")[0].path.exists()


def test_options_name_the_columns(tmp_path):
    content = "Bild,tags,Ort\na.jpg,sky sea,rome\n"
    options = {"file_column": "bild", "label_column": "tags", "separator": " "}
    assert read(tmp_path, content, **options)[0][2:4] == (["sky", "sea"], None)
    assert read(tmp_path, content, tag_column="Ort", **options)[0].tags == ["rome"]


def test_the_separator_settles_a_comma(tmp_path):
    content = 'file,labels\na.jpg,"New York, NY"\n'
    with pytest.raises(InputError, match=r"'New York, NY' may be one item or several.*--separator"):
        read(tmp_path, content)
    assert read(tmp_path, content, separator=";")[0].labels == ["New York, NY"]
    assert read(tmp_path, content, separator=";,")[0].labels == ["New York", "NY"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('file,labels\na.jpg,sky;sea\nb.jpg,"sea, sky"\n', "'sea, sky' kept whole"),
        ("file,Motiv\na.jpg,sky\n", "left out 'Motiv'"),
        ("file,sky,sea\na.jpg,1,0\nb.jpg,0,n/a\n", "left out 'sea'.*took 'sky'"),
    ],
)
def test_a_doubtful_reading_is_announced(tmp_path, content, message):
    with pytest.warns(DataWarning, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("file,labels\n", {}, "no rows"),
        ("a.jpg,sky\nb.jpg,photo\n", {}, "no 'file' column among 'a.jpg', 'sky'"),
        (CLEAN, {"label_column": "words"}, "no 'words' column"),
        ("path,filename\np,a.jpg\n", {}, "'path', 'filename' could each be the file column"),
        ("file,labels,labels\na.jpg,x,y\n", {}, "could each be the label column"),
        ("file;labels\na.jpg;sky\nb.jpg;sky;sea\n", {}, "line 3 has more cells"),
        ("file,labels,,\na.jpg,sky,sea,\n", {}, "line 2 has more cells"),
        ('file,labels\na.jpg,"sky\nb.jpg,sea\n', {}, "line 2 is not valid CSV"),
        ("Title\nfile,labels\na.jpg,sky\n,sea\n", {}, "line 4 names no file"),
        (bytes(range(256)), {}, "save it as UTF-8"),
    ],
)
def test_a_fault_is_named_in_one_line(tmp_path, content, options, message):
    with pytest.raises(InputError, match=message) as caught:
        read(tmp_path, content, **options)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("seed", range(30))
def test_what_csv_writes_is_read_back(tmp_path, seed):
    rng = random.Random(seed)
    words = ["sky", "New York, NY", 'the "big" one', "007", "небо", "天空", "a|b", "image", "it's"]
    rows = {f"my {n}, é.jpg": rng.sample(words, rng.randint(0, 4)) for n in range(6)}
    rows["last.jpg"] = words[:2]
    text = io.StringIO()
    writer = csv.writer(
        text,
        delimiter=rng.choice(",;\t"),
        lineterminator=rng.choice(["\n", "\r\n"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    writer.writerows([("labels", "file"), *((";".join(rows[file]), file) for file in rows)])
    items = read(tmp_path, text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))
    assert {item.id: item.labels for item in items} == rows
