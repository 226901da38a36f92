"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(text: str, *flags: str, **more: Any) -> Any:
    return typer.Option(*flags, help=text, **more)


ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that train wrote.")]
Data = Annotated[
    Path,
    typer.Argument(
        metavar="DATA", help="A table with file, labels and optional tags columns, or Mulan ARFF."
    ),
]
Top = Annotated[int, option("Labels for each picture.", min=1)]
Balance = Annotated[
    float, option("Rank by share / frequency^B, to favour rare labels.", metavar="B", min=0, max=10)
]
Json = Annotated[bool, option("Print JSON.", "--json")]

FileColumn = Annotated[str | None, option("The table's column of picture paths.")]
LabelColumn = Annotated[str | None, option("The table's column of labels.")]
TagColumn = Annotated[str | None, option("The table's column of tags.")]
Separator = Annotated[str | None, option("The characters between the labels in a cell.")]


def table_options(context: typer.Context) -> dict[str, Any]:
    names = "file_column", "label_column", "tag_column", "separator"
    return {name: context.params[name] for name in names}
