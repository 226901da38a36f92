"""The estimator M3LDAPlus."""

import copy
import os
from typing import Any, Self

from mmtopics.corpus.sharded import Documents, in_memory
from mmtopics.estimators.labeller import Labeller
from mmtopics.estimators.presets import M3LDA
from mmtopics.fitting import steps
from mmtopics.photos.plus import learning
from mmtopics.photos.plus.reliability import Reliability
from mmtopics.photos.plus.settings import PlusSettings
from mmtopics.photos.plus.spec import M3LDAPlusSpec
from mmtopics.settings.declaring import checked, with_settings


@with_settings
class M3LDAPlus(Labeller, PlusSettings):
    """The default model for photographs: an M3LDA beside a whole-picture classifier.

    A picture's scores combine the classifier with what the M3LDA finds in its regions. They are
    calibrated on training pictures that were held out, which also say how far each label can be
    trusted, and choose the settings that are left as None.

    The M3LDA trains by "gibbs" on visual words, and by "cavi" on vectors. `transform` has the same
    kinds as M3LDA's. `similar` averages the likeness of two pictures' label shares with the cosine
    of their vectors.

    Args:
        {settings}

    Examples:
        >>> from mmtopics import Corpus, M3LDAPlus
        >>> corpus = Corpus.from_counts([[9, 1], [1, 9]] * 10, [["sky"], ["grass"]] * 10)
        >>> model = M3LDAPlus(n_topics=2, max_iter=5).fit(corpus)
        >>> [(one.label, one.trust) for one in model.reliability_]
        [('grass', 'high'), ('sky', 'high')]
    """

    @property
    def _spec(self) -> M3LDAPlusSpec:
        return M3LDAPlusSpec(checked(PlusSettings, self))

    @property
    def m3lda_(self) -> M3LDA:
        """The fitted M3LDA that this model holds, which can also predict by itself."""
        spec, fitted = self._spec.generative(self._state)
        model = checked(M3LDA, spec.settings)
        model._fitted = fitted
        return model

    @property
    def chosen_(self) -> dict[str, Any]:
        """The settings that prediction uses where none is given, and the classifier's."""
        return dict(self._note("chosen"))

    @property
    def held_out_(self) -> dict[str, Any] | None:
        """As `evaluate`, with each training document held out.

        Documents with unknown labels are left out. None if under six remain.
        """
        found: dict[str, Any] | None = copy.deepcopy(self._note("held_out"))
        return found

    @property
    def reliability_(self) -> list[Reliability]:
        """For each of `labels_`, how far held-out documents say that it can be trusted."""
        return [Reliability(**row) for row in self._note("reliability")]

    def _note(self, name: str) -> Any:
        return (self._state.notes or {})[name]

    def fit(
        self, corpus: Documents, y: Any = None, *, checkpoint: str | os.PathLike[str] | None = None
    ) -> Self:
        """Learn from a corpus, then calibrate and tune on three folds of it.

        Args:
            corpus: The training documents. Those with labels are all held in memory.
            y: Ignored, since a corpus holds its own labels. scikit-learn's tools pass it.
            checkpoint: A file to keep up to date. The same call then resumes an interrupted run.

        Returns:
            The estimator itself.
        """
        spec, resuming = self._spec, self._resuming(checkpoint)
        encoded, fitted = steps.begin(spec, corpus, screen=learning.labelled_in_memory)
        run = steps.run_for(spec, encoded, fitted, resuming)
        self._fitted = learning.learn(spec.settings, run, in_memory(encoded), fitted)
        return self
