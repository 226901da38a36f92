"""Corel5K's photographs as the tr-mmLDA paper's 256 visual words."""

from functools import cache

import numpy as np

from benchmarks.papers.folder import Folder
from mmtopics import MMLDA, Corpus, CorrLDA, TrMMLDA

ALL_PATCHES = 54


@cache
def words(folder: Folder, n_patches: int = ALL_PATCHES) -> list[Corpus]:
    """The training and test corpora, with one codebook for every experiment."""
    if n_patches < ALL_PATCHES:
        return [_subsampled(corpus, n_patches) for corpus in words(folder, ALL_PATCHES)]
    train, test = folder.corpora("corel5k/{}.csv")
    codebook = folder.model("corel-codebook", MMLDA(1, max_iter=1), train)
    return [codebook.encode(corpus) for corpus in (train, test)]


def _subsampled(corpus: Corpus, n_patches: int) -> Corpus:
    rng = np.random.default_rng(0)
    masks = [rng.permutation(n) < n_patches for n in corpus.region_totals()]
    return corpus._keep_regions(np.concatenate(masks))


def clda(folder: Folder, k: int, n_patches: int = ALL_PATCHES) -> CorrLDA:
    return folder.model(f"clda-K{k}-N{n_patches}", CorrLDA(k), words(folder, n_patches)[0])


def unsmoothed(folder: Folder, k: int, n_patches: int, model: str) -> CorrLDA | TrMMLDA:
    """The paper's topics are maximum likelihood. Ours need some prior, so this has almost none."""
    faint = {"visual_smoothing": 1e-3, "label_smoothing": 1e-3}
    estimator = CorrLDA(k, **faint) if model == "cLDA" else TrMMLDA(k, n_text_topics=50, **faint)
    return folder.model(
        f"unsmoothed-{model}-K{k}-N{n_patches}", estimator, words(folder, n_patches)[0]
    )


def trmmlda(folder: Folder, k: int, n_patches: int = ALL_PATCHES, text: int = 50) -> TrMMLDA:
    name, train = f"trmmlda-K{k}-N{n_patches}-L{text}", words(folder, n_patches)[0]
    return folder.model(name, TrMMLDA(k, n_text_topics=text), train)
