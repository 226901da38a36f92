"""`TopicModel`: the estimator for a topic model that a user writes in NumPyro."""

from typing import Any, Self

import numpy as np

from mmtopics.corpus.sharded import Documents, shards
from mmtopics.errors import InputError
from mmtopics.estimators.display import Treatments
from mmtopics.estimators.kernel_estimator import KernelEstimator
from mmtopics.estimators.labeller import Labeller
from mmtopics.settings.declaring import checked, with_settings
from mmtopics.settings.general import OwnSettings
from mmtopics.specs.derived import DerivedSpec
from mmtopics.specs.hand_derived import HandDerivedSpec
from mmtopics.specs.own import OwnSpec


@with_settings
class TopicModel(KernelEstimator, Labeller, OwnSettings):
    """An estimator for a topic model that you write in NumPyro.

    Given only the model, it derives a variational kernel and an exact sampler. It then encodes
    pictures, trains on one device or many, infers topics, predicts responses, labels documents and
    regions, searches, evaluates and saves. If neither can be derived, it names the site at fault.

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

    @property
    def _spec(self) -> OwnSpec:
        kind = DerivedSpec if self.kernel is None else HandDerivedSpec
        return kind(checked(OwnSettings, self), self.__dict__.setdefault("_occasion", object()))

    def _begin_afresh(self) -> None:
        self.__dict__.pop("_occasion", None)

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

    @property
    def treatments_(self) -> dict[str, str]:
        """What the derived kernel or sampler did with each site. It prints as a table."""
        if self.kernel is not None:
            raise AttributeError("only a model whose kernel is derived has treatments_")
        spec, example = self._spec, self._state.encoding.example()
        return Treatments((spec.sampled if self._state.draws else spec.derived)(example).treatments)

    def predictive_mean(
        self, corpus: Documents, site: str, *, given_labels: bool = False
    ) -> np.ndarray:
        """Predict a response, or any other site that has one value for each document.

        It reads the model's covariates, and never a response, so the corpus need not have one.
        For an interval, use `posterior_.predictive_interval`.

        Args:
            corpus: The documents.
            site: The name of a response, a latent variable or a deterministic site.
            given_labels: Let the documents' own labels inform the result too.

        Returns:
            The site's mean for each document. For a class, it is each class's probability.
        """
        spec, fitted, parts = self._spec, self._state, shards(self._documents(corpus))
        found = [spec.mean(fitted, shard, given_labels, str(site)) for shard in parts]
        return np.concatenate(found, dtype=float)
