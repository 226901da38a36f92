"""mmLDA, cLDA and tr-mmLDA as presets of `TopicModel`, and the settings that all presets have."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from mmtopics._utils.machine import usable_memory
from mmtopics.corpus import Corpus, Counts
from mmtopics.corpus.sharded import Documents, first_shard, shards
from mmtopics.estimators.definition import Definition
from mmtopics.estimators.fitting import Run
from mmtopics.estimators.settings import MAX_TOPICS, Setting, number, whole_number, with_settings
from mmtopics.estimators.topic_model import TopicModel
from mmtopics.inference import (
    clda_cavi,
    clda_gibbs,
    mmlda_cavi,
    mmlda_cvb0,
    mmlda_gibbs,
    trmmlda_cavi,
    trmmlda_gibbs,
)
from mmtopics.inference.predictors import proportions
from mmtopics.models import Gaussian, Sizes, clda, mmlda, trmmlda
from mmtopics.models.batch import widths
from mmtopics.specs.proportions import by_function

# Limits on the short mmLDA fit that other models start from: its passes, the documents that it
# visits with stochastic steps, and its passes when it starts mmLDA's own sampler.
_START_PASSES, _START_DOCUMENTS, _BURN_IN_PASSES = 30, 50_000, 10
# With so many words or more, mmLDA starts from collapsed passes, whatever `max_iter` and `tol` are.
_MANY_WORDS, _COLLAPSED_PASSES, _MOST_COLLAPSED_BYTES = 1000, 45, 1.5e9
# α and the two β for the checks. They all differ and none is 1, so that a swapped prior or a stray
# −1 changes the result.
CHECKED_PRIORS = 0.8, 0.6, 0.7


@dataclass(eq=False, repr=False)
class Preset(TopicModel):
    """A `TopicModel` whose model and kernels are fixed, and whose priors are plain settings."""

    n_topics: int = 50
    _: KW_ONLY
    max_iter: int = 500
    tol: float = 1e-4
    n_init: int = 1
    topic_smoothing: float = 0.1
    visual_smoothing: float = 0.3
    label_smoothing: float = 0.05
    learn_smoothing: bool = False
    n_visual_words: int | None = None
    concentration: float | None = None
    random_state: int | None = 0
    devices: int | str | None = None
    verbose: bool = False
    method: str = "cavi"
    batch_size: int | None = None
    learning_rate: float | Callable[[Any], Any] | None = None


def shared_priors(model: Preset, corpus: Corpus) -> mmlda.Priors:
    """α and the two β, with which every stock model's Priors begin."""
    beta = float(model.visual_smoothing)
    visual = beta if isinstance(corpus.regions, Counts) else Gaussian(beta)
    return mmlda.Priors(float(model.topic_smoothing), visual, float(model.label_smoothing))


def starting_topics(
    model: Preset, run: Run, corpus: Documents, n_topics: int, most: int = _START_PASSES
) -> dict[str, Any]:
    """Topics from a short mmLDA fit. From flat ones, cLDA and tr-mmLDA find poor optima."""
    first, stage = first_shard(corpus), f"starting {n_topics} topics"
    most = min(most, -(-_START_DOCUMENTS // len(corpus))) if run.steps else most
    kernel = mmlda_cavi.kernel(shared_priors(model, first))
    fit = run(
        kernel,
        corpus,
        model._sizes(first)._replace(n_topics=n_topics, n_text_topics=None),
        most=most,
        stage=stage,
    )
    return dict(fit.params._asdict())


def _start_mmlda(model: Preset, run: Run, corpus: Documents) -> dict[str, Any] | None:
    """Collapsed passes, where words are rare. Otherwise only the sampler needs a start."""
    sizes = model._sizes(first := first_shard(corpus))
    if sizes.n_visual_words >= _MANY_WORDS and not run.steps:
        n_bytes = 4 * sizes.n_topics * sum(map(_collapsed_entries, shards(corpus)))
        if n_bytes <= min(_MOST_COLLAPSED_BYTES, usable_memory() / 12):
            own = replace(run, max_iter=_COLLAPSED_PASSES, tol=0)
            kernel = mmlda_cvb0.kernel(shared_priors(model, first))
            return dict(own(kernel, corpus, sizes, stage="collapsed start").params._asdict())
    if model.method != "gibbs":
        return None
    # A sampler that draws its topics burns in slowly.
    return starting_topics(model, run, corpus, model.n_topics, _BURN_IN_PASSES)


def _collapsed_entries(corpus: Corpus) -> float:
    """The entries that collapsed passes would keep. They take only regions of one word."""
    if not isinstance(corpus.regions, Counts) or (sizes := widths(corpus, True))[:, 1].any():
        return math.inf
    return float(sizes[:, :3].sum())


_MMLDA = Definition(
    "mmlda",
    mmlda.model,
    mmlda.summed_model,
    mmlda.Params,
    shared_priors,
    {"cavi": mmlda_cavi.kernel, "gibbs": mmlda_gibbs.kernel},
    ignores=("tags", "label_priors", "extras"),
    merges_tokens=True,
    start=_start_mmlda,
    check={"priors": mmlda.Priors(*CHECKED_PRIORS)},
    learns_without_labels=True,
    **by_function(proportions.of_mmlda, ["regions"], topics="regions"),
)


@with_settings({})
@dataclass(eq=False, repr=False)
class MMLDA(Preset):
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

    _definition = _MMLDA


@with_settings({})
@dataclass(eq=False, repr=False)
class CorrLDA(Preset):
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

    _definition = replace(
        _MMLDA,
        name="clda",
        model=clda.model,
        summed_model=clda.summed_model,
        kernels={"cavi": clda_cavi.kernel, "gibbs": clda_gibbs.kernel},
        merges_tokens=False,  # The caption depends on z̄, which is summed a region at a time.
        start=lambda model, run, corpus: starting_topics(model, run, corpus, model.n_topics),
        learns_without_labels=False,
        **by_function(proportions.of_clda, topics="regions"),
    )


def _start_trmmlda(model: "TrMMLDA", run: Run, corpus: Documents) -> dict[str, Any]:
    visual = text = starting_topics(model, run, corpus, model.n_topics)
    if model.n_text_topics is not None and model.n_text_topics != model.n_topics:
        text = starting_topics(model, run, corpus, model.n_text_topics)
    return {"visual_topics": visual["visual_topics"], "label_topics": text["label_topics"]}


@with_settings(
    {
        "n_text_topics": Setting(
            "L, the number of topics for labels. None means as many as `n_topics`.",
            whole_number(most=MAX_TOPICS, optional=True),
        ),
        "ridge": Setting("ρ, the precision of the Normal prior on the regression.", number()),
    }
)
@dataclass(eq=False, repr=False, kw_only=True)
class TrMMLDA(Preset):
    """Topic-regression multi-modal LDA (Putthividhya, Attias and Nagarajan 2010).

    Regions and labels have separate topics, and a linear regression leads from the first to the
    second. Before its own passes, it runs up to 30 of mmLDA to start from.

    Args:
        {settings}

    Examples:
        >>> from mmtopics import Corpus, TrMMLDA
        >>> corpus = Corpus.from_counts([[9, 0], [0, 9]] * 5, [["sky"], ["grass"]] * 5)
        >>> model = TrMMLDA(n_topics=3, n_text_topics=2).fit(corpus)
        >>> model.params_.regression.shape
        (2, 3)
    """

    n_text_topics: int | None = None
    ridge: float = 0.02

    _definition = Definition(
        "trmmlda",
        trmmlda.model,
        trmmlda.summed_model,
        trmmlda.Params,
        lambda model, corpus: trmmlda.Priors(*shared_priors(model, corpus), float(model.ridge)),
        {"cavi": trmmlda_cavi.kernel, "gibbs": trmmlda_gibbs.kernel},
        sizes=lambda model, corpus: Sizes.of(corpus, model.n_topics, model.n_text_topics),
        ignores=_MMLDA.ignores,
        start=_start_trmmlda,
        check={"priors": trmmlda.Priors(*CHECKED_PRIORS, 0.5, 4.0, 3.0)},
        **by_function(proportions.of_trmmlda, ["labels"], topics="regions", text_topics="labels"),
    )
