"""R-hat and effective draws see chains that disagree, and not how they number their topics."""

import numpy as np
import pytest

from mmtopics.posterior import diagnostics

TOPICS = np.array([[50, 30, 0.1, 0.1], [0.1, 0.1, 20, 60], [0.1, 9, 9, 0.1]])


def chains(*concentrations):
    rng = np.random.default_rng(0)
    return np.stack([np.stack([rng.dirichlet(a, 300) for a in own], 1) for own in concentrations])


def judged(draws, **options):
    return diagnostics.judged(diagnostics.of_sites(draws, **options))


def test_relabelled_chains_agree():
    topics = chains(TOPICS, TOPICS[[2, 0, 1]])
    noise = np.random.default_rng(1).normal(size=(2, 300, 3, 3))
    covariance = np.diag([1, 4, 9]) + 2 + 0.01 * (noise + noise.swapaxes(2, 3))
    covariance[1] = covariance[1, :, ::-1, ::-1]
    draws = {f"topic_{k}": topics[:, :, k] for k in range(3)}
    draws |= {"topics": topics, "root": np.linalg.cholesky(covariance), "one": np.ones((2, 300))}
    r_hat, effective = judged(draws, roots=["root"], vocabularies=[4])
    assert list(r_hat) == ["topic_0, topic_1, topic_2", "topics", "root"]
    assert min(effective.values()) > 300
    assert diagnostics.fault(r_hat, effective) is None


def test_chains_that_group_the_words_differently_disagree():
    figures = judged({"topics": chains(TOPICS, TOPICS[:, [0, 2, 1, 3]])}, vocabularies=[4])
    assert "'topics' has r-hat 1." in diagnostics.fault(*figures)


@pytest.mark.parametrize(
    ("shift", "fault"),
    [
        ([[0], [2]], "not mixed: 'noise' has r-hat"),
        ([np.linspace(0, 3, 300)], "not mixed: 'noise' has r-hat"),
        ([5 * np.sin(np.arange(300) * 4 * np.pi / 300)] * 2, "r-hat 1.00 and"),
        ([[0], [np.nan]], "NaN for 'noise'"),
    ],
    ids=["apart", "one chain that drifts", "slow", "NaN"],
)
def test_a_poor_scalar_is_named(shift, fault):
    noise = np.random.default_rng(0).normal(size=(len(shift), 300)) + shift
    assert fault in diagnostics.fault(*judged({"noise": noise}))


@pytest.mark.parametrize("spread", [0, 0.1])
def test_chains_that_differ_only_in_spread_have_not_mixed(spread):
    noise = np.random.default_rng(0).normal(size=(2, 300)) * [[1], [spread]]
    assert "not mixed" in diagnostics.fault(*judged({"noise": noise}))


def test_chains_that_stand_still_have_not_mixed():
    assert "stood still" in diagnostics.fault(*judged({"noise": np.ones((1, 50))}))
    assert "not mixed" in diagnostics.fault(*judged({"noise": np.ones((2, 50)) * [[1], [2]]}))


def test_a_large_vocabulary_gives_only_a_few_numbers():
    topics = np.random.default_rng(0).random((1, 4, 10, 20_000))
    assert diagnostics.of_sites({"t": topics}, vocabularies=[20_000])["t"].shape == (1, 4, 36)
