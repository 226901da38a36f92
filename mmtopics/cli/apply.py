"""The commands that apply a saved model to new data."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mmtopics.cli import options, output
from mmtopics.cli.options import option
from mmtopics.errors import InputError

if TYPE_CHECKING:
    from mmtopics.corpus import Corpus
    from mmtopics.estimators.base import TopicModel

Out = Annotated[Path | None, option("Write the CSV here.", metavar="FILE.csv")]


def annotate(
    context: typer.Context,
    model_file: options.ModelFile,
    data: options.Data,
    top: options.Top = 5,
    balance: options.Balance = 0.0,
    out: Out = None,
    regions: Annotated[
        Path | None, option("Also write a label for every region.", metavar="FILE.csv")
    ] = None,
    file_column: options.FileColumn = None,
    label_column: options.LabelColumn = None,
    tag_column: options.TagColumn = None,
    separator: options.Separator = None,
) -> None:
    """Label each picture, as CSV: id, rank, label, score, share."""
    output.require_writable(out, model_file, data)
    output.require_writable(regions, model_file, data, out)
    model = _load(model_file)
    corpus = _read(model, data, context)
    if regions and corpus.boxes is None:
        raise InputError(f"--regions needs pictures; {data} does not say where its regions are")
    annotations = zip(corpus.ids, model.annotate(corpus, top, balance=balance), strict=True)
    output.write_csv(
        out,
        ("id", "rank", "label", "score", "share"),
        ((name, rank, *one) for name, best in annotations for rank, one in enumerate(best, 1)),
    )
    if regions:
        labelled = zip(corpus.ids, model.annotate_regions(corpus), strict=True)
        output.write_csv(
            regions,
            ("id", "x", "y", "width", "height", "label", "score"),
            ((name, *(r.box or ()), r.label, r.score) for name, found in labelled for r in found),
        )


def search(
    context: typer.Context,
    model_file: options.ModelFile,
    data: options.Data,
    query: Annotated[list[str], typer.Argument(metavar="QUERY", help="One or more labels.")],
    top: Annotated[int, option("Pictures to list.", min=1)] = 20,
    out: Out = None,
    file_column: options.FileColumn = None,
    label_column: options.LabelColumn = None,
    tag_column: options.TagColumn = None,
    separator: options.Separator = None,
) -> None:
    """List the pictures that best match all the words, as CSV: id, rank, score."""
    output.require_writable(out, model_file, data)
    model, words = _load(model_file), " ".join(query)
    model._query_columns(words)  # A hopeless query fails before any picture is read.
    hits = model.search(_read(model, data, context), words, top)
    rows = ((hit.id, rank, hit.score) for rank, hit in enumerate(hits, 1))
    output.write_csv(out, ("id", "rank", "score"), rows)


def evaluate(
    context: typer.Context,
    model_file: options.ModelFile,
    data: options.Data,
    top: options.Top = 5,
    balance: options.Balance = 0.0,
    as_json: options.Json = False,
    file_column: options.FileColumn = None,
    label_column: options.LabelColumn = None,
    tag_column: options.TagColumn = None,
    separator: options.Separator = None,
) -> None:
    """Score the model against the data's own labels, beside the label-frequency baseline."""
    model = _load(model_file)
    result = model.evaluate(_read(model, data, context), top, balance=balance)
    if as_json:
        print(json.dumps(result, indent=2))
        return
    print(f"{result['documents']:,} documents, {result['labels']:,} labels; P, R and F1 at {top}")
    output.print_table(
        [
            ("", *output.METRIC_HEADINGS),
            (type(model).__name__, *output.metric_cells(result["model"])),
            ("label frequency", *output.metric_cells(result["baseline"])),
        ]
    )


def _load(path: Path) -> "TopicModel":
    from mmtopics.estimators import load

    model = load(path)
    model.verbose = True
    return model


def _read(model: "TopicModel", data: Path, context: typer.Context) -> "Corpus":
    from mmtopics._reading import read_corpus

    recipe = {} if model.features_ is None else {"features": model.features_}
    return read_corpus(data, verbose=True, **recipe, **options.table_options(context))
