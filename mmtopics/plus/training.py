"""Training an M3LDAPlus: its classifier, its region model, and the folds that calibrate both."""

import sys
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mmtopics._utils.machine import require_memory
from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents, in_memory
from mmtopics.errors import DataWarning, warn
from mmtopics.estimators.fitted import Fitted
from mmtopics.estimators.fitting import Run
from mmtopics.estimators.screening import Screened, screen, screened_for
from mmtopics.plus import folds, novelty, reliability, tuning
from mmtopics.plus.region_model import RegionModel
from mmtopics.plus.ridge import fit_ridge

# In a fold, continuous regions settle within a few passes, but a sampler of words needs many.
_VECTOR_PASSES, _WORD_PASSES = 20, 100
# What training holds at once: copies of the regions, and tables of documents × labels.
_COPIES, _TABLES = 4, 30


def labelled_in_memory(estimator: Any, corpus: Documents) -> Screened:
    """The documents that M3LDAPlus learns from. Too many for the memory are refused at once."""
    corpus = in_memory(screened_for(estimator, corpus).corpus).labelled()
    vectors = 0 if isinstance(corpus.regions, Counts) else corpus.regions.nbytes
    advice = "use fewer --patches, or M3LDA with method='svi' (--model m3lda --method svi)"
    tables = 8 * _TABLES * len(corpus) * corpus.labels.n_words
    require_memory(_COPIES * vectors + tables, "M3LDAPlus", advice)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        return screen(corpus)


def learn(settings: Mapping[str, Any], run: Run, corpus: Corpus, fitted: Fitted) -> Fitted:
    """Train every part, on a corpus that `fitted` has encoded."""
    if run.verbose:
        print("fitting the whole-picture classifier", file=sys.stderr)
    ridge, truth = fit_ridge(corpus, fitted.seed), corpus.labels.presence()
    candidates, labels = tuning.candidates(settings, fitted), fitted.encoding.labels
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # Any fault of the data has been reported.
        final, held_out = RegionModel.learn(settings, run, corpus, fitted), []
        for number, rows in enumerate(folds.split(corpus, labels, fitted.seed), 1):
            own = replace(run, part=f", fold {number}")
            model = _trained_without(rows, settings, own, corpus, fitted)
            held_out.append(folds.Fold(rows, model, model.log_odds(corpus[rows])))
        weights, outcome = folds.calibrate(held_out, corpus, labels, ridge.held_out)
        chosen = {name: values[0] for name, values in candidates.items()}
        if outcome:
            own = replace(run, part=", fold 1")
            chosen = tuning.best(candidates, own, corpus, held_out[0], outcome.scores)
        final = final.with_scorer(run, corpus, chosen["levelling"])
    if not outcome:
        warn(f"with under {folds.FEWEST_DOCUMENTS} labelled documents, nothing can be held out")
    notes = {
        "chosen": chosen | {f"ridge_{name}": value for name, value in ridge.settings.items()},
        "held_out": outcome and {"documents": len(corpus), **outcome.summary(truth, 5, 0)},
        "least_likeness": novelty.least_likeness(ridge.machine, ridge.landmark_groups),
        "reliability": [one._asdict() for one in reliability.measure(labels.words, truth, outcome)],
    }
    arrays = {**final.arrays(), **weights}
    return final.m3lda._state._replace(classifier=ridge.machine, arrays=arrays, notes=notes)


def _trained_without(
    rows: np.ndarray, settings: Mapping[str, Any], run: Run, corpus: Corpus, fitted: Fitted
) -> RegionModel:
    rest, most = (
        folds.without(corpus, rows),
        _WORD_PASSES if fitted.encoding.visual else _VECTOR_PASSES,
    )
    labels = replace(fitted.encoding.labels, totals=rest.labels.word_totals())
    fitted = fitted._replace(encoding=replace(fitted.encoding, labels=labels))
    return RegionModel.learn(settings, replace(run, max_iter=min(run.max_iter, most)), rest, fitted)
