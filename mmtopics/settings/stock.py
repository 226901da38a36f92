"""The settings of the stock models."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from mmtopics.settings import rules
from mmtopics.settings.declaring import setting
from mmtopics.settings.general import MAX_TOPICS, KernelSettings, Settings
from mmtopics.settings.rules import number, one_of, whole_number


@dataclass(eq=False, kw_only=True)
class Smoothing(Settings):
    """The priors that every stock model has."""

    topic_smoothing: float = setting(
        0.1,
        "α, the Dirichlet prior on a document's topic proportions. A smaller value gives each "
        "document fewer topics.",
        number(),
    )
    visual_smoothing: float = setting(
        0.3,
        "β, the Dirichlet prior on a topic's words or visual words. For continuous regions, the "
        "precision of the Normal prior on a topic's mean.",
        number(),
    )


@dataclass(eq=False, kw_only=True)
class LabelSmoothing(Smoothing):
    """The priors of a stock model that has labels."""

    label_smoothing: float = setting(
        0.05, "β, the Dirichlet prior on a topic's labels.", number(), needs="labels"
    )


@dataclass(eq=False, kw_only=True)
class StockSettings(Smoothing, KernelSettings):
    """What every stock model has, if one kernel trains it."""


@dataclass(eq=False, kw_only=True)
class PlainSettings(StockSettings):
    """What LDA and mmLDA have, which the collapsed heuristic can train."""

    method: str | None = setting(
        None,
        'How to train: "cavi" is variational EM, "svi" is the same with an M-step after each '
        'minibatch, "gibbs" samples, and "cvb0" is a fast heuristic for words. None is "cvb0" for '
        '1,000 words or more if it fits in memory, and otherwise "cavi".',
        one_of("cavi", "svi", "gibbs", "cvb0", optional=True),
    )


@dataclass(eq=False)
class LDASettings(PlainSettings):
    """The settings of `LDA`."""

    n_topics: int = 10
    _: KW_ONLY
    visual_smoothing: float = 0.1
    learn_smoothing: bool = True


@dataclass(eq=False, kw_only=True)
class MMLDASettings(LabelSmoothing, PlainSettings):
    """The settings of `MMLDA`."""


@dataclass(eq=False, kw_only=True)
class CorrLDASettings(LabelSmoothing, StockSettings):
    """The settings of `CorrLDA`."""


@dataclass(eq=False, kw_only=True)
class TrMMLDASettings(CorrLDASettings):
    """The settings of `TrMMLDA`."""

    n_text_topics: int | None = setting(
        None,
        "L, the number of topics for labels. None means as many as `n_topics`.",
        whole_number(most=MAX_TOPICS, optional=True),
        flag="--text-topics",
    )
    ridge: float | None = setting(
        None,
        "ρ, the precision of the Normal prior on the regression. None is 0.02 for words, and 0.1 "
        "for continuous regions.",
        number(optional=True),
    )
    concentration: float | None = setting(
        None,
        "κ, the precision of a continuous region, as a unit vector, about its topic. None is 300, "
        "so that a picture has several topics for the regression to read.",
    )


@dataclass(eq=False, kw_only=True)
class M3LDAPriors(LabelSmoothing):
    """M3LDA's priors and weights, however it is trained."""

    topic_smoothing: float = 0.02
    visual_smoothing: float = setting(
        0.03,
        "β, the Dirichlet prior on a label's visual words. For continuous regions, the precision "
        "of the Normal prior on a label's mean.",
    )
    label_smoothing: float = 0.1
    tag_smoothing: float = setting(
        0.03, "β, the Dirichlet prior on a label's tags.", number(), needs="tags"
    )
    label_strength: float | None = setting(
        None,
        "η in training: how evenly a document's labels share its regions and tags. None is 20 for "
        "words, and 1,000 for continuous regions, where it keeps one label from taking another's.",
        number(optional=True),
    )
    topic_strength: float | None = setting(
        None,
        "η in prediction: how much weight the label topics have beside the regions and tags. None "
        "is twice the regions and tags of an average training document, and at least 20.",
        number(least=0, optional=True),
        for_prediction=True,
    )
    label_prior: float = setting(
        0.01,
        "ξ, the weight that every label has in prediction, besides what the topics give it.",
        number(),
        for_prediction=True,
    )
    classifier_strength: float | None = setting(
        None,
        "What the classifier's probability is multiplied by, before it is added to ξ. None means "
        "`topic_strength`, as in the paper.",
        number(least=0, optional=True),
        for_prediction=True,
    )
    tag_weight: float | Mapping[str, float] | None = setting(
        None,
        "λ, the tags' share of a document's weight. It may be a dict with a share for each "
        "modality. None counts every region and tag alike.",
        rules.shares,
        needs="tags",
    )
    modalities: str = setting(
        "all",
        'What to read: "all", "visual" to ignore the tags, or "tags" to ignore the regions.',
        one_of("all", "visual", "tags"),
    )


@dataclass(eq=False, kw_only=True)
class M3LDASettings(M3LDAPriors, StockSettings):
    """The settings of `M3LDA`."""

    method: str | None = setting(
        "gibbs",
        'How to train: "gibbs", "collapsed", "cavi" or "svi". "gibbs" draws all the regions at '
        'once. "collapsed" is the paper\'s own sampler, which has the same posterior but draws one '
        'at a time, far more slowly. "cavi" is variational EM, and "svi" is the same with an '
        "M-step after each minibatch.",
        one_of("gibbs", "cavi", "svi", "collapsed"),
    )
    classifier: Any = setting(
        None,
        '"svm", or a scikit-learn classifier, which makes this the paper\'s M3LDA+. It is trained '
        "for each label, on the corpus's picture vectors or else its pooled regions.",
        rules.classifier,
    )
    prediction: str = setting(
        "auto",
        'How to predict: "auto", "sample" or "expect". "sample" runs the paper\'s five steps. '
        '"expect" takes their expectations, which is far faster but follows a single mode. "auto" '
        "samples for words, and takes expectations for continuous regions.",
        one_of("auto", "sample", "expect"),
        for_prediction=True,
    )
    n_chains: int = setting(
        16,
        "How many chains prediction averages. More chains help more than more sweeps.",
        whole_number(most=1024),
        flag="--chains",
        for_prediction=True,
    )
    burn_in: int = setting(
        10, "The sweeps that each chain discards.", whole_number(0, 10**6), for_prediction=True
    )
    n_sweeps: int = setting(
        25,
        "The sweeps that each chain then averages.",
        whole_number(most=10**6),
        flag="--sweeps",
        for_prediction=True,
    )
    n_background: int = setting(
        0,
        "How many background components there are. Every document may use them, for regions and "
        'tags that none of its labels names; those get the label "". The paper has none.',
        whole_number(0, 1000),
        flag="--background",
    )


# By each model's name in the command and in its files.
STOCK: dict[str, type[Settings]] = {
    "mmlda": MMLDASettings,
    "clda": CorrLDASettings,
    "trmmlda": TrMMLDASettings,
    "m3lda": M3LDASettings,
    "lda": LDASettings,
}
