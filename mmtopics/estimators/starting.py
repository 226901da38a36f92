"""What the estimators take from mmLDA: its priors, and topics to start from."""

from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import Documents, specimen
from mmtopics.estimators.base import TopicModel
from mmtopics.estimators.fitting import Run
from mmtopics.inference import mmlda_cavi
from mmtopics.models import Sizes, mmlda

# Stochastic steps need so many documents rather than so many passes.
_START_PASSES, _START_DOCUMENTS = 30, 50_000


def shared_priors(model: TopicModel, corpus: Corpus) -> mmlda.Priors:
    visual = model._visual_prior(corpus)
    return mmlda.Priors(float(model.topic_smoothing), visual, float(model.label_smoothing))


def starting_topics(
    model: TopicModel, run: Run, corpus: Documents, n_topics: int, most: int = _START_PASSES
) -> mmlda.Params:
    """A short mmLDA fit. From nearly flat topics, cLDA and tr-mmLDA settle in poor optima."""
    like, stage = specimen(corpus), f"starting {n_topics} topics"
    most = min(most, -(-_START_DOCUMENTS // len(corpus))) if run.steps else most
    kernel = mmlda_cavi.kernel(shared_priors(model, like))
    fit = run(kernel, corpus, Sizes.of(like, n_topics), most=most, stage=stage)
    params: mmlda.Params = fit.params
    return params
