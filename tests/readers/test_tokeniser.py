"""The public tokeniser, and how a model remembers it."""

import warnings

import pandas as pd
import pytest

from mmtopics import LDA, MMLDA, Corpus, DataWarning, InputError, Tokeniser, load, read_corpus
from mmtopics.readers.captions import caption_words

GERMAN = ["Die Schule und der Lehrer sind nicht mit dem Wald zufrieden", "Das ist auch ein Fluss"]
FRENCH = ["L'école et les maîtres ne sont pas dans la forêt, mais au bord d'une rivière"]


@pytest.mark.parametrize(
    ("tokeniser", "texts", "words"),
    [
        (Tokeniser("German"), GERMAN[1:], "fluss"),
        (Tokeniser("de", stem=True), ["Die Schulen"], "schul"),
        (Tokeniser("de, en"), ["the Wald und der river"], "wald river"),
        (Tokeniser("de", ["-gut", "Wald"]), ["Das Recht im Wald ist gut"], "recht gut"),
        (Tokeniser("ru"), ["Это война и мир"], "война мир"),
        (Tokeniser("fr"), FRENCH, "école maîtres forêt bord rivière"),
        (Tokeniser("none", {"COVID-19"}), ["The covid-19 tests"], "the tests"),
        (Tokeniser(), pd.Series(["O'Brien's world war"]), "o'brien world war"),
    ],
)
def test_the_words_of_a_text(tokeniser, texts, words):
    assert tokeniser(texts) == [words.split()]


@pytest.mark.parametrize(("texts", "code"), [(GERMAN, "de"), (FRENCH, "fr")])
def test_another_language_is_named_and_loses_its_stop_words(texts, code):
    with pytest.warns(DataWarning, match=f"stop words of the language '{code}'"):
        assert Tokeniser()(texts) == Tokeniser(code)(texts)


def test_so_do_captions_and_a_language_without_a_list_is_noticed():
    with pytest.warns(DataWarning, match="'de'"):
        assert caption_words([[text] for text in GERMAN], 1)[1] == ["fluss"]
    with pytest.warns(DataWarning, match="no list of stop words suits it"):
        Tokeniser()(["ეს არის მდინარე და ტყე"] * 50)


def test_english_words_that_are_stop_words_elsewhere_are_kept():
    with warnings.catch_warnings(action="error"):
        assert Tokeniser()(["war men die hat"] * 50)[0] == ["war", "men", "die", "hat"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Tokeniser("Klingon"), "no stop words for the language 'klingon'"),
        (lambda: Tokeniser(stop_words="und"), "stop_words: give a list"),
        (lambda: Tokeniser("none", stem=True)(["owl"]), "stemming needs"),
        (lambda: Tokeniser()("one text"), "give a list or a column"),
        (lambda: Tokeniser()(["owl", 7]), "row 1 holds 7"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_model_splits_new_strings_and_files_as_it_did_its_own(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "text\n" + "Schulen Lehrer\nWälder Flüsse Plan\n" * 9, "utf-8"
    )
    (tmp_path / "stop.txt").write_text("Plan\n")
    options = {"language": "de", "stem": True, "stop_words": tmp_path / "stop.txt"}
    LDA(2).fit(read_corpus(path, text_column="text", **options)).save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert model.tokeniser_ == Tokeniser("de", ["Plan"], stem=True)
    path.write_text("text\nDer Wald und der Plan\nDie Schule\n")
    with warnings.catch_warnings(action="error"):
        found = model.transform(["Der Wald und der Plan", "Die Schule"])
        assert (found == model.transform(read_corpus(path, features=model.features_))).all()
    assert found[0].argmax() != found[1].argmax()
    assert model.fit(["Herons wading", "Goats"]).tokeniser_ == Tokeniser("en")


def test_an_option_for_text_is_refused_where_there_is_none(tmp_path):
    (tmp_path / "x.dat").write_text("1 0:2\n")
    with pytest.raises(InputError, match="no text to split, so leave out --stem"):
        read_corpus(tmp_path / "x.dat", stem=True)


def test_a_sentence_is_a_query():
    labels = [["dog", "polar bear"], ["grass"]] * 5
    model = MMLDA(2).fit(corpus := Corpus.from_counts([[9, 0], [0, 9]] * 5, labels))
    with warnings.catch_warnings(action="error"):
        found = model.search(corpus, "A photo of two of the dog's and a polar bear.")
    assert found == model.search(corpus, "dog polar bear")
    with pytest.warns(DataWarning, match="ignored 1 unknown query word: 'zebra'$"):
        model.search(corpus, "The dog and a zebra .")
    with pytest.raises(InputError, match="no word of the query: 'the'"):
        model.search(corpus, "the")
