import numpy as np
import pytest
from scipy import sparse

from mmtopics import Corpus, InputError
from mmtopics.inference import mmlda_cavi
from mmtopics.inference.drivers import chunking
from mmtopics.inference.drivers.chunking import prediction_chunks
from mmtopics.models import Bags, Sizes, mmlda, pad


def random_corpus(rng, n_documents, words_per_region=1):
    """With several words a region, some documents still hold only single words."""
    regions = [
        rng.multinomial(
            rng.choice([1, words_per_region]),
            np.ones(7) / 7,
            rng.integers(0, 2 ** rng.integers(1, 9)),
        )
        for _ in range(n_documents)
    ]
    text = rng.poisson(0.5, (2, n_documents, 4))
    return Corpus.from_regions(regions, text[0], text[1]), regions


def pooled(items, n_words):
    times = items.weights[..., None] * items.counts if isinstance(items, Bags) else items.weights
    counts = np.eye(n_words)[items.ids] * np.asarray(times)[..., None]
    return counts.sum((-3, -2) if isinstance(items, Bags) else -2)


@pytest.mark.parametrize("kind", [np.array, list, sparse.csr_matrix, sparse.coo_array, np.float16])
def test_any_kind_of_table_gives_the_same_counts(kind):
    table = [[0, 2, 1], [0, 0, 0], [5, 0, 0]]
    corpus = Corpus.from_counts(kind(table), kind(table))
    assert corpus.visual_counts().toarray().tolist() == table
    assert corpus.labels.matrix.toarray().tolist() == table
    assert corpus.region_totals().tolist() == [3, 0, 5]


@pytest.mark.parametrize(
    ("count", "fault"),
    [(-1, "negative"), (np.nan, "NaN"), (0.5, "fractional"), (np.inf, "limit"), (2**31, "limit")],
)
@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_a_bad_count_is_named_with_its_place(count, fault, kind):
    with pytest.raises(InputError, match=f"labels: .*row 1, column 0 .*{fault}"):
        Corpus.from_counts([[1], [1]], kind([[1.0, 0], [count, 0]]))


@pytest.mark.parametrize("word", [-1, 3])
def test_a_word_id_outside_the_vocabulary_is_refused(word):
    with pytest.raises(InputError, match=f"document 1: word id {word} "):
        Corpus.from_regions([[0], [2, word]], n_words=3)
    with pytest.raises(InputError, match=f"word id {word} "):
        Corpus.from_counts(sparse.csr_array(([1], [word], [0, 1]), shape=(1, 3)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Corpus.from_counts([[1], [1]], [[1]]), "labels: 1 rows for 2 documents"),
        (lambda: Corpus.from_counts([1, 2]), "rows × vocabulary"),
        (lambda: Corpus.from_counts([[1], [1, 2]]), "differ in length"),
        (lambda: Corpus.from_counts([[1]], ["sky"]), "list of words"),
        (lambda: Corpus.from_counts([[1, 1]], visual_names=["a", "A "]), "more than one column"),
        (lambda: Corpus.from_counts([[1, 1]], visual_names=["a"]), "1 names for 2 columns"),
        (lambda: Corpus.from_regions([[0, 1]]), "n_words"),
        (lambda: Corpus.from_regions(vectors=[[[np.nan]]]), "NaN"),
        (lambda: Corpus.from_regions(vectors=[[[1e39]]]), "beyond"),
        (lambda: Corpus.from_regions(vectors=[[[1.0]]], picture_vectors=[[1e39]]), "beyond"),
        (lambda: Corpus.from_regions(vectors=[[[1.0]]], boxes=[[[0, 0, 1, 1e10]]]), "beyond"),
        (lambda: Corpus.from_regions(vectors=[[[1.0]], [[1.0, 2.0]]]), "document 1"),
        (lambda: Corpus.from_regions([[0]], n_words=1, boxes=[[[0, 0, 1]]]), "boxes"),
    ],
)
def test_malformed_arrays_get_a_named_error(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_spelling_does_not_make_a_new_label():
    labels = [["Sky", "ba\u0308r"], ["sky ", "bär"], ["sky", "007"]]
    corpus = Corpus.from_counts([[1]] * 3, labels)
    assert corpus.labels.names == ("007", "bär", "sky")
    assert corpus.labels.word_totals().tolist() == [1, 2, 3]


def test_a_count_beyond_float32_stays_exact():
    corpus = Corpus.from_counts([[2**24 + 1, 1]])
    assert corpus.visual_counts()[0, 0] == 2**24 + 1
    assert corpus.region_totals()[0] == 2**24 + 2


@pytest.mark.parametrize("seed", range(5))
def test_selecting_rows_keeps_each_document_whole(seed):
    rng = np.random.default_rng(seed)
    corpus, regions = random_corpus(rng, 12, words_per_region=2)
    rows = rng.integers(12, size=9)
    chosen = corpus[rows]
    assert chosen.ids == tuple(map(str, rows))
    assert np.array_equal(chosen.words.matrix.toarray(), np.vstack([regions[r] for r in rows]))
    assert np.array_equal(
        chosen.tags["tags"].matrix.toarray(), corpus.tags["tags"].matrix.toarray()[rows]
    )


@pytest.mark.parametrize("merge", [False, True])
@pytest.mark.parametrize("words_per_region", [1, 3])
def test_padding_and_chunking_lose_no_token(merge, words_per_region):
    corpus, _ = random_corpus(np.random.default_rng(0), 3000, words_per_region)
    counts = corpus.visual_counts().toarray()
    batch = pad(corpus[:50], merge=merge)
    assert np.array_equal(pooled(batch.regions, 7), counts[:50])
    assert np.array_equal(pooled(batch.labels, 4), corpus.labels.matrix.toarray()[:50])
    assert merge or set(np.unique(batch.regions.weights)) == {0, 1}

    batches = training_chunks(corpus, merge)
    assert len({batch.regions.weights.shape for batch in batches}) <= 5
    assert np.array_equal(sum(pooled(b.regions, 7).sum(0) for b in batches), counts.sum(0))

    seen = np.zeros_like(counts, float)
    for rows, batch in prediction_chunks(corpus, merge, depth=100):
        seen[rows] += pooled(batch.regions, 7)[: len(rows)]
    assert np.array_equal(seen, counts)


def test_a_long_document_of_single_words_shares_a_batch_with_a_short_one_of_bags():
    corpus = Corpus.from_regions([[[1, 1, 0]], [[1, 0, 0], [0, 1, 0]] * 5])
    (batch,) = training_chunks(corpus, True)
    assert pooled(batch.regions, 3).sum(0).tolist() == [6, 6, 0]


def training_chunks(corpus, merge):
    kernel = mmlda_cavi.kernel(mmlda.Priors())._replace(samples=not merge)
    return list(chunking.plan_chunks(kernel, corpus, Sizes.of(corpus, 100)).batches(corpus, None))
