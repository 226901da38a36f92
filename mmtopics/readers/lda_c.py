"""LDA-C: a line for each document, of its number of distinct words and then word:count pairs."""

import re
from pathlib import Path

import numpy as np
from scipy import sparse

from mmtopics.corpus import Corpus
from mmtopics.corpus.names import MOST_NUMBERED, numbered, told_apart
from mmtopics.errors import InputError, warn
from mmtopics.readers.text import read_text

SUFFIXES = {".dat", ".lda-c", ".ldac"}
_LINE = re.compile(r"\s*\d{1,9}(\s+\d{1,18}:\d{1,18})*\s*", re.ASCII)


def read_lda_c(path: Path) -> Corpus:
    """Read an LDA-C file as visual words, with any labels and vocabulary that lie beside it."""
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
    if not 0 < (n_words := int(words.max(initial=-1)) + 1) <= MOST_NUMBERED:
        raise InputError(f"{path}: it needs from 1 to {MOST_NUMBERED:,} words, and has {n_words:,}")
    names = _vocabulary(path, n_words) or numbered(n_words, str(path))
    owners = np.repeat(np.arange(len(rows)), rows)
    matrix = sparse.coo_array((counts, (owners, words)), shape=(len(rows), len(names)))
    return Corpus.from_counts(matrix, _labels(path, len(rows)), visual_names=names)


def _vocabulary(path: Path, n_words: int) -> list[str] | None:
    """Line n + 1 of `x.dat.vocab`, as gensim writes it, `x.vocab` or `vocab.txt` is word n."""
    beside = Path(f"{path}.vocab"), path.with_suffix(".vocab"), path.with_name("vocab.txt")
    if (file := next(filter(Path.is_file, beside), None)) is None:
        return None
    # `splitlines` would also split at rarer characters, which a word may hold.
    lines = [line.strip() for line in re.split("\r\n?|\n", read_text(file).rstrip())]
    if len(lines) < n_words:
        warn(f"ignored {file}: it has {len(lines):,} words, and {path.name} uses {n_words:,}")
        return None
    return told_apart([line or str(number) for number, line in enumerate(lines)])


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
