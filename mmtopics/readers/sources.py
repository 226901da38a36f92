"""The options of `read_corpus`, and choosing the reader of documents that need no features."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from mmtopics.corpus import Corpus
from mmtopics.corpus.recipes import Remembered, reading_in, with_reading
from mmtopics.corpus.sharded import Documents
from mmtopics.corpus.stored import is_stored, open_corpus
from mmtopics.errors import InputError, warn
from mmtopics.readers.bags import read_bags
from mmtopics.readers.count_files import holds_counts, read_counts
from mmtopics.readers.mulan import read_arff
from mmtopics.readers.text import encoded_in, read_text, suffix_of
from mmtopics.readers.text_folder import holds_texts, read_text_folder
from mmtopics.readers.text_table import read_text_table
from mmtopics.readers.tokeniser import Tokeniser, remembered_in, tokenised_by

COLUMNS = "file_column", "label_column", "tag_column", "separator", "min_count", "extra_columns"
_OF_BAGS = "bag_column", "label_column", "tag_column", "separator", "min_count"
_OF_TEXT = "language", "stop_words", "stem"
_ALWAYS = *_OF_TEXT, "encoding", "remembered", "tokenised"
_OTHER_WORKBOOKS = {".numbers", ".ods", ".xls"}


class Reading(NamedTuple):
    """The options of `read_corpus` that say how the data is understood."""

    file_column: str | None = None
    label_column: str | None = None
    tag_column: str | None = None
    separator: str | None = None
    labels_from: str | None = None
    min_count: int | None = None
    review: str | Path | None = None
    extra_columns: Sequence[str] | None = None
    text_column: str | None = None
    bag_column: str | None = None
    pictures: str | Path | None = None
    encoding: str | None = None
    language: str | None = None
    stop_words: Sequence[str] | Path | None = None
    stem: bool | None = None
    # If the documents are for a model: how its own were read. The options above win over that.
    remembered: Remembered | None = None
    # Once `opened` has ended, how any text was split.
    tokenised: Remembered | None = None

    def recalled(self, key: str) -> Any:
        """One entry of what is remembered, or None."""
        return (self.remembered or {}).get(key)

    def only(self, *names: str) -> dict[str, Any]:
        """These options, by name."""
        return {name: getattr(self, name) for name in names}

    def allow_only(self, path: Path, *names: str) -> None:
        """Raise InputError if an option is set that is not among `names`."""
        for name, value in self._asdict().items():
            if value is not None and name not in (*names, *_ALWAYS):
                raise InputError(f"{path}: {flag_of(name)} does not apply; leave it out")

    def tokeniser(self) -> Tokeniser:
        """What splits the text: a model's own, with any options that are given."""
        given = {name: own for name, own in self.only(*_OF_TEXT).items() if own is not None}
        if isinstance(self.stop_words, Path):
            given["stop_words"] = read_text(self.stop_words).split()
        return replace(remembered_in(self.remembered) if self.remembered else Tokeniser(), **given)


def flag_of(option: str) -> str:
    """The command's flag for one of the options of `Reading`."""
    return f"--{option.replace('_', '-').replace('columns', 'column')}"


def is_finished(path: Path) -> bool:
    """Whether the path holds a ready corpus, so that no features need to be extracted."""
    return is_stored(path) if path.is_dir() else suffix_of(path) == ".arff" or holds_counts(path)


def holds_documents(path: Path, reading: Reading) -> bool:
    """Whether the path holds a ready corpus or texts, or is said to be a table of text or bags."""
    columns = "text_column", "bag_column"
    is_named = any(getattr(reading, name) or reading.recalled(name) for name in columns)
    return is_finished(path) or (holds_texts(path) if path.is_dir() else is_named)


@contextmanager
def opened(path: Path, reading: Reading) -> Iterator[Reading]:
    """Refuse a path or an option that no reader takes, and yield the options to read with."""
    if reading.separator == "":
        raise InputError("the separator is empty; give a character such as ';'")
    try:
        path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix == ".model":
        raise InputError(f"{path} is a model; DATA is a folder, a table or a data set")
    if suffix in _OTHER_WORKBOOKS:
        raise InputError(f"{path}: this kind of workbook cannot be read; save it as .xlsx or CSV")
    if reading.remembered is not None:
        if (reading.min_count or 1) > 1:
            warn("--min-count is only for training; a model reads every word that it knows")
        reading = reading._replace(min_count=None if is_finished(path) else 1)
    with (
        encoded_in(reading.encoding, reading.recalled("encoding")),
        tokenised_by(reading.tokeniser()) as noted,
    ):
        yield reading._replace(tokenised=noted)
    if not noted and (unused := [name for name in _OF_TEXT if getattr(reading, name)]):
        raise InputError(f"{path} has no text to split, so leave out {flag_of(unused[0])}")


def read_documents(path: Path, reading: Reading) -> Documents:
    """Read a ready corpus, a folder or a table of text, or else a table of bags."""
    with opened(path, reading) as own:
        found = _read(path, own)
    if isinstance(found, Corpus):
        warn_if_untagged(path, own, bool(found.tags))
        if noted := to_remember(reading_in(found.recipe), own):
            return replace(found, recipe=with_reading(None, noted))
    return found


def _read(path: Path, reading: Reading) -> Documents:
    if is_finished(path):
        reading.allow_only(path)
        is_arff = suffix_of(path) == ".arff"
        return (open_corpus if path.is_dir() else read_arff if is_arff else read_counts)(path)
    if path.is_dir():
        reading.allow_only(path, "text_column", "min_count", "extra_columns")
        return read_text_folder(path, **reading.only("min_count", "extra_columns", "remembered"))
    if column := reading.text_column or reading.recalled("text_column"):
        reading.allow_only(path, "text_column", *COLUMNS)
        return read_text_table(path, text_column=column, **reading.only(*COLUMNS, "remembered"))
    reading.allow_only(path, *_OF_BAGS)
    return read_bags(path, **reading.only(*_OF_BAGS, "remembered"))


def warn_if_untagged(path: Path, reading: Reading, has_tags: bool) -> None:
    """Warn if a model learned from tags, and the new data has none."""
    if (heading := reading.recalled("tag_column")) and not has_tags:
        warn(
            f"{path} gives no tags, which training had in the column {heading!r}; "
            "--tag-column names a table's tags"
        )


def to_remember(noted: Remembered, reading: Reading) -> Remembered:
    """What a reader noted, on top of what was remembered already."""
    found = {**noted, **(reading.tokenised or {}), "encoding": reading.encoding}
    return {**(reading.remembered or {}), **{k: own for k, own in found.items() if own is not None}}
