"""What a notebook shows."""

import io

import numpy as np
from IPython.core.formatters import DisplayFormatter
from lxml import html
from PIL import Image

from mmtopics import MMLDA, Corpus, plots, write_corpus
from mmtopics.estimators.display import informative_topics

LABELS = ["<script>", "$5 or $10", "sky"]
CORPUS = Corpus.from_counts(9 * np.eye(3), [[label] for label in LABELS], [["x"], [], ["y"]])


def shown(thing):
    return DisplayFormatter().format(thing)[0]


def cells(thing):
    rows = html.fromstring(shown(thing)["text/html"]).iter("tr")
    return [[cell.text_content() for cell in row] for row in rows]


def test_a_corpus_shows_its_first_documents_as_text(tmp_path):
    for corpus in (CORPUS, write_corpus(tmp_path / "c", CORPUS)):
        assert cells(corpus)[:2] == [
            ["id", "words", "labels", "tags"],
            ["0", "9", "<script>", "x"],
        ]
    assert len(cells(CORPUS[np.zeros(99, int)])) == 1 + 5


def test_a_model_shows_its_topics_once_fitted_and_a_plot_needs_no_pyplot():
    model = MMLDA(3, max_iter=30)
    assert shown(model) == {"text/plain": "MMLDA(max_iter=30, n_topics=3)"}
    model.fit(Corpus.from_counts(9 * np.eye(3), [[label] for label in LABELS]))
    first = [f"{label} {chance:.2f}" for (label, chance), *_ in model.topics()]
    assert [words.split(", ")[0] for _, words, _ in cells(model)[1:]] == first
    assert Image.open(io.BytesIO(shown(plots.convergence(model))["image/png"])).width > 200


def test_unused_topics_are_left_out():
    flat, telling = [("a", 0.26)], [("b", 0.6)]
    assert informative_topics([flat, telling], 4) == {1: telling}
    assert informative_topics([flat], 4) == {0: flat}
