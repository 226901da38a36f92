"""Results as CSV or aligned text, to standard output or a file."""

import codecs
import csv
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from mmtopics._utils.audience import EVERYONE
from mmtopics._utils.files import is_stream, real_path, replacing, require_replaceable, start_of
from mmtopics.errors import InputError

if TYPE_CHECKING:
    from mmtopics import M3LDAPlus
    from mmtopics.photos.archive.collection import Collection

_REVIEW_HEADER = re.compile(rb"label\W+decision", re.IGNORECASE)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# What a terminal would obey and not show, with the marks that reorder a line.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """The text with its control characters written as escapes."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def say(line: str) -> None:
    """Print a line that holds the user's own names."""
    print(printable(line))


def require_writable(path: Path | None, *others: Path | None, is_csv: bool = True) -> None:
    """Refuse a bad destination before the work, not after it. CSV may go to a pipe or device."""
    from mmtopics.photos.media.files import MEDIA_SUFFIXES

    if path is None or (is_csv and is_stream(path)):
        return
    with suppress(FileNotFoundError):
        path.stat()  # A link that leads back to itself fails here.
    require_replaceable(path)
    suffixes = {path.suffix.lower(), real_path(path).suffix.lower()}
    if path.exists() and suffixes & {*MEDIA_SUFFIXES, ".xmp"}:
        raise InputError(f"{path} is a picture, video or sidecar; write somewhere else")
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file to write")
    if _REVIEW_HEADER.search(start_of(path).partition(b"\n")[0][:200]):
        raise InputError(f"{path} holds a review's decisions; write somewhere else")
    is_model = rb"kind\": \"model" in start_of(path)
    if path.exists() and real_path(path).suffix == ".safetensors" and not is_model:
        raise InputError(f"{path} is part of a corpus or a network; write somewhere else")
    if not real_path(path).parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {path.parent} does not exist")
    if not os.access(real_path(path).parent, os.W_OK):
        raise InputError(f"cannot write {path}: the folder is read-only")
    if real_path(path) in {real_path(other) for other in others if other}:
        raise InputError(f"{path} is also another of this command's files; write somewhere else")


@contextmanager
def csv_rows(
    path: Path | None, *header: str, about: "Collection | None" = None, outlast_reader: bool = False
) -> Iterator[Callable[[Iterable[Sequence[Any]]], None]]:
    """Yield a function that writes rows. A file appears only once it is complete.

    It is no more readable than the pictures of the collection that the rows are `about`.

    A reader such as `head` may close standard output early, which ends the command. With
    `outlast_reader` the command has other work to finish, so it goes on and the rows are dropped.
    """
    audience = about.audience if path and about else EVERYONE
    opened: Any = nullcontext()
    if path:
        opened = path.open("wb") if is_stream(path) else replacing(path, audience=audience)
    with opened as file:
        stream = codecs.getwriter("utf-8")(file) if file else sys.stdout
        shown = printable if stream.isatty() else str
        # Python quotes a carriage return only if it is in the line ending, which is then replaced.
        writer = csv.writer(
            SimpleNamespace(write=lambda line: stream.write(shown(line[:-2]) + "\n"))
        )
        waiting = [header]  # Nothing is printed before there is a result.

        def write(rows: Iterable[Sequence[Any]]) -> None:
            try:
                writer.writerows(map(_cell, row) for row in chain(waiting, rows))
            except BrokenPipeError:
                if file or not outlast_reader:
                    raise
                discard_output()
            waiting.clear()

        yield write


def discard_output() -> None:
    """Send standard output nowhere, now that its reader has gone."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def times(span: Sequence[float]) -> list[str]:
    """Format a segment's start and end, in seconds, as CSV cells."""
    return [f"{seconds:.3f}" for seconds in span]


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:#.8g}"
    # A spreadsheet would run such text as a formula; the apostrophe keeps it text.
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def print_table(rows: Sequence[Sequence[str]], text_columns: int = 1) -> None:
    """The leading text columns align left, the numbers right."""
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.ljust(width) if column < text_columns else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        print("  ".join(cells).rstrip())


# Each metric's heading, and its digits after the point.
_METRICS = {
    "perplexity": ("perplexity", 1),
    "precision": ("P", 3),
    "recall": ("R", 3),
    "f1": ("F1", 3),
    "n_recalled": ("N+", 0),
    "map": ("MAP", 3),
    "ap": ("AP", 3),
    "coherence": ("coherence", 3),
    "exclusivity": ("exclusivity", 2),
}
_OF_MASKS = {"pixel_accuracy": "pixel accuracy", "mean_iou": "mean IoU"}


def metric_headings(scores: Mapping[str, float]) -> list[str]:
    """The heading of each metric that a model has."""
    return [heading for name, (heading, _) in _METRICS.items() if name in scores]


def metric_cells(scores: Mapping[str, float]) -> list[str]:
    """Format one model's metrics, in the order of their headings."""
    return [f"{scores[name]:.{n}f}" for name, (_, n) in _METRICS.items() if name in scores]


def print_scores(name: str, result: Mapping[str, Any]) -> None:
    """What `evaluate` returns, as a row for the model and for each of its rivals."""
    titles = {"model": name, "prior": "prior alone", "baseline": "label frequency"}
    masked = "pixel_accuracy" in result["model"]
    rows = [("", *metric_headings(result["model"]), *("pixels", "mIoU") * masked)]
    for key in (key for key in titles if key in result):
        pixels = [f"{result[key][metric]:.3f}" for metric in _OF_MASKS if masked]
        rows.append((titles[key], *metric_cells(result[key]), *pixels))
    print_table(rows)
    if masked:
        model, boxes = result["model"], result["model"]["boxes"]
        ious = [(one, iou, boxes["iou"][one]) for one, iou in model["iou"].items()]
        ious += [(title, model[key], boxes[key]) for key, title in _OF_MASKS.items()]
        cells = [(title, f"{own:.3f}", f"{coarse:.3f}") for title, own, coarse in ious]
        print()
        print_table([("IoU of each class", "masks", "boxes"), *cells])


def print_held_out(model: "M3LDAPlus") -> None:
    """Print the model's metrics on held-out training documents, if it has any."""
    if result := model.held_out_:
        print(f"{result['documents']:,} fully labelled documents, each held out; P, R and F1 at 5")
        print_scores(type(model).__name__, result)
