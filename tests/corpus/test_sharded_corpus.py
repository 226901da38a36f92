"""Corpora on disk, and streaming them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mmtopics import M3LDA, MMLDA, Corpus, CorrLDA, InputError, M3LDAPlus, open_corpus, write_corpus
from mmtopics._utils.temporary import narrowest_integers
from mmtopics.corpus import stored
from mmtopics.encoding.encoding import Encoding
from mmtopics.inference.drivers import chunk_store
from tests.inference.test_kernels import assert_trees_close
from tests.samples import ragged, scenes, vector_scenes

pytestmark = pytest.mark.filterwarnings("ignore::mmtopics.DataWarning")
CORPUS = scenes(150)[0]


@pytest.fixture(autouse=True)
def _small_shards(monkeypatch):
    monkeypatch.setattr(stored, "_SHARD_BYTES", 130_000)


@pytest.mark.parametrize("corpus", [CORPUS, ragged(2), vector_scenes(90)[0]], ids=repr)
def test_a_corpus_comes_back_as_it_was_written(corpus, tmp_path):
    cuts = np.split(np.arange(len(corpus)), [1, 1, len(corpus) // 2])
    write_corpus(tmp_path / "c", (corpus[rows] for rows in cuts))
    found = open_corpus(tmp_path / "c")
    assert len(found) == len(corpus)
    assert len(list(found.shards())) > 1 or len(corpus) < 10
    loaded = found.load()
    assert (loaded.ids, loaded.labels.names) == (corpus.ids, corpus.labels.names)
    assert loaded._digest() == corpus._digest()


def test_later_parts_bring_new_words_and_modalities(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "_SHARD_BYTES", 1)
    parts = [
        Corpus.from_counts([[1, 0]], [["sky"]]),
        Corpus.from_counts([[0, 300], [0, 0]], [["Sky ", "cow"], []], [["x"], []]),
    ]
    found = write_corpus(tmp_path / "c", parts).load()
    assert (found.ids, found.labels.names) == (("0", "1", "2"), ("sky", "cow"))
    assert found.labels.matrix.toarray().tolist() == [[1, 0], [1, 1], [0, 0]]
    assert found.tags["tags"].row_totals().tolist() == [0, 1, 0]
    assert found.region_totals().tolist() == [1, 300, 0]


def test_a_failed_write_keeps_the_earlier_corpus_and_the_next_one_tidies_up(tmp_path):
    folder = tmp_path / "c"
    write_corpus(folder, CORPUS[:3])
    with pytest.raises(InputError, match="same kind of regions"):
        write_corpus(folder, [CORPUS, vector_scenes(3)[0]])
    assert len(open_corpus(folder).load()) == 3
    assert len(write_corpus(folder, CORPUS[:2])) == len(list(folder.iterdir())) == 2
    with pytest.raises(InputError, match="holds other files"):
        write_corpus(tmp_path, CORPUS)
    shard = next(folder.glob("*-000000.safetensors"))
    shard.write_bytes(shard.read_bytes()[:-3])
    with pytest.raises(InputError, match="truncated"):
        open_corpus(folder).load()


def test_a_corpus_of_format_1_opens():
    corpus = open_corpus(Path(__file__).parents[1] / "fixtures/corpus-1").load()
    assert (corpus.ids, corpus.labels.names) == (("a", "b"), ("sea", "sky"))
    assert corpus.visual_counts().toarray().tolist() == [[1, 0, 2], [0, 1, 0]]
    assert corpus.boxes.tolist() == [[0, 0, 9, 9], [9, 0, 9, 9], [0, 0, 300, 9]]


def test_narrowing_loses_no_value():
    rng = np.random.default_rng(0)
    for top in (1, 127, 128, 2**15, 2**31, 2**40):
        for array in (
            np.append(rng.integers(-1, top, 9), top),
            np.array([top, 0.5]),
            np.ones(2) * top,
        ):
            assert np.array_equal(narrowest_integers(array), array)
    assert narrowest_integers(np.array([-1, 127])).dtype == np.int8


@pytest.mark.parametrize(
    "model",
    [
        MMLDA(10, max_iter=8, tol=0),
        pytest.param(M3LDA(10, max_iter=8, prediction="expect"), marks=pytest.mark.slow),
        pytest.param(CorrLDA(10, method="svi", max_iter=2, batch_size=32), marks=pytest.mark.slow),
    ],
    ids=repr,
)
def test_streaming_changes_no_result(model, tmp_path, monkeypatch):
    on_disk = write_corpus(tmp_path / "c", CORPUS)
    resident = model.fit(on_disk).params_
    monkeypatch.setattr(chunk_store, "_MOST_RESIDENT_FROM_DISK", 0)
    assert_trees_close(resident, model.fit(on_disk).params_, 1e-6)
    assert model.annotate(on_disk) == model.annotate(CORPUS)
    assert model.search(on_disk, "sky sea", 7) == model.search(CORPUS, "sky sea")[:7]
    assert model.evaluate(on_disk) == model.evaluate(CORPUS)
    if model.method == "cavi":
        assert_trees_close(resident, model.fit(CORPUS).params_, 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("model", [M3LDA(6, n_visual_words=12), M3LDA(6), M3LDAPlus(6)], ids=repr)
def test_vectors_on_disk_train_a_model(model, tmp_path):
    on_disk = write_corpus(tmp_path / "c", vector_scenes(150)[0])
    assert model.fit(on_disk).evaluate(vector_scenes(40, seed=1)[0])["model"]["map"] > 0.95


def test_a_job_that_cannot_fit_names_the_setting_to_change(monkeypatch):
    monkeypatch.setenv("MMTOPICS_MEMORY_GB", "0.01")
    with pytest.raises(InputError, match=r"the topics would need about .* fewer topics"):
        MMLDA(10_000).fit(Corpus.from_counts(np.ones((2, 900)), np.ones((2, 1))))
    with pytest.raises(InputError, match="use method='svi'"):
        MMLDA(200).fit(Corpus.from_counts(np.ones((9000, 2)), np.ones((9000, 1))))


@pytest.mark.skipif(not Path("/proc/self/smaps").exists(), reason="it reads Linux's accounts")
@pytest.mark.parametrize("mode", ["r", "c"])
def test_encoding_lets_go_of_mapped_vectors_and_loses_none(mode, tmp_path):
    corpus = vector_scenes(90)[0]
    np.save(path := tmp_path / "vectors.npy", corpus.regions)
    mapped = np.load(path, mmap_mode=mode)
    if mode == "c":  # Changes to this kind of mapping exist only in memory.
        mapped += 1
    before = np.array(mapped)
    Encoding.learn(replace(corpus, regions=mapped), 0, None, seed=0)
    accounts = Path("/proc/self/smaps").read_text().split(str(path))[1]
    assert (int(accounts.split("Rss:")[1].split()[0]) == 0) == (mode == "r")
    np.testing.assert_array_equal(mapped, before)
