"""What a release stored of a model with a derived kernel opens, and goes on training."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from mmtopics import DataWarning, TopicModel, load
from tests.estimators.released import POINTS, REVIEWS, gaussian, rated

pytestmark = pytest.mark.numpyro
FIXTURES = Path(__file__).parents[1] / "fixtures"
# What the release that wrote the files computed.
WEIGHTS, STARS = [0.97961, 5.01912], [1.01609, 4.98404]


def test_a_model_of_format_2_predicts_as_it_did_and_goes_on_learning():
    model = load(FIXTURES / "derived-2.model", model=rated)
    np.testing.assert_allclose(model.predictive_mean(REVIEWS[:2], "stars"), STARS, atol=1e-3)
    np.testing.assert_allclose(model.partial_fit(REVIEWS).params_.weights, WEIGHTS, atol=0.02)


@pytest.mark.parametrize(("version", "width"), [(2, 3), (3, 2)])
def test_vectors_are_projected_only_for_a_model_that_was_trained_so(version, width):
    model = load(FIXTURES / f"gaussian-{version}.model", model=gaussian)
    assert model.encode(POINTS).regions.shape[-1] == width
    np.testing.assert_allclose(model.transform(POINTS[:2]).max(1), 0.954545, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "method"),
    [("derived-2", None), pytest.param("derived-svi-2", "svi", marks=pytest.mark.slow)],
)
def test_the_parameters_in_a_checkpoint_of_format_2_carry_over(name, method, tmp_path):
    shutil.copy(FIXTURES / f"{name}.checkpoint", tmp_path / "c")
    with pytest.warns(DataWarning, match="begins again from its parameters"):
        model = TopicModel(rated, 2, method=method).fit(REVIEWS, checkpoint=tmp_path / "c")
    assert model.history_[0] == pytest.approx(-696.6, abs=2)  # From nothing, it is under −2,000.
    np.testing.assert_allclose(model.params_.weights, WEIGHTS, atol=0.01)
    shutil.copy(FIXTURES / f"{name}.checkpoint", tmp_path / "c")
    with pytest.warns(DataWarning, match="starts afresh"):
        TopicModel(gaussian, 2, max_iter=1).fit(POINTS, checkpoint=tmp_path / "c")
