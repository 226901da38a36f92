"""The commands that apply a saved model to new data."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mmtopics.cli import options, output
from mmtopics.cli.options import option
from mmtopics.errors import InputError

if TYPE_CHECKING:
    from mmtopics.corpus.sharded import Documents
    from mmtopics.estimators.base import TopicModel

Out = Annotated[Path | None, option("Write the CSV here.", metavar="FILE.csv")]


@options.reads_data
def annotate(
    model_file: options.ModelFile,
    data: options.Data,
    top: options.Top = 5,
    balance: options.Balance = 0.0,
    out: Out = None,
    regions: Annotated[
        Path | None, option("Also write a label for every region.", metavar="FILE.csv")
    ] = None,
    tag_labels: Annotated[
        Path | None, option("Also write a label for every tag.", metavar="FILE.csv")
    ] = None,
    given_labels: Annotated[
        bool, option("Label regions and tags from each picture's own labels.", "--given-labels")
    ] = False,
    weights: options.Weights = None,
    **reading: Any,
) -> None:
    """Label each picture, as CSV: id, rank, label, score, share."""
    output.require_writable(out, model_file, data)
    output.require_writable(regions, model_file, data, out)
    output.require_writable(tag_labels, model_file, data, out, regions)
    if given_labels and not (regions or tag_labels):
        raise InputError("--given-labels is for --regions and --tag-labels; add one of them")
    model = _load(model_file)
    if tag_labels and not model._state.encoding.tags:
        raise InputError(f"--tag-labels needs a model that learned from tags; {model_file} did not")
    corpus = _read(model, data, weights, reading)
    if regions:
        _require_boxes(model, corpus, "--regions", data)
    with ExitStack() as files:

        def rows_to(path: Path | None, *header: str) -> Any:
            return files.enter_context(output.csv_rows(path, "id", *header))

        write = rows_to(out, "rank", "label", "score", "share")
        write_regions = regions and rows_to(regions, "x", "y", "width", "height", "label", "score")
        write_tags = tag_labels and rows_to(tag_labels, "tag", "label", "score")
        items = bool(regions or tag_labels)
        for shard, found in model._outcomes(corpus, items=items, given=given_labels):
            best = zip(shard.ids, found.annotations(top, balance), strict=True)
            write((name, rank, *one) for name, own in best for rank, one in enumerate(own, 1))
            if write_regions:
                boxed = zip(shard.ids, found.regions(), strict=True)
                write_regions(
                    (n, *(r.box or ()), r.label, r.score) for n, own in boxed for r in own
                )
            if write_tags:
                tagged = zip(shard.ids, found.tags(), strict=True)
                write_tags((name, t.tag, t.label, t.score) for name, own in tagged for t in own)


@options.reads_data
def search(
    model_file: options.ModelFile,
    data: options.Data,
    query: Annotated[list[str], typer.Argument(metavar="QUERY", help="One or more labels.")],
    top: Annotated[int, option("Pictures to list.", min=1)] = 20,
    out: Out = None,
    weights: options.Weights = None,
    **reading: Any,
) -> None:
    """List the pictures that best match all the words, as CSV: id, rank, score."""
    output.require_writable(out, model_file, data)
    model, words = _load(model_file), " ".join(query)
    model._query_columns(words)  # A hopeless query fails before any picture is read.
    hits = model.search(_read(model, data, weights, reading), words, top)
    with output.csv_rows(out, "id", "rank", "score") as write:
        write((hit.id, rank, hit.score) for rank, hit in enumerate(hits, 1))


@options.reads_data
def evaluate(
    model_file: options.ModelFile,
    data: options.Data,
    top: options.Top = 5,
    balance: options.Balance = 0.0,
    masks: Annotated[
        Path | None, option("Also score the regions against these PNG masks.", metavar="DIR")
    ] = None,
    as_json: options.Json = False,
    weights: options.Weights = None,
    **reading: Any,
) -> None:
    """Score the model against the data's own labels, beside the label-frequency baseline."""
    from mmtopics.corpus.sharded import whole
    from mmtopics.estimators.masks import pixel_accuracies
    from mmtopics.io.masks import read_classes

    model = _load(model_file)
    classes = read_classes(masks) if masks else []
    corpus = _read(model, data, weights, reading)
    if masks:
        _require_boxes(model, corpus, "--masks", data)
        outcome = model._apply(whole(corpus), items=True)
        result = model._evaluate(corpus, outcome, top, balance)
        for name, accuracy in pixel_accuracies(outcome, masks, classes).items():
            result[name]["pixel_accuracy"] = accuracy
    else:
        result = model.evaluate(corpus, top, balance=balance)
    if as_json:
        print(json.dumps(result, indent=2))
        return
    print(f"{result['documents']:,} documents, {result['labels']:,} labels; P, R and F1 at {top}")
    output.print_scores(type(model).__name__, result)


def _require_boxes(model: "TopicModel", corpus: "Documents", flag: str, data: Path) -> None:
    from mmtopics.corpus.sharded import specimen

    if specimen(corpus).boxes is None:
        raise InputError(f"{flag} needs pictures; {data} does not say where its regions are")
    if getattr(model, "modalities", None) == "tags":
        raise InputError(f"{flag} needs a model that reads regions, and this one reads only tags")


def _load(path: Path) -> "TopicModel":
    from mmtopics.estimators import load

    model = load(path)
    model.verbose = True
    return model


def _read(model: "TopicModel", data: Path, weights: str | None, reading: Any) -> "Documents":
    from mmtopics._reading import Columns, read_documents
    from mmtopics.features.recipes import recipe_of

    features = recipe_of(model.features_ or "sift", weights)
    return read_documents(data, features, Columns(**reading), verbose=True)
