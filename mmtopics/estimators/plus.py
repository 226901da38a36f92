"""M3LDA+ as a whole product. docs/photographs.md describes its parts."""

import copy
import sys
import warnings
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import jax
import numpy as np

from mmtopics._machine import require_memory
from mmtopics.classifiers import calibration, novelty
from mmtopics.classifiers.calibration import Clues
from mmtopics.classifiers.kernel_machine import KernelMachine
from mmtopics.classifiers.ridge import fit_ridge
from mmtopics.corpus import Corpus, Counts, sharded
from mmtopics.corpus.sharded import Documents
from mmtopics.errors import DataWarning, warn
from mmtopics.estimators import folds, ranking, reliability, tuning
from mmtopics.estimators.fitting import Run
from mmtopics.estimators.m3lda import LabelsAsTopics, with_more_prior
from mmtopics.estimators.outcome import Outcome
from mmtopics.estimators.ranking import Table
from mmtopics.estimators.reliability import Reliability
from mmtopics.estimators.screening import Screened, screen, warn_of
from mmtopics.estimators.storage import Fitted
from mmtopics.inference import detectors, m3lda_cavi, m3lda_expected, m3lda_gibbs, region_scores
from mmtopics.inference.detectors import Linear
from mmtopics.inference.kernel import Kernel
from mmtopics.inference.m3lda_predict import Settings
from mmtopics.inference.prediction import Best

# Continuous regions settle within a few passes; a sampler of words needs many.
_FOLD_PASSES = {True: 20, False: 100}
_SWEEPS = 15
# What training holds at once: copies of the regions, and tables of documents × labels.
_COPIES, _TABLES = 4, 30


@dataclass(eq=False, repr=False, kw_only=True)
class M3LDAPlus(LabelsAsTopics):
    """M3LDA with a whole-picture classifier and calibrated scores, tuned by itself.

    Where `concentration`, `classifier_strength`, `topic_strength` or `tag_weight` is None, it is
    chosen for prediction on held-out rows. See `LabelsAsTopics` and `TopicModel` for the settings.
    """

    _name = "m3lda+"
    _default_features: ClassVar[str] = "dinov2"
    _item_settings: ClassVar[tuple[str, ...]] = (
        "topic_strength",
        "classifier_strength",
        "label_prior",
    )

    @property
    def chosen_(self) -> dict[str, Any]:
        """The settings that prediction uses where none is given, and the classifier's."""
        return dict(self._note("chosen"))

    @property
    def held_out_(self) -> dict[str, Any] | None:
        """As `evaluate`, with each training document held out. None if there were under six."""
        found: dict[str, Any] | None = copy.deepcopy(self._note("held_out"))
        return found

    @property
    def reliability_(self) -> list[Reliability]:
        """For each of `labels_`, how far held-out documents say that it can be trusted."""
        return [Reliability(**row) for row in self._note("reliability")]

    def _note(self, name: str) -> Any:
        return (self._state.notes or {})[name]

    def _extra(self, name: str) -> np.ndarray:
        return (self._state.extras or {})[name]

    def _linear(self, name: str) -> Linear:
        return Linear(self._extra(f"{name}.weights"), self._extra(f"{name}.bias"))

    def _screened(self, corpus: Documents) -> Screened:
        corpus = sharded.whole(super()._screened(corpus).corpus).labelled()
        vectors = 0 if isinstance(corpus.regions, Counts) else corpus.regions.nbytes
        advice = "use fewer --patches, or M3LDA with method='svi' (--model m3lda --method svi)"
        tables = 8 * _TABLES * len(corpus) * corpus.labels.n_words
        require_memory(_COPIES * vectors + tables, "M3LDAPlus", advice)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)
            return screen(corpus)

    def _kernel(self, corpus: Corpus) -> Kernel:
        make = m3lda_gibbs.kernel if isinstance(corpus.regions, Counts) else m3lda_cavi.kernel
        return make(self._priors(corpus), self._tag_weights(corpus))

    def _learn(self, run: Run, corpus: Documents, fitted: Fitted) -> Fitted:
        corpus = sharded.whole(corpus)
        if self.verbose:
            print("fitting the whole-picture classifier", file=sys.stderr)
        ridge, truth = fit_ridge(corpus, fitted.seed), corpus.labels.presence()
        candidates, labels = tuning.candidates(self.get_params(), fitted), fitted.encoding.labels
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)  # `_screened` has spoken of the data.
            final, found, parts = self._regions_learned(run, corpus, fitted), [], []
            for number, rows in enumerate(folds.deal(corpus, labels, fitted.seed), 1):
                own = replace(run, part=f", fold {number}")
                parts.append(part := self._blind_to(rows, own, corpus, fitted))
                clue = part._region_clue(corpus[rows])
                found.append(folds.Fold(rows, part._totals(), clue, part._context))
            weights, outcome = folds.calibrate(found, corpus, labels, ridge.held_out)
            chosen = {name: values[0] for name, values in candidates.items()}
            if outcome:
                own = replace(run, part=", fold 1")
                chosen = parts[0]._tuned(own, corpus, found[0].rows, outcome.scores, candidates)
            final = final._with_scorer(run, corpus, chosen["levelling"])
        if not outcome:
            warn(f"with under {folds.FEWEST_DOCUMENTS} labelled documents, nothing can be held out")
        notes = {
            "chosen": chosen | {f"ridge_{name}": value for name, value in ridge.settings.items()},
            "held_out": outcome and {"documents": len(corpus), **outcome.summary(truth, 5, 0)},
            "least_likeness": novelty.least_likeness(ridge.machine, ridge.landmark_groups),
            "reliability": [
                one._asdict() for one in reliability.measure(labels.words, truth, outcome)
            ],
        }
        extras = {**(final._state.extras or {}), **weights}
        return final._state._replace(classifier=ridge.machine, extras=extras, notes=notes)

    def _blind_to(self, rows: np.ndarray, run: Run, corpus: Corpus, fitted: Fitted) -> Self:
        """The model that the other rows train."""
        rest, most = folds.without(corpus, rows), _FOLD_PASSES[fitted.encoding.visual is None]
        labels = replace(fitted.encoding.labels, totals=rest.labels.word_totals())
        blind = fitted._replace(encoding=replace(fitted.encoding, labels=labels))
        return self._regions_learned(replace(run, max_iter=min(run.max_iter, most)), rest, blind)

    def _tuned(
        self, run: Run, corpus: Corpus, rows: np.ndarray, scores: Table, among: tuning.Candidates
    ) -> dict[str, Any]:
        """The best settings on the rows that this model is blind to."""
        rest, rows = folds.without(corpus, rows), rows[: tuning.MOST_DOCUMENTS]
        rivals = {power: self._with_scorer(run, rest, power) for power in among["levelling"]}
        held_out = corpus[rows]

        def label(levelling: float | None, **settings: Any) -> list[Best]:
            model: Self = copy.copy(rivals[levelling]).set_params(**settings)
            return model._label_items(held_out, scores[rows])

        return tuning.best(among, held_out, label)

    def _regions_learned(self, run: Run, corpus: Corpus, fitted: Fitted) -> Self:
        """A quiet copy with M3LDA and its detectors, but no classifier."""
        part = copy.copy(self).set_params(verbose=False)
        part._fitted = fitted = super()._learn(run, corpus, fitted)
        if fitted.encoding.visual:
            return part  # type: ignore[no-any-return]
        means = fitted.params.visual_topics / (fitted.encoding.concentration or 1) ** 0.5
        task = f"re-estimating labels{run.part}"
        found = detectors.fit(means, corpus, run.seed, task, run.verbose)
        return part._with_linear("detectors", found)  # type: ignore[no-any-return]

    def _with_scorer(self, run: Run, corpus: Corpus, levelling: float | None) -> Self:
        if levelling is None:
            return self
        means, kappa = self.params_.visual_topics, self._state.encoding.concentration or 1
        kernel = region_scores.kernel(means, kappa, self._priors(corpus).eta, levelling)
        stage = f"re-estimating regions, levelling {levelling:g}"
        refit = run(kernel, corpus, self._sizes(corpus), stage=stage, most=region_scores.PASSES)
        return self._with_linear("scorer", jax.device_get(refit.params))

    def _with_linear(self, name: str, linear: Linear) -> Self:
        added = {f"{name}.{field}": array for field, array in linear._asdict().items()}
        model = copy.copy(self)
        model._fitted = self._state._replace(extras={**(self._state.extras or {}), **added})
        return model

    def _predictor(self, corpus: Corpus) -> Kernel:
        settings = Settings(self._eta(), self.label_prior, _SWEEPS, 0)
        steps: tuple[Any, ...] = (m3lda_expected.predict,)
        if not isinstance(corpus.regions, Counts):
            steps = region_scores.predict, self._linear("scorer"), self.concentration
        return self._five_steps(corpus, settings, *steps)._replace(samples_to_predict=False)

    def _totals(self) -> np.ndarray:
        return self._state.encoding.labels.totals

    def _region_clue(self, corpus: Corpus) -> Table:
        """The log-odds of each label from the regions, beyond its frequency."""
        totals = self._totals() + 0.1
        if isinstance(corpus.regions, Counts):
            plain = copy.copy(self).set_params(topic_strength=None, label_prior=0.01)
            logs = np.log(plain._infer(replace(corpus, label_priors=None), items=False)[0])
        else:
            warn_of(corpus, corpus._item_totals() == 0, "with no regions or known tags")
            logs = detectors.log_odds(self._linear("detectors"), corpus)
        return np.asarray(logs - np.log(totals / totals.sum()))

    def _context(self, first: Table) -> np.ndarray:
        params = self.params_
        return calibration.context(first, params.alpha, params.label_topics, self._totals())

    def _settled(self) -> Self:
        """A copy in which each setting that was left open has its chosen value."""
        chosen = self._note("chosen") if self._state.notes else {}
        left_open = {name for name, value in self.get_params().items() if value is None}
        settled = copy.copy(self)
        settled.set_params(**{name: chosen[name] for name in left_open & chosen.keys()})
        return settled

    def _infer(self, encoded: Corpus, items: bool, given: bool = False) -> tuple[Table, list[Best]]:
        return LabelsAsTopics._infer(self._settled() if items else self, encoded, items, given)

    def _label_items(self, encoded: Corpus, scores: Table) -> list[Best]:
        xi = scores * (self._settled().classifier_strength or 0)
        return self._infer(with_more_prior(encoded, xi), items=True)[1]

    def _predict(self, encoded: Corpus, items: bool) -> Outcome:
        encoding, machine = self._state.encoding, self._state.classifier
        assert isinstance(machine, KernelMachine)
        pictures = encoding.for_classifier(encoded)
        unfamiliar = novelty.likeness(machine, pictures) < self._note("least_likeness")
        alone = Clues(machine.decide(pictures), self._totals()[None])
        clues = alone._replace(regions=self._region_clue(encoded))
        clues = clues._replace(context=self._context(clues.chances(self._extra("first"))))
        scores, prior = clues.chances(self._extra("final")), alone.chances(self._extra("alone"))
        if encoded.label_priors is not None:
            warn(
                "M3LDAPlus uses label priors for regions and tags only; M3LDA uses them throughout"
            )
        found = self._label_items(encoded, scores) if items else []
        shares = ranking.as_shares(scores)
        return Outcome(
            encoded, encoding.labels, shares, scores, found, prior, unfamiliar=unfamiliar
        )
