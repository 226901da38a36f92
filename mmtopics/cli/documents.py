"""The commands that work with documents' topics: `transform` and `similar`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from mmtopics.cli import options, output
from mmtopics.cli.options import option
from mmtopics.errors import InputError, listing


@options.reads_data
def transform(
    model_file: options.ModelFile,
    data: options.Data,
    out: options.Out = None,
    kind: Annotated[
        Literal["topics", "text_topics", "label_mix"],
        option("trmmlda also has text_topics, and m3lda and m3lda+ a label_mix."),
    ] = "topics",
    given_labels: Annotated[bool, option("Read the labels too.", "--given-labels")] = False,
    mean_of: Annotated[
        str | None,
        option("Instead, predict a site of your own model, as id, entry, mean.", metavar="SITE"),
    ] = None,
    weights: options.WeightsName = None,
    code: options.OwnModel = None,
    **reading: Any,
) -> None:
    """Infer each document's topic proportions, as CSV: id, topic, proportion."""
    from mmtopics.results.empty import one_warning_of_empty

    output.require_writable(out, model_file, data, reading["review"])
    collection = options.collection(model_file, code, data, weights, reading)
    model, by_label = collection.model, kind == "label_mix"
    if mean_of:
        with one_warning_of_empty():
            _write_means(collection, mean_of, given_labels, out)
        return
    header = "id", "label" if by_label else "topic", "proportion"
    with one_warning_of_empty(), output.csv_rows(out, *header, about=collection) as write:
        for part in collection.corpora():
            found = model.transform(part, given_labels=given_labels, kind=kind).tolist()
            names = model.labels_ if by_label else range(len(found[0]))
            for name, own in zip(part.ids, found, strict=True):
                write((name, *pair) for pair in zip(names, own, strict=True))


def _write_means(collection: Any, site: str, given_labels: bool, out: Path | None) -> None:
    """A site with several numbers for each document, such as a class, has a row for each."""
    if not hasattr(collection.model, "predictive_mean"):
        raise InputError("--mean-of is for a model of your own")
    with output.csv_rows(out, "id", "entry", "mean", about=collection) as write:
        for part in collection.corpora():
            means = collection.model.predictive_mean(part, site, given_labels=given_labels)
            for name, own in zip(part.ids, means.reshape(len(part), -1).tolist(), strict=True):
                write((name, *pair) for pair in enumerate(own))


@options.reads_data
def similar(
    model_file: options.ModelFile,
    data: options.Data,
    like: Annotated[
        list[str], typer.Argument(metavar="LIKE", help="A picture's file, or a document's id.")
    ],
    top: Annotated[int, option("Documents to list.", min=1)] = 20,
    out: options.Out = None,
    weights: options.WeightsName = None,
    code: options.OwnModel = None,
    **reading: Any,
) -> None:
    """List the documents that are most like the ones given, as CSV: id, rank, score."""
    output.require_writable(out, model_file, data, reading["review"], *map(Path, like))
    collection = options.collection(model_file, code, data, weights, reading)
    if not (hits := collection.similar(like, top)):
        raise InputError(f"{data} has no other document that can be compared with {listing(like)}")
    with output.csv_rows(out, "id", "rank", "score", about=collection) as write:
        write((hit.id, rank, hit.score) for rank, hit in enumerate(hits, 1))
