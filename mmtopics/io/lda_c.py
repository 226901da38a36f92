"""LDA-C: a line for each document, of its number of distinct words and then word:count pairs."""

import re
from pathlib import Path

import numpy as np
from scipy import sparse

from mmtopics.corpus import Corpus
from mmtopics.errors import InputError
from mmtopics.io.text import read_text

SUFFIXES = {".dat", ".lda-c", ".ldac"}
MAX_WORDS = 5_000_000
_LINE = re.compile(r"\s*\d{1,9}(\s+\d{1,18}:\d{1,18})*\s*", re.ASCII)


def read_lda_c(path: Path) -> Corpus:
    """Read an LDA-C file as visual words, with the labels from a file beside it, if any."""
    rows, pairs = [], []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        if not _LINE.fullmatch(line):
            raise InputError(f"{path}: line {number} is not LDA-C, as in '2 0:3 17:1'")
        stated, *own = map(int, line.replace(":", " ").split())
        if 2 * stated != len(own):
            raise InputError(f"{path}: line {number} states {stated} words and has {len(own) // 2}")
        rows.append(stated)
        pairs += own
    words, counts = np.array(pairs, np.int64).reshape(-1, 2).T
    if not 0 < (n_words := int(words.max(initial=-1)) + 1) <= MAX_WORDS:
        raise InputError(f"{path}: it needs from 1 to {MAX_WORDS:,} words, and has {n_words:,}")
    owners = np.repeat(np.arange(len(rows)), rows)
    matrix = sparse.coo_array((counts, (owners, words)), shape=(len(rows), n_words))
    # Naming each word by its number lets one model read files whose largest word ids differ.
    names = list(map(str, range(n_words)))
    return Corpus.from_counts(matrix, _labels(path, len(rows)), visual_names=names)


def _labels(path: Path, n_documents: int) -> list[list[str]] | None:
    """Read the labels in `train-label.dat` for `train-data.dat`, or in `x.labels` for `x.dat`."""
    stems = (word.join(path.stem.rsplit("data", 1)) for word in ("label", "labels"))
    beside = [*map(path.with_stem, stems), path.with_suffix(".labels")]
    if (file := next((one for one in beside if one != path and one.is_file()), None)) is None:
        return None
    lines = read_text(file).splitlines()
    if len(lines) < n_documents or any(map(str.strip, lines[n_documents:])):
        raise InputError(f"{file}: {len(lines):,} lines for {n_documents:,} documents")
    return [line.split() for line in lines[:n_documents]]
