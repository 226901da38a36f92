"""Minibatch training, and `partial_fit`."""

from functools import partial

import jax
import numpy as np
import optax
import pytest

from mmtopics import M3LDA, MMLDA, Corpus, CorrLDA, InputError, TrMMLDA, load
from mmtopics.inference import fit, fit_stochastic
from mmtopics.inference.drivers import stochastic
from mmtopics.inference.drivers.checkpoint import Checkpoint
from mmtopics.models import Sizes
from tests.inference.test_kernels import KEY, SAMPLERS, VARIATIONAL, assert_trees_close
from tests.samples import LABELS, scenes, vector_scenes

pytestmark = pytest.mark.filterwarnings("ignore:.* has no place for tags")
TRAIN, TEST = scenes(320)[0], scenes(60, seed=1)[0]
slow = partial(pytest.param, marks=pytest.mark.slow)
every_model = pytest.mark.parametrize("kind", [MMLDA, slow(CorrLDA), slow(TrMMLDA), slow(M3LDA)])


def test_whole_batches_at_rate_1_are_plain_em(float64):
    kernel = VARIATIONAL["mmlda-cavi"]

    def forgetful(key, state, local, batch):
        return kernel.local_step(key, state, kernel.settled_local(key, state, batch), batch)

    given, options = (TRAIN, Sizes.of(TRAIN, 4), KEY), {"max_iter": 3, "tol": 0}
    start = kernel.init_global(KEY, given[1]).params._asdict()
    plain = fit(kernel._replace(local_step=forgetful), *given, start=start, **options)
    steps = fit_stochastic(
        kernel, *given, batch_size=320, schedule=lambda step: 1.0, start=start, **options
    )
    assert_trees_close(plain.params, steps.params, 1e-7)


def test_a_minibatch_is_scaled_to_the_whole_corpus():
    corpus = Corpus.from_counts(np.tile([3, 1, 0], (300, 1)), np.ones((300, 1)))
    model = MMLDA(1, method="svi", batch_size=64, learning_rate=0.2, max_iter=1, visual_smoothing=5)
    expected = np.array([905, 305, 5]) / 1215
    np.testing.assert_allclose(model.fit(corpus).params_.visual_topics[0], expected, rtol=1e-4)


@every_model
@pytest.mark.parametrize("make", [scenes, slow(vector_scenes)])
@pytest.mark.slow
def test_minibatches_and_a_stream_learn_nearly_as_well_as_em(kind, make):
    train, test = make(320)[0], make(60, seed=1)[0]
    stream = kind(10, batch_size=64)
    for start in [*range(0, 320, 64)] * 6:
        stream.partial_fit(train[start : start + 64], total_documents=320)
    steps = kind(10, method="svi", batch_size=64, max_iter=10).fit(train)
    em = kind(10, method="cavi").fit(train).evaluate(test)
    allowed = (3 * em["model"]["perplexity"] + em["baseline"]["perplexity"]) / 4
    assert max(steps.perplexity(test), stream.perplexity(test)) < allowed


@every_model
def test_later_parts_bring_new_labels(kind):
    sun = TRAIN.labels.presence()[:, LABELS.index("sun")]

    def part(rows):
        own = TRAIN[rows]
        labels = [[LABELS[j] for j in row] for row in own.labels.matrix.tolil().rows]
        return Corpus.from_counts(own.visual_counts(), labels)

    model = kind(10, learn_smoothing=kind is CorrLDA).partial_fit(part(~sun))
    assert "sun" not in model.labels_
    for _ in range(8):
        model.partial_fit(part(slice(None)))
    assert model.labels_[-1] == "sun"
    test = Corpus.from_counts(TEST.visual_counts())
    scores, sunny = model.label_scores(test)[:, -1], TEST.labels.presence()[:, LABELS.index("sun")]
    assert scores[sunny].mean() > 1.5 * scores[~sunny].mean()


@pytest.mark.parametrize("method", ["cavi", slow("gibbs"), slow("svi")])
def test_a_saved_model_goes_on_from_where_it_was(method, tmp_path):
    model = MMLDA(10, method=method, max_iter=30).fit(TRAIN)
    before = model.perplexity(TEST)
    model.save(tmp_path / "m")
    kept, loaded = (one.partial_fit(TRAIN[:5]) for one in (model, load(tmp_path / "m")))
    assert_trees_close(kept.params_, loaded.params_, 1e-6)
    assert kept.perplexity(TEST) == pytest.approx(before, rel=0.03)
    assert kept.perplexity(TEST) != before


@pytest.mark.slow
def test_small_steps_learn_about_the_alpha_that_em_does():
    em = MMLDA(6, learn_smoothing=True).fit(TRAIN)
    steps = MMLDA(6, learn_smoothing=True, method="svi", batch_size=16, max_iter=40).fit(TRAIN)
    assert 0.5 < steps.params_.alpha.sum() / em.params_.alpha.sum() < 2


def test_an_interruption_within_a_pass_resumes_to_the_same_model(tmp_path, monkeypatch):
    schedule = optax.linear_schedule(0.9, 0.1, 30)
    model = partial(MMLDA, 10, method="svi", batch_size=16, learning_rate=schedule, max_iter=2)
    unbroken, steps, one_step = model().fit(TRAIN), [], stochastic._one_step

    def counted(*arguments):
        steps.append(None)
        if len(steps) == 31:
            raise KeyboardInterrupt
        return one_step(*arguments)

    monkeypatch.setattr(stochastic, "_one_step", counted)
    monkeypatch.setattr(
        "mmtopics.storage.checkpoints.Checkpoint", partial(Checkpoint, every_seconds=0)
    )
    with pytest.raises(KeyboardInterrupt):
        model().fit(TRAIN, checkpoint=tmp_path / "c")
    resumed = model().fit(TRAIN, checkpoint=tmp_path / "c")
    assert len(steps) == 31 + 12
    tolerance = 0 if jax.default_backend() == "cpu" else 1e-3
    assert_trees_close(*((one.params_, one.history_) for one in (unbroken, resumed)), tolerance)
    resumed.save(tmp_path / "m")
    assert load(tmp_path / "m").learning_rate is None


def test_what_cannot_take_stochastic_steps_is_refused():
    with pytest.raises(InputError, match="not a sampler"):
        fit_stochastic(SAMPLERS["mmlda-gibbs"], TRAIN, Sizes.of(TRAIN, 3), KEY)
    with pytest.raises(InputError, match="at step 0 it is 2"):
        MMLDA(10, method="svi", batch_size=64, learning_rate=lambda step: 2).fit(TRAIN)
    with pytest.raises(InputError, match="learning_rate must be"):
        MMLDA(learning_rate=0).fit(TRAIN)
    with pytest.raises(InputError, match="classifier"):
        M3LDA(classifier="svm").partial_fit(TRAIN)
    with pytest.raises(InputError, match="number of topics"):
        MMLDA(10, batch_size=64).partial_fit(TRAIN[:64]).set_params(n_topics=3).partial_fit(TRAIN)
