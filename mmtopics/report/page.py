"""What the page shows, as JSON, and the page around it."""

import base64
import hashlib
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from mmtopics import _describing
from mmtopics.archive.collection import Collection, Part
from mmtopics.corpus.names import name_key
from mmtopics.errors import InputError
from mmtopics.estimators.display import telling_topics
from mmtopics.features.cache import content_hashes
from mmtopics.features.clips import first_frame_length
from mmtopics.inference.prediction import Best
from mmtopics.io.item import moment_id, without
from mmtopics.metrics import best_labels
from mmtopics.report.thumbnails import thumbnails

MAX_PICTURES = 20_000
_TOPIC_LABELS = 8


def render(collection: Collection, top: int) -> str:
    model = collection.model
    if (count := len(collection.files("report"))) > MAX_PICTURES:
        raise InputError(
            f"{collection.data} has {count:,} files, and a page holds at most {MAX_PICTURES:,}; "
            "report on its folders one at a time"
        )
    boxed = getattr(model, "modalities", None) != "tags"
    pictures = [one for part in collection.parts(items=boxed) for one in _pictures(part, top)]
    column = {label: index for index, label in enumerate(model.labels_)}
    data = {
        # Names the decisions that the browser keeps.
        "key": hashlib.sha256(ascii(collection.data.resolve()).encode()).hexdigest()[:16],
        "labels": model.labels_,
        "examples": model._state.encoding.labels.totals.tolist(),
        "reliability": [row._asdict() for row in getattr(model, "reliability_", ())],
        "topics": [
            [(column[w], round(p, 4)) for w, p in own]
            for own in telling_topics(model.topics(_TOPIC_LABELS), len(column)).values()
        ],
        "pictures": pictures,
        "skipped": collection.skipped,
    }
    parts = {
        name: files(__package__).joinpath(f"page.{name}").read_text("utf-8")
        for name in ("html", "css", "js")
    }
    template = jinja2.Environment(autoescape=True).from_string(parts.pop("html"))
    title = collection.data.resolve().name.encode(errors="replace").decode()
    return template.render(title=title, data=data, **parts)


def _pictures(part: Part, top: int) -> Iterator[dict[str, Any]]:
    assert part.items is not None
    outcome, names = part.outcome, part.outcome.labels.words
    stills = [own[0] for own in _describing.stills_of(part.items) if not isinstance(own, str)]
    column = {name_key(name): j for j, name in enumerate(names)}
    digests = content_hashes([item.path for item in part.items])
    # A fourth root keeps small scores apart in a byte.
    coarse = np.rint(255 * outcome.scores**0.25).astype(np.uint8)
    for row, (item, thumbnail) in enumerate(zip(part.items, thumbnails(stills), strict=True)):
        own, scores = without(item.labels, item.accepted), outcome.scores[row]
        ranked = best_labels(scores[None], top + len(own))[0].tolist()
        offered = [*ranked, *(column[key] for key in map(name_key, item.labels) if key in column)]
        best = {names[j]: scores[j] for j in ranked}
        path = str(item.path.absolute())
        yield {
            "id": item.id,
            # A camera reuses names, and the browser must not take an old picture's decisions.
            "key": f"{item.id} {hashlib.sha256(thumbnail).hexdigest()[:12]}",
            "file": moment_id(path, item.span) if item.span else path,
            "sha256": digests[row][0] if isinstance(digests[row], list) else "",
            "unfamiliar": outcome.unfamiliar is not None and bool(outcome.unfamiliar[row]),
            "video": item.is_video,
            "thumbnail": base64.b64encode(thumbnail).decode(),
            "own": own,
            "accepted": item.accepted,
            "rejected": item.rejected,
            "suggestions": [(w, round(float(best[w]), 3)) for w in without(best, own)[:top]],
            "scores": base64.b64encode(coarse[row].tobytes()).decode(),
            "regions": _regions(part, row, offered) if outcome.items else None,
        }


def _regions(part: Part, row: int, offered: list[int]) -> dict[str, Any]:
    """A digit for each patch, row by row, for each label that is offered or wins a patch.

    9 is the label's strongest patch, so a label shows even where a synonym beats it.
    """
    assert part.corpus.boxes is not None
    first, last = part.corpus.offsets[row : row + 2]
    boxes = part.corpus.boxes[first:last]
    count = first_frame_length(boxes.tolist())
    best = Best(*(each[first : first + count] for each in part.outcome.items[0]))
    maps = {}
    for label in sorted({*offered, *best.labels[:, 0].tolist()}):
        if (evidence := best.evidence(label)).any():
            digits = np.rint(9 * np.sqrt(evidence / evidence.max())).astype(np.uint8)
            maps[label] = (digits + ord("0")).tobytes().decode()
    return {"columns": int((boxes[:count, 1] == 0).sum()), "maps": maps}
