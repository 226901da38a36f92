"""A table of text gives one document for each record, in order, however it was exported."""

import csv
import io
import random

import openpyxl
import pytest

from mmtopics import DataWarning, InputError, read_corpus

pytestmark = pytest.mark.filterwarnings("error::mmtopics.errors.DataWarning")


def documents(path, content=None, column="comment", **options):
    if content is not None:
        (path := path / "t.csv").write_text(content, "utf-8", newline="")
    corpus = read_corpus(path, text_column=column, **options)
    rows = corpus.visual_counts().tolil().rows
    words = (" ".join(corpus.words.names[word] for word in row) for row in rows)
    return dict(zip(corpus.ids, words, strict=True))


IMPORT_IDS = '"{""ImportId"":""_recordId""}","{""ImportId"":""QID7""}"\n'
QUALTRICS = f"id,comment\nWho?,What did you see?\n{IMPORT_IDS}"
ANSWERS = "a,heron\nb,goat\nc,wren\n"
EXPORTS = {
    "pandas' index": ",kind,comment\n0,post,heron\n1,comment,goat\n2,comment,wren\n",
    "a cell lists the heading": "comment,x\nheron,a;comment;b;c\ngoat,\nwren,\n",
    "a break in a heading": 'id,"Age\n(years)",comment\na,3,heron\nb,4,goat\nc,5,wren\n',
    "a break in the last": 'comment,"Age\n\n(years)"\nheron,3\ngoat,4\nwren,5\n',
    "a heading names a picture": "comment,Seen a.jpg?\nheron,\ngoat,\nwren,\n",
    "a title with a stray quote": f'"Wild survey\n\nid,comment\n{ANSWERS}',
    "qualtrics": QUALTRICS + ANSWERS,
    "qualtrics, twice": f"{QUALTRICS}a,heron\n{QUALTRICS}b,goat\nc,wren\n",
    "older qualtrics": f"V1,comment\nID,Why?\n{{'ImportId': 'id'}},{{'ImportId': 'Q'}}\n{ANSWERS}",
    "qualtrics' workbook": f"ResponseId,comment\nResponse ID,What did you see?\n{ANSWERS}",
    "surveymonkey": f"Respondent ID,comment\n,Open-Ended Response\n{ANSWERS}",
    "its options": "comment,Seen,\nOpen-Ended Response,Here,There\nheron,,x\ngoat,x,\nwren,,\n",
    "prose lists the heading": "x\tcomment\na, comment, b\theron\nc, d, e\tgoat\nf, g, h\twren\n",
    "a long cell": 'x,comment\n"' + "a,comment,b\n" * 3000 + '",heron\n,goat\n,wren\n',
    "ticked boxes": "Mail,Phone,comment\nMail,Phone,heron\nMail,,goat\n,,wren\n",
    "a missing number first": "age,comment\nNA,heron\n3,goat\n4,wren\n",
    "a quote opens a cell": 'id\tcomment\t\na\t"Heron" is\t\nb\tgoat\t\nc\twren\t\n',
    "quotes span rows": 'id\tcomment\na\t"heron\nb\tgoat\nc\twren 30"\n',
    "bars": 'id|comment\na|"heron\nb|goat\nc|wren"\n',
    "quoted tabs and breaks": 'id\tcomment\na\t"the\nheron"\nb\t"a\tgoat"\nc\twren\n',
    "a quoted tab alone": 'comment\tx\n"a\theron"\t\ngoat\t\nwren\t\n',
    "one column": "comment\nheron, too\ngoat; so\twhat\nwren\n\n\n",
    "doubled returns": "comment\r\r\nheron\r\r\ngoat\r\r\nwren\r\r\n",
    "blank lines": "id,comment\n\na,heron\n  \nb,goat\nc,wren\n,\n,\n",
}


@pytest.mark.parametrize("name", EXPORTS)
def test_each_export_gives_the_same_documents(tmp_path, name):
    assert documents(tmp_path, EXPORTS[name]) == {"1": "heron", "2": "goat", "3": "wren"}


def test_an_empty_text_or_the_headings_word_keeps_its_row(tmp_path):
    found = documents(tmp_path, 'comment\n""\ncomment\ngoat; comment\nwren\n""\n')
    assert list(found.values()) == ["", "comment", "comment goat", "wren", ""]
    assert documents(tmp_path, ",comment\n0,\n1,comment\n") == {"1": "", "2": "comment"}
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"], book.active["A4"] = "comment", "heron", "goat"
    book.active["A9"].number_format = "0"
    book.save(tmp_path / "t.xlsx")
    assert documents(tmp_path / "t.xlsx") == {"1": "heron", "2": "", "3": "goat"}


@pytest.mark.parametrize(
    ("content", "message", "ids"),
    [
        ("comment\nheron\n\ngoat\n", "line 3 is blank", "123"),
        ("x,comment\na,heron\n,\nb,goat\n", "1 empty row, so the ids skip '2'", "13"),
        ("age,comment\nYour age,Why?\n3,heron\n4,goat\n", "line 2 is read as a document", "123"),
        ("t,comment\nEnd,Why?\n2024-01-02 09:30,owl\n3/1/24,goat\n", "line 2 is read as", "123"),
        ('comment\n"Heron" wades\ngoat\n', "each line is read as one text, since line 2", "12"),
        ("kind,body\ncomment,heron\npost,goat\n", "took line 2 as the header.*'body'", "1"),
        (f"Comment\nid,comment\n{ANSWERS}", "took line 2 as the header", "123"),
        ('id,comment,x\na,"heron,1\nb,goat",2\n', "lines 2 to 3 are read as one row", "1"),
        ('id\tcomment\tx\na\t"heron\nb\tgoat"\t2\n', "lines 2 to 3 are read as one row", "1"),
    ],
)
def test_a_doubt_points_at_its_rows(tmp_path, content, message, ids):
    with pytest.warns(DataWarning, match=message):
        assert "".join(documents(tmp_path, content)) == ids


def test_a_stray_quote_never_splits_a_cell_of_several_lines(tmp_path):
    with pytest.raises(InputError, match="line 4 is not valid CSV"):
        documents(tmp_path, 'id\tcomment\na\t"heron\nwades"\nb\t"Goat" climbs\n')


def test_numbered_questions_are_told_apart(tmp_path):
    table = "Q1_1,Q11,#,\nheron,goat,r1,\n"
    assert documents(tmp_path, table, "q1.1") == {"1": "heron"}
    assert documents(tmp_path, table, "q11", file_column="#") == {"r1": "goat"}


@pytest.mark.parametrize("seed", range(40))
def test_what_csv_writes_keeps_its_records(tmp_path, seed):
    rng, text = random.Random(seed), io.StringIO()
    cells = {"": "", "comment": "comment", '"Heron" is': "heron", "a\n\ngoat": "goat"}
    cells |= {"so, comment; a|b": "comment", 'wren 30"': "wren"}
    answers = [*rng.choices(list(cells), k=8), 'wren 30"']
    others = rng.sample(["", "Age\n(years)", "Why, or why not?"], rng.randint(0, 3))
    writer = csv.writer(
        text,
        delimiter=rng.choice(",;\t"),
        lineterminator=rng.choice(["\n", "\r\n"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    writer.writerow([*others, "comment"])
    writer.writerows([*(rng.choice(["comment", "x"]) for _ in others), one] for one in answers)
    expected = {str(number): cells[one] for number, one in enumerate(answers, 1)}
    assert documents(tmp_path, text.getvalue()) == expected
