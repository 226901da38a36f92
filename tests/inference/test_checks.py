"""Every kernel passes the checks, and the checks catch every planted bug.

Statistical tests are seeded, and each fails a correct kernel at `checks.FALSE_ALARM_RATE`.
"""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from scipy import stats

from mmtopics import InputError, checks
from mmtopics.checks import stock
from mmtopics.cli import main
from mmtopics.inference import mmlda_cavi, mmlda_gibbs
from mmtopics.inference.blocks import lda
from mmtopics.inference.checks import significance
from mmtopics.models import Sizes, clda, mmlda
from tests.bugs import BUGS, locate, plant
from tests.samples import scenes

MODELS = ["mmlda", "clda", "trmmlda", "m3lda"]
PRIORS = mmlda.Priors(0.8, 0.6, 0.7)


@pytest.mark.parametrize(
    ("model", "method", "only"),
    [
        *((model, "gibbs", "conditionals") for model in MODELS),
        *((model, "cavi", "bound") for model in MODELS[:2]),
        *(pytest.param(model, "cavi", "bound", marks=pytest.mark.slow) for model in MODELS[2:]),
    ],
)
def test_every_kernel_passes_its_exact_check(model, method, only):
    report = stock.verify_stock(model, method, only=only)
    assert report.passed, report.failures


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("method", ["cavi", "gibbs"])
def test_every_kernel_passes_every_check_on_other_documents(model, method):
    words_per_region = 1 if model == "m3lda" else 2
    report = stock.verify_stock(model, method, seed=1, words_per_region=words_per_region)
    assert report.passed, report.failures
    assert len(report.results) == (12 if method == "cavi" else 11)


@pytest.mark.parametrize("method", ["cavi", "gibbs"])
def test_an_empty_document_adds_nothing(method):
    report = stock.verify_stock("mmlda", method, only="padding")
    assert report.passed, report.failures


@pytest.mark.parametrize(
    ("model", "method", "only"),
    [
        pytest.param("m3lda", "cavi", "bound", marks=pytest.mark.slow),
        ("clda", "gibbs", "conditionals"),
    ],
)
def test_continuous_regions_pass_the_exact_checks(model, method, only):
    report = stock.verify_stock(model, method, vectors=True, only=only)
    assert report.passed, report.failures


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("method", ["cavi", "gibbs"])
def test_every_kernel_passes_every_check_on_continuous_regions(model, method):
    report = stock.verify_stock(model, method, vectors=True)
    assert report.passed, report.failures


def as_case(bug):
    quick = bug.name in (
        "no log N for the pick",
        "a token not taken out before its draw",
    ) and bug.kernel not in ("clda gibbs", "m3lda collapsed")
    return pytest.param(
        bug, id=f"{bug.kernel}: {bug.name}", marks=() if quick else pytest.mark.slow
    )


@pytest.mark.parametrize("bug", list(map(as_case, BUGS)))
def test_a_planted_bug_is_caught(bug, monkeypatch):
    plant(monkeypatch, bug.function, bug.right, bug.wrong)
    model, method, *vectors = bug.kernel.split()
    report = stock.verify_stock(model, method, vectors=bool(vectors), only=bug.group)
    caught = {result.check: result.discrepancy for result in report.failures}
    assert not np.isnan(caught.get(bug.caught_by, np.nan)), report


@pytest.mark.slow
def test_hard_assignments_are_caught_although_their_gradients_vanish(monkeypatch):
    def hardest(*arguments, soft=lda.responsibilities):
        phi = soft(*arguments)
        return jax.nn.one_hot(phi.argmax(-1), phi.shape[-1], dtype=phi.dtype)

    monkeypatch.setattr(lda, "responsibilities", hardest)
    (failure,) = stock.verify_stock("mmlda", "cavi", only="bound").failures
    assert (failure.check, failure.note.endswith("which is 0")) == ("gradients", True)


def test_every_kernel_has_three_planted_bugs_and_each_finds_its_function():
    kernels = stock.stock_kernels(vectors=False)
    assert len(kernels) == 9
    for model, method in kernels:
        assert sum(bug.kernel == f"{model} {method}" for bug in BUGS) >= 3
    for bug in BUGS:
        assert locate(bug.function, bug.right).__name__ == bug.function


@pytest.mark.slow
@pytest.mark.parametrize("words_per_region", [1, 2])
def test_the_papers_own_sampler_passes_every_check_that_applies(words_per_region):
    report = stock.verify_stock("m3lda", "collapsed", seed=1, words_per_region=words_per_region)
    assert report.passed, report.failures
    assert [one.check for one in report][:5] == [
        "geweke",
        "movement",
        "nuts",
        "r-hat",
        "long documents",
    ]
    assert any("ties documents together" in one for one in report.unproved)


@pytest.mark.slow
def test_a_kernel_fails_against_a_model_with_other_priors():
    report = checks.verify(
        mmlda.model, mmlda_cavi.kernel(mmlda.Priors(0.8)), mmlda.Priors(0.9), only=["bound"]
    )
    assert {result.check for result in report.failures} >= {"bound", "gradients"}


def backwards(keys, params, batch):
    found = mmlda_cavi.kernel(PRIORS).predict(keys, params, batch)
    return found._replace(labels=found.labels[:, ::-1] * 3)


def shortsighted(kernel):
    """Both forms of its statistics ignore every region after the third."""

    def cut(batch):
        kept = batch.regions.weights * (np.arange(batch.regions.weights.shape[1]) < 3)[None]
        return batch._replace(regions=batch.regions._replace(weights=kept))

    def local_step(key, state, local, batch):
        stats = kernel.local_step(key, state, local, cut(batch))[1]
        local, _, info = kernel.local_step(key, state, local, batch)
        return local, stats, info

    def statistics(state, local, batch):
        return kernel.variational.statistics(state, local, cut(batch))

    plain = kernel.variational._replace(statistics=statistics)
    return kernel._replace(local_step=local_step, variational=plain)


def test_predictions_that_are_not_the_models_are_caught():
    kernel = mmlda_cavi.kernel(PRIORS)._replace(predict=backwards)
    report = checks.verify(mmlda.model, kernel, PRIORS, only="predictions")
    assert [one.check for one in report.failures] == ["probabilities", "predictions"]
    assert "not proved: what the groups 'bound'" in repr(report)


@pytest.mark.slow
def test_statistics_that_ignore_later_regions_are_caught_by_long_and_real_documents():
    right, corpus = mmlda_cavi.kernel(PRIORS), replace(scenes(150)[0], tags={})
    verify = partial(checks.verify, mmlda.model, priors=PRIORS, corpus=corpus)
    assert verify(right, only="corpus").passed
    report = verify(shortsighted(right), only=["bound", "long", "corpus"])
    caught = {one.check for one in report.failures}
    assert {"long documents", "corpus params"} <= caught, report
    assert caught.isdisjoint({"bound", "evidence", "gradients"})


@pytest.mark.slow
def test_a_corpus_is_not_proved_for_a_model_with_no_derived_kernel():
    corpus = replace(scenes(20)[0], tags={})
    report = stock.verify_stock("clda", "cavi", corpus=corpus, only="padding")
    assert any("your corpus, because no kernel can be derived" in one for one in report.unproved)


@pytest.mark.slow
def test_calibration_catches_a_sampler_that_is_right_but_never_moves():
    kernel = mmlda_gibbs.kernel(PRIORS)
    stuck = kernel._replace(global_step=lambda key, state, stats: state)
    assert not checks.verify(mmlda.model, stuck, PRIORS, only="calibration")


def test_what_cannot_be_checked_is_refused():
    kernel = mmlda_cavi.kernel(clda.Priors())
    with pytest.raises(InputError, match="neither"):
        checks.verify(mmlda.model, kernel._replace(variational=None), mmlda.Priors())
    with pytest.raises(InputError, match="'bound', 'precision', 'svi'"):
        checks.verify(mmlda.model, kernel, mmlda.Priors(), only=["geweke"])


@pytest.mark.slow
def test_too_many_topics_to_integrate_are_refused():
    kernel = mmlda_cavi.kernel(mmlda.Priors())
    with pytest.raises(InputError, match="fewer topics"):
        checks.verify(mmlda.model, kernel, mmlda.Priors(), sizes=Sizes(6, 5, 4), only="bound")


def test_the_statistics_are_standard_normal_when_nothing_is_wrong():
    rng = np.random.default_rng(0)
    chances = rng.dirichlet(np.full(40, 0.3))
    cells = np.arange(40)
    chi = [
        significance.chi_square_z(rng.choice(40, 5000, p=chances), cells, chances)
        for _ in range(400)
    ]
    before = rng.standard_cauchy((2000, 300))
    after = np.where(rng.random(before.shape) < 0.5, before, rng.standard_cauchy(before.shape))
    for scores in (chi, significance.paired_z(before, after)):
        assert stats.kstest(scores, stats.halfnorm.cdf).pvalue > checks.FALSE_ALARM_RATE


def test_a_report_reads_as_text_and_as_html_and_nan_fails():
    good, bad = checks.Result("a", 0.5, 1.0, "<b>", "mine"), checks.Result("b", np.nan, 1.0)
    report = checks.Report((good, bad))
    assert not report
    assert report.failures == [bad]
    assert repr(report).splitlines()[1].split() == ["mine", "a", "0.5", "1", "ok", "<b>"]
    assert ">&lt;b&gt;</td>" in report._repr_html_()
    assert "1 of 2 checks passed" in report._repr_html_()


@pytest.mark.parametrize(("discrepancy", "status"), [(0.5, 0), (2.0, 1)])
def test_the_command_fails_when_a_check_does(discrepancy, status, monkeypatch, capsys):
    def verify(model, method, **options):
        return checks.Report(
            (checks.Result("bound", discrepancy, 1.0, kernel=f"{model} {method}"),)
        )

    monkeypatch.setattr(stock, "verify_stock", verify)
    assert main(["check", "--model", "clda", "--method", "cavi"]) == status
    printed = capsys.readouterr().out
    assert jax.__version__ in printed
    assert ("FAILED" in printed) == bool(status)
    assert "clda cavi" in printed


@pytest.mark.slow
@pytest.mark.parametrize("method", ["cavi", "gibbs", "collapsed"])
def test_m3lda_passes_every_check_with_a_background(method):
    report = stock.verify_stock("m3lda", method, n_background=1)
    assert report.passed, report.failures


@pytest.mark.slow
@pytest.mark.parametrize(("method", "only"), [("cavi", "long"), ("gibbs", "geweke")])
def test_several_background_components_share_their_prior(method, only, monkeypatch):
    # Exact sums over two components would be too large, so these checks rest on draws.
    assert stock.verify_stock("m3lda", method, n_background=2, only=only)
    plant(monkeypatch, "background_prior", " / n_background", "")
    jax.clear_caches()
    assert not stock.verify_stock("m3lda", method, n_background=2, only=only)
