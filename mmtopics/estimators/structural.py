"""`StructuralTopicModel`: the preset for a study with covariates."""

from mmtopics.estimators.kernel_estimator import KernelEstimator
from mmtopics.estimators.labeller import Labeller
from mmtopics.estimators.topic_model import TopicModel
from mmtopics.settings.declaring import checked, with_settings
from mmtopics.settings.structural import StructuralSettings
from mmtopics.specs.structural import StructuralSpec


@TopicModel.register
@with_settings
class StructuralTopicModel(KernelEstimator, Labeller, StructuralSettings):
    """A topic model in which covariates set each topic's share (Roberts et al. 2014).

    It takes text, pictures, or pictures with their captions and tags. Its sampler is derived from
    `models.structural.model`, and draws the topics and the effects together. So the intervals of
    `analysis.effect` allow for the uncertainty of both.

    Args:
        {settings}

    Examples:
        >>> from mmtopics import StructuralTopicModel, Tokeniser, analysis
        >>> texts = ["goal match goal", "vote law vote", "goal vote match", "law law vote"] * 25
        >>> corpus = Tokeniser().corpus(texts, extras={"desk": ["sport", "news"] * 50})
        >>> model = StructuralTopicModel(2, prevalence="desk", seeds={"football": ["goal"]})
        >>> found = analysis.effect(model.fit(corpus), corpus, "desk", ("news", "sport"))
        >>> found.topics[0], bool(found.low[0] > 0.5)
        ('football', True)
    """

    @property
    def _spec(self) -> StructuralSpec:
        return StructuralSpec.of(checked(StructuralSettings, self))
