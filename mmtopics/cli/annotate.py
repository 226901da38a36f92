"""`mmtopics annotate`."""

from contextlib import ExitStack
from itertools import compress
from pathlib import Path
from typing import Annotated, Any, Literal

from mmtopics.cli import options, output, xmp
from mmtopics.cli.options import option
from mmtopics.errors import InputError, counted, listing, warn


def _also(text: str) -> Any:
    return option(f"Also write {text}.", metavar="FILE.csv")


@options.applies_model
def annotate(
    model_file: options.ModelFile,
    data: options.Data,
    top: options.Top = 5,
    balance: options.Balance = 0.0,
    out: options.Out = None,
    regions: Annotated[Path | None, _also("a label for every region")] = None,
    tag_labels: Annotated[Path | None, _also("a label for every tag")] = None,
    segments: Annotated[Path | None, _also("labels for each segment of each video")] = None,
    segment_seconds: options.SegmentSeconds = 2.0,
    given_labels: Annotated[
        bool, option("Label regions and tags from each picture's own labels.", "--given-labels")
    ] = False,
    write_xmp: Annotated[
        bool, option("Merge suggestions into XMP sidecars, and list the changes.", "--write-xmp")
    ] = False,
    dry_run: Annotated[bool, option("List those changes, but make none.", "--dry-run")] = False,
    trust: Annotated[
        xmp.LeastTrust | None,
        option("The least trusted labels to write. [default: high; with a review, reviewed]"),
    ] = None,
    min_score: Annotated[
        float | None, option("The lowest score to write. [default: 0.5]", min=0, max=1)
    ] = None,
    sidecar_names: Annotated[
        Literal["digikam", "adobe"] | None, option("a.jpg.xmp, the default, or Adobe's a.xmp.")
    ] = None,
    masks: Annotated[
        Path | None, option("Also write a PNG with a label for every pixel.", metavar="DIR")
    ] = None,
    **given: Any,
) -> None:
    """Label each picture and clip, as CSV: id, rank, label, score, share."""
    outputs = out, regions, tag_labels, segments
    for index, path in enumerate(outputs):
        output.require_writable(path, model_file, data, given["review"], *outputs[:index])
    if given_labels and not (regions or tag_labels or masks):
        raise InputError("--given-labels is for --regions, --masks and --tag-labels; add one")
    if not write_xmp and (dry_run or (trust, min_score, sidecar_names) != (None,) * 3):
        raise InputError("--dry-run, --trust, --min-score and --sidecar-names need --write-xmp")
    from mmtopics.cli import rows
    from mmtopics.photos.item import Source
    from mmtopics.photos.masks import mask_files
    from mmtopics.results.empty import one_warning_of_empty

    if masks:
        mask_files.require_own_folder(masks)
    collection = options.collection(model_file, data, **given)
    if tag_labels and not collection.model.tags_:
        raise InputError(f"--tag-labels needs a model that learned from tags; {model_file} did not")
    trusted: set[str] = set()
    if write_xmp:
        trust = trust or xmp.default_trust(collection, given["review"])
        trusted = xmp.trusted(collection, trust)
        xmp.warn_of_newer(given["review"] or data)
    if trust == "reviewed" and min_score is not None:
        warn("--min-score is for unreviewed suggestions; add --trust high to write those too")
    if write_xmp or segments:
        collection.files("--write-xmp" if write_xmp else "--segments")
    least = 0.5 if min_score is None else min_score
    suggestions: dict[str, dict[str, float]] = {}
    unfamiliar: list[str] = []
    labels_items = bool(regions or tag_labels or masks)
    has_more = labels_items or bool(segments)
    with one_warning_of_empty(), ExitStack() as files:

        def rows_to(path: Path | None, header: tuple[str, ...]) -> Any:
            table = output.csv_rows(path, *header, about=collection, outlast_reader=has_more)
            return files.enter_context(table)

        write = (out or not write_xmp) and rows_to(out, rows.LABELS)
        write_regions = regions and rows_to(regions, rows.REGIONS)
        write_tags = tag_labels and rows_to(tag_labels, rows.TAGS)
        for part in collection.parts(items=labels_items, given=given_labels):
            best = part.outcome.annotations(top, balance)
            if write_regions:
                options.require_boxes(collection, part.corpus, "--regions")
                write_regions(rows.regions(part))
            if masks:
                options.require_boxes(collection, part.corpus, "--masks")
                collection.write_masks(part, masks)
            if write_tags:
                write_tags(rows.tags(part))
            if write:
                write(rows.labels(part, best))
            if (odd := part.outcome.unfamiliar) is not None:
                unfamiliar += compress(part.corpus.ids, odd)
            for item, own in zip(part.items or (), best, strict=False) if write_xmp else ():
                chosen = {a.label: a.score for a in own if a.label in trusted and a.score >= least}
                suggestions[item.id] = chosen
    if unfamiliar:
        held_back = trust in ("high", "medium")
        fate = "left without suggestions (see --trust any)" if held_back else "with doubtful scores"
        count = counted(len(unfamiliar), "picture")
        warn(f"{count} unlike any in training, {fate}: {listing(unfamiliar, 3)}")
        suggestions |= {name: {} for name in unfamiliar if held_back}
    if isinstance(collection.source, Source):
        # The segments are scored even without --segments, so that a search finds them cached.
        moments = collection.moments(collection.source.items, segment_seconds)
        if segments:
            with output.csv_rows(segments, *rows.SEGMENTS, about=collection) as write:
                write(rows.segments(collection.model.labels_, *moments, top))
    if write_xmp:
        made = collection.write_sidecars(suggestions, sidecar_names == "adobe", dry_run)
        xmp.sum_up(changes := xmp.listed(made), dry_run=dry_run)
        if trust == "reviewed" and not (changes or given["review"]) and data.is_dir():
            warn("--trust reviewed writes a review's decisions; give its table with --review")
