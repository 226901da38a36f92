import errno
import json
import os
import pickle
import shutil
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy

from mmtopics import M3LDA, MMLDA, Corpus, DataWarning, InputError, TrMMLDA, load
from mmtopics._utils import tensors
from mmtopics.corpus.recipes import identity
from mmtopics.inference import mmlda_cavi
from mmtopics.inference.drivers import stochastic, training
from mmtopics.inference.drivers.checkpoint import Checkpoint
from mmtopics.models import Sizes, mmlda
from mmtopics.photos.features.recipes import extractor_for
from tests.samples import scenes, things, vector_scenes

pytestmark = pytest.mark.filterwarnings("ignore:.* has no place for tags")
FIXTURES = Path(__file__).parents[1] / "fixtures"
CORPUS, _ = scenes(40)


@pytest.fixture
def saved(tmp_path):
    return Path(shutil.copy(FIXTURES / "mmlda-1.model", tmp_path / "a.model"))


@pytest.mark.parametrize("name", ["mmlda", "clda", "trmmlda", "m3lda", "m3lda-svm", "m3lda+"])
def test_a_model_of_format_1_still_labels_its_regions(name):
    model = load(FIXTURES / f"{name}-1.model")
    vectors = [np.tile(centre, (8, 1)) for centre in np.eye(3)]
    best = [found[0].label for found in model.annotate(Corpus.from_regions(vectors=vectors))]
    assert best == ["red", "green", "blue"]
    assert (model.n_topics, model.random_state) == (5, 7)


@pytest.mark.parametrize("name", ["mmlda", "m3lda"])
def test_a_model_of_format_1_goes_on_learning_from_its_stored_statistics(name):
    model = load(FIXTURES / f"{name}-1.model").set_params(learning_rate=0.01)
    before = model.params_.visual_topics
    model.partial_fit(Corpus.from_regions(vectors=[np.eye(3)[[0]]], labels=[["red"]]))
    assert 0 < np.abs(model.params_.visual_topics - before).max() < 0.05


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("sift", "full_contrast full_saturation gist hue_weight max_patches name patch version"),
        ("opponent-sift", "full_contrast gist max_patches name patch version"),
        ("dinov2", "max_patches min_patches name version"),
    ],
)
def test_a_recipe_has_the_settings_that_the_releases_stored(name, keys):
    # A new setting would need a migration, or stored models would refuse new pictures.
    assert set(json.loads(identity(extractor_for(name).recipe))) - {"sha256"} == set(keys.split())


def test_a_transposed_array_loads_equal(tmp_path):
    arrays = {"t": np.arange(6.0).reshape(2, 3).T, "scalar": np.array(2)}
    tensors.save(tmp_path / "a", "model", 1, arrays, {})
    loaded, _ = tensors.load(tmp_path / "a", "model", 1)
    assert all(np.array_equal(loaded[name], arrays[name]) for name in arrays)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda whole: whole[:-9], "truncated or damaged"),
        (lambda whole: whole[:100], "truncated or damaged"),
        (lambda whole: whole[:-1] + bytes([whole[-1] ^ 1]), "checksum"),
        (lambda whole: b"", "not an mmtopics model"),
        (lambda whole: pickle.dumps({"a": 1}), "not an mmtopics model"),
        (lambda whole: safetensors.numpy.save({"w": np.ones(2)}), "not an mmtopics model"),
        (lambda whole: whole.replace(b'version\\": 1', b'version\\": 9'), "format 9, newer"),
    ],
)
def test_a_bad_model_file_gets_one_line(saved, spoil, message):
    saved.write_bytes(spoil(saved.read_bytes()))
    with pytest.raises(InputError, match=message) as caught:
        load(saved)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_earlier_file_whole(saved, fault, monkeypatch):
    def fail(descriptor):
        raise fault

    earlier, other = saved.read_bytes(), load(FIXTURES / "clda-1.model")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(fault)):
        other.save(saved)
    assert saved.read_bytes() == earlier
    assert list(saved.parent.iterdir()) == [saved]


def count_passes(monkeypatch, interrupt_after=None):
    passes, one_pass = [], training._one_pass

    def counted(*arguments):
        if len(passes) == interrupt_after:
            raise KeyboardInterrupt
        passes.append(None)
        return one_pass(*arguments)

    monkeypatch.setattr(training, "_one_pass", counted)
    monkeypatch.setattr(
        "mmtopics.storage.checkpoints.Checkpoint", partial(Checkpoint, every_seconds=0)
    )
    return passes


@pytest.mark.parametrize(
    ("kind", "stop", "total"),
    [(M3LDA, 4, 9), *(pytest.param(TrMMLDA, stop, 18, marks=pytest.mark.slow) for stop in (4, 12))],
)
def test_an_interrupted_fit_resumes_to_the_same_model(kind, stop, total, tmp_path, monkeypatch):
    unbroken = kind(4, max_iter=9, tol=0).fit(CORPUS)
    with monkeypatch.context() as patch:
        count_passes(patch, stop)
        with pytest.raises(KeyboardInterrupt):
            kind(4, max_iter=9, tol=0).fit(CORPUS, checkpoint=tmp_path / "c")
    passes = count_passes(monkeypatch)
    resumed = kind(4, max_iter=9, tol=0).fit(CORPUS, checkpoint=tmp_path / "c")
    assert len(passes) == total - stop
    # Bitwise on a CPU; an accelerator's scatter adds in no fixed order.
    tolerance = 0 if jax.default_backend() == "cpu" else 1e-3
    for a, b in zip(*map(jax.tree.leaves, (unbroken.params_, resumed.params_)), strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance)


def test_a_checkpoint_of_format_1_resumes(tmp_path, monkeypatch):
    shutil.copy(FIXTURES / "mmlda-1.checkpoint", tmp_path / "c")
    corpus = Corpus.from_counts(9 * np.eye(3), np.eye(3))
    settings = json.loads((FIXTURES / "mmlda-1.checkpoint.json").read_text())
    passes = count_passes(monkeypatch)
    model = MMLDA(**settings).fit(corpus, checkpoint=tmp_path / "c")
    assert (len(passes), model.n_iter_) == (6, 10)
    assert np.diff(model.history_).min() > -1e-3


def test_a_stochastic_checkpoint_of_format_1_resumes_within_its_pass(tmp_path, monkeypatch):
    shutil.copy(FIXTURES / "mmlda-svi-1.checkpoint", tmp_path / "c")
    steps, one_step = [], stochastic._one_step
    monkeypatch.setattr(stochastic, "_one_step", lambda *a: steps.append(None) or one_step(*a))
    corpus = Corpus.from_counts(*(np.tile(n * np.eye(3), (16, 1)) for n in (9, 1)))
    model = MMLDA(3, method="svi", batch_size=4, max_iter=2).fit(corpus, checkpoint=tmp_path / "c")
    assert (len(steps), model.n_iter_) == (4, 2)


def test_a_finished_checkpoint_of_format_3_gives_its_model(tmp_path, monkeypatch):
    shutil.copy(FIXTURES / "mmlda-3.checkpoint", tmp_path / "c")
    corpus = Corpus.from_counts([[3, 0], [0, 3]], [["sky"], ["grass"]])
    passes = count_passes(monkeypatch)
    model = MMLDA(2, max_iter=5).fit(corpus, checkpoint=tmp_path / "c")
    assert (len(passes), model.n_iter_) == (0, 5)


def test_a_checkpoint_of_another_run_is_not_resumed(tmp_path):
    MMLDA(4, max_iter=3).fit(CORPUS, checkpoint=tmp_path / "c")
    with pytest.warns(DataWarning, match="other data or settings"):
        model = MMLDA(4, max_iter=3).fit(CORPUS[1:], checkpoint=tmp_path / "c")
    np.testing.assert_allclose(model.history_, MMLDA(4, max_iter=3).fit(CORPUS[1:]).history_, 1e-5)


def test_a_checkpoint_of_another_size_or_driver_is_not_resumed(tmp_path):
    kernel, corpus = mmlda_cavi.kernel(mmlda.Priors()), Corpus.from_counts(9 * np.eye(3), np.eye(3))

    def run(driver, n_topics):
        saved, sizes = Checkpoint(tmp_path / "c", "run"), Sizes.of(corpus, n_topics)
        return driver(kernel, corpus, sizes, jax.random.key(0), max_iter=2, checkpoint=saved)

    earlier = run(training.fit, 2)
    for driver in (training.fit, stochastic.fit_stochastic):
        with pytest.warns(DataWarning, match="another kernel, driver or size"):
            later = run(driver, 3)
        assert later.history[0] != earlier.history[0]


def test_a_file_that_is_no_checkpoint_is_not_overwritten(saved):
    earlier = saved.read_bytes()
    with pytest.raises(InputError, match="not an mmtopics checkpoint"):
        MMLDA(4).fit(CORPUS, checkpoint=saved)
    assert saved.read_bytes() == earlier


def test_models_of_format_2_still_predict():
    assert (
        load(FIXTURES / "lda-2.model").transform([["goal", "team"], ["rain", "snow"]]).max(1).min()
        > 0.5
    )
    test, truth = things(3, 1)
    found = load(FIXTURES / "m3lda+-background-2.model").annotate_regions(test)
    assert np.mean([one.label for own in found for one in own] == truth) > 0.98
    test = vector_scenes(10, 1)[0]
    assert load(FIXTURES / "m3lda+-bags-2.model").evaluate(test)["model"]["map"] > 0.95
