import numpy as np
import pytest
from sklearn.metrics import average_precision_score, precision_recall_curve

from mmtopics import InputError, metrics

# The last label never occurs, and the last document has none.
TRUTH = np.array([[1, 0, 1, 0], [0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]])
SCORES = np.array([[5, 3, 1, 1.5], [6, 2, 1.2, 0.5], [1, 7, 0.5, 2], [4, 3.5, 2, 1]]) / 10


def test_top_scores_by_hand():
    # Label 0 is given three times and right once, of two; labels 1 and 2 are never right.
    precision, recall = (1 / 3) / 3, (1 / 2) / 3
    f1 = 2 * precision * recall / (precision + recall)
    assert metrics.top_scores(TRUTH, SCORES, 1) == pytest.approx((precision, recall, f1, 1))


def test_average_precisions_by_hand():
    by_label = [(1 / 2 + 2 / 4) / 2, 1 / 4, 1 / 3]
    by_document = [(1 + 2 / 4) / 2, 1 / 2, 1 / 3]
    assert metrics.mean_average_precision(TRUTH, SCORES) == pytest.approx(np.mean(by_label))
    assert metrics.example_average_precision(TRUTH, SCORES) == pytest.approx(np.mean(by_document))


def test_perplexity_is_the_inverse_geometric_mean():
    shares = np.array([[0.5, 0.5, 0], [0.125, 0.125, 0.75]])
    assert metrics.perplexity(np.array([[2, 0, 0], [0, 1, 0]]), shares) == pytest.approx(
        32 ** (1 / 3)
    )


def test_tied_scores_earn_only_chance():
    assert metrics.mean_average_precision(TRUTH, np.ones((4, 4))) == pytest.approx(1 / 3)


def test_nothing_to_score_is_an_error():
    with pytest.raises(InputError, match="nothing to score"):
        metrics.top_scores(0 * TRUTH, SCORES)


@pytest.mark.parametrize("seed", range(10))
def test_a_curve_agrees_with_scikit_learn_even_among_ties(seed):
    rng = np.random.default_rng(seed)
    relevant, scores = np.append(True, rng.random(30) < 0.3), rng.integers(8, size=31) / 8
    curve = metrics.precision_recall(relevant, scores)
    precision, recall, _ = precision_recall_curve(relevant, scores)
    np.testing.assert_allclose(curve[:2], (precision[-2::-1], recall[-2::-1]))
    expected = pytest.approx(average_precision_score(relevant, scores))
    assert curve.average_precision == expected
    assert metrics.example_average_precision(relevant[None], scores[None]) == expected


def test_pixel_accuracy_skips_void_and_counts_uncovered_pixels_as_wrong():
    mask, boxes = (
        np.array([[1, 1, 2, 2, 2], [0, 2, 2, 0, 2]]),
        np.array([[0, 0, 2, 2], [2, 0, 2, 2]]),
    )
    assert metrics.pixel_accuracy([mask], [boxes], [np.array([1, 2])]) == 5 / 8
