"""Training an estimator by one kernel: at once, or a part at a time."""

import os
from abc import abstractmethod
from typing import Any, Self

from mmtopics.corpus.sharded import Documents
from mmtopics.errors import InputError
from mmtopics.estimators.base import Estimator
from mmtopics.fitting import incremental, steps
from mmtopics.posterior.posterior import Posterior, of_sweeps
from mmtopics.specs.kernel_spec import KernelSpec


class NoPosteriorError(InputError, AttributeError):
    """A model that no sampler has trained was asked for its draws."""


class KernelEstimator(Estimator):
    """An estimator whose model is one NumPyro function, which NUTS can sample too."""

    @property
    @abstractmethod
    def _spec(self) -> KernelSpec: ...

    @property
    def posterior_(self) -> Posterior:
        """The draws of the shared sites, if a sampler trained the model. They are saved with it.

        A hand-derived sampler gives up to 100 of its last sweeps, as one chain. The largest sites
        keep fewer draws, so that all together take at most 32 MiB, or two draws for each chain.
        """
        if not self._state.draws:
            raise NoPosteriorError('the model has no draws; fit it with method="gibbs"')
        return of_sweeps(self._spec, self._state, self._documents)

    def fit(
        self, corpus: Documents, y: Any = None, *, checkpoint: str | os.PathLike[str] | None = None
    ) -> Self:
        """Learn from a corpus, starting afresh.

        If some labels are unknown, a first model fills in the likeliest, and a second learns from
        the result.

        Args:
            corpus: The training documents, in memory or on disk.
            y: Ignored, since a corpus holds its own labels. scikit-learn's tools pass it.
            checkpoint: A file to keep up to date. The same call then resumes an interrupted run.

        Returns:
            The estimator itself.
        """
        self._begin_afresh()
        spec, corpus = self._spec, self._documents(corpus, training=True)
        self._fitted = steps.fit(spec, corpus, self._resuming(checkpoint))
        return self

    def partial_fit(
        self, corpus: Documents, y: Any = None, *, total_documents: int | None = None
    ) -> Self:
        """Go on learning, with one pass of stochastic steps, whatever the `method`.

        New named labels, tags and visual words join the model. A codebook or a projection stays
        that of the first call.

        Args:
            corpus: More documents.
            y: Ignored, as in `fit`.
            total_documents: The length of the whole stream, which sets the weight of the priors and
                of each step. None counts the documents given so far.

        Returns:
            The estimator itself.
        """
        fitted = self._fitted if self.__sklearn_is_fitted__() else None
        spec, corpus = self._spec, self._documents(corpus, training=not fitted)
        self._fitted = incremental.one_more_pass(spec, fitted, corpus, total_documents)
        return self
