import numpy as np
import pytest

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
