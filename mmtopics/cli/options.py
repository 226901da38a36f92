"""Arguments and options that several commands take."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer


def option(text: str, *flags: str, **more: Any) -> Any:
    return typer.Option(*flags, help=text, **more)


ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that train wrote.")]
Data = Annotated[
    Path,
    typer.Argument(
        metavar="DATA", help="A table of pictures, Mulan ARFF, or a folder that extract wrote."
    ),
]
Top = Annotated[int, option("Labels for each picture.", min=1)]
Balance = Annotated[
    float, option("Rank by share / frequency^B, to favour rare labels.", metavar="B", min=0, max=10)
]
Json = Annotated[bool, option("Print JSON.", "--json")]

Features = Literal["dinov2", "sift", "opponent-sift", "sift+gist", "opponent-sift+gist"]
Patches = Annotated[int | None, option("The most patches of a picture. [default: 256]", min=1)]

_READING = {
    "file_column": option("The table's column of picture paths."),
    "label_column": option("The table's column of labels."),
    "tag_column": option("The table's column of tags."),
    "separator": option("The characters between the labels in a cell."),
}
Weights = Annotated[
    str | None, option("DINOv2's name on Hugging Face, or its folder.", metavar="NAME|DIR")
]


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that say how DATA is read. It takes them as `**reading`."""
    signature = inspect.signature(command)
    *own, _ = signature.parameters.values()
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[str | None, info],
        )
        for name, info in _READING.items()
    ]
    command.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
    return command
