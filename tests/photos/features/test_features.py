import json

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from mmtopics.encoding import codebook
from mmtopics.encoding.codebook import fingerprint, learn_codebook, nearest_words
from mmtopics.encoding.projection import Projection
from mmtopics.errors import InputError
from mmtopics.photos.features.extraction import describe_all
from mmtopics.photos.features.gist import gist
from mmtopics.photos.features.pictures import Still
from mmtopics.photos.features.recipes import extractor_for
from mmtopics.photos.features.sift import OpponentSift, Sift, hue_descriptors, sift_descriptors


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MMTOPICS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def picture(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / "a.png")
    return tmp_path / "a.png"


@pytest.fixture
def described(monkeypatch):
    """The pictures that were described afresh."""
    paths, describe = [], Sift.prepare
    monkeypatch.setattr(Sift, "prepare", lambda self, p: paths.append(p) or describe(self, p))
    return paths


def describe_cached(extractor, path):
    (regions,) = describe_all(extractor, [Still(path)])
    return regions


def flat(colour) -> np.ndarray:
    return np.full((20, 20, 3), colour, np.uint8)


def test_the_hue_weight_sets_the_length_of_the_second_part(picture):
    vectors = Sift(hue_weight=0.5).prepare(picture).vectors
    assert (vectors.shape, vectors.dtype) == ((6, 164), np.float16)
    np.testing.assert_allclose(np.linalg.norm(vectors[:, :128], axis=1), 1, atol=0.01)
    np.testing.assert_allclose(np.linalg.norm(vectors[:, 128:], axis=1), 0.5, atol=0.01)


def test_sift_sees_the_direction_of_an_edge_in_its_own_patch():
    pixels = np.zeros((60, 100, 3), np.uint8)
    pixels[:, 70:] = 200
    descriptors = sift_descriptors(pixels, 20, 8.0).reshape(3, 5, 4, 4, 8)
    assert np.flatnonzero(descriptors.any(axis=(0, 2, 3, 4))).tolist() == [3]
    assert np.flatnonzero(descriptors[1, 3].any(axis=(0, 1))).tolist() == [0]
    inner, outer = descriptors[1, 3, :, 1:3].sum(), descriptors[1, 3, :, ::3].sum()
    assert inner > 2 * outer


def test_noise_in_a_flat_grey_patch_stays_short():
    pixels = np.random.default_rng(0).integers(127, 130, (20, 20, 3), np.uint8)
    assert np.linalg.norm(sift_descriptors(pixels, 20, 8.0)) < 0.15
    assert np.linalg.norm(hue_descriptors(pixels, 20, 16.0)) < 0.15
    assert not sift_descriptors(flat(128), 20, 8.0).any()
    assert not hue_descriptors(flat(128), 20, 16.0).any()


@pytest.mark.parametrize(
    ("colour", "degrees"), [((200, 0, 0), 60), ((0, 0, 200), 180), ((0, 200, 0), 300)]
)
def test_hue_is_the_opponent_angle_whatever_the_light(colour, degrees):
    for lit in (flat(colour), flat(colour) // 2 + 70):
        np.testing.assert_allclose(
            hue_descriptors(lit, 20, 16.0)[0], np.eye(36)[degrees // 10], atol=0.01
        )


def test_pixels_vote_with_their_saturation():
    pixels = flat((200, 0, 0))
    pixels[10:] = (0, 0, 50)
    shares = hue_descriptors(pixels, 20, 16.0)[0] ** 2
    np.testing.assert_allclose(shares[[6, 18]], [0.8, 0.2], atol=1e-3)


def test_opponent_sift_sees_an_edge_that_grey_levels_hide(tmp_path):
    pixels = np.full((20, 60, 3), (180, 60, 90), np.uint8)
    pixels[:, 50:] = (60, 180, 90)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    vectors = OpponentSift().prepare(tmp_path / "a.png").vectors
    lengths = np.linalg.norm(vectors.reshape(3, 3, 3, 3, 128), axis=-1)
    # Window, row, column, channel: red against green, in the third window's middle column.
    assert np.argwhere(lengths > 0.01).tolist() == [[2, row, 1, 0] for row in range(3)]


@pytest.mark.parametrize(("period", "scale"), [(6, 1), (20, 3)])
def test_gist_finds_the_scale_direction_and_place_of_stripes(period, scale):
    plane = np.full((96, 96), 128.0)
    plane[:48] += 60 * np.sin(2 * np.pi * np.arange(96) / period)
    for pixels, direction in ((plane, 0), (plane.T, 4)):
        energy = gist(np.repeat(pixels[..., None], 3, 2).astype(np.uint8))[0]
        assert np.unravel_index(energy.sum((2, 3)).argmax(), (4, 8)) == (scale, direction)
        by_place = energy[scale, direction].T if direction else energy[scale, direction]
        assert by_place[0].min() > 3 * by_place[3].max()


def test_gist_is_added_on_request(picture):
    assert Sift().prepare(picture).picture_vector is None
    assert extractor_for("sift+gist").prepare(picture).picture_vector.shape == (1536,)


@pytest.mark.parametrize("n_dimensions", [1, 5, 40, 500])
def test_a_projection_ignores_origin_and_scale(n_dimensions):
    vectors = np.random.default_rng(0).normal(size=(600, n_dimensions))
    first, moved = (Projection.learn(v, 0)(v, 3).astype(float) for v in (vectors, 50 * vectors + 7))
    np.testing.assert_allclose(np.linalg.norm(first, axis=1), 3, rtol=1e-3)
    np.testing.assert_allclose(first @ first.T, moved @ moved.T, atol=0.02)
    assert len(np.unique(first, axis=0)) > 500
    assert np.isfinite(Projection.learn(0 * vectors, 0)(vectors, 3)).all()


def test_a_recipe_survives_json():
    extractor = Sift(patch=16, hue_weight=0.3)
    assert extractor_for(json.loads(json.dumps(extractor.recipe))) == extractor
    assert extractor_for("sift") == extractor_for({"name": "sift"}) == Sift()


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ("surf", "unknown features 'surf'; choose from 'dinov2', 'opponent-sift', 'sift'"),
        ({}, "unknown features None"),
        ({"name": "sift", "version": 99}, "version 99"),
        ({"name": "sift", "stride": 5}, "no setting 'stride'"),
        ({"name": "sift", "patch": 0}, "patch is 0; give a whole number"),
        ({"name": "sift", "hue_weight": float("nan")}, "hue_weight is nan"),
    ],
)
def test_a_wrong_recipe_is_refused(features, message):
    with pytest.raises(InputError, match=message):
        extractor_for(features)


@pytest.mark.usefixtures("cache")
def test_the_cache_follows_content_and_recipe(picture, described):
    first = describe_cached(Sift(), picture)
    moved = picture.rename(picture.with_name("b.png"))
    np.testing.assert_equal(describe_cached(Sift(), moved), first)
    assert len(described) == 1
    assert len(describe_cached(Sift(patch=10), moved).vectors) == 24
    Image.new("RGB", (20, 20)).save(moved)
    assert len(describe_cached(Sift(), moved).vectors) == 1


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-1] + bytes([b[-1] ^ 1])]
)
def test_a_damaged_entry_is_recomputed_once(cache, picture, described, damage):
    first = describe_cached(Sift(), picture)
    (entry,) = cache.glob("sift*/*/*")
    entry.write_bytes(damage(entry.read_bytes()))
    for _ in range(2):
        np.testing.assert_equal(describe_cached(Sift(), picture), first)
    assert len(described) == 2


def test_an_unwritable_cache_costs_only_time(cache, picture):
    cache.write_text("a file in the folder's place")
    np.testing.assert_equal(describe_cached(Sift(), picture), Sift().prepare(picture))


def test_the_codebook_finds_clusters_in_a_sample(monkeypatch):
    monkeypatch.setattr(codebook, "_MAX_SAMPLE", 500)
    truth = np.arange(2000) // 400
    vectors = np.eye(5)[truth] + np.random.default_rng(0).normal(0, 0.03, (2000, 5))
    centres = learn_codebook(vectors.astype(np.float16), 5, seed=0)
    assert centres.dtype == np.float32
    np.testing.assert_allclose(
        centres[nearest_words(vectors, centres)], np.eye(5)[truth], atol=0.02
    )


def test_the_seed_alone_fixes_the_codebook():
    vectors = np.random.default_rng(0).random((3000, 16)).astype(np.float16)
    first = learn_codebook(vectors, 20, seed=1)
    with threadpool_limits(4):
        assert fingerprint(learn_codebook(vectors, 20, seed=1)) == fingerprint(first)
    assert fingerprint(learn_codebook(vectors, 20, seed=2)) != fingerprint(first)
    assert fingerprint(np.asfortranarray(first)) == fingerprint(first)
    assert fingerprint(first.reshape(16, 20)) != fingerprint(first)


def test_few_distinct_vectors_give_few_words():
    vectors = np.array([[0.0, 1], [-0.0, 1], [2, 2]] * 9, np.float16)
    assert sorted(learn_codebook(vectors, 256, seed=0).tolist()) == [[0, 1], [2, 2]]


@pytest.mark.parametrize("seed", range(5))
def test_a_word_does_not_depend_on_its_neighbours(monkeypatch, seed):
    monkeypatch.setattr(codebook, "_DISTANCES_PER_BLOCK", 1000)
    rng = np.random.default_rng(seed)
    centres = rng.random((12, 30)).astype(np.float32)
    # Midpoints between centres are where rounding would decide.
    vectors = centres.astype(np.float64)[rng.integers(12, size=(2, 200))].mean(axis=0)
    words = nearest_words(vectors, centres)
    np.testing.assert_array_equal(words, cdist(vectors, centres, "sqeuclidean").argmin(axis=1))
    assert words.tolist() == [nearest_words(vector[None], centres)[0] for vector in vectors]


def test_codebook_faults_are_named():
    with pytest.raises(InputError, match="no regions"):
        learn_codebook(np.empty((0, 3)), 4, seed=0)
    with pytest.raises(InputError, match="at least one word"):
        learn_codebook(np.eye(3), 0, seed=0)
    with pytest.raises(InputError, match="3 dimensions and the codebook has 4"):
        nearest_words(np.eye(3), np.eye(4))
