"""What a release stored of a derived model, or of the heuristic, opens and goes on training."""

import shutil
from functools import partial
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

from mmtopics import LDA, DataWarning, TopicModel, load
from mmtopics.inference.cvb0.counts import Counting
from mmtopics.inference.drivers.chains import _Chains
from mmtopics.inference.numerics import loops
from mmtopics.models import parts
from mmtopics.storage import fingerprint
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


def numbers_given_to(kind, method, place, monkeypatch):
    numbers, original = [], getattr(kind, method)

    def watched(*given, **named):
        numbers.append(given[place])
        return original(*given, **named)

    monkeypatch.setattr(kind, method, watched)
    return numbers


def test_the_heuristics_checkpoint_of_format_3_goes_on_from_its_pass(tmp_path, monkeypatch):
    shutil.copy(FIXTURES / "cvb0-3.checkpoint", tmp_path / "c")
    passes = numbers_given_to(Counting, "passed", 2, monkeypatch)
    model = LDA(2, method="cvb0", max_iter=10)
    model.fit(REVIEWS.visual_counts(), checkpoint=tmp_path / "c")
    assert passes == [50, 51, 52, 53, 54]
    np.testing.assert_allclose(np.sort(model.components_[:, 0]), [0, 0.5], atol=0.02)


@pytest.mark.slow
def test_the_chains_in_a_checkpoint_of_format_3_go_on_from_their_pass(tmp_path, monkeypatch):
    shutil.copy(FIXTURES / "chains-3.checkpoint", tmp_path / "c")
    firsts = numbers_given_to(_Chains, "go_on", 1, monkeypatch)
    model = TopicModel(rated, 2, method="gibbs", max_iter=200)
    model.fit(REVIEWS, checkpoint=tmp_path / "c")
    assert firsts[0] == 150
    np.testing.assert_allclose(np.sort(model.params_.weights), WEIGHTS, atol=0.1)


def variant(batch, sizes, priors, seed=0.3, spread=0.5, power=1, last=1.0, scale=1.0):
    prior = jnp.full((2, sizes.n_visual_words), 0.3).at[1, -1].set(seed)
    topics = numpyro.sample("visual_topics", dist.Dirichlet(prior).to_event(1))
    weights = numpyro.param("weights", jnp.zeros(2))
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(2, 0.1)))
        parts.emit_from_mixture("regions", topics, theta, batch.regions)
        mean = theta**power @ weights + jnp.array([0, last])[parts.assign("y", theta)]
        with numpyro.handlers.scale(scale=scale):
            numpyro.sample("stars", dist.Normal(mean, spread), obs=batch.extras["stars"])


def digest_of(function):
    spec = TopicModel(function, 2)._spec
    return fingerprint.code_digest(spec, spec.learn_encoding(REVIEWS, 0)[0])


def test_a_checkpoint_knows_a_model_by_its_density_and_not_by_our_code(monkeypatch):
    changes = {"seed": 0.3001}, {"spread": 0.5001}, {"power": 2}, {"last": 1.001}, {"scale": 2.0}
    digests = [digest_of(partial(variant, **change)) for change in ({}, *changes)]
    assert len(set(digests)) == 6
    monkeypatch.setattr(loops, "on_cpu", lambda: False)
    assert digest_of(lambda *given: variant(*given)) == digests[0]


def test_a_model_that_holds_a_numpy_array_resumes(tmp_path):
    prior = np.array([0.1, 0.2])

    def model(batch, sizes, priors):
        topics = parts.draw_topics("visual_topics", 2, sizes.n_visual_words, 0.3)
        with parts.documents(batch):
            theta = numpyro.sample("theta", dist.Dirichlet(prior))
            parts.emit_from_mixture("regions", topics, theta, batch.regions)

    first = TopicModel(model, 2, max_iter=3).fit(REVIEWS, checkpoint=tmp_path / "c")
    written = (tmp_path / "c").stat().st_mtime_ns
    again = TopicModel(model, 2, max_iter=3).fit(REVIEWS, checkpoint=tmp_path / "c")
    assert (tmp_path / "c").stat().st_mtime_ns == written
    np.testing.assert_array_equal(again.params_.visual_topics, first.params_.visual_topics)
