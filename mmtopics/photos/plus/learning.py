"""Training an M3LDAPlus: its classifier, its region model, and the folds that calibrate both."""

import sys
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from mmtopics._utils.machine import require_memory
from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents, in_memory
from mmtopics.errors import DataWarning, warn
from mmtopics.fitting.screening import Screened, screen, screened_for
from mmtopics.inference.drivers.run import Run
from mmtopics.photos.plus import background, folds, rare_labels, reliability, tuning
from mmtopics.photos.plus.knowledge import FEWEST_COMPLETE, Knowledge, Lessons
from mmtopics.photos.plus.region_model import RegionModel, trained_m3lda
from mmtopics.photos.plus.ridge import Ridge, fit_ridge, n_waves
from mmtopics.photos.plus.settings import PlusSettings
from mmtopics.results.outcome import Outcome
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.spec import Spec

# In a fold, continuous regions settle within a few passes, but a sampler of words needs many.
_VECTOR_PASSES, _WORD_PASSES = 20, 100
# Enough for 4,000 pictures of 256 patches.
_MOST_VECTOR_BYTES = 800_000_000
# What training holds at once: copies of the regions, and tables of documents × labels.
_COPIES, _TABLES = 2, 30


def labelled_in_memory(spec: Spec, corpus: Documents) -> Screened:
    """The documents that M3LDAPlus learns from. Too many for the memory are refused at once."""
    corpus = in_memory(screened_for(spec, corpus).corpus)
    corpus = corpus if (is_judged := corpus._is_judged()).all() else corpus[is_judged]
    vectors = 0 if isinstance(corpus.regions, Counts) else corpus.regions.nbytes
    advice = "use fewer --patches, or M3LDA with method='svi' (--model m3lda --method svi)"
    n_labels = corpus.labels.n_words
    tables = 8 * _TABLES * len(corpus) * rare_labels.n_common(len(corpus), n_labels)
    # The classifier's coefficients, and their copies while the model is saved.
    tables += 3 * 4 * n_waves(n_labels) * n_labels
    if tables > _COPIES * vectors:
        advice = "drop rare labels with min_count (--min-count), or train on fewer pictures"
    require_memory(_COPIES * vectors + tables, "M3LDAPlus", advice)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        return screen(corpus)


def learn(settings: PlusSettings, run: Run, corpus: Corpus, fitted: Fitted) -> Fitted:
    """Train every part, on a corpus that `fitted` has encoded."""
    common, waves = rare_labels.common_columns(corpus), n_waves(corpus.labels.n_words)
    if len(common) == corpus.labels.n_words:
        return _learn(settings, run, corpus, fitted, waves)[0]
    some = replace(corpus, labels=rare_labels.only(corpus.labels, common))
    trained, ridge = _learn(settings, run, some, rare_labels.narrowed(fitted, common), waves)
    return rare_labels.extended(trained, fitted, corpus, common, ridge)


def _learn(
    settings: PlusSettings, run: Run, corpus: Corpus, fitted: Fitted, waves: int
) -> tuple[Fitted, Ridge]:
    """Train the classifier, then the region model, then calibrate both on held-out folds."""
    if run.verbose:
        print("fitting the whole-picture classifier", file=sys.stderr)
    ridge, labels = _ridge(corpus, fitted, waves=waves), fitted.encoding.labels
    lessons, knowledge = Lessons.of(corpus, ridge.filled), Knowledge.of(corpus)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # Any fault of the data has been reported.
        n_background = _n_background(settings, run, lessons.corpus, fitted)
        settings = replace(settings, n_background=n_background)
        light = _with_fewer_regions(corpus, fitted.seed)
        final = RegionModel.learn(settings, run, Lessons.of(light, ridge.filled), fitted)
        held_out = _folds(settings, run, light, fitted, ridge)
        weights, outcome = folds.calibrate(held_out, corpus, labels, ridge.held_out)
        taught = replace(light, labels=lessons.corpus.labels)
        chosen = tuning.usual(candidates := tuning.candidates(settings, fitted, corpus))
        if outcome:
            own = replace(run, part=", fold 1")
            chosen = tuning.best(candidates, own, taught, held_out[0], outcome.scores)
        if n_background:
            # The foreground reads whole pictures, one at a time, so the lighter copy can go.
            taught = light = lessons.corpus
        final = final.with_scorer(run, taught, chosen)
    if not outcome:
        warn(f"with under {folds.FEWEST_DOCUMENTS} labelled documents, nothing can be held out")
    chosen |= {"n_background": n_background}
    by_label = reliability.measure(labels.words, knowledge, outcome)
    notes = {
        "chosen": chosen | {f"ridge_{name}": value for name, value in ridge.settings.items()},
        "held_out": outcome and _summary(outcome, knowledge),
        "least_likeness": ridge.least_likeness,
        "reliability": [row._asdict() for row in by_label],
    }
    arrays = {**final.arrays(), **weights}
    return final.fitted._replace(classifier=ridge.machine, arrays=arrays, notes=notes), ridge


def _with_fewer_regions(corpus: Corpus, seed: int) -> Corpus:
    """A random share of each document's vectors, if all of them would take too much memory."""
    if isinstance(corpus.regions, Counts) or corpus.regions.nbytes <= _MOST_VECTOR_BYTES:
        return corpus
    rng, share = np.random.default_rng(seed), _MOST_VECTOR_BYTES / corpus.regions.nbytes
    kept = [rng.permutation(n) < share * n for n in corpus.region_totals()]
    return corpus._keep_regions(np.concatenate(kept))


def _ridge(corpus: Corpus, fitted: Fitted, **options: Any) -> Ridge:
    rescaling = fitted.encoding.rescaling
    is_pooled = bool(rescaling and rescaling.pooling.any())
    return fit_ridge(corpus, fitted.seed, is_pooled=is_pooled, **options)


def _briefly(run: Run, fitted: Fitted, part: str) -> Run:
    most = _WORD_PASSES if fitted.encoding.visual else _VECTOR_PASSES
    return replace(run, max_iter=min(run.max_iter, most), part=part)


def _n_background(settings: PlusSettings, run: Run, corpus: Corpus, fitted: Fitted) -> int:
    def train(sample: Corpus, count: int) -> Any:
        trial = _briefly(run, fitted, ", with a background")
        return trained_m3lda(replace(settings, n_background=count), trial, sample, fitted)[1].params

    given = settings.n_background
    return background.components_needed(corpus, train) if given is None else int(given)


def _folds(
    settings: PlusSettings, run: Run, corpus: Corpus, fitted: Fitted, ridge: Ridge
) -> list[folds.Fold]:
    """Train without each fold in turn. This may correct `ridge.held_out` in place."""
    found, is_one_sided = [], Knowledge.of(corpus).is_one_sided

    # As a function, it lets go of one fold's copy of the regions before the next is made.
    def learn_without(rows: np.ndarray, run: Run) -> RegionModel | None:
        rest = folds.without(corpus, rows)
        filled = None if ridge.filled is None else np.delete(ridge.filled, rows, axis=0)
        if is_one_sided:
            # A row's own labels have helped to fill in the others', so it is held out anew.
            own = _ridge(rest, fitted, settings=ridge.settings)
            filled, ridge.held_out[rows] = own.filled, own.machine.decide(corpus[rows])
        lessons = Lessons.of(rest, filled)
        if not lessons.corpus.labels.matrix.nnz:
            return None
        labels = replace(fitted.encoding.labels, totals=rest.labels.word_totals())
        without = fitted._replace(encoding=replace(fitted.encoding, labels=labels))
        return RegionModel.learn(settings, run, lessons, without)

    for number, rows in enumerate(folds.split(corpus, fitted.encoding.labels, fitted.seed), 1):
        if (model := learn_without(rows, _briefly(run, fitted, f", fold {number}"))) is None:
            return []
        found.append(folds.Fold(rows, model, model.log_odds(corpus[rows])))
    return found


def _summary(outcome: Outcome, knowledge: Knowledge) -> dict[str, Any] | None:
    """The held-out metrics, on the documents whose labels are all known."""
    rows = knowledge.complete
    if rows.sum() < FEWEST_COMPLETE or not knowledge.present[rows].any():
        return None
    metrics = outcome.take(rows).summary(knowledge.present[rows], 5, 0)
    return {"documents": int(rows.sum()), **metrics}
