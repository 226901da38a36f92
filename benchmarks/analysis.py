"""Plain LDA and its tools on real data: python -m benchmarks.analysis DATA [PART ...]

The parts are coherence, priors, recovery and scenes.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from benchmarks import real
from mmtopics import LDA, Corpus, DataWarning, analysis, read_corpus


def coherence(data: Path) -> None:
    from gensim.corpora import Dictionary
    from gensim.models import CoherenceModel

    corpus = read_corpus(data / "text/ap/train-data.dat")
    model, counts = LDA(20).fit(corpus), corpus.visual_counts()
    texts = [[corpus.words.words[column] for column in row] for row in counts.tolil().rows]
    topics = [[word for word, _ in own] for own in model.topics(10)]
    print(*map(" ".join, topics), sep="\n")
    given = {"topics": topics, "texts": texts, "dictionary": Dictionary(texts), "processes": 1}
    for ours, theirs in (("umass", "u_mass"), ("npmi", "c_npmi")):
        peer = CoherenceModel(**given, coherence=theirs, topn=10, window_size=max(map(len, texts)))
        found = analysis.coherence(model, corpus, ours)
        gap = np.abs(found - peer.get_coherence_per_topic()).max()
        print(f"{ours}: mean {found.mean():.4f}; largest difference from gensim {gap:.1e}")


def priors(data: Path) -> None:
    train, test = real.lda_c(data / "text/ap")
    for learned in (True, False):
        model = LDA(20, learn_smoothing=learned).fit(train)
        print(f"learn_smoothing={learned}: perplexity {model.perplexity(test):.0f}")


def recovery(data: Path) -> None:
    """Generated documents of 100 words, 40 for each topic, with Σα = 0.8 and β = 0.05."""
    for n_topics in (10, 50, 100, 200, 500):
        rng = np.random.default_rng(n_topics)
        topics = rng.dirichlet(np.full(2000, 0.05), n_topics)
        theta = rng.dirichlet(np.full(n_topics, 0.8 / n_topics), 40 * n_topics)
        model = LDA(n_topics).fit(Corpus.from_counts(rng.multinomial(100, theta @ topics)))
        found = ((np.sqrt(topics) @ np.sqrt(model.components_).T).max(1) > 0.9).sum()
        learned = f"Σα {model.params_.alpha.sum():.2f}, β {model.smoothing_['visual']:.3f}"
        print(f"K = {n_topics}: {found} topics found; {learned}", flush=True)


def scene_accuracy(lda, train, test) -> float:
    """Logistic regression on the proportions, with its penalty chosen on the training rows."""
    first, second = (own.visual_counts() for own in (train, test))
    first, second = lda.fit_transform(first), lda.transform(second)
    search = GridSearchCV(LogisticRegression(max_iter=2000), {"C": np.logspace(-1, 4, 11)})
    return search.fit(first, real.classes(train)).score(second, real.classes(test))


def scenes(data: Path) -> None:
    train, test = real.lda_c(data / "labelme-scenes")
    makers = {
        "ours": lambda k, seed: LDA(k, random_state=seed),
        "scikit-learn": lambda k, seed: LatentDirichletAllocation(
            k, max_iter=50, random_state=seed
        ),
    }
    for n_topics in (20, 40):
        for name, make in makers.items():
            found = [scene_accuracy(make(n_topics, seed), train, test) for seed in range(3)]
            print(f"K = {n_topics}, {name}: {np.mean(found):.3f}", np.round(found, 3), flush=True)


PARTS = {"coherence": coherence, "priors": priors, "recovery": recovery, "scenes": scenes}

if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
