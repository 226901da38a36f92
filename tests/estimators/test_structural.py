"""A study, from texts and covariates to an effect with its interval."""

import csv
import shlex
import warnings
from dataclasses import replace
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import handlers
from numpyro.infer.util import log_density
from scipy.linalg import helmert
from scipy.special import softmax

from mmtopics import (
    LDA,
    Corpus,
    DataWarning,
    InputError,
    StructuralTopicModel,
    Tokeniser,
    TopicModel,
    analysis,
    checks,
    choose,
    load,
    plots,
    read_corpus,
    write_corpus,
    write_scenes,
)
from mmtopics.cli import main
from mmtopics.corpus.extras import DESIGN
from mmtopics.models import Sizes, pad, parts, structural
from mmtopics.specs import collapsed
from mmtopics.specs.collapsed import merged

pytestmark = [pytest.mark.numpyro, pytest.mark.filterwarnings("ignore:the chains have not mixed")]

THEMES = [["goal", "match", "team"], ["vote", "law", "court"], ["rain", "wind", "frost"]]
FORMULA = "treated * party + bs(day, df=3)"


def survey(n=300):
    """Treated Greens say more of sport, and everyone says more of the weather as time goes on."""
    rng = np.random.default_rng(0)
    treated, party, time = np.arange(n) % 2, rng.choice(["Green", "Whig"], n), rng.random(n)
    means = np.transpose([2.0 * treated * (party == "Green"), 0 * time, 3 * time - 1.5])
    theta = softmax(rng.normal(means, 1), 1)
    words = (rng.choice(np.ravel(THEMES), 24, p=np.repeat(own, 3) / 3) for own in theta)
    day = np.datetime64("2020-01-01") + (time * 700).astype("m8[D]")
    columns = {"treated": treated, "party": party, "day": day, "text": list(map(" ".join, words))}
    return pd.DataFrame(columns), theta


FRAME, THETA = survey()
CORPUS = Tokeniser().corpus(FRAME["text"], extras=FRAME.drop(columns="text"))
SEEDS = {"sport": ["Goal"], "politics": ["vote"]}


@pytest.fixture(scope="module")
def model():
    return StructuralTopicModel(3, prevalence=FORMULA, seeds=SEEDS, max_iter=200, tol=0).fit(CORPUS)


def test_seeds_name_and_number_the_topics(model):
    assert [{word for word, _ in own} for own in model.topics(3)] == list(map(set, THEMES))
    assert analysis.effect(model, CORPUS, "party").topics[:2] == ("sport", "politics")


def test_seeds_do_not_blur_the_topics(model):
    assert min(sum(chance for _, chance in own) for own in model.topics(3)) > 0.8
    np.testing.assert_allclose(model.params_.scale, 1, atol=0.4)


def test_seeds_are_words_that_their_topics_have_emitted(float64):
    corpus, rng = replace(CORPUS[:2], extras={}), np.random.default_rng(0)
    given, seeds = (pad(corpus), Sizes.of(corpus, 3)), np.zeros((3, 9))
    seeds[0, :2], seeds[2, 1] = (3, 800), 40
    gaps = []
    for beta in 0.02, 0.5, 90.0:
        topics = rng.dirichlet(np.ones(9), 3)
        at = {"visual_smoothing": jnp.array(beta), "visual_topics": jnp.array(topics)}
        seeded, plain = (
            log_density(handlers.seed(structural.model, 0), (*given, priors), {}, at)[0]
            for priors in (structural.Priors(seeds={"visual_topics": seeds}), structural.Priors())
        )
        gaps.append(seeded - plain - (seeds * np.log(topics)).sum())
    np.testing.assert_allclose(gaps, gaps[0], atol=1e-4)


def test_an_interaction_is_found_where_it_is_and_only_there(model):
    rng = np.random.default_rng(1)
    untreated = rng.normal(size=(10**5, 3)) + np.outer(3 * rng.random(10**5) - 1.5, [0, 0, 1])
    rise = (softmax(untreated + np.array([2, 0, 0]), 1) - softmax(untreated, 1)).mean(0)
    for party, truth in ("Green", rise), ("Whig", 0 * rise):
        found = analysis.effect(model, CORPUS, "treated", at={"party": party}, probability=0.99)
        assert ((found.low < truth) & (truth < found.high)).all()
        assert not found.low[0] < rise[0] - truth[0] < found.high[0]  # The other party's effect.
    np.testing.assert_allclose(found.draws.sum(-1), 0, atol=1e-5)


def test_an_effect_is_the_change_in_the_expected_share(model):
    draws, rng = model.posterior_.draws, np.random.default_rng(0)

    def shares(value):
        rows = model.encode(CORPUS.with_extras({"treated": [value] * len(CORPUS)})).extras[DESIGN]
        mean = (draws["intercept"][:, :, None] + rows @ draws["effects"]) @ helmert(3)
        noise = rng.normal(size=(16, *mean.shape)) * draws["scale"][:, :, None]
        return softmax(mean + noise, -1).mean((0, 3))

    found, expected = analysis.effect(model, CORPUS, "treated", (1, 0)), shares(0) - shares(1)
    assert (found.draws - expected).std() < expected.std((0, 1)).min() / 3
    np.testing.assert_allclose(found.mean, expected.mean((0, 1)), atol=0.002)


def test_one_document_gives_as_narrow_an_interval_as_many_like_it(model):
    at = {"party": "Whig", "day": "2021-01-01"}
    one, many = (analysis.effect(model, own, "treated", [1], at=at) for own in (CORPUS[0], CORPUS))
    np.testing.assert_allclose(one.high - one.low, many.high - many.low, rtol=0.15)


def test_a_chain_that_numbers_its_topics_otherwise_gives_the_same_effect(model):
    posterior, order = model.posterior_, [1, 2, 0]
    draws = {name: np.array(own) for name, own in posterior.draws.items()}
    for name in "intercept", "effects":
        draws[name][1] = (draws[name][1] @ helmert(3))[..., order] @ helmert(3).T
    for name in "scale", "visual_topics":
        draws[name][1] = draws[name][1][:, order]
    found = [
        analysis.effect(own, CORPUS, "party") for own in (model, replace(posterior, draws=draws))
    ]
    np.testing.assert_allclose(found[0].mean, found[1].mean, atol=0.003)


def test_a_curve_along_a_date_is_a_table_and_a_plot(model):
    found = analysis.effect(model, CORPUS, "day")
    assert found.values[[0, -1]].tolist() == [FRAME["day"].min(), FRAME["day"].max()]
    assert found.high[3, 2] < found.low[-4, 2]
    np.testing.assert_allclose(found.mean.sum(1), 1, atol=1e-5)
    for backend in "pandas", "polars":
        table = found.table(backend)
        assert (table.shape, table["mean"][51]) == ((75, 8), found.mean[1, 2])
    np.testing.assert_array_equal(
        plots.effect(found).axes[2].lines[0].get_ydata(), found.mean[:, 2]
    )
    assert "2020-01" in repr(found)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (("age",), "no covariate 'age'; it has 'day', 'party'"),
        (("party", ("Green", "Tory")), "no category 'Tory'"),
        (("day", (2020, 2021)), "holds dates, so it cannot be 2020"),
        (("treated", 1), "a list of"),
    ],
)
def test_a_wrong_effect_is_refused(model, given, message):
    with pytest.raises(InputError, match=message):
        analysis.effect(model, CORPUS, *given)


def test_its_file_needs_no_code_and_gives_the_same_effect(model, tmp_path):
    model.save(tmp_path / "m")
    again, stored = load(tmp_path / "m"), write_corpus(tmp_path / "c", CORPUS)
    assert (again.prevalence, again.categories_) == (FORMULA, {"party": ("Green", "Whig")})
    first, second = analysis.effect(model, CORPUS, "party"), analysis.effect(again, stored, "party")
    np.testing.assert_array_equal(first.draws, second.draws)


def test_a_file_of_format_3_gives_the_effect_that_it_did():
    found = analysis.effect(
        load(Path(__file__).parents[1] / "fixtures/stm-3.model"), CORPUS, "party"
    )
    np.testing.assert_allclose(found.mean, [-0.286, 0.092, 0.195], atol=0.005)


def test_examples_have_the_most_of_their_topics(model):
    with warnings.catch_warnings(action="error", category=DataWarning):
        found = analysis.examples(model, CORPUS, 2)
    assert min(THETA[int(hit.id), k] for k, hits in enumerate(found) for hit in hits) > 0.7


def test_the_command_gives_the_same(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("t.csv", index=False)

    def run(line, status=0):
        assert main(shlex.split(line)) == status
        return capsys.readouterr()

    seeds = "--seed-words 'sport: goal; politics: vote' --topics 3 --max-iter 200 --tol 0"
    run(f"train t.csv --text-column text --prevalence '{FORMULA}' {seeds} --out m")
    said = run("effect m t.csv treated --at party=Green --plot e.png").out
    found = analysis.effect(model, CORPUS, "treated", at={"party": "Green"})
    rows = list(csv.DictReader(said.splitlines()))
    np.testing.assert_allclose([float(row["low"]) for row in rows], found.low, atol=1e-6)
    assert Path("e.png").read_bytes().startswith(b"\x89PNG")
    assert "0,sport,2020-06-01," in run("effect m t.csv day 2020-06-01").out
    assert "treated -1 to 1" in run("effect m t.csv treated -1 1").err
    assert len(run("examples m t.csv --top 2").out.splitlines()) == 7
    assert run("topics m --frex").out.count("FREX") == 3
    FRAME[:3].assign(party=["Green", "", "Whig"]).to_csv("t.csv", index=False)
    assert "'party' needs a category for '2'" in run("transform m t.csv", 1).err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"seeds": {"space": ["rocket"]}}, "none of the seeds of 'space'"),
        ({"seeds": ["goal", "vote"]}, "a list of words"),
        ({"seeds": "a; b; c"}, "n_topics must be at least"),
        ({"prevalence": ["party"]}, "must be a formula"),
    ],
)
def test_a_wrong_setting_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        StructuralTopicModel(2, **settings).fit(CORPUS)


def by_party(batch, sizes, priors):
    topics = parts.draw_topics("visual_topics", 3, sizes.n_visual_words, 0.3)
    logs = numpyro.sample("logs", dist.Normal().expand([2, 3]).to_event(2))
    with parts.documents(batch):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.exp(logs[batch.extras["party"]])))
        parts.emit_from_mixture("regions", topics, theta, batch.regions)


def test_a_model_of_ones_own_gets_codes_and_an_exact_effect():
    own = TopicModel(by_party, 3, max_iter=20, tol=0).fit(CORPUS)
    coded = own.encode(CORPUS).extras
    assert coded["party"].tolist() == (FRAME["party"] == "Whig").tolist()
    assert coded["day"].tolist() == (FRAME["day"] - FRAME["day"].min()).dt.days.tolist()
    shares = softmax(own.posterior_.draws["logs"], -1)
    found = analysis.effect(own, CORPUS, "party")
    np.testing.assert_allclose(found.draws, shares[:, :, 1] - shares[:, :, 0], atol=1e-6)
    with pytest.raises(InputError, match="'treated' does not change"):
        analysis.effect(own, CORPUS, "treated")
    assert analysis.simulate_like(own, CORPUS[:4]).extras["party"].tolist() == [*FRAME["party"][:4]]


def test_frex_puts_a_topics_own_words_before_common_ones():
    texts = [[*theme, "said", "said"] for theme in THEMES] * 20
    lda = LDA(3, n_init=3).fit(texts)
    assert {own[0][0] for own in lda.topics(1)} == {"said"}
    assert sorted(sorted(w for w, _ in own) for own in lda.topics(3, by="frex")) == sorted(
        map(sorted, THEMES)
    )
    # "said" is first of ten by probability. Its share is middling: above the other topics' words.
    np.testing.assert_allclose(analysis.exclusivity(lda, top=1), 1 / (0.7 / 0.7 + 0.3 / 1))
    best, trials = choose(LDA(n_init=3), texts, {"n_topics": [1, 3]}, metric="exclusivity")
    assert (best.n_topics, [*trials[0].metrics]) == (3, ["perplexity", "coherence", "exclusivity"])


@pytest.mark.parametrize(("cheap", "n_init", "n_starts"), [(2**22, 1, 8), (0, 1, 1), (0, 3, 3)])
def test_a_small_study_tries_more_starts(cheap, n_init, n_starts, monkeypatch):
    def stop(counts, n_topics):
        raise KeyboardInterrupt

    starts, start = [], collapsed.start
    monkeypatch.setattr(collapsed, "_CHEAP_WORK", cheap)
    monkeypatch.setattr(collapsed, "start", lambda run, *a: starts.append(run) or start(run, *a))
    monkeypatch.setattr(collapsed, "merged", stop)
    with pytest.raises(KeyboardInterrupt):
        StructuralTopicModel(3, prevalence="treated", n_init=n_init).fit(CORPUS)
    assert [run.restart for run in starts] == list(range(n_starts))


def test_merging_joins_the_halves_of_a_split_topic():
    counts = np.array([[50, 40, 0, 0], [0, 0, 3, 1], [44, 50, 0, 0], [0, 0, 0, 90.0]])
    np.testing.assert_allclose(merged(counts, 3)[0], [94 / 184, 90 / 184, 0, 0])


@pytest.mark.slow
def test_the_model_passes_the_samplers_checks():
    rows = {DESIGN: np.array([[-0.5, 0.2], [0.5, 0.1], [0.1, -0.3]])}
    function = lambda batch, sizes, _: structural.model(batch, sizes, structural.Priors(1.0))  # noqa: E731
    report = checks.verify(function, extras=rows, method="gibbs")
    assert report.passed, report.failures


@pytest.mark.slow
@pytest.mark.parametrize("n_visual_words", [None, 0])
def test_a_study_of_pictures_with_their_labels_and_tags(tmp_path, n_visual_words):
    corpus = read_corpus(write_scenes(tmp_path, 120, 2)[0])
    label = corpus.labels.words[0]
    corpus = corpus.with_extras({"has": corpus.labels.presence()[:, 0]})
    settings = {"seeds": [[label]], "n_visual_words": n_visual_words, "max_iter": 200}
    own = StructuralTopicModel(6, prevalence="has", **settings).fit(corpus)
    assert analysis.effect(own, corpus, "has").low[0] > 0
    assert len(plots.topic_pictures(own, corpus, top=2).axes) == 12


@pytest.mark.slow
def test_a_label_and_a_tag_as_seeds_each_find_their_theme():
    labels, tags = np.array(["a", "b", "c"]), np.array(["x", "y", "z"])
    captions = [own[THETA.argmax(1), None].tolist() for own in (labels, tags)]
    words = CORPUS.visual_counts()
    corpus = Corpus.from_counts(words, captions[0], tags={"tags": captions[1]})
    for seed in range(4):
        own = StructuralTopicModel(3, seeds=[["c"], ["x"]], max_iter=40, tol=0, random_state=seed)
        found = own.fit(corpus).transform(corpus).argmax(1)
        assert np.mean(np.array([2, 0, 1])[found] == THETA.argmax(1)) > 0.8


@pytest.mark.slow
def test_chains_number_topics_alike_when_only_the_tags_tell_them_apart():
    rng = np.random.default_rng(0)
    noise, tags = (rng.multinomial(20, own) for own in (0 * THETA + 1 / 3, THETA))
    corpus = Corpus.from_counts(noise, tags={"tags": tags})
    for seed in range(4):
        own = StructuralTopicModel(3, max_iter=100, tol=0, random_state=seed).fit(corpus)
        first, second = own.posterior_.draws["tag_topics_0"].mean(1).argmax(-1)
        assert first.tolist() == second.tolist()


@pytest.mark.slow
def test_it_serves_without_covariates_and_with_other_methods():
    plain = StructuralTopicModel(3, max_iter=40).fit(list(FRAME["text"]))
    assert plain.transform(["rain and frost"]).max() > 0.4
    posterior = checks.fit_gibbs(StructuralTopicModel(3, prevalence="day"), CORPUS)
    assert (
        np.abs(analysis.effect(posterior, CORPUS, "day", ["2020-02-01", "2021-10-01"]).mean).max()
        > 0.3
    )
    quick = StructuralTopicModel(3, prevalence="party", method="cavi", max_iter=5).fit(CORPUS)
    with pytest.raises(InputError, match="no draws"):
        analysis.effect(quick, CORPUS, "party")
    assert quick.partial_fit(CORPUS).n_iter_ == 6
