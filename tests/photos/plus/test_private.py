"""A saved default model holds no single picture's vector."""

import numpy as np
import pytest

from mmtopics import Corpus, M3LDAPlus, load
from mmtopics.classifiers import random_features
from mmtopics.classifiers.kernel_machine import Scaling, gaussian, picture_features
from mmtopics.storage.model_file import ModelFile


@pytest.mark.parametrize(("n_dimensions", "tolerance"), [(1, 0.05), (5, 0.05), (300, 0.02)])
def test_the_features_give_nearly_the_gaussian_kernel(n_dimensions, tolerance):
    rows = np.random.default_rng(0).normal(size=(60, n_dimensions))
    rows = Scaling.learn(rows, each=False)(rows)
    found = random_features.features(rows, random_features.random_signs(n_dimensions, 2**14, 0), 1)
    # In many dimensions the odd terms are left out, and those show only between near copies.
    apart = ~np.eye(60, dtype=bool)
    np.testing.assert_allclose(
        (found @ found.T)[apart], gaussian(rows, rows, 1)[apart], atol=tolerance
    )


def nearest_cosine(table, vectors):
    table, vectors = (
        own / np.maximum(np.linalg.norm(own, axis=1, keepdims=True), 1e-9)
        for own in (table, vectors)
    )
    return np.abs(table @ vectors.T).max()


@pytest.mark.parametrize("own_picture_vectors", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_no_row_of_the_file_is_a_training_vector(own_picture_vectors, tmp_path):
    rng, kind = np.random.default_rng(0), np.arange(45) % 3
    vectors = rng.normal(size=(45, 1, 200)) + 0.5 * rng.normal(size=(3, 1, 200))[kind]
    given = {"picture_vectors": vectors[:, 0]} if own_picture_vectors else {}
    corpus = Corpus.from_regions(vectors=vectors, labels=np.eye(3)[kind], **given)
    model = M3LDAPlus(2, max_iter=2, n_background=0).fit(corpus)
    model.save(tmp_path / "m")
    machine, encoding = model._state.classifier, model._state.encoding
    pictures = picture_features(encoding.for_classifier(model.encode(corpus)))
    forms = vectors[:, 0], encoding.rescaling(corpus).regions, Scaling(*machine[:2])(pictures)
    arrays = [own for own in ModelFile.read(tmp_path / "m").arrays.values() if own.ndim == 2]
    cosines = [
        nearest_cosine(table, form)
        for form in forms
        for table in (*arrays, *(own.T for own in arrays))
        if table.size and table.shape[1] == form.shape[1]
    ]
    assert len(cosines) > 3
    assert max(cosines) < 0.9
    assert (load(tmp_path / "m").label_scores(corpus).argmax(1) == kind).all()
