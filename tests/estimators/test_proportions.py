"""`transform`, `similar` and `held_out_likelihood`, for every model."""

import copy
import warnings
from dataclasses import replace
from functools import cache, partial
from itertools import product

import jax
import numpy as np
import numpyro
import pytest
from numpyro import handlers
from numpyro.infer import MCMC, NUTS
from sklearn.base import clone

from mmtopics import (
    M3LDA,
    MMLDA,
    Corpus,
    CorrLDA,
    DataWarning,
    InputError,
    M3LDAPlus,
    TopicModel,
    TrMMLDA,
    load,
    write_corpus,
)
from mmtopics.corpus.joining import join
from mmtopics.corpus.sharded import ShardedCorpus
from mmtopics.inference import clda_cavi, clda_gibbs
from mmtopics.models import Sizes, clda, pad, simulate
from mmtopics.models.simulation import as_sites
from mmtopics.models.topic_counts import sum_over_topics
from tests.own_models import Priors, mine, rated
from tests.samples import LABELS, scenes, vector_scenes

pytestmark = [pytest.mark.numpyro, pytest.mark.filterwarnings("ignore:.* has no place for tags")]
(TRAIN, _), (TEST, TRUTH) = scenes(120), scenes(20, 1)
ESTIMATORS = {
    "mmlda": MMLDA(8, max_iter=30),
    "m3lda": M3LDA(4, max_iter=30, prediction="expect"),
    "clda": CorrLDA(8, max_iter=10),
    "trmmlda": TrMMLDA(8, n_text_topics=7, max_iter=30),
    "m3lda+": M3LDAPlus(4, max_iter=20),
    "own": clone(mine),
}
every_model = pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.slow] * (i > 1)) for i, n in enumerate(ESTIMATORS)],
)


@cache
def fitted(name):
    return clone(ESTIMATORS[name]).fit(TRAIN)


@every_model
def test_proportions_stream_and_read_labels_only_when_they_are_given(name, tmp_path):
    model, wrong = fitted(name), replace(TEST, labels=TEST[::-1].labels)
    on_disk = write_corpus(tmp_path / "corpus", [wrong[:7], wrong[7:]])
    for kind in model._spec.kinds:
        found = model.transform(TEST, kind=kind)
        np.testing.assert_allclose(found.sum(1), 1)
        np.testing.assert_allclose(model.transform(on_disk, kind=kind), found, atol=1e-5)
        assert np.abs(model.transform(wrong, kind=kind, given_labels=True) - found).max() > 0.01
        bare = replace(TEST, labels=Corpus.from_counts([[]] * len(TEST)).labels)
        np.testing.assert_allclose(
            model.transform(bare, kind=kind, given_labels=True), found, 0, 1e-3
        )
    with pytest.raises(InputError, match="kinds of proportions are 'topics'"):
        model.transform(TEST, kind="words")


@every_model
def test_completion_beats_the_words_frequencies(name):
    found = fitted(name).held_out_likelihood(TEST)
    assert list(found) == ["labels", "regions", *["tags"] * name.startswith("m3lda")]
    assert -np.log(24) + 0.25 < found["regions"] < -np.log(4)
    assert -np.log(6) + 0.2 < found["labels"] < 0


@every_model
def test_similar_documents_share_labels(name):
    model, labels = (
        fitted(name),
        dict(zip(TRAIN.ids, map(set, TRAIN.labels.named_rows()), strict=True)),
    )
    hits = model.similar(TRAIN, "0", top=3)
    assert all(hit.id != "0" and labels[hit.id] & labels["0"] for hit in hits)
    (itself, *others) = model.similar(TRAIN, TRAIN[0], top=None)
    assert (itself.score, len(others)) == (pytest.approx(1, abs=1e-5), len(TRAIN) - 1)
    with pytest.raises(InputError, match="no document has the id 'x'"):
        model.similar(TRAIN, ["0", "x"])


@pytest.mark.parametrize("given_labels", [False, True])
def test_the_label_mix_is_each_labels_share_of_the_regions(given_labels):
    truth = np.array([[own.count(label) / len(own) for label in LABELS] for own in TRUTH])
    # With little weight on the topics, the mix is that of the regions.
    model = copy.copy(fitted("m3lda")).set_params(topic_strength=1)
    mix = model.transform(TEST, kind="label_mix", given_labels=given_labels)
    assert np.corrcoef(mix.ravel(), truth.ravel())[0, 1] > 0.93
    assert not given_labels or mix[truth == 0].max() < 1e-6


def test_each_modalitys_topics_are_listed_by_name():
    assert [own[0][0] for own in fitted("m3lda").topics(modality="tags")] == [
        f"tag{i}" for i in range(6)
    ]
    with pytest.raises(InputError, match="topics over 'labels', 'regions', not 'tags'"):
        fitted("mmlda").topics(modality="tags")


@pytest.mark.slow
@pytest.mark.parametrize("kernel", [clda_cavi.kernel, clda_gibbs.kernel])
def test_a_model_with_no_derived_kernel_goes_by_its_own(kernel):
    own = TopicModel(clda.model, 8, priors=clda.Priors(0.1, 0.3, 0.05), kernel=kernel, max_iter=1)
    own.fit(TRAIN)._fitted = fitted("clda")._state
    assert np.abs(own.transform(TEST) - fitted("clda").transform(TEST)).mean() < 0.02


def test_vectors_of_another_embedding_are_refused(tmp_path):
    corpus = vector_scenes(20)[0]
    MMLDA(2, max_iter=1).fit(replace(corpus, codebook="clip")).save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert len(model.encode(model.encode(replace(corpus, codebook="clip")))) == 20
    with pytest.raises(
        InputError, match="codebook 'clip', and these are of another codebook, 'vit'"
    ):
        model.encode(replace(corpus, codebook="vit"))
    with pytest.warns(DataWarning, match="these have no name"):
        model.encode(corpus)


def text_topics(params, batch, draw):
    """E[softmax(x)] at one draw of θ and the noise, summed over the regions' topic counts."""
    _, z_mean, chance = sum_over_topics(params.visual_topics, draw["theta"], batch.regions)
    x = z_mean @ params.regression.T + params.intercept + draw["noise"] * params.precision**-0.5
    shares = jax.nn.softmax(x)
    words = jax.numpy.take_along_axis(shares @ params.label_topics, batch.labels.ids[:, None], -1)
    weights = (chance * words.prod(-1))[..., None]
    return (weights * shares).sum(1, keepdims=True) / weights.sum(1, keepdims=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "given_labels"), [*product([MMLDA, CorrLDA, TrMMLDA], [False, True]), (M3LDA, True)]
)
def test_proportions_agree_with_nuts(kind, given_labels):
    """At the same parameters, no proportion is further than 0.05 from the posterior mean.

    Without its labels an M3LDA document has no density, so there is nothing to compare with.
    """
    smooth = dict.fromkeys(("topic_smoothing", "visual_smoothing", "label_smoothing"), 0.5)
    model = kind(3, **smooth, max_iter=1)
    spec, sizes = model._spec, Sizes(3, 8, 5)
    priors = model._spec.priors(TRAIN)
    priors = priors._replace(ridge=0.3) if kind is TrMMLDA else priors
    drawn = simulate(spec.model, sizes, priors, n_documents=40, regions=8, labels=2, seed=2)
    params = model.fit(drawn.corpus).params_
    truth = {name: drawn.sites[name] for name in as_sites(params)}
    model._fitted = model._state._replace(params=params._replace(**truth))
    corpus = drawn.corpus[:6]
    batch = pad(corpus)
    batch = batch._replace(
        labels=batch.labels._replace(weights=batch.labels.weights * given_labels)
    )
    sampler = NUTS(handlers.condition(spec.summed_model, truth))
    chain = MCMC(sampler, num_warmup=300, num_samples=3000, progress_bar=False)
    with numpyro.validation_enabled(False):
        chain.run(jax.random.key(0), batch, sizes, priors)
    draws = chain.get_samples()
    exact = {"topics": draws["theta"]}
    if kind is TrMMLDA and given_labels:
        exact["text_topics"] = jax.vmap(partial(text_topics, model.params_, batch))(draws)
    for name, own in exact.items():
        ours = model.transform(corpus, given_labels=given_labels, kind=name)
        np.testing.assert_allclose(ours, own.mean(0)[:, 0], atol=0.05)


def with_empty_ones(labels=(), tags=()):
    """Three shards. The first and the last have a document without regions."""
    blank = Corpus.from_regions([[]], [labels], [tags], n_words=TEST.words.n_words)
    first, last = (replace(blank, ids=(name,)) for name in ("first", "last"))
    whole = join([TEST[:2], first, TEST[2:4], last])
    return ShardedCorpus(lambda: (whole[:3], whole[3:5], whole[5:]), 6)


def said_of_empty(call):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        call()
    texts = [str(one.message) for one in said if one.category is DataWarning]
    return [text.rpartition(": ")[2] for text in texts if " with no " in text]


@every_model
def test_each_call_warns_once_of_its_empty_documents(name):
    model, corpus = fitted(name), with_empty_ones(labels=LABELS[:1])
    calls = [
        partial(model.transform, corpus),
        partial(model.predict_proba, corpus),
        partial(model.similar, corpus, "0"),
        partial(model.similar, corpus, ["0", "last"]),
        partial(model.held_out_likelihood, with_empty_ones()),
    ]
    for call in calls:
        assert said_of_empty(call) in (["'first', 'last'"], ["'last', 'first'"])
    # In these two models, labels say nothing of the topics of regions that are not there.
    given = said_of_empty(partial(model.transform, corpus, given_labels=True))
    assert bool(given) == (name in ("clda", "trmmlda"))


@every_model
@pytest.mark.filterwarnings("ignore::mmtopics.DataWarning")
def test_an_empty_document_is_like_no_other(name):
    model, corpus = fitted(name), with_empty_ones(labels=LABELS[:1])
    expected = model.similar(TEST[:4], "0")
    for like in ("0", ["0", "first"]):
        hits = model.similar(corpus, like, None)
        assert [hit.id for hit in hits] == [hit.id for hit in expected]
        np.testing.assert_allclose([hit.score for hit in hits], [h.score for h in expected], 1e-5)
    with pytest.warns(DataWarning, match="like no other: 'first'"):
        assert model.similar(corpus, "first") == []


@every_model
@pytest.mark.filterwarnings("ignore::mmtopics.DataWarning")
def test_tags_count_if_the_model_knows_and_reads_them(name):
    model = fitted(name)
    assert model.similar(with_empty_ones(tags=["unseen"]), "first") == []
    hits = model.similar(with_empty_ones(tags=["tag0"]), "first", 1)
    assert [hit.id for hit in hits] == (["last"] if name.startswith("m3lda") else [])


@pytest.mark.slow
def test_a_picture_vector_is_enough_to_be_like_another():
    train = vector_scenes(60)[0]
    looks = train.labels.matrix.toarray().astype(np.float32)
    model = M3LDAPlus(3, max_iter=5).fit(replace(train, picture_vectors=looks))
    some = Corpus.from_regions(
        vectors=[train.regions[:3], [], []], picture_vectors=looks[[0, 1, 1]]
    )
    with pytest.warns(DataWarning, match="2 documents with no"):
        assert [hit.id for hit in model.similar(some, "1")] == ["2", "0"]
    assert said_of_empty(partial(model.annotate_regions, some)) == ["'1', '2'"]


@pytest.mark.slow
def test_a_covariate_alone_leaves_a_document_empty():
    extras = {"usual": np.linspace(0, 1, len(TRAIN)), "stars": np.linspace(1, 2, len(TRAIN))}
    model = TopicModel(rated, 2, priors=Priors(), max_iter=3).fit(TRAIN.with_extras(extras))
    corpus = with_empty_ones().load().with_extras({"usual": np.arange(6.0)})
    assert said_of_empty(partial(model.predictive_mean, corpus, "rating")) == ["'first', 'last'"]
