"""Each kind of DATA, recognised from its path."""

import hashlib
import json
import os
import shutil

import openpyxl
import pytest

from mmtopics import DataWarning, InputError, read_corpus
from mmtopics.photos.reading.corpora import read_listing
from mmtopics.readers.captions import caption_words
from tests.archives import FIXTURES, packet, write_photo


def labels(path, **options):
    return {one.id: set(one.labels) for one in read_listing(path, **options).documents}


def test_a_photo_folder_keeps_unlabelled_pictures_and_lists_what_it_cannot_read(tmp_path):
    write_photo(tmp_path / "2019/a.JPG", keywords=["Sky", "sea"])
    write_photo(tmp_path / "2020/b.png")
    for hidden in ("2019/._a.JPG", "@eaDir/c.jpg", "x Previews.lrdata/d.jpg", ".trash/e.jpg"):
        write_photo(tmp_path / hidden)
    for odd in ("broken.jpg", "raw.CR2", "phone.heic", "notes.txt", "clip.mp4"):
        (tmp_path / odd).write_bytes(b"nothing much")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert labels(tmp_path) == {"2019/a.JPG": {"Sky", "sea"}, "2020/b.png": set()}
    reasons = dict(read_listing(tmp_path).skipped)
    assert reasons.keys() == {"broken.jpg", "raw.CR2", "phone.heic", "clip.mp4"}
    assert "not a raw file" in reasons["raw.CR2"]
    assert labels(tmp_path, labels_from="folders") == {
        "2019/a.JPG": {"2019"},
        "2020/b.png": {"2020"},
    }
    assert labels(tmp_path / "2019/a.JPG") == {"a.JPG": {"Sky", "sea"}}


def test_folders_named_by_class(tmp_path):
    for name in ("train/cat/a.jpg", "train/cat/young/b.jpg", "test/dog/c.jpg", "d.jpg"):
        write_photo(tmp_path / name)
    assert list(labels(tmp_path).values()) == [set(), {"dog"}, {"cat"}, {"cat"}]
    for number in range(20):
        write_photo(tmp_path / f"test/dog/{number}.jpg", keywords=["stock"] * (not number))
    with pytest.warns(DataWarning, match="--labels-from folders"):
        labels(tmp_path)


def test_a_damaged_sidecar_is_named_and_the_embedded_keywords_serve(tmp_path):
    write_photo(tmp_path / "a.jpg", keywords=["sky"])
    (tmp_path / "a.xmp").write_bytes(packet("sea")[:-60])
    with pytest.warns(DataWarning, match=r"a\.xmp: its XMP is not valid XML"):
        assert labels(tmp_path) == {"a.jpg": {"sky"}}


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_text_still_has_an_id(tmp_path):
    write_photo(tmp_path / os.fsdecode(b"caf\xe9.jpg"))
    assert read_corpus(tmp_path).ids == ("caf\\xe9.jpg",)


def test_coco_instances_and_captions(tmp_path):
    images = [
        {"id": n, "file_name": write_photo(tmp_path / f"val/{n}.jpg").name} for n in range(12)
    ]
    objects = [{"image_id": 0, "category_id": n} for n in (7, 7, 9)]
    names = [{"id": 7, "name": "fire hydrant"}, {"id": 9, "name": "dog"}]
    texts = ["A dog's ball is on the Grass.", "Two dog-sleds, a fire", *["The dog by a fire"] * 10]
    captions = [{"image_id": n, "caption": text} for n, text in enumerate(texts)]
    (tmp_path / "annotations").mkdir()
    for kind, notes in {"instances": objects, "captions": captions}.items():
        content = {"images": images, "annotations": notes, "categories": names}
        (tmp_path / f"annotations/{kind}_val.json").write_text(json.dumps(content), "utf-8-sig")
    found = labels(tmp_path)
    assert (found["0.jpg"], found["1.jpg"], len(found)) == ({"fire hydrant", "dog"}, set(), 12)
    file = tmp_path / "annotations/captions_val.json"
    assert list(labels(file).values())[:3] == [{"dog"}, {"fire"}, {"dog", "fire"}]
    assert labels(file, min_count=1)["0.jpg"] == {"dog", "ball", "grass"}
    file.write_text(json.dumps({"images": images, "annotations": objects}))
    with pytest.raises(InputError, match="not valid COCO"):
        labels(file)


def test_pascal_voc_and_labelme_xml(tmp_path):
    text = """<annotation><filename>C:\\old\\{}</filename>
        <object><name> dog </name><part><name>head</name></part></object>
        <object><name>gone</name><deleted>1</deleted></object></annotation>"""
    (tmp_path / "Annotations/town").mkdir(parents=True)
    (tmp_path / "Annotations/a.xml").write_text(text.format("a.jpg"), "utf-16")
    (tmp_path / "Annotations/town/b.xml").write_text(text.format("renamed.jpg"))
    (tmp_path / "Annotations/cut.xml").write_text(text[:40])
    for name in ("JPEGImages/a.jpg", "JPEGImages/c.jpg", "Images/town/b.jpg", "Segmentation/a.png"):
        write_photo(tmp_path / name)
    expected = {
        "JPEGImages/a.jpg": {"dog"},
        "Images/town/b.jpg": {"dog"},
        "JPEGImages/c.jpg": set(),
    }
    assert labels(tmp_path) == expected
    assert "not valid XML" in dict(read_listing(tmp_path).skipped)["Annotations/cut.xml"]
    assert labels(tmp_path / "Annotations/a.xml") == {"../JPEGImages/a.jpg": {"dog"}}


def test_labelme_json(tmp_path):
    write_photo(tmp_path / "a.jpg")
    shapes = [{"label": name} for name in ("bus", "__ignore__", "Bus", None)]
    content = {"flags": {"night": True, "day": False}, "shapes": shapes, "imagePath": ".\\a.jpg"}
    (tmp_path / "a.json").write_text(json.dumps(content))
    (tmp_path / "settings.json").write_text("{}")
    assert labels(tmp_path) == {"a.jpg": {"bus", "night"}}


def test_lda_c(tmp_path):
    (path := tmp_path / "train-data.dat").write_bytes(b"2 0:3 4:1\r\n0\r\n1 2:5 \r\n\r\n")
    (tmp_path / "train-label.dat").write_text("007\n\n1 2\n")
    corpus = read_corpus(path)
    assert corpus.visual_counts().toarray().tolist() == [[3, 0, 0, 0, 1], [0] * 5, [0, 0, 5, 0, 0]]
    assert corpus.labels.named_rows() == [("007",), (), ("1", "2")]
    for text, message in {
        "2 0:3": "states 2",
        "1 -1:3": "not LDA-C",
        "1 0:1\n" * 4: "3 lines",
    }.items():
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            read_corpus(path)


def test_a_workbook_reads_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Some notes"])
    sheet = book.create_sheet()
    for row in (
        ["My photos"],
        [],
        ["File", "Keywords"],
        ["a.jpg", "NA;New York, NY"],
        ["b.jpg", 7],
    ):
        sheet.append(row)
    sheet["B5"].number_format = "000"
    book.save(tmp_path / "t.xlsx")
    write_photo(tmp_path / "a.jpg"), write_photo(tmp_path / "b.jpg")
    assert labels(tmp_path / "t.xlsx") == {"a.jpg": {"NA", "New York, NY"}, "b.jpg": {"007"}}


def test_a_caption_column_of_prose_becomes_words_and_one_of_lists_does_not(tmp_path):
    write_photo(tmp_path / "a.jpg")
    for cell, words in {
        "Sheep, a cow on the grass": {"sheep", "cow", "grass"},
        "New York;sky": {"New York", "sky"},
    }.items():
        (tmp_path / "t.csv").write_text(f'file,caption\na.jpg,"{cell}"\n')
        assert labels(tmp_path / "t.csv") == {"a.jpg": words}


def test_a_review_changes_the_labels_even_after_the_folder_has_moved(tmp_path):
    write_photo(tmp_path / "Photos/a.jpg", keywords=["sky"])
    rows = ["sky,kept", "'=1+1,accepted", '"a;b, c",Accepted', "cow,accepted", "Cow,rejected"]
    table = "file,id,label,decision\n" + "".join(f"{{0}},a.jpg,{row}\n" for row in rows)
    expected = {"a.jpg": {"sky", "=1+1", "a;b, c"}}
    (review := tmp_path / "review.csv").write_text(table.format(tmp_path / "Photos/a.jpg"))
    assert labels(review) == labels(tmp_path / "Photos", review=review) == expected
    assert labels((tmp_path / "Photos").rename(tmp_path / "Moved"), review=review) == expected
    review.write_text(table.replace("kept", "maybe"))
    with pytest.raises(InputError, match="the decision 'maybe'"):
        labels(review)


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_review_table_opens_whole(version, tmp_path):
    write_photo(tmp_path / "a.jpg", keywords=["sky", "dog"])
    review = shutil.copy(FIXTURES / f"review-{version}.csv", tmp_path)
    assert labels(review) == labels(tmp_path, review=review) == {"a.jpg": {"sky", "=1+1"}}


def test_of_two_rows_on_one_label_the_later_decision_wins(tmp_path):
    write_photo(tmp_path / "a.jpg")
    rows = "a.jpg,cow,accepted,2021-01-01 00:00\na.jpg,cow,rejected,{}\n"
    (review := tmp_path / "r.csv").write_text(
        "file,label,decision,time\n" + rows.format("2020-12-31")
    )
    assert labels(review) == {"a.jpg": {"cow"}}
    review.write_text("file,label,decision,time\n" + rows.format("1/2/20"))
    with pytest.raises(InputError, match="the time '1/2/20'"):
        labels(review)


def test_a_moved_picture_is_known_by_its_bytes_and_not_by_a_name_that_cameras_reuse(tmp_path):
    write_photo(tmp_path / "Photos/IMG_1.jpg", keywords=["sky"], seed=1)
    moved = write_photo(tmp_path / "Photos/renamed/IMG_1.jpg", seed=2)
    digest = hashlib.sha256(moved.read_bytes()).hexdigest()
    row = f"{tmp_path}/gone/IMG_1.jpg,IMG_1.jpg,cow,accepted,{digest}"
    (review := tmp_path / "review.csv").write_text(f"file,id,label,decision,sha256\n{row}\n")
    expected = {"IMG_1.jpg": {"sky"}, "renamed/IMG_1.jpg": {"cow"}}
    assert labels(tmp_path / "Photos", review=review) == expected


def test_a_caption_from_a_photo_site_loses_its_markup():
    caption = 'A <a href="x">caf&eacute;</a>&nbsp;in <b>fog</b>, see https://example.org/page'
    assert caption_words([[caption]], None) == [["café", "fog", "see"]]
