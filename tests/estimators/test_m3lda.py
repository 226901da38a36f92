"""M3LDA's variants: weights, modalities, label priors and classifiers."""

import copy
from dataclasses import replace
from functools import cache

import jax
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC, LinearSVC

from mmtopics import M3LDA, MMLDA, Corpus, DataWarning, InputError, load, write_corpus
from mmtopics.classifiers import kernel_machine, svm
from mmtopics.corpus import Counts
from mmtopics.inference import m3lda_cavi, m3lda_gibbs
from mmtopics.inference.blocks import label_slots
from mmtopics.inference.predictors import five_steps, five_steps_blocked
from mmtopics.models import Sizes, m3lda, pad
from tests.samples import LABELS, scenes, vector_scenes

TRAIN, _ = scenes(150)
TEST, _ = scenes(50, seed=1)
# Twelve regions say "cow", and six tags say "sky".
TORN = Corpus.from_counts([[3, 3, 3, 3] + [0] * 20], tags=[["tag4"] * 6])
COW, SKY = LABELS.index("cow"), LABELS.index("sky")


@cache
def plain():
    return M3LDA(10, n_chains=4).fit(TRAIN)


def changed(**settings):
    return copy.copy(plain()).set_params(**settings)


@pytest.mark.parametrize("seed", range(5))
def test_weighted_counts_are_the_papers_and_keep_their_total(seed):
    rng = np.random.default_rng(seed)
    lengths, weights = rng.integers(0, 4, (3, 30, 1)), rng.dirichlet(np.ones(3))
    batch = pad(Corpus.from_counts(lengths[0], tags={"a": lengths[1], "b": lengths[2]}))
    weighted = np.array(label_slots.token_weights(tuple(weights[1:]), batch)) * lengths
    np.testing.assert_allclose(weighted.sum(0), lengths.sum(0), rtol=1e-5)
    whole = lengths.all(0)[:, 0]
    expected = weights[:, None, None] * lengths.sum(0)
    np.testing.assert_allclose(weighted[:, whole], expected[:, whole], rtol=1e-5)


@pytest.mark.parametrize("prediction", ["sample", "expect"])
def test_lambda_is_the_share_of_the_tags_in_eq_4(prediction):
    for weight in (0.0, 0.3, 0.8):
        model = changed(tag_weight=weight, topic_strength=0, prediction=prediction)
        assert model.predict_proba(TORN)[0, SKY] == pytest.approx(weight, abs=0.06)
    untagged = replace(TORN, tags={})
    assert model.set_params(tag_weight=1.0).predict_proba(untagged)[0, COW] > 0.9


@pytest.mark.slow
def test_lambda_weighs_the_counts_of_both_training_kernels(float64):
    priors, key = m3lda.Priors(eta=2.0), jax.random.key(0)
    sure = jax.device_put(np.eye(2) + 1e-9)
    batch = pad(Corpus.from_counts([[3]], [[1, 1]], [[1]]))
    local = m3lda_gibbs.Local(*jax.device_put((np.zeros((1, 2), int), np.ones((1, 2)))), ())
    local = local._replace(slots=jax.device_put((np.zeros((1, 3), int), np.ones((1, 1), int))))
    state = m3lda_gibbs.init_global(priors, key, Sizes(1, 1, 2, (1,)))
    mix = m3lda_gibbs.mix_posterior((0.75,), state, local, batch)
    np.testing.assert_allclose(mix, [[1 + 1, 1 + 3]])

    kernel = m3lda_cavi.kernel(priors, (0.75,))
    state = kernel.init_global(key, Sizes(1, 2, 2, (2,)))
    state = kernel.with_params(state, {"visual_topics": sure, "tag_topics": (sure[::-1],)})
    step = jax.jit(
        lambda: kernel.local_step(key, state, kernel.init_local(key, state, batch), batch)
    )
    local, stats, _ = step()
    np.testing.assert_allclose(local.mix, mix, rtol=1e-6)
    np.testing.assert_allclose([stats.visual.sum(), stats.tags[0].sum()], [3, 1])


def test_given_labels_are_told_apart_when_another_fits_far_better():
    words = np.zeros((1, 24))
    words[0, [4 * COW, 4 * SKY]] = 300, 40
    corpus = Corpus.from_regions([words], [["grass", "sky"]])
    ((region,),) = changed(prediction="expect").annotate_regions(corpus, given_labels=True)
    logs = dict(zip(LABELS, np.log(plain().params_.visual_topics) @ words[0], strict=True))
    assert logs["cow"] - 200 > max(logs["grass"], logs["sky"])
    assert (region.label, round(region.score, 3)) == (max("grass", "sky", key=logs.get), 1)


@pytest.mark.parametrize("eta", [0, 30])
def test_expectations_are_near_what_sampling_gives(eta):
    # Expectations follow one mode, so these label topics leave θ only one.
    pairs = np.kron(np.eye(10, 3), [0.5, 0.5]) + 1e-6
    params = plain().params_._replace(label_topics=pairs.astype(np.float32))
    models = [changed(prediction=p, topic_strength=eta) for p in ("sample", "expect")]
    for model in models:
        model._fitted = model._fitted._replace(params=params)
    sampled, expected = (model.predict_proba(TEST) for model in models)
    assert np.abs(sampled - expected).mean() < np.abs(sampled - sampled.mean(0)).mean() / 4


@pytest.mark.slow
def test_each_variant_reads_only_its_modality():
    visual = M3LDA(10, modalities="visual", prediction="expect").fit(TRAIN)
    assert np.array_equal(*(visual.predict_proba(c) for c in (TORN, replace(TORN, tags={}))))
    tags = M3LDA(10, modalities="tags", prediction="expect").fit(TRAIN)
    assert visual.predict_proba(TORN).argmax() == COW
    assert tags.predict_proba(TORN).argmax() == SKY


def test_a_classifier_without_pictures_is_refused():
    with pytest.raises(InputError, match="reads the pictures"):
        M3LDA(10, modalities="tags", classifier="svm").fit(TRAIN)


@pytest.mark.slow
def test_each_of_several_modalities_has_its_weight_and_may_be_missing(tmp_path):
    train = replace(TRAIN, tags={"place": TRAIN.labels, "tags": TRAIN.tags["tags"]})
    weights = {"place": 0.6, "tags": 0.1}
    M3LDA(10, tag_weight=weights, topic_strength=0).fit(train).save(tmp_path / "m")
    model, placed = (
        load(tmp_path / "m"),
        replace(TORN, tags={"place": Counts.of([["sun"] * 6]), **TORN.tags}),
    )
    np.testing.assert_allclose(
        model.predict_proba(placed)[0, [COW, SKY, 5]], [0.3, 0.1, 0.6], atol=0.06
    )
    np.testing.assert_allclose(model.predict_proba(TORN)[0, [COW, SKY]], [0.75, 0.25], atol=0.06)
    assert model.annotate_tags(placed)[0][0][:3] == ("place", "sun", "sun")
    with pytest.raises(InputError, match="a weight for each of 'place', 'tags'"):
        M3LDA(tag_weight={"tags": 0.1}).fit(train)


def test_each_tag_gets_the_label_that_it_stands_for():
    found = plain().annotate_tags(TEST)
    assert list(map(len, found)) == TEST.tags["tags"].row_totals().tolist()
    assert all(tag.label == LABELS[int(tag.tag[-1])] for tags in found for tag in tags)


@pytest.mark.parametrize("prediction", ["sample", "expect"])
def test_a_label_prior_adds_to_its_own_documents_counts(prediction):
    xi = np.zeros((2, 6))
    xi[1, SKY] = 12
    corpus = replace(TORN, tags={})[[0, 0]].with_label_priors(xi)
    model = changed(topic_strength=0, prediction=prediction)
    np.testing.assert_allclose(model.predict_proba(corpus)[:, SKY], [0, 0.5], atol=0.03)
    np.testing.assert_array_equal(model.predict_proba(corpus[1]), model.predict_proba(corpus)[[1]])


def test_bad_label_priors_are_named():
    for priors, message in {
        ((1.0,),): "1 columns for 6 labels",
        ((-1.0,) * 6,): "none may be negative",
        ((np.nan,) * 6,): "NaN",
        ((1.0,) * 6,) * 2: "2 rows for 1 documents",
    }.items():
        with pytest.raises(InputError, match=message):
            plain().predict_proba(TORN.with_label_priors(priors))
    with pytest.warns(DataWarning, match="no place for label priors"):
        MMLDA(10).fit(replace(TRAIN, tags={})).predict_proba(
            TORN.with_label_priors(np.ones((1, 6)))
        )


def blinded(corpus, seed):
    """Regions that say nothing, and picture vectors that tell the labels."""
    rng, truth = np.random.default_rng(seed), corpus.labels.presence()
    regions = Counts.of_ids(rng.integers(24, size=len(corpus.repeats)), 24)
    tags = {"tags": Counts(corpus.tags["tags"].matrix[rng.permutation(len(corpus))])}
    vectors = truth + rng.normal(0, 0.2, truth.shape)
    return replace(corpus, regions=regions, tags=tags, picture_vectors=vectors)


@pytest.mark.parametrize("classifier", ["svm", LogisticRegression(), LinearSVC()], ids=str)
def test_a_classifier_supplies_what_the_regions_lack(classifier, tmp_path):
    train, test = blinded(TRAIN, 0), blinded(TEST, 1)
    model = M3LDA(10, classifier=classifier, prediction="expect", max_iter=20).fit(train)
    result = model.evaluate(test)
    assert min(result["prior"]["map"], result["model"]["map"]) > 0.9
    assert model.set_params(classifier_strength=0).evaluate(test)["model"]["map"] < 0.6
    with pytest.raises(
        InputError, match="picture vectors of 6 dimensions, and the corpus has none"
    ):
        model.predict_proba(replace(test, picture_vectors=None))
    if classifier == "svm":
        model.save(tmp_path / "m")
        assert load(tmp_path / "m").evaluate(test) == model.evaluate(test)
    else:
        with pytest.raises(InputError, match="cannot be saved without pickling"):
            model.save(tmp_path / "m")


def test_the_stored_svm_decides_as_scikit_learns_does(monkeypatch):
    train, test = blinded(TRAIN, 0), blinded(TEST, 1)
    machine = svm.fit_svms(train, 0)
    scaled = kernel_machine.Scaling(machine.centre, machine.scale)
    theirs = SVC(gamma=float(machine.gamma)).fit(
        scaled(train.picture_vectors), train.labels.presence()[:, 0]
    )
    pair = machine.decide(test)[:, 0], theirs.decision_function(scaled(test.picture_vectors))
    assert np.corrcoef(*pair)[0, 1] > 0.99999
    monkeypatch.setattr(svm, "MAX_DOCUMENTS", 100)
    with pytest.raises(InputError, match="at most 100 documents"):
        svm.fit_svms(train, 0)


@pytest.mark.slow
def test_the_papers_own_sampler_labels_regions_as_well_as_the_blocked_one(tmp_path):
    corpus, truth = scenes(80)
    model = M3LDA(4, method="collapsed", max_iter=15, prediction="expect")
    regions = model.fit(write_corpus(tmp_path / "c", corpus)).annotate_regions(corpus)
    right = [one.label for own in regions for one in own] == np.concatenate(truth)
    assert right.mean() > 0.9
    with pytest.raises(InputError, match="needs visual words"):
        model.fit(vector_scenes(10)[0])


@pytest.mark.parametrize(
    ("n_regions", "n_labels", "form"),
    [(4, 32, five_steps), (5, 32, five_steps_blocked), (17, 200, five_steps_blocked)],
    ids=["short", "few labels", "long"],
)
def test_only_short_documents_among_many_labels_are_sampled_one_region_at_a_time(
    n_regions, n_labels, form, monkeypatch
):
    def refuse(*arguments):
        raise RuntimeError("This form was used.")

    labels = [[f"label{number}"] for number in range(n_labels)]
    corpus = Corpus.from_counts([[n_regions - 1, 1]] * n_labels, labels)
    model = M3LDA(2, max_iter=1).fit(corpus)
    monkeypatch.setattr(form, "predict", refuse)
    with pytest.raises(RuntimeError, match="This form was used"):
        model.predict_proba(corpus)
