"""The commands of a study: a covariate's effect, and each topic's example documents."""

import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mmtopics._utils.files import write_atomically
from mmtopics.cli import options, output, settings
from mmtopics.cli.options import option
from mmtopics.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mmtopics.photos.archive.collection import Collection

_FORMATS = ".pdf", ".png", ".svg"


@options.applies_model
def effect(
    model_file: options.ModelFile,
    data: options.Data,
    covariate: Annotated[str, typer.Argument(metavar="COVARIATE", help="Its column.")],
    values: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="VALUES",
            help="Two give the change from the first to the second, and more the shares at each. "
            "[default: every category, or a curve]",
        ),
    ] = None,
    at: Annotated[
        list[str] | None, option("Set another covariate. Repeatable.", metavar="NAME=VALUE")
    ] = None,
    probability: Annotated[float, option("How much each interval holds.")] = 0.9,
    out: options.Out = None,
    plot: Annotated[Path | None, option("Also draw it.", metavar="FILE.png")] = None,
    **given: Any,
) -> None:
    """Estimate how a covariate changes each topic's share, with intervals, as CSV."""
    from mmtopics import analysis, plots
    from mmtopics.analysis.effects import columns_of, shown, title_of
    from mmtopics.readers.number_columns import YES_OR_NO

    _require_writable(out, plot, model_file, data, given["review"])
    collection = options.collection(model_file, data, **given)
    model = collection.model

    def value(name: str, text: str) -> Any:
        if name in model.categories_:
            return text
        return YES_OR_NO.get(text.casefold(), settings.parsed(text))

    if unknown := [own for own in (covariate, *(values or ())) if own.startswith("--")]:
        raise InputError(f"No such option: {unknown[0]}")
    if odd := [own for own in at or () if "=" not in own]:
        raise InputError(f"--at takes a covariate and its value, as in party=Green; not {odd[0]!r}")
    held = {name: value(name, text) for name, text in (own.split("=", 1) for own in at or ())}
    chosen = [value(covariate, own) for own in values] if values else None
    corpus = collection.documents()
    found = analysis.effect(model, corpus, covariate, chosen, probability=probability, at=held)
    print(output.printable(title_of(found)), file=sys.stderr)
    columns = columns_of(found)
    if "value" in columns and found.values.dtype.kind == "M":
        columns["value"] = list(map(shown, columns["value"]))
    with output.csv_rows(out, *columns, about=collection, outlast_reader=bool(plot)) as write:
        write(zip(*columns.values(), strict=True))
    if plot:
        _save(plots.effect(found), plot, collection)


@options.applies_model
def examples(
    model_file: options.ModelFile,
    data: options.Data,
    top: Annotated[int, option("Documents for each topic.", min=1)] = 5,
    out: options.Out = None,
    sheet: Annotated[
        Path | None, option("Also show the first 20 topics' pictures.", metavar="FILE.png")
    ] = None,
    **given: Any,
) -> None:
    """List the documents that show each topic best, as CSV: topic, rank, id, proportion."""
    from mmtopics import analysis, plots

    _require_writable(out, sheet, model_file, data, given["review"])
    collection = options.collection(model_file, data, **given)
    model, corpus = collection.model, collection.documents()
    if sheet:
        _save(plots.topic_pictures(model, corpus, top=top), sheet, collection)
    with output.csv_rows(out, "topic", "rank", "id", "proportion", about=collection) as write:
        for topic, hits in enumerate(analysis.examples(model, corpus, top)):
            write((topic, rank, *hit) for rank, hit in enumerate(hits, 1))


def _require_writable(out: Path | None, figure: Path | None, *others: Path | None) -> None:
    if figure and figure.suffix.lower() not in _FORMATS:
        raise InputError(f"{figure}: a plot's name must end in {', '.join(_FORMATS)}")
    output.require_writable(out, figure, *others)
    output.require_writable(figure, *others, is_csv=False)


def _save(figure: "Figure", path: Path, collection: "Collection") -> None:
    figure.savefig(file := io.BytesIO(), format=path.suffix.lower()[1:], dpi=150)
    write_atomically(path, file.getvalue(), audience=collection.audience)
