"""Arguments and options that several commands take."""

import inspect
import os
import shlex
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from mmtopics.cli import own_model
from mmtopics.errors import InputError

if TYPE_CHECKING:
    from mmtopics.corpus import Corpus
    from mmtopics.photos.archive.collection import Collection

Command = Callable[..., None]


def option(text: str, *flags: str, **more: Any) -> Any:
    """A Typer option with this help text."""
    return typer.Option(*flags, help=text, **more)


ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that train wrote.")]
Data = Annotated[
    Path,
    typer.Argument(
        metavar="DATA", help="A photo folder, a table of pictures, a video, or a data set."
    ),
]
Top = Annotated[int, option("Labels for each picture.", min=1)]
Balance = Annotated[
    float, option("Rank by share / frequency^B, to favour rare labels.", metavar="B", min=0, max=10)
]
Json = Annotated[bool, option("Print JSON.", "--json")]

Features = Literal["dinov2", "sift", "opponent-sift", "sift+gist", "opponent-sift+gist"]
Patches = Annotated[int | None, option("The most patches of a picture. [default: 256]", min=1)]

Out = Annotated[Path | None, option("Write the CSV here.", metavar="FILE.csv")]
SegmentSeconds = Annotated[float, option("The length of a video's segments.", min=0.01, max=86400)]

_READING = {
    "file_column": Annotated[str | None, option("The table's column of picture paths.")],
    "label_column": Annotated[str | None, option("The table's column of labels.")],
    "tag_column": Annotated[str | None, option("The table's column of tags.")],
    "separator": Annotated[
        str | None, option("The characters between the labels in a cell or keyword.")
    ],
    "labels_from": Annotated[
        Literal["keywords", "folders", "annotations"] | None,
        option("Where a folder's labels are. [default: wherever some are found]"),
    ],
    "min_count": Annotated[
        int | None, option("In training, drop labels or words that fewer documents have.", min=1)
    ],
    "review": Annotated[
        Path | None, option("Apply the decisions saved from a review page.", metavar="FILE.csv")
    ],
    "extra_columns": Annotated[
        list[str] | None,
        option(
            "A column of numbers, categories or dates, for a model of your own. Repeatable.",
            "--extra-column",
            metavar="NAME",
        ),
    ],
    "text_column": Annotated[
        str | None, option("The table's column of text, if its documents are text.")
    ],
    "bag_column": Annotated[
        str | None, option("The table's column of bags, if its rows are vectors.")
    ],
    "pictures": Annotated[
        Path | None, option("Where a table's or annotation's pictures are.", metavar="DIR")
    ],
    "encoding": Annotated[
        str | None, option("That of the text files, such as cp1251.", metavar="NAME")
    ],
    "language": Annotated[
        str | None,
        option("Whose stop words to drop, such as de, de,en or none. [default: the text's]"),
    ],
    "stop_words": Annotated[
        Path | None, option("More stop words. In it, -word keeps that word.", metavar="FILE")
    ],
    "stem": Annotated[bool | None, option("Cut each word to its stem.", "--stem")],
}
OwnModel = Annotated[
    str | None,
    option(
        "If MODEL is a model of your own, its code.",
        "--model",
        metavar="FILE.py:NAME",
        parser=own_model.stock_or_own(()),
    ),
]
WeightsName = Annotated[
    str | None, option("DINOv2's name on Hugging Face, or its folder.", metavar="NAME|DIR")
]


def with_options(options: Mapping[str, Any]) -> Callable[[Command], Command]:
    """Give a command these options, each None by default. It takes them as keywords, by `**`."""

    def decorate(command: Command) -> Command:
        signature, keyword = inspect.signature(command), inspect.Parameter.KEYWORD_ONLY
        own = [one for one in signature.parameters.values() if one.kind != one.VAR_KEYWORD]
        for name, annotation in options.items():
            own.append(inspect.Parameter(name, keyword, default=None, annotation=annotation))
        command.__signature__ = signature.replace(parameters=own)  # type: ignore[attr-defined]
        return command

    return decorate


# The options that say how DATA is read.
reads_data = with_options(_READING)
# With those that a saved model may need. `collection` takes them all.
applies_model = with_options({"weights": WeightsName, "code": OwnModel, **_READING})


def collection(
    model_file: Path, data: Path, code: str | None, weights: str | None, **reading: Any
) -> "Collection":
    """Pair the saved model with DATA. `code` is the value of `--model`."""
    from mmtopics.photos.archive.collection import Collection
    from mmtopics.readers.sources import Reading

    own = own_model.named_estimator(code) if code else None
    return Collection(model_file, data, weights, Reading(**reading), own)


def command_line(first: Sequence[str], given: Mapping[str, Any], last: Sequence[str]) -> str:
    """A command for the user to copy, with a flag for each `given` option that is set."""
    from mmtopics.readers.sources import flag_of

    words = ["mmtopics", *first]
    for name, values in given.items():
        for value in values if isinstance(values, list) else [values] * (values is not None):
            words += [flag_of(name)] if value is True else [flag_of(name), str(value)]
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)([*words, *last])


def require_boxes(collection: "Collection", corpus: "Corpus", flag: str) -> None:
    """Raise InputError, naming `flag`, unless regions can be both labelled and located."""
    if corpus.boxes is None:
        data = collection.data
        raise InputError(f"{flag} needs pictures; {data} does not say where its regions are")
    if getattr(collection.model, "modalities", None) == "tags":
        raise InputError(f"{flag} needs a model that reads regions, and this one reads only tags")
