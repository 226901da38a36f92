"""Data sets as labelling tools and download sites lay them out."""

import json
import re
import warnings
from pathlib import PurePosixPath

import pytest

from mmtopics import DataWarning, InputError, read_corpus
from mmtopics.photos.reading.corpora import read_listing
from tests.archives import write_photo

EXPECTED = {"a": {"cat"}, "b": {"dog", "cat"}}
BOX = " 0.5 0.5 0.1 0.1\n"


def lay_out(folder, files):
    for name, content in files.items():
        if content is None:
            write_photo(folder / name)
        else:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            text = content if isinstance(content, str) else json.dumps(content)
            (folder / name).write_text(text, "utf-8")
    return folder


def labels(path, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("error", DataWarning)
        return said(path, **options)


def said(path, **options):
    documents = read_listing(path, **options).documents
    return {PurePosixPath(one.id).stem[-1]: set(one.labels) for one in documents}


def pictures(first, second=None):
    return {f"{first}a.jpg": None, f"{second or first}b.jpg": None}


def coco(name, *categories):
    return {
        "images": [{"id": 0, "file_name": name}],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
        "annotations": [{"image_id": 0, "category_id": one} for one in categories],
    }


def task(name, value):
    guess = [{"result": [{"value": {"choices": ["wrong"]}}]}]
    done = [{"result": [{"value": value}]}, {"was_cancelled": True, **guess[0]}]
    return {"data": {"image": name}, "annotations": done, "predictions": guess}


EXPORTS = {
    "kaggle": pictures("train_images/")
    | {
        "train.csv": "image_id,labels\na,cat\nb,dog;cat\n",
        "sample_submission.csv": "image_id,labels\na,x\n",
    },
    "kaggle in parts": pictures("part_1/", "part_2/")
    | {"meta.csv": "Id,Target\na,cat\nb,cat|dog\n"},
    "roboflow coco": pictures("train/", "valid/")
    | {
        "train/_annotations.coco.json": coco("a.jpg", 1),
        "valid/_annotations.coco.json": coco("b.jpg", 1, 2),
    },
    "roboflow csv": pictures("train/", "test/")
    | {
        "train/_classes.csv": "filename, cat, dog\na.jpg, 1, 0\n",
        "test/_classes.csv": "filename, cat, dog\nb.jpg, 1, 1\n",
    },
    "tensorflow csv": pictures("")
    | {"_annotations.csv": "filename,class,xmin\na.jpg,cat,3\nb.jpg,cat,9\nb.jpg,dog,4\n"},
    "yolo": pictures("train/images/", "valid/images/")
    | {
        "train/labels/a.txt": f"0{BOX}",
        "valid/labels/b.txt": f"1{BOX}0{BOX}",
        "data.yaml": "names: ['cat', 'dog']",
    },
    "ultralytics": pictures("images/train/", "images/val/")
    | {
        "labels/train/a.txt": f"3{BOX}",
        "labels/val/b.txt": f"1{BOX}3{BOX}",
        "set.yaml": "names:\n  1: dog\n  3: cat",
    },
    "darknet": pictures("obj_train_data/")
    | {
        "obj_train_data/a.txt": f"0{BOX}",
        "obj_train_data/b.txt": f"1{BOX}0{BOX}",
        "obj.names": "cat\ndog\n",
    },
    "cvat": pictures("images/")
    | {
        "annotations.xml": '<annotations><image name="a.jpg"><tag label="cat"/></image>'
        '<image name="b.jpg"><box label="dog"/><polygon label="cat"/></image></annotations>'
    },
    "datumaro": pictures("images/default/")
    | {
        "annotations/default.json": {
            "categories": {"label": {"labels": [{"name": "cat"}, {"name": "dog"}]}},
            "items": [
                {"id": "a", "annotations": [{"label_id": 0}]},
                {"id": "b", "annotations": [{"label_id": 0}, {"label_id": 1}]},
            ],
        }
    },
    "label studio": pictures("images/")
    | {
        "project-1.json": [
            task("/data/upload/1/0123abcd-a.jpg", {"choices": ["cat"]}),
            task("/data/local-files/?d=pets%2Fb.jpg", {"rectanglelabels": ["cat", "dog"]}),
        ]
    },
    "fiftyone": pictures("data/")
    | {
        "labels.json": {
            "classes": ["cat", "dog"],
            "labels": {"a": 0, "b": [{"label": 1}, {"label": 0}]},
        }
    },
    "fiftyone coco": pictures("data/")
    | {
        "labels.json": coco("a.jpg", 1)
        | {
            "images": [{"id": n, "file_name": f"{'ab'[n]}.jpg"} for n in (0, 1)],
            "annotations": [{"image_id": n, "category_id": c} for n, c in ((0, 1), (1, 1), (1, 2))],
        }
    },
    "hugging face": pictures("train/")
    | {
        "train/metadata.jsonl": '{"file_name": "a.jpg", "label": "cat"}\n'
        '{"file_name": "b.jpg", "objects": {"category": ["cat", "dog"]}}\n'
    },
    "voc apart": pictures("pics/")
    | {
        f"xmls/{name}.xml": f"<annotation><filename>{name}.jpg</filename>"
        + "".join(f"<object><name>{one}</name></object>" for one in own)
        + "</annotation>"
        for name, own in EXPECTED.items()
    },
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_is_read_from_its_folder(tmp_path, name):
    assert labels(lay_out(tmp_path, EXPORTS[name])) == EXPECTED


@pytest.mark.parametrize(
    ("classes", "number", "expected"),
    [(["cat", "dog"], "1", "dog"), (["cat", "dog"], 1.0, "dog"), (["1", "2"], "1", "1")],
)
def test_a_class_is_found_however_its_number_is_written(tmp_path, classes, number, expected):
    files = {"data/a.jpg": None, "labels.json": {"classes": classes, "labels": {"a": number}}}
    assert labels(lay_out(tmp_path, files)) == {"a": {expected}}


@pytest.mark.parametrize(
    "name",
    [
        "A.JPG",
        "a",
        "a.tif",
        "C:\\old\\a.jpg",
        "/home/x/set/a.jpg",
        "https://host.example/p/a.jpg?s=1",
    ],
)
def test_a_table_finds_a_picture_however_it_spells_the_name(tmp_path, name):
    lay_out(tmp_path, {"x/y/a.jpg": None, "t.csv": f"file,labels\n{name},cat\n"})
    assert [one.labels for one in read_listing(tmp_path / "t.csv").documents] == [("cat",)]


def test_a_match_must_be_unique_or_the_flag_decides(tmp_path):
    lay_out(tmp_path, {"x/007.jpg": None, "y/007.jpg": "broken", "t.csv": "id,labels\n7,cat\n"})
    (skipped,) = read_listing(tmp_path / "t.csv").skipped
    assert skipped.reason == "it may be 'x/007.jpg', 'y/007.jpg'; name the folder with --pictures"
    assert labels(tmp_path / "t.csv", pictures=tmp_path / "x") == {"7": {"cat"}}


def test_a_missing_picture_does_not_take_a_namesake_or_a_mask(tmp_path):
    table = "file,labels\nx/a.jpg,cat\nx/b.jpg,cat\nx/c.jpg,cat\nx/d.jpg,cat\n"
    lay_out(tmp_path, pictures("x/") | {"y/c.jpg": None, "masks/x/d.png": None, "t.csv": table})
    assert read_listing(tmp_path / "t.csv").skipped == [
        (f"x/{n}.jpg", "no such file") for n in "cd"
    ]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("Pets/cat/", "Pets/dog/", ["cat", "dog"]),
        ("seg_train/seg_train/cat/", "seg_test/seg_test/dog/", ["cat", "dog"]),
        ("images/cat/", "images/dog/", ["cat", "dog"]),
        ("bus/", "train/", ["bus", "train"]),
        ("Training/bus/", "Training/train/", ["bus", "train"]),
        ("train_images/", "test_images/", [None, None]),
        ("DCIM/100CANON/", "DCIM/101CANON/", [None, None]),
        ("JPEGImages/", "Previews/", [None, None]),
        ("images_001/", "images_002/", [None, None]),
    ],
)
def test_only_folders_that_are_classes_become_labels(tmp_path, first, second, expected):
    found = labels(lay_out(tmp_path, pictures(first, second)))
    assert [next(iter(found[name]), None) for name in "ab"] == expected


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (pictures("pets/cat/", "pets/dog/") | {"cars/c.jpg": None}, "not the folders within"),
        (pictures("") | {"a.txt": "Cat 12 30 44 90"}, "'a.txt' may hold some"),
        (pictures("cat/", "dog/") | {"cat/a.txt": "A cat on the mat."}, "left out the .txt"),
        (pictures("") | {"labels.parquet": "PAR1"}, "'labels.parquet' may hold some"),
        (pictures("") | {"t.csv": 'file,labels\na.jpg,"x, y"\n'}, "left out .*t.csv.*--separator"),
        (pictures("") | {"p.json": '[{"image": "/up/0123abcd-a.jpg"},]'}, "p.json: not valid JSON"),
        ({"01.jpg": None, "t.csv": 'file,labels\n01.jpg,"x, y"\n'}, "left out .*t.csv"),
        (pictures("") | {"a.txt": f"0{BOX}"}, "numbers are the labels"),
    ],
)
def test_labels_are_never_dropped_in_silence(tmp_path, files, message):
    with pytest.warns(DataWarning) as caught:
        said(lay_out(tmp_path, files))
    assert any(re.search(message, str(one.message)) for one in caught)


def test_our_own_results_and_other_tables_are_not_labels(tmp_path):
    ours = {"o.csv": "id,rank,label,score,share\na.jpg,1,cat,1,1\n", "bills.csv": "name,sum\nx,3\n"}
    ours["review.csv"] = "file,id,label,decision\na.jpg,a.jpg,cat,accepted\n"
    assert labels(lay_out(tmp_path, pictures("") | ours)) == {"a": set(), "b": set()}


def test_two_files_that_disagree_are_an_error(tmp_path):
    tables = {f"{name}.csv": f"file,labels\na.jpg,{name}\n" for name in ("cat", "dog")}
    with pytest.raises(InputError, match=r"name one of .*cat\.csv.*dog\.csv"):
        labels(lay_out(tmp_path, pictures("") | tables))


def table(tmp_path, heading, *cells):
    rows = (
        f'{name}.jpg,"{cell.replace(chr(34), 2 * chr(34))}"'
        for name, cell in zip("abcd", cells, strict=False)
    )
    files = {f"{name}.jpg": None for name in "abcd"} | {
        "t.csv": "\n".join([f"file,{heading}", *rows])
    }
    return lay_out(tmp_path, files) / "t.csv"


@pytest.mark.parametrize(
    "cell",
    [
        *("['dog', 'cat']", '["dog","cat"]', "['dog' 'cat']", "('dog', 'cat')", "{'dog', 'cat'}"),
        *('c("dog", "cat")', '{"choices": ["dog", "cat"]}', "dog；cat", "dog、cat", "dog，cat"),
        *("dog،cat", '[{"x": 1, "rectanglelabels": ["dog"]}, {"rectanglelabels": ["cat"]}]'),
    ],
)
def test_a_cell_gives_the_labels_that_were_meant(tmp_path, cell):
    assert labels(table(tmp_path, "labels", "cat", cell)) == EXPECTED


def test_unquoted_lists_and_numbers_are_split_and_a_quoted_comma_is_not(tmp_path):
    assert labels(table(tmp_path, "labels", "{cat}", "[dog, cat]")) == EXPECTED
    assert labels(table(tmp_path, "labels", "0 25", "[]")) == {"a": {"0", "25"}, "b": set()}
    found = labels(table(tmp_path, "labels", "['New York, NY', \"it's\"]", "[draft]", "x"))
    assert found == {"a": {"New York, NY", "it's"}, "b": {"[draft]"}, "c": {"x"}}


@pytest.mark.parametrize(
    "cells",
    [
        ("mould spots", "mould", "spots"),
        ("clear primary", "haze primary", "clear primary water", "haze water"),
        ("A heron stands in the old river", "cat", "dog"),
        ("一只狗在草地上跑",),
    ],
)
def test_what_may_be_several_labels_is_not_one_in_silence(tmp_path, cells):
    with pytest.warns(DataWarning, match="--separator"):
        said(table(tmp_path, "labels", *cells))


def test_sentences_are_prose_under_any_heading(tmp_path):
    found = labels(
        table(tmp_path, "alt", "A heron in the river", "नदी के किनारे पुराना मंदिर।"),
        label_column="alt",
    )
    assert found["a"] == {"heron", "river"}
    assert {"नदी", "मंदिर"} <= found["b"]


def test_flags_may_be_minus_one_and_a_class_may_be_called_label(tmp_path):
    lay_out(tmp_path, pictures("") | {"t.csv": "file,cat,dog\na.jpg,1,-1\nb.jpg,1,1\n"})
    assert labels(tmp_path / "t.csv") == EXPECTED
    lay_out(tmp_path, {"t.csv": "file,cap,label,tag\na.jpg,1,0,1\nb.jpg,0,1,0\n"})
    with pytest.warns(DataWarning, match="--label-column"):
        assert said(tmp_path / "t.csv") == {"a": {"cap", "tag"}, "b": {"label"}}


@pytest.mark.parametrize(
    ("word", "encoding"), [("pää", None), ("кошка", "cp1251"), ("猫", "shift_jis")]
)
def test_an_encoding_is_told_or_stated(tmp_path, word, encoding):
    path = lay_out(tmp_path, pictures("")) / "t.csv"
    path.write_bytes(
        f"file,labels\r\na.jpg,{word}\r\nb.jpg,{word}\r\n".encode(encoding or "cp1252")
    )
    assert labels(path, encoding=encoding) == {"a": {word}, "b": {word}}
    with pytest.raises(InputError, match="cannot be read with --encoding nonsense"):
        labels(path, encoding="nonsense")
    with pytest.raises(InputError, match="the separator is empty"):
        labels(path, separator="")


def answer(*choices, **more):
    return {"result": [{"value": {"choices": [one]}} for one in choices], **more}


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"annotations": [answer("cat")]}, {"cat"}),
        ({"completions": [answer("cat")]}, {"cat"}),
        ({"annotations": [answer("fox"), answer("cat", ground_truth=True)]}, {"cat"}),
        ({"annotations": [answer()]}, set()),
        ({"annotations": []}, {"dog"}),
        ({"annotations": [answer("cat", was_cancelled=True)]}, {"dog"}),
        ({"annotations": [{"result": [{"value": {"text": ["blurred"]}}]}]}, {"dog"}),
    ],
)
def test_an_answer_in_label_studio_replaces_the_imported_label(tmp_path, more, expected):
    first = {"id": 1, "data": {"image": "a.jpg", "label": "dog"}, **more}
    files = pictures("") | {"p.json": [first, task("b.jpg", {"choices": ["cow"]})]}
    assert labels(lay_out(tmp_path, files)) == {"a": expected, "b": {"cow"}}


def test_so_it_does_in_the_short_form(tmp_path):
    about = {"annotator": 1, "annotation_id": 7}
    rows = [
        {"image": "a.jpg", "label": "dog", "id": 1, "choice": "cat", **about},
        {"image": "b.jpg", "label": "dog", "id": 2, **about},
    ]
    assert labels(lay_out(tmp_path, pictures("") | {"p.json": rows})) == {
        "a": {"cat"},
        "b": {"dog"},
    }


def by_subset(path, **options):
    corpus = read_corpus(path, **options)
    return dict(zip((p.parent.name for p in corpus.paths), corpus.labels.named_rows(), strict=True))


SUBSETS = {"Train": "cat", "my_test": "dog"}
IN_SUBSETS = {f"images/{subset}/a.jpg": None for subset in SUBSETS}


def test_cvats_subsets_keep_their_own_labels(tmp_path):
    images = (
        f'<image name="a.jpg" subset="{s}"><tag label="{n}"/></image>' for s, n in SUBSETS.items()
    )
    lay_out(
        tmp_path, IN_SUBSETS | {"annotations.xml": f"<annotations>{''.join(images)}</annotations>"}
    )
    for path in (tmp_path, tmp_path / "annotations.xml"):
        assert by_subset(path) == {"Train": ("cat",), "my_test": ("dog",)}
    for subset, label in SUBSETS.items():
        with pytest.warns(DataWarning, match="skipped 1 of 2"):
            assert by_subset(path, pictures=tmp_path / "images" / subset) == {subset: (label,)}


def test_so_they_do_as_datumaro_and_coco(tmp_path):
    for subset, label in SUBSETS.items():
        item = {"id": "a", "image": {"path": "a.jpg"}, "annotations": [{"label_id": 0}]}
        content = {"categories": {"label": {"labels": [{"name": label}]}}, "items": [item]}
        lay_out(tmp_path / "d", IN_SUBSETS | {f"annotations/{subset}.json": content})
    assert by_subset(tmp_path / "d") == {"Train": ("cat",), "my_test": ("dog",)}
    lay_out(tmp_path / "c", IN_SUBSETS | {"annotations/instances_my_test.json": coco("a.jpg", 2)})
    assert by_subset(tmp_path / "c") == {"my_test": ("dog",)}


@pytest.mark.parametrize(
    "folders",
    [
        ["Takeout/Google Photos/Photos from 2019", "Takeout/Google Photos/Photos from 2020"],
        ["Fotos von 2019"] * 5 + ["Rome", "Wedding", "Dogs", "Garden", "Kids"],
        ["25.12.2019", "Summer 2020", "Wedding"],
        ["Phone_201907", "Phone_201908"],
        ["01 January", "Feb"],
    ],
)
def test_folders_that_are_dates_are_questioned(tmp_path, folders):
    lay_out(tmp_path, {f"{name}/{n}.jpg": None for n, name in enumerate(folders)})
    with pytest.warns(DataWarning, match="no file has keywords"):
        said(tmp_path)
    assert all(labels(tmp_path, labels_from="folders").values())


def test_a_number_in_a_class_is_no_date(tmp_path):
    names = ["n02012849", "n02013706", "mayfly", "marsh", "Windows 2000"]
    found = labels(lay_out(tmp_path, {f"{name}/{n}.jpg": None for n, name in enumerate(names)}))
    assert found == {str(n): {name} for n, name in enumerate(names)}


@pytest.mark.parametrize("name", ["{}.txt", "{}.jpg.txt", "{}.TXT"])
@pytest.mark.parametrize("mark", [", ", ",", "; ", "\n", "\r\n", "\t", "，"])
def test_tags_beside_each_picture_win_over_folders(tmp_path, name, mark):
    texts = {f"10_x/{name.format('a')}": "cat\n", f"5_y/{name.format('b')}": f"\ufeffdog{mark}cat"}
    assert labels(lay_out(tmp_path, pictures("10_x/", "5_y/") | texts)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("New York, NY\nsky\nsea", {"New York, NY", "sky", "sea"}),
        ("New York, NY; sky", {"New York, NY", "sky"}),
        (
            "1girl, hand on own hip, solo, smile, red hat",
            {"1girl", "hand on own hip", "solo", "smile", "red hat"},
        ),
        ("A heron stands in the river, wet.", {"heron", "stands", "river", "wet"}),
    ],
)
def test_a_text_file_gives_the_labels_that_were_meant(tmp_path, text, expected):
    lay_out(tmp_path, pictures("") | {"a.txt": text, "b.txt": text})
    assert labels(tmp_path)["a"] == expected


def test_tags_add_to_keywords_unless_only_those_are_asked_for(tmp_path):
    for name in "ab":
        write_photo(tmp_path / f"{name}.jpg", keywords=["cat"])
    assert labels(lay_out(tmp_path, {"b.txt": "dog"})) == EXPECTED
    assert labels(tmp_path, labels_from="keywords") == {"a": {"cat"}, "b": {"cat"}}
    assert labels(tmp_path, labels_from="annotations") == {"a": set(), "b": {"dog"}}


def test_label_studios_table_gives_the_answer_and_not_the_imported_label(tmp_path):
    start = "annotation_id,annotator,choice,id,image,label\n1,1,cat,1,a.jpg,"
    lay_out(tmp_path, {"a.jpg": None, "p.csv": f"{start}dog\n"})
    assert labels(tmp_path / "p.csv") == {"a": {"cat"}}
    assert labels(tmp_path / "p.csv", label_column="label") == {"a": {"dog"}}
    lay_out(tmp_path, {"p.csv": start + '"[{""rectanglelabels"": [""cow""]}]"\n'})
    assert labels(tmp_path / "p.csv") == {"a": {"cow"}}
