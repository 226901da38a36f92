"""`TopicModel`: the estimator for any NumPyro topic model, and the base of the presets."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents, in_memory
from mmtopics.errors import InputError
from mmtopics.estimators import derived_models, fitting, incremental, own_models, unknown_labels
from mmtopics.estimators.base import Estimator
from mmtopics.estimators.definition import Definition, Predictor
from mmtopics.estimators.settings import with_settings
from mmtopics.inference.protocol import Kernel
from mmtopics.models import Sizes
from mmtopics.models.probing import Model
from mmtopics.results import ranking
from mmtopics.results.outcome import Outcome
from mmtopics.specs import labelling


@with_settings(own_models.SETTINGS)
class TopicModel(Estimator):
    """An estimator for any topic model that you write in NumPyro.

    Given only the model, it derives a variational kernel. It then encodes pictures, trains on one
    device or many, infers topics, predicts responses, labels documents and regions, searches,
    evaluates and saves. `MMLDA`, `CorrLDA`, `TrMMLDA` and `M3LDA` are presets of it.

    Args:
        {settings}

    Examples:
        >>> import jax.numpy as jnp, numpyro, numpyro.distributions as dist
        >>> from mmtopics import Corpus, TopicModel
        >>> from mmtopics.models import parts
        >>> def mine(batch, sizes, priors):
        ...     visual = parts.draw_topics("visual_topics", 2, sizes.n_visual_words, 0.3)
        ...     label = parts.draw_topics("label_topics", 2, sizes.n_labels, 0.05)
        ...     with parts.documents(batch):
        ...         theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(2, 0.1)))
        ...         parts.emit_from_mixture("regions", visual, theta, batch.regions)
        ...         parts.emit_from_mixture("labels", label, theta, batch.labels)
        >>> corpus = Corpus.from_counts([[9, 0], [0, 9]] * 5, [["sky"], ["grass"]] * 5)
        >>> model = TopicModel(mine, n_topics=2).fit(corpus)
        >>> model.annotate(Corpus.from_counts([[7, 0]]))[0][0].label
        'sky'
    """

    def __init__(
        self,
        model: Model,
        n_topics: int = 50,
        *,
        priors: Any = None,
        kernel: Callable[[Any], Kernel] | None = None,
        summed_model: Model | None = None,
        max_iter: int = 500,
        tol: float = 1e-4,
        n_init: int = 1,
        learn_smoothing: bool = False,
        n_visual_words: int | None = None,
        concentration: float | None = None,
        random_state: int | None = 0,
        devices: int | str | None = None,
        verbose: bool = False,
        method: str | None = None,
        batch_size: int | None = None,
        learning_rate: float | Callable[[Any], Any] | None = None,
    ) -> None:
        self.model, self.n_topics, self.priors = model, n_topics, priors
        self.kernel, self.summed_model = kernel, summed_model
        self.max_iter, self.tol, self.n_init = max_iter, tol, n_init
        self.learn_smoothing = learn_smoothing
        self.n_visual_words, self.concentration = n_visual_words, concentration
        self.random_state, self.devices, self.verbose = random_state, devices, verbose
        self.method, self.batch_size, self.learning_rate = method, batch_size, learning_rate

    @property
    def _definition(self) -> Definition:
        """Built from the constructor's arguments. A preset overrides this with a fixed one."""
        return derived_models.define(self)

    def _priors(self, corpus: Corpus) -> Any:
        return self._definition.priors(self, corpus)

    def _sizes(self, corpus: Corpus) -> Sizes:
        return self._definition.sizes(self, corpus)

    def _kernel(self, corpus: Corpus) -> Kernel:
        definition = self._definition
        make = definition.kernels["cavi" if self.method in (None, "svi") else str(self.method)]
        return make(self._priors(corpus), **definition.kernel_options(self, corpus))

    @property
    def method_(self) -> str:
        """The method that trains the model: `method`, or what its kernel does if that is None."""
        return self.method or (
            "gibbs" if self._kernel(self._state.encoding.example()).samples else "cavi"
        )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """List the settings, as any scikit-learn estimator does.

        Args:
            deep: Also list the parts of a setting, such as `priors__alpha` for a field of `priors`.

        Returns:
            The settings by name.
        """
        settings: dict[str, Any] = super().get_params(deep)
        fields: dict[str, Any] = getattr(settings.get("priors"), "_asdict", dict)() if deep else {}
        return settings | {f"priors__{name}": value for name, value in fields.items()}

    def set_params(self, **settings: Any) -> Self:
        """Change some settings, as any scikit-learn estimator does.

        Args:
            **settings: New values, under the names that `get_params` gives.

        Returns:
            The estimator itself.
        """
        nested = {name: settings.pop(name) for name in list(settings) if "priors__" in name}
        super().set_params(**settings)
        for name, value in nested.items():
            if name not in self.get_params():
                raise InputError(f"{type(self).__name__} has no setting {name!r}")
            self.priors = self.priors._replace(**{name.removeprefix("priors__"): value})
        return self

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
        own_models.forget_kernel(self)
        corpus = self._documents(corpus, training=True)
        if unknown_labels.has_unknown(corpus):
            corpus = unknown_labels.filled(unknown_labels.first_model(self, corpus), corpus)
        corpus, fitted = fitting.begin(self, corpus, resumable=checkpoint is not None)
        saved = fitting.open_checkpoint(checkpoint, self, corpus, fitted)
        run = replace(fitting.run_for(self, fitted.seed), checkpoint=saved)
        self._fitted = fitting.learn(self, run, corpus, fitted)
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
        corpus = self._documents(corpus, training=True)
        if self.__sklearn_is_fitted__() and unknown_labels.has_unknown(corpus):
            corpus = unknown_labels.filled(self, corpus)
        self._fitted = incremental.one_more_pass(self, corpus, total_documents)
        return self

    def infer(
        self, corpus: Documents, *, items: bool = False, given_labels: bool = False
    ) -> Outcome:
        """Predict once, where you want several forms of the result.

        Args:
            corpus: The documents. They are all held in memory.
            items: Label each region and tag too.
            given_labels: Where a document has labels, choose its items' from among them.

        Returns:
            The scores and shares, from which annotations and the items' labels follow.
        """
        corpus = in_memory(self._documents(corpus))
        encoded, labels = self._inputs(corpus), self._state.encoding.labels
        given = labels.align(corpus.labels, "label") if items and given_labels else None
        return self._predict(encoded, items, given)

    @property
    def treatments_(self) -> dict[str, str]:
        """What the derived kernel does with each site of the model. It prints as a table."""
        if not own_models.is_derived(self):
            raise AttributeError("only a model whose kernel is derived has treatments_")
        return derived_models.Treatments(derived_models.fitted_derivation(self).treatments)

    def predictive_mean(
        self, corpus: Documents, site: str, *, given_labels: bool = False
    ) -> np.ndarray:
        """Predict a response, or any other site that has one value for each document.

        It is for a model of your own, from which a kernel can be derived. It reads the model's
        covariates, and never a response, so the corpus need not have one.

        Args:
            corpus: The documents.
            site: The name of a response, a latent variable or a deterministic site.
            given_labels: Let the documents' own labels inform the result too.

        Returns:
            The site's mean for each document. For a class, it is each class's probability.
        """
        return derived_models.predictive_mean(self, corpus, given_labels, str(site))

    def _predicts_labels(self) -> bool:
        is_derived = own_models.is_derived(self)
        return not derived_models.why_no_labels(self) if is_derived else bool(self.labels_)

    def _predict(self, encoded: Corpus, items: bool, given: Counts | None = None) -> Outcome:
        fitted, own = self._state, self._definition.predictor
        if not self.labels_:
            raise InputError(
                "the model was trained without labels, so it has none; use transform or perplexity"
            )
        predictor = own(self, encoded) if own else Predictor(self._kernel(encoded), encoded)
        if items and predictor.why_no_items:
            raise InputError(f"{predictor.why_no_items}; label whole documents instead")
        shares, found = labelling.infer(
            predictor.kernel, fitted, predictor.corpus, items, given, self.verbose
        )
        scores = ranking.label_scores(shares, fitted.labels_per_document)
        return Outcome(encoded, fitted.encoding.labels, shares, scores, found, predictor.prior)
