"""The commands that search, compare, score and review new data with a saved model."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from mmtopics._utils.files import write_atomically
from mmtopics.cli import options, output, xmp
from mmtopics.cli.options import option
from mmtopics.errors import InputError, listing

if TYPE_CHECKING:
    from mmtopics.estimators.base import Estimator


@options.applies_model
def search(
    model_file: options.ModelFile,
    data: options.Data,
    query: Annotated[list[str], typer.Argument(metavar="QUERY", help="Labels, or a sentence.")],
    top: Annotated[int, option("Pictures to list.", min=1)] = 20,
    out: options.Out = None,
    segment_seconds: options.SegmentSeconds = 2.0,
    **given: Any,
) -> None:
    """List the best matches to all the words, as CSV: id, rank, score, and a video's start, end."""
    from mmtopics.photos.item import split_moment

    output.require_writable(out, model_file, data, given["review"])
    collection = options.collection(model_file, data, **given)
    hits = collection.search(" ".join(query), top, segment_seconds)
    names, spans = zip(*(split_moment(hit.id) for hit in hits), strict=True)
    timed = ("start", "end") if any(spans) else ()
    with output.csv_rows(out, "id", "rank", "score", *timed, about=collection) as write:
        for rank, (name, span, hit) in enumerate(zip(names, spans, hits, strict=True), 1):
            write([(name, rank, hit.score, *(output.times(span) if span else [""] * len(timed)))])


@options.applies_model
def evaluate(
    model_file: options.ModelFile,
    data: options.Data,
    top: options.Top = 5,
    balance: options.Balance = 0.0,
    masks: Annotated[
        Path | None, option("Also score the pixels' labels against these PNG masks.", metavar="DIR")
    ] = None,
    as_json: options.Json = False,
    **given: Any,
) -> None:
    """Score the model against the data's own labels, beside the label-frequency baseline."""
    from mmtopics.corpus.sharded import in_memory
    from mmtopics.estimators.base import fitted_of, spec_of, title_of
    from mmtopics.photos.masks.mask_files import read_classes
    from mmtopics.photos.masks.scoring import mask_scores
    from mmtopics.results.evaluation import every_metric

    collection = options.collection(model_file, data, **given)
    model, classes = collection.model, read_classes(masks) if masks else []
    corpus = collection.documents()
    if not (masks or spec_of(model).predicts_labels(fitted_of(model))):
        _judge_topics(model, corpus, as_json)
        return
    model = collection.labeller(verbose=True)
    if masks:
        options.require_boxes(collection, corpus := in_memory(corpus), "--masks")
        outcome = model.infer(corpus, items=True)
        result = every_metric(corpus, outcome, top, balance)
        scores = mask_scores(outcome, masks, classes)
        scores["model"]["boxes"] = scores.pop("boxes")
        for name, own in scores.items():
            result[name] |= own
    else:
        result = model.evaluate(corpus, top, balance=balance)
    if as_json:
        print(json.dumps(result, indent=2))
        return
    print(f"{result['documents']:,} documents, {result['labels']:,} labels; P, R and F1 at {top}")
    output.print_scores(title_of(model), result)


def _judge_topics(model: "Estimator", corpus: Any, as_json: bool) -> None:
    """What `evaluate` prints for a model that predicts no labels."""
    import numpy as np

    from mmtopics import analysis
    from mmtopics.estimators.base import fitted_of
    from mmtopics.estimators.display import topic_tables

    result: dict[str, Any] = {"documents": len(corpus), "perplexity": model.perplexity(corpus)}
    if topic_tables(fitted_of(model)):
        npmi = analysis.coherence(model, corpus)
        result["npmi"] = float(np.nanmean(npmi)) if np.isfinite(npmi).any() else None
        result["diversity"] = analysis.diversity(model)
        result["exclusivity"] = float(analysis.exclusivity(model).mean())
    if as_json:
        print(json.dumps(result, indent=2))
        return
    print(f"{result.pop('documents'):,} documents; each is completed from half of its words")
    output.print_table([(name, f"{own:.3f}") for name, own in result.items() if own is not None])


@options.applies_model
def report(
    model_file: options.ModelFile,
    data: options.Data,
    out: Annotated[Path, option("Where to write the page.", metavar="FILE.html")],
    top: Annotated[int, option("Suggestions for each picture.", min=1, max=50)] = 5,
    **given: Any,
) -> None:
    """Write one HTML page in which to browse, search, and accept or reject suggestions."""
    from mmtopics.photos.archive.page.rendering import render

    output.require_writable(out, model_file, data, given["review"], is_csv=False)
    collection = options.collection(model_file, data, **given)
    command = xmp.review_command(model_file, data, **given)
    page = render(collection, top, command).encode(errors="backslashreplace")
    write_atomically(out, page, audience=collection.audience)
    print(f"saved {out}: {out.stat().st_size / 1e6:,.1f} MB", file=sys.stderr)
    print(f"To write only the decisions that you save from it: {command} TABLE", file=sys.stderr)


@options.applies_model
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
    **given: Any,
) -> None:
    """Infer each document's topic proportions, as CSV: id, topic, proportion."""
    from mmtopics.results.empty import one_warning_of_empty

    output.require_writable(out, model_file, data, given["review"])
    collection = options.collection(model_file, data, **given)
    model: Any = collection.model
    if mean_of and not hasattr(model, "predictive_mean"):
        raise InputError("--mean-of is for a model of your own")
    by_label = kind == "label_mix" and not mean_of
    header = ("entry", "mean") if mean_of else ("label" if by_label else "topic", "proportion")
    with one_warning_of_empty(), output.csv_rows(out, "id", *header, about=collection) as write:
        for part in collection.corpora():
            if mean_of:
                found = model.predictive_mean(part, mean_of, given_labels=given_labels)
            else:
                found = model.transform(part, given_labels=given_labels, kind=kind)
            # A site with several numbers for each document, such as a class, has a row for each.
            for name, own in zip(part.ids, found.reshape(len(part), -1).tolist(), strict=True):
                entries = model.labels_ if by_label else range(len(own))
                write((name, *pair) for pair in zip(entries, own, strict=True))


@options.applies_model
def similar(
    model_file: options.ModelFile,
    data: options.Data,
    like: Annotated[
        list[str], typer.Argument(metavar="LIKE", help="A picture's file, or a document's id.")
    ],
    top: Annotated[int, option("Documents to list.", min=1)] = 20,
    out: options.Out = None,
    **given: Any,
) -> None:
    """List the documents that are most like the ones given, as CSV: id, rank, score."""
    output.require_writable(out, model_file, data, given["review"], *map(Path, like))
    collection = options.collection(model_file, data, **given)
    if not (hits := collection.similar(like, top)):
        raise InputError(f"{data} has no other document that can be compared with {listing(like)}")
    with output.csv_rows(out, "id", "rank", "score", about=collection) as write:
        write((hit.id, rank, hit.score) for rank, hit in enumerate(hits, 1))
