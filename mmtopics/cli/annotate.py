"""`mmtopics annotate`."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from mmtopics.cli import options, output
from mmtopics.cli.options import option
from mmtopics.errors import InputError, counted, listing, warn

if TYPE_CHECKING:
    from mmtopics.archive.collection import Collection, Part

Trust = Literal["reviewed", "high", "medium", "any"]


def _also(text: str) -> Any:
    return option(f"Also write {text}.", metavar="FILE.csv")


@options.reads_data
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
        Trust | None, option("The least trusted labels to write. [default: high]")
    ] = None,
    min_score: Annotated[
        float | None, option("The lowest score to write. [default: 0.5]", min=0, max=1)
    ] = None,
    sidecar_names: Annotated[
        Literal["digikam", "adobe"] | None, option("a.jpg.xmp, the default, or Adobe's a.xmp.")
    ] = None,
    weights: options.Weights = None,
    **reading: Any,
) -> None:
    """Label each picture and clip, as CSV: id, rank, label, score, share."""
    outputs = out, regions, tag_labels, segments
    for index, path in enumerate(outputs):
        output.require_writable(path, model_file, data, reading["review"], *outputs[:index])
    if given_labels and not (regions or tag_labels):
        raise InputError("--given-labels is for --regions and --tag-labels; add one of them")
    if not write_xmp and (dry_run or (trust, min_score, sidecar_names) != (None,) * 3):
        raise InputError("--dry-run, --trust, --min-score and --sidecar-names need --write-xmp")
    from mmtopics.io.item import Source

    collection = options.collection(model_file, data, weights, reading)
    if tag_labels and not collection.model._state.encoding.tags:
        raise InputError(f"--tag-labels needs a model that learned from tags; {model_file} did not")
    trusted = _trusted(collection, trust or "high") if write_xmp else set()
    if write_xmp or segments:
        collection.files("--write-xmp" if write_xmp else "--segments")
    least, suggestions = 0.5 if min_score is None else min_score, []
    with ExitStack() as files:

        def rows_to(path: Path | None, *header: str) -> Any:
            return files.enter_context(output.csv_rows(path, "id", *header))

        write = (out or not write_xmp) and rows_to(out, "rank", "label", "score", "share")
        write_regions = regions and rows_to(regions, "x", "y", "width", "height", "label", "score")
        write_tags = tag_labels and rows_to(tag_labels, "tag", "label", "score")
        for part in collection.parts(items=bool(regions or tag_labels), given=given_labels):
            ids, best = part.corpus.ids, part.outcome.annotations(top, balance)
            if write_regions:
                options.require_boxes(collection, part.corpus, "--regions")
                write_regions(_region_rows(part))
            if write_tags:
                tagged = zip(ids, part.outcome.tags(), strict=True)
                write_tags((name, t.tag, t.label, t.score) for name, own in tagged for t in own)
            if write:
                ranked = zip(ids, best, strict=True)
                write((name, rank, *one) for name, own in ranked for rank, one in enumerate(own, 1))
            for item, own in zip(part.items or (), best, strict=False) if write_xmp else ():
                chosen = {a.label: a.score for a in own if a.label in trusted and a.score >= least}
                suggestions.append((item, chosen))
    if isinstance(collection.source, Source):
        moments = collection.moments(segment_seconds)  # A later search finds them kept.
        if segments:
            with output.csv_rows(segments, "id", "start", "end", "rank", "label", "score") as write:
                write(_segment_rows(collection, *moments, top))
    if write_xmp:
        _write_sidecars(suggestions, sidecar_names == "adobe", dry_run)


def _region_rows(part: "Part") -> Iterator[tuple[Any, ...]]:
    from mmtopics.features.clips import first_frame_length

    items: Any = part.items or [None] * len(part.corpus)
    for name, item, own in zip(part.corpus.ids, items, part.outcome.regions(), strict=True):
        shown = own[: first_frame_length([r.box for r in own])] if item and item.is_video else own
        yield from ((name, *(r.box or ()), r.label, r.score) for r in shown)


def _segment_rows(
    collection: "Collection", items: list[Any], scores: Any, top: int
) -> Iterator[tuple[Any, ...]]:
    from mmtopics.io.item import split_moment
    from mmtopics.metrics import best_labels

    names = collection.model.labels_
    for item, own, best in zip(items, scores, best_labels(scores, top), strict=True):
        if item.span and own[0] >= 0:
            name, times = split_moment(item.id)[0], output.times(item.span)
            yield from ((name, *times, n, names[j], float(own[j])) for n, j in enumerate(best, 1))


def _trusted(collection: "Collection", trust: Trust) -> set[str]:
    model = collection.model
    if trust in ("reviewed", "any"):
        return set(model.labels_ if trust == "any" else ())
    if not hasattr(model, "reliability_"):
        raise InputError(
            f"{collection.model_file} has no held-out figures to say which labels are reliable; "
            "train the default model, or add --trust any or --trust reviewed"
        )
    if not (found := {row.label for row in model.reliability_ if row.trust in ("high", trust)}):
        warn(f"no label has {trust} trust; keyword more pictures, or lower --trust")
    return found


def _write_sidecars(suggestions: list[Any], adobe: bool, dry_run: bool) -> None:
    from mmtopics.archive.sidecars import Change, write_sidecars

    changes = []
    with output.csv_rows(None, *Change._fields) as write:
        write(())
        for change in write_sidecars(suggestions, adobe=adobe, dry_run=dry_run):
            write([change])
            changes.append(change)
    failed = [f"{change.id}: {change.label}" for change in changes if change.action == "failed"]
    made = Counter(change.action for change in changes)
    n_changed = len({change.id for change in changes}) - len(failed)
    print(
        f"{'would change' if dry_run else 'changed'} {counted(n_changed, 'sidecar')}: "
        + ", ".join(
            f"{made[action]:,} {action}" for action in ("suggested", "accepted", "rejected")
        ),
        file=sys.stderr,
    )
    if failed:
        raise InputError(f"left {counted(len(failed), 'sidecar')} unchanged: {listing(failed, 3)}")
