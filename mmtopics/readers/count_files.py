"""Sparse counts of words: LDA-C, UCI's bag of words, Matrix Market, and SciPy's `.npz`."""

import io
import re
import zipfile
from pathlib import Path

import numpy as np
from scipy import sparse

from mmtopics._utils.files import note_input
from mmtopics.corpus import Corpus
from mmtopics.corpus.names import MOST_NUMBERED, numbered, told_apart
from mmtopics.errors import InputError, warn
from mmtopics.readers.text import read_text, suffix_of, unpacked_name

_LDA_C, _MATRIX_MARKET = {".dat", ".lda-c", ".ldac"}, {".mtx", ".mm"}
_UCI_NAME = re.compile(r"docword\b.*\.txt|.*\.uci", re.IGNORECASE)
_LINE = re.compile(r"\s*\d{1,9}(\s+\d{1,18}:\d{1,18})*\s*", re.ASCII)
_MOST_DOCUMENTS = 50_000_000


def holds_counts(path: Path) -> bool:
    """Whether the file's name is that of one of these formats."""
    is_uci = _UCI_NAME.fullmatch(unpacked_name(path).name)
    return bool(is_uci) or suffix_of(path) in {*_LDA_C, *_MATRIX_MARKET, ".npz"}


def read_counts(path: Path) -> Corpus:
    """Read such a file as words, with any labels and vocabulary that lie beside it."""
    matrix, listed = _matrix(path), _vocabulary(name := unpacked_name(path))
    n_documents, n_words = matrix.shape
    # R's tm may write words × documents. The vocabulary tells which it is.
    if listed and suffix_of(path) in _MATRIX_MARKET and n_documents == len(listed[1]) != n_words:
        matrix, n_documents, n_words = matrix.T, n_words, n_documents
    if not 0 < n_words <= MOST_NUMBERED:
        raise InputError(f"{path}: it needs from 1 to {MOST_NUMBERED:,} words, and has {n_words:,}")
    if n_documents > _MOST_DOCUMENTS:
        raise InputError(f"{path}: it has {n_documents:,} documents, over {_MOST_DOCUMENTS:,}")
    if listed and len(listed[1]) < n_words:
        file, words = listed
        warn(f"ignored {file}: it has {len(words):,} words, and {path.name} uses {n_words:,}")
        listed = None
    names = told_apart(listed[1]) if listed else numbered(n_words, str(path))
    matrix.resize(n_documents, len(names))
    return Corpus.from_counts(matrix, _labels(name, n_documents), visual_names=names)


def _matrix(path: Path) -> sparse.coo_array:
    from scipy.io import mmread

    if suffix_of(path) in _LDA_C:
        return _lda_c(path)
    if suffix_of(path) == ".npz":
        note_input(path)
        try:
            return sparse.coo_array(sparse.load_npz(path))
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{path}: no matrix that scipy.sparse.save_npz wrote") from error
    text, kind = read_text(path), "Matrix Market"
    if suffix_of(path) not in _MATRIX_MARKET:
        # Apart from its three lines of sizes, UCI's format is Matrix Market's.
        *sizes, entries = f"{text}\n".split("\n", 3)
        banner, kind = "%%MatrixMarket matrix coordinate real general", "UCI's bag of words"
        text = f"{banner}\n{' '.join(size.strip() for size in sizes)}\n{entries}"
    try:
        return sparse.coo_array(mmread(io.StringIO(text), spmatrix=False))
    except (ValueError, OverflowError, MemoryError) as error:
        raise InputError(f"{path}: cannot be read as {kind} ({error})") from error


def _lda_c(path: Path) -> sparse.coo_array:
    """A line for each document, of its number of distinct words and then word:count pairs."""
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
    owners, shape = np.repeat(np.arange(len(rows)), rows), (len(rows), words.max(initial=-1) + 1)
    return sparse.coo_array((counts, (owners, words)), shape=shape)


def _vocabulary(path: Path) -> tuple[Path, list[str]] | None:
    """The file that has a word on each line, in the order of the columns, and those words."""
    beside = (
        Path(f"{path}.vocab"),  # As gensim writes it.
        path.with_suffix(".vocab"),
        path.with_name(path.name.replace("docword", "vocab")),
        path.with_name("vocab.txt"),
    )
    if (file := next((one for one in beside if one != path and one.is_file()), None)) is None:
        return None
    # `splitlines` would also split at rarer characters, which a word may hold.
    lines = re.split("\r\n?|\n", read_text(file).rstrip())
    return file, [line.strip() or str(number) for number, line in enumerate(lines)]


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
