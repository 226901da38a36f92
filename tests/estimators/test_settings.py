"""Settings are declared once, frozen for the helpers, and refused where they cannot apply."""

import dataclasses
import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest

from mmtopics import (
    LDA,
    M3LDA,
    MMLDA,
    Corpus,
    CorrLDA,
    InputError,
    M3LDAPlus,
    TopicModel,
    TrMMLDA,
    choose,
)
from mmtopics.cli import main
from mmtopics.models import mmlda

TEXTS = [["goal", "match", "goal"], ["vote", "law"]] * 6
TEXT, LABELLED = Corpus.from_counts(TEXTS), Corpus.from_counts(TEXTS, [["sport"], ["news"]] * 6)
VECTORS = Corpus.from_regions(
    vectors=np.random.default_rng(0).normal(size=(12, 4, 3)), labels=[["a"], ["b"]] * 6
)
OF_LABELS = {
    *("annotate", "annotate_masks", "annotate_regions", "annotate_tags", "evaluate", "infer"),
    *("label_scores", "predict_proba", "retrieval_curves", "search"),
}
OF_OWN_MODELS = {"predictive_mean", "treatments_"}


def test_a_class_has_only_the_methods_that_it_can_serve():
    assert (OF_LABELS | OF_OWN_MODELS).isdisjoint(dir(LDA))
    for kind in (MMLDA, CorrLDA, TrMMLDA, M3LDA, M3LDAPlus):
        assert (OF_LABELS | OF_OWN_MODELS) & set(dir(kind)) == OF_LABELS
    assert set(dir(TopicModel)) >= OF_LABELS | OF_OWN_MODELS
    assert "label_smoothing" not in inspect.signature(LDA).parameters


def test_a_specification_is_a_frozen_copy_of_the_settings():
    model = M3LDA(7, tag_weight=0.2)
    spec = model._spec
    model.n_topics = 9
    assert (spec.settings.n_topics, model._spec.settings.n_topics) == (7, 9)
    assert not isinstance(spec.settings, M3LDA)
    with pytest.raises(dataclasses.FrozenInstanceError):
        spec.settings.n_topics = 3
    assert pickle.loads(pickle.dumps(model)).get_params() == model.get_params()


@pytest.mark.parametrize(
    ("model", "corpus", "message"),
    [
        (LDA(2, n_visual_words=50), TEXT, "n_visual_words=50 applies only to vectors"),
        (LDA(2, concentration=5.0), TEXT, "concentration=5.0 applies only to vectors"),
        (MMLDA(2, label_smoothing=0.5), TEXT, "label_smoothing=0.5 applies only to labels"),
        (M3LDA(2, tag_weight=0.5), LABELLED, "tag_weight=0.5 applies only to tags"),
        (M3LDAPlus(2, tag_smoothing=1.0), LABELLED, "tag_smoothing=1.0 applies only to tags"),
        (TopicModel(mmlda.model, 2, n_visual_words=9), TEXT, "n_visual_words=9 applies"),
    ],
)
def test_a_setting_that_cannot_apply_to_the_data_is_refused(model, corpus, message):
    with pytest.raises(InputError, match=message):
        model.fit(corpus)


def test_a_model_can_be_trained_again_on_its_own_visual_words():
    model = MMLDA(2, n_visual_words=3, max_iter=2).fit(VECTORS)
    topics = model.params_.visual_topics
    np.testing.assert_array_equal(model.fit(model.encode(VECTORS)).params_.visual_topics, topics)


def test_a_dataclass_may_add_a_setting_to_an_estimator():
    @dataclasses.dataclass(eq=False, repr=False)
    class Noted(MMLDA):
        note: str = ""

    best, _ = choose(Noted(note="mine", max_iter=2), LABELLED, {"n_topics": [2]})
    assert (best.note, best.n_topics) == ("mine", 2)


@pytest.mark.numpyro
def test_a_later_fit_of_a_redefined_function_leaves_an_earlier_model_alone():
    alpha = [0.05]

    def mine(batch, sizes, priors):
        mmlda.model(batch, sizes, mmlda.Priors(alpha=alpha[0]))

    first = TopicModel(mine, 2, max_iter=3).fit(TEXT)
    before, alpha[0] = first.transform(TEXT), 5.0
    second = TopicModel(mine, 2, max_iter=3).fit(TEXT)
    np.testing.assert_array_equal(first.transform(TEXT), before)
    assert (first.params_.alpha[0], second.params_.alpha[0]) == pytest.approx((0.05, 5))


def test_text_is_described_as_documents_and_words():
    assert repr(TEXT) == "<Corpus: 12 documents, 30 words from a vocabulary of 4>"
    shown = LDA(2, max_iter=2).fit(TEXT)._repr_html_() + TEXT._repr_html_()
    assert "12 documents of 4 words;" in shown
    assert not any(word in shown for word in ("visual", "region", "label"))


def test_fitting_text_imports_no_picture_library(tmp_path, capsys):
    (table := tmp_path / "posts.csv").write_text("body\n" + "\n".join(map(" ".join, TEXTS)))
    program = f"""
import sys
from mmtopics import LDA, TopicModel, analysis, checks, load, read_corpus
from mmtopics.cli import main

table, saved = {str(table)!r}, {str(tmp_path / "m")!r}
assert main(["train", table, "--text-column", "body", "--max-iter", "2", "--out", saved]) == 0
model = load(saved)
model.transform(read_corpus(table, features=model.features_))
print(sorted({{"PIL", "av", "cv2", "pi_heif", "rawpy"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
    for command in (
        ["annotate"],
        ["search", "goal"],
        ["report", "--out", str(tmp_path / "a.html")],
    ):
        assert main([command[0], str(tmp_path / "m"), str(table), *command[1:]]) == 1
        assert capsys.readouterr().err.startswith("error: ")
