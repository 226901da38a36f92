"""A formula's design: what it spans, what it refuses, and that no unit or coding changes it."""

import formulaic
import numpy as np
import pandas as pd
import pytest

from mmtopics import Corpus, DataWarning, InputError
from mmtopics.corpus.extras import DESIGN
from mmtopics.encoding.covariates import Covariates

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "treated": RNG.integers(2, size=80),
        "party": RNG.choice(["Green", "Farmers", "Pirates"], 80),
        "age": RNG.uniform(18, 90, 80),
        "wave no": RNG.integers(1, 4, 80),
    }
)


def corpus_of(frame):
    return Corpus.from_counts(np.ones((len(frame), 2), int), extras=frame)


def design(formula, frame=FRAME):
    return Covariates.learn(corpus := corpus_of(frame), formula)(corpus).extras[DESIGN]


@pytest.mark.parametrize(
    "formula",
    [
        "treated * party + bs(age, df=5)",
        "~ (treated + party + age) ** 2",
        "party / treated + np.log(age)",
        "treated:party + C(`wave no`)",
        "poly(age, 3) * treated",
        "age + treated:age",
        "treated:age + party:age",
        "bs(age, df=4, degree=1) + `wave no`",
    ],
)
def test_it_spans_what_formulaics_own_matrix_does(formula):
    theirs, ours = formulaic.model_matrix(formula, FRAME).to_numpy(float), design(formula)
    ours = np.hstack([np.ones((80, 1)), ours])
    assert len(set(map(np.linalg.matrix_rank, (ours, theirs, np.hstack([ours, theirs]))))) == 1


def test_the_prior_is_the_same_in_any_units_and_with_any_baseline():
    other = FRAME.assign(
        treated=7 - FRAME["treated"] * 5,
        party=FRAME["party"].replace("Farmers", "Yeomen"),
        age=pd.Timestamp("1950-01-01") + pd.to_timedelta(FRAME["age"] * 365, "D"),
    )
    formula = "treated * party + treated * age + s(age)"
    first, second = design(formula), design(formula, other)
    np.testing.assert_allclose(first @ first.T, second @ second.T, atol=1e-6)


def test_a_contrast_that_training_cannot_settle_keeps_its_prior():
    frame = pd.DataFrame({"treated": np.arange(40) % 2, "site": list("abcd") * 10})
    coding = Covariates.learn(corpus := corpus_of(frame), "treated + site")
    rows = [coding(corpus.with_extras({"treated": [own] * 40})).extras[DESIGN] for own in (0, 1)]
    unseen = np.abs(coding(corpus).extras[DESIGN]).max(0) < 1e-9
    assert np.square(rows[1] - rows[0])[0, unseen].sum() == pytest.approx(0.5)


def test_a_new_documents_row_depends_on_it_alone():
    coding = Covariates.learn(corpus := corpus_of(FRAME), "party * bs(age, df=4)")
    np.testing.assert_allclose(
        coding(corpus[7]).extras[DESIGN], coding(corpus).extras[DESIGN][[7]], atol=1e-12
    )
    oldest = corpus[int(FRAME["age"].argmax())]
    with pytest.warns(DataWarning, match="beyond training's range"):
        beyond = coding(oldest.with_extras({"age": [200]}))
    np.testing.assert_allclose(beyond.extras[DESIGN], coding(oldest).extras[DESIGN])


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"party": ["green", "Whigs"]}, r"row 1 \(the document '6'\), 'party' is 'Whigs'"),
        ({"wave no": [9, 1]}, r"row 0 \(the document '5'\), 'wave no' is 9"),
        ({"age": [3, 0]}, "row 1 .* 'age' is 0, which has no log"),
        ({"age": ["old", "young"]}, "holds categories, and in training it held numbers"),
    ],
)
def test_a_new_documents_fault_is_named_with_its_row(changed, message):
    coding = Covariates.learn(corpus := corpus_of(FRAME), "party + C(`wave no`) + log(age)")
    with pytest.raises(InputError, match=message):
        coding(corpus[5:7].with_extras(changed))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("open('ran', 'w')", "cannot compute"),
        ("log(open('ran', 'w'))", "cannot compute"),
        ("bs(age, df=open('ran', 'w'))", "cannot compute"),
        ("{age ** 2}", "column of its own"),
        ("bs(age, df=2)", "any df"),
        ("bs(party)", "of the categories in 'party'"),
        ("y ~ age", "no left side"),
        ("age - 1", "intercept"),
        ("wave no", "backticks"),
        ("height", "needs 'height', and the corpus's extras are 'age'"),
        ("C(age) * s(age, 20)", "over the limit"),
        ("*".join("abcdefghijklmnopqrstuvwxyz"), "12 times"),
    ],
)
def test_a_wrong_formula_is_refused_and_never_run(formula, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        design(formula)
    assert not list(tmp_path.iterdir())
