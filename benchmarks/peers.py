"""Other libraries' topic models, each as a curve of training time against its topics so far."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from benchmarks.quality import ALPHA, BETA
from mmtopics import Corpus
from mmtopics._utils.machine import usable_cores


class Point(NamedTuple):
    name: str
    passes: int
    # Without the time to convert the corpus.
    seconds: float
    # Over the visual words.
    topics: np.ndarray


def seconds_of(work: Callable[[], Any]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _best_workers(prepare: Callable[[int], Callable[[], Any]]) -> int:
    """`prepare` gives a short job for so many workers. Its first run starts their pool."""
    jobs = {n: prepare(n) for n in sorted({1, min(2, usable_cores()), usable_cores()})}
    return min(jobs, key=lambda n: min(seconds_of(jobs[n]) for _ in range(2)))


def _as_one_vocabulary(corpus: Corpus) -> sparse.csr_array:
    """A peer reads the same tokens as we do, with the labels as further words."""
    return sparse.hstack([corpus.visual_counts(), corpus.labels.matrix], format="csr")


def scikit_learn(corpus: Corpus, n_topics: int, passes: int, inner_steps: int = 20) -> Point:
    from sklearn.decomposition import LatentDirichletAllocation

    priors = {"doc_topic_prior": ALPHA, "topic_word_prior": BETA, "random_state": 0}
    priors["max_doc_update_iter"] = inner_steps
    make, counts = (
        partial(LatentDirichletAllocation, n_topics, **priors),
        _as_one_vocabulary(corpus),
    )
    jobs = _best_workers(lambda n: partial(make(max_iter=1, n_jobs=n).fit, counts[:1000]))
    peer = make(max_iter=passes, n_jobs=jobs)
    seconds = seconds_of(lambda: peer.fit(counts))
    topics = peer.components_[:, : corpus.words.n_words]
    return Point(f"scikit-learn, {inner_steps} steps, {jobs} jobs", passes, seconds, topics)


def tomotopy_model(
    counts: sparse.csr_array, n_topics: int | None, labels: Any = None, **settings: Any
) -> Any:
    """LDA, or with `labels` Labeled LDA, with α left as it is."""
    import tomotopy

    settings = {"alpha": ALPHA, "eta": BETA, "seed": 0} | settings
    model = (
        tomotopy.LDAModel(k=n_topics, **settings) if n_topics else tomotopy.LLDAModel(**settings)
    )
    model.optim_interval, names = 0, np.arange(counts.shape[1]).astype(str).astype(object)
    own_labels = [] if labels is None else labels.tolil().rows
    for row in range(counts.shape[0]):
        own = slice(*counts.indptr[row : row + 2])
        more = {} if labels is None else {"labels": list(map(str, own_labels[row]))}
        model.add_doc(list(np.repeat(names[counts.indices[own]], counts.data[own])), **more)
    return model


def tomotopy_topics(model: Any, shape: tuple[int, int]) -> np.ndarray:
    """In our order of topics and words. A word that it never saw gets the least that any has."""
    topics = range(getattr(model, "k2", model.k))  # Pachinko allocation's k counts its groups.
    found = np.array([model.get_topic_word_dist(k) for k in topics], float)
    rows = list(map(int, getattr(model, "topic_label_dict", topics)))
    topics = np.ones(shape)
    topics[rows] = found.min(1, keepdims=True)
    topics[np.ix_(rows, list(map(int, model.used_vocabs)))] = found
    return topics


def tomotopy(
    corpus: Corpus, n_topics: int | None, stops: Sequence[int], **settings: Any
) -> Iterator[Point]:
    """Without `n_topics`, Labeled LDA."""
    counts = _as_one_vocabulary(corpus) if n_topics else corpus.visual_counts()
    labels = None if n_topics else corpus.labels.matrix
    warnings.filterwarnings("ignore", "The training result may differ")

    def trial(workers: int) -> Callable[[], Any]:
        some = None if labels is None else labels[:4500]
        model = tomotopy_model(counts[:4500], n_topics, some, **settings)
        return lambda: model.train(3, workers=workers)

    workers, model = _best_workers(trial), tomotopy_model(counts, n_topics, labels, **settings)
    seconds, shape = 0.0, (n_topics or corpus.labels.n_words, counts.shape[1])
    for done, stop in zip((0, *stops), stops, strict=False):
        seconds += seconds_of(partial(model.train, stop - done, workers=workers))
        topics = tomotopy_topics(model, shape)[:, : corpus.words.n_words]
        yield Point(f"tomotopy, workers={workers}", stop, seconds, topics)


def topica(corpus: Corpus, n_topics: int, alpha: float, beta: float) -> Point:
    """SparseLDA's 200 sweeps. It then averages five samples, over 125 more."""
    import topica

    counts = _as_one_vocabulary(corpus)
    tokens = np.repeat(counts.indices, counts.data).astype(str)
    documents = np.split(tokens, np.cumsum(counts.sum(1))[:-1])
    given = topica.Corpus.from_documents([own.tolist() for own in documents])
    peer = topica.LDA(n_topics, alpha_sum=alpha * n_topics, beta=beta, num_threads=usable_cores())
    seconds = seconds_of(partial(peer.fit, given, iters=200, keep_theta_draws=False))
    topics = np.zeros((n_topics, counts.shape[1]))
    topics[:, list(map(int, peer.vocabulary))] = peer.topic_word
    return Point("topica", 200, seconds, topics[:, : corpus.words.n_words])


def gensim(corpus: Corpus, n_topics: int, passes: int) -> Point:
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaModel, LdaMulticore

    counts = _as_one_vocabulary(corpus)
    documents = list(Sparse2Corpus(sparse.csr_matrix(counts), documents_columns=False))
    words = {index: str(index) for index in range(counts.shape[1])}
    settings = {"num_topics": n_topics, "id2word": words, "alpha": ALPHA, "eta": BETA}

    def make(workers: int) -> Any:
        kind = LdaModel if workers == 1 else partial(LdaMulticore, workers=workers)
        return partial(kind, eval_every=None, random_state=0, **settings)

    workers = _best_workers(lambda n: partial(make(n), documents))
    began, model = time.perf_counter(), make(workers)(documents, passes=passes)
    seconds, topics = time.perf_counter() - began, model.get_topics()[:, : corpus.words.n_words]
    return Point(f"gensim, workers={workers}", passes, seconds, topics)


def numpyro_svi(corpus: Corpus, n_topics: int, steps: int, learning_rate: float) -> Point:
    """Our own NumPyro model with z summed out, a Normal guide and Adam. Compiling is not timed."""
    import jax
    import optax
    from numpyro.infer import SVI, Trace_ELBO, init_to_uniform
    from numpyro.infer.autoguide import AutoNormal

    from mmtopics.models import Sizes, mmlda, pad

    given = pad(corpus, merge=True), Sizes.of(corpus, n_topics), mmlda.Priors(ALPHA, BETA, BETA)
    guide = AutoNormal(mmlda.summed_model, init_loc_fn=init_to_uniform(radius=0.5))
    adam = optax.adam(optax.cosine_decay_schedule(learning_rate, steps))
    svi = SVI(mmlda.summed_model, guide, adam, Trace_ELBO())
    state, step = svi.init(jax.random.key(0), *given), jax.jit(lambda s: svi.update(s, *given)[0])
    state, began = jax.block_until_ready(step(step(state))), time.perf_counter()
    for _ in range(steps - 2):
        state = jax.block_until_ready(step(state))
    seconds = time.perf_counter() - began
    draws = guide.sample_posterior(jax.random.key(1), svi.get_params(state), sample_shape=(20,))
    return Point(
        f"NumPyro SVI, rate {learning_rate}", steps, seconds, draws["visual_topics"].mean(0)
    )
