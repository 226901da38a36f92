"""The estimators of the four stock models.

Each is a preset of `TopicModel`, but inherits neither its settings nor its derived methods.
"""

from mmtopics.estimators.kernel_estimator import KernelEstimator
from mmtopics.estimators.labeller import Labeller
from mmtopics.estimators.topic_model import TopicModel
from mmtopics.settings.declaring import checked, with_settings
from mmtopics.settings.stock import CorrLDASettings, M3LDASettings, MMLDASettings, TrMMLDASettings
from mmtopics.specs.m3lda import M3LDASpec
from mmtopics.specs.stock import CorrLDASpec, MMLDASpec, TrMMLDASpec


@TopicModel.register
@with_settings
class MMLDA(KernelEstimator, Labeller, MMLDASettings):
    """Multi-modal LDA (Blei and Jordan 2003): regions and labels share their topic proportions.

    It is the fastest of the models, and ties no label to any one region. Without labels, it is LDA.

    Args:
        {settings}

    Examples:
        >>> from mmtopics import MMLDA, Corpus
        >>> corpus = Corpus.from_counts([[9, 0], [0, 9]] * 5, [["sky"], ["grass"]] * 5)
        >>> model = MMLDA(n_topics=2).fit(corpus)
        >>> model.annotate(Corpus.from_counts([[7, 0]]))[0][0].label
        'sky'
        >>> model.search(corpus, "grass", top=1)[0].id
        '1'
    """

    @property
    def _spec(self) -> MMLDASpec:
        return MMLDASpec(checked(MMLDASettings, self))


@TopicModel.register
@with_settings
class CorrLDA(KernelEstimator, Labeller, CorrLDASettings):
    """Correspondence LDA (Blei and Jordan 2003): each label takes the topic of one region.

    Before its own passes, it runs up to 30 of mmLDA to start from.

    Args:
        {settings}

    Examples:
        >>> from mmtopics import Corpus, CorrLDA
        >>> corpus = Corpus.from_counts([[9, 0], [0, 9]] * 5, [["sky"], ["grass"]] * 5)
        >>> model = CorrLDA(n_topics=2).fit(corpus)
        >>> [region.label for region in model.annotate_regions(Corpus.from_counts([[1, 1]]))[0]]
        ['sky', 'grass']
    """

    @property
    def _spec(self) -> CorrLDASpec:
        return CorrLDASpec(checked(CorrLDASettings, self))


@TopicModel.register
@with_settings
class TrMMLDA(KernelEstimator, Labeller, TrMMLDASettings):
    """Topic-regression multi-modal LDA (Putthividhya, Attias and Nagarajan 2010).

    Regions and labels have separate topics, and a linear regression leads from the first to the
    second. Before its own passes, it runs up to 30 of mmLDA to start from. `transform` gives
    the regions' topics, or the labels' with `kind="text_topics"`.

    Args:
        {settings}

    Examples:
        >>> from mmtopics import Corpus, TrMMLDA
        >>> corpus = Corpus.from_counts([[9, 0], [0, 9]] * 5, [["sky"], ["grass"]] * 5)
        >>> model = TrMMLDA(n_topics=3, n_text_topics=2).fit(corpus)
        >>> model.params_.regression.shape
        (2, 3)
    """

    @property
    def _spec(self) -> TrMMLDASpec:
        return TrMMLDASpec(checked(TrMMLDASettings, self))


@TopicModel.register
@with_settings
class M3LDA(KernelEstimator, Labeller, M3LDASettings):
    """Multi-modal multi-instance multi-label LDA (Nguyen, Zhan and Zhou 2013).

    Topics generate a document's labels, and each region or tag comes from one of those labels.
    Without tags it is the paper's MIML-LDA. Only documents that have labels can teach it.

    So the topics of its regions and tags are its `labels_`. `transform` gives the proportions of
    the label topics or, with `kind="label_mix"`, each label's share of the regions and tags. In
    `held_out_likelihood`, half of those predict all the rest.

    Args:
        {settings}

    Examples:
        >>> from mmtopics import M3LDA, Corpus
        >>> labels, tags = [["sky"], ["grass"]] * 5, [["blue"], ["lawn"]] * 5
        >>> corpus = Corpus.from_counts([[9, 0], [0, 9]] * 5, labels, tags)
        >>> model = M3LDA(n_topics=2, max_iter=20).fit(corpus)
        >>> [(one.tag, one.label) for one in model.annotate_tags(corpus[1])[0]]
        [('lawn', 'grass')]
    """

    @property
    def _spec(self) -> M3LDASpec:
        return M3LDASpec(checked(M3LDASettings, self))
