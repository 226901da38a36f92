"""What the page shows, as JSON, and the page around it."""

import base64
import hashlib
import io
import os
import time
from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from mmtopics._utils.files import real_path
from mmtopics.corpus import Skipped
from mmtopics.corpus.names import name_key, union, without
from mmtopics.errors import InputError
from mmtopics.estimators.base import fitted_of
from mmtopics.estimators.display import informative_topics, topic_tables
from mmtopics.inference.drivers.prediction import TopLabels
from mmtopics.metrics import best_labels
from mmtopics.photos.archive.collection import Collection, Part
from mmtopics.photos.archive.page.thumbnails import marks_of, thumbnails
from mmtopics.photos.cache import content_hashes
from mmtopics.photos.datasets.keywords import with_records
from mmtopics.photos.datasets.review import file_cell
from mmtopics.photos.features import edges
from mmtopics.photos.features.clips import first_frame_length
from mmtopics.photos.item import Item, Keywords, keyword_of
from mmtopics.photos.masks.refining import maps_on
from mmtopics.photos.media.files import CHANGED
from mmtopics.photos.plus import reliability
from mmtopics.photos.reading import describing

MAX_PICTURES = 20_000
# A label that scores less is not offered.
LEAST_SCORE = 0.05
_TOPIC_LABELS = 8
# Each may use the others' functions, but only the values of those before it.
_SCRIPTS = (
    *("data", "storage", "following", "decisions", "table"),
    *("choosing", "searching", "deciding", "drawing", "behind", "views", "input"),
)


def render(collection: Collection, top: int, command: str) -> str:
    """The page, with up to `top` suggestions a picture.

    `command` writes a review, once the page has put the name of its table at the end.
    """
    made = round(1000 * time.time())
    model = collection.model
    if (count := len(collection.files("report"))) > MAX_PICTURES:
        raise InputError(
            f"{collection.data} has {count:,} files, and a page holds at most {MAX_PICTURES:,}; "
            "report on its folders one at a time"
        )
    pictures, changed = [], []
    for part in collection.parts(items=getattr(model, "modalities", None) != "tags"):
        for item, picture in _pictures(part, top):
            if picture["thumbnail"] and collection.is_as_scored(item):
                pictures.append(picture)
            else:
                changed.append(Skipped(item.id, CHANGED))
    column = {label: index for index, label in enumerate(model.labels_)}
    topics = model.topics(_TOPIC_LABELS) if "labels" in topic_tables(fitted_of(model)) else []
    data = {
        # The key under which the browser stores this collection's decisions.
        "key": hashlib.sha256(ascii(real_path(collection.data)).encode()).hexdigest()[:16],
        "root": f"{collection.data.absolute()}{os.sep}",
        # When the files were read, in milliseconds.
        "made": made,
        "labels": model.labels_,
        "leastScore": LEAST_SCORE,
        "examples": model.label_counts_.tolist(),
        "hierarchy": model.hierarchy_,
        "reliability": [
            {**row._asdict(), "least": reliability.least_precision(row.suggested, row.right)}
            for row in getattr(model, "reliability_", ())
        ],
        "trustRule": {
            "confidence": reliability.CONFIDENCE,
            "high": reliability.HIGH,
            "medium": reliability.MEDIUM,
            "fewest": reliability.FEWEST_EXAMPLES,
        },
        "topics": [
            [(column[w], round(p, 4)) for w, p in own]
            for own in informative_topics(topics, len(column)).values()
        ],
        "pictures": pictures,
        "skipped": [*collection.skipped, *changed],
    }
    template = jinja2.Environment(autoescape=True).from_string(_text_of("page.html"))
    css, js = _text_of("page.css"), "\n".join(_text_of(f"{name}.js") for name in _SCRIPTS)
    title = real_path(collection.data).name
    return template.render(title=title, data=data, command=command, css=css, js=js)


def _text_of(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _pictures(part: Part, top: int) -> Iterator[tuple[Item, dict[str, Any]]]:
    """Each file, with the record that the page's script reads."""
    assert part.items is not None
    outcome, names, items = part.outcome, part.outcome.labels.words, with_records(part.items)
    stills = [own if isinstance(own, str) else own[0] for own in describing.stills_of(items)]
    column = {name_key(keyword_of(name)): j for j, name in enumerate(names)}
    spelling = {key: names[j] for key, j in column.items()}
    digests = content_hashes([item.path for item in items])
    # A fourth root keeps small scores apart in a byte.
    coarse = np.rint(255 * outcome.scores**0.25).astype(np.uint8)
    for row, (item, thumbnail) in enumerate(zip(items, thumbnails(stills), strict=True)):
        words, scores = _words(item, spelling), outcome.scores[row]
        ranked = best_labels(scores[None], top + len(words["own"]))[0].tolist()
        likely = without((names[j] for j in ranked if scores[j] >= LEAST_SCORE), words["own"])
        offered = union(likely[:top], words["written"])
        keys = {label: name_key(keyword_of(label)) for label in (*offered, *item.labels)}
        known = {label: column[key] for label, key in keys.items() if key in column}
        yield item, {
            "id": item.id,
            **marks_of(item, digests[row], thumbnail),
            "file": file_cell(item.path, item.span),
            "sha256": digests[row],
            "unfamiliar": outcome.unfamiliar is not None and bool(outcome.unfamiliar[row]),
            "video": item.is_video,
            "thumbnail": base64.b64encode(thumbnail).decode(),
            **words,
            "trails": [trail for trail in item.trails if trail[1:]],
            "suggestions": [
                (label, round(float(scores[known[label]]), 3) if label in known else None)
                for label in offered
            ],
            "scores": base64.b64encode(coarse[row].tobytes()).decode(),
            "regions": _regions(part, row, list(known.values())) if outcome.items else None,
            "mask": _mask(part, row, thumbnail) if outcome.items and thumbnail else None,
        }  # fmt: skip


def _words(item: Item, spelling: Mapping[str, str]) -> dict[str, Any]:
    """The owner's keywords, those that we wrote unreviewed, and each decision so far.

    A decision is its label, verdict and time, and whether it has reached the sidecar.
    """
    keywords = item.keywords or Keywords([])

    def spelled(label: str) -> str:
        return spelling.get(name_key(label), label)

    accepted = keywords.with_verdict("accepted")
    # Accepting one of the owner's own keywords does not make it ours to take out.
    ours = [*accepted, *without(item.accepted, keywords.own)]
    own = without(item.labels, [*ours, *map(spelled, accepted)])
    decisions = [(spelled(one.label), *one[1:], True) for one in keywords.decisions]
    decisions += [(spelled(one.label), *one[1:], False) for one in item.decisions]
    written = without(map(spelled, keywords.suggested), own)
    return {"own": own, "written": written, "decisions": decisions}


def _regions(part: Part, row: int, offered: list[int]) -> dict[str, Any]:
    """A heat map for each offered label that wins no patch: a digit a patch, row by row.

    Each map is scaled so that 9 is the label's strongest patch. So a label that the mask lacks,
    because a synonym beats it, still shows.
    """
    assert part.corpus.boxes is not None
    first, last = part.corpus.offsets[row : row + 2]
    boxes = part.corpus.boxes[first:last]
    count = first_frame_length(boxes.tolist())
    best = TopLabels(*(each[first : first + count] for each in part.outcome.items[0]))
    maps = {}
    for label in sorted({*offered} - {*best.labels[:, 0].tolist()}):
        if (evidence := best.evidence(label)).any():
            digits = np.rint(9 * np.sqrt(evidence / evidence.max())).astype(np.uint8)
            maps[label] = (digits + ord("0")).tobytes().decode()
    return {"columns": int((boxes[:count, 1] == 0).sum()), "maps": maps}


def _mask(part: Part, row: int, thumbnail: bytes) -> dict[str, Any]:
    """A small mask, as runs of pixels: the label of each run, and its length."""
    assert part.corpus.boxes is not None
    boxes = part.corpus.boxes[slice(*part.corpus.offsets[row : row + 2])]
    (small := Image.open(io.BytesIO(thumbnail)).convert("RGB")).thumbnail((edges.LONGEST_SIDE,) * 2)
    # The patches cover the picture, but for a margin of a few pixels.
    size = tuple((boxes[:, :2] + boxes[:, 2:]).max(0))
    maps = maps_on(part.outcome, row, np.asarray(small), size)
    best = maps.chances.argmax(0).ravel()
    starts = np.flatnonzero(np.diff(best, prepend=-1))
    runs = np.column_stack([maps.labels[best[starts]], np.diff(starts, append=len(best))])
    return {"width": small.width, "height": small.height, "runs": runs.ravel().tolist()}
