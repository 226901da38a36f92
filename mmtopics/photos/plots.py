"""Plots that show the pictures. A picture is an upright array, or a path as in `Corpus.paths`.

A video shows its middle frame.
"""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from scipy.ndimage import binary_erosion

from mmtopics import metrics
from mmtopics.analysis.typical import examples
from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import Documents, shards
from mmtopics.errors import InputError
from mmtopics.estimators.base import Estimator, fitted_of, spec_of
from mmtopics.estimators.display import topic_names
from mmtopics.inference.blocks import emission, lda
from mmtopics.models import pad
from mmtopics.photos.features.clips import first_frame_length
from mmtopics.photos.features.pictures import read_preview
from mmtopics.photos.item import Item
from mmtopics.photos.masks.mask_files import Mask
from mmtopics.photos.reading.describing import stills_of
from mmtopics.plots.layout import chosen_topics, literal, panels
from mmtopics.results.ranking import RegionLabel

Picture = np.ndarray | str | os.PathLike[str]

_PREVIEW, _SEARCHED = 640, 400
_PALETTE = [colormaps["tab10"](index) for index in range(10)]
_LEGEND_BELOW: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 3}
_LEGEND_BELOW |= {"fontsize": 8, "frameon": False, "columnspacing": 0.8}


def gallery(
    pictures: Sequence[Picture], titles: Sequence[str] | None = None, *, columns: int = 4
) -> Figure:
    """Show pictures in a grid, each under its title.

    Args:
        pictures: Upright arrays of pixels, or paths as in `Corpus.paths`. A video shows its middle
            frame.
        titles: A title for each picture, such as its labels or its rank in a search.
        columns: The number of pictures in a row.

    Returns:
        The figure.
    """
    if pictures is None:
        raise InputError("there are no pictures; a corpus has `paths` only if read from pictures")
    titles = [""] * len(pictures) if titles is None else titles
    _one_each(pictures, titles, "titles")
    figure, each = panels(len(pictures), columns, 3, 2.8)
    for axes, picture, title in zip(each, pictures, titles, strict=True):
        _show(axes, picture)
        axes.set_title(title, fontsize=9)
    return literal(figure)


def region_labels(
    pictures: Sequence[Picture],
    regions: Sequence[Sequence[RegionLabel]],
    titles: Sequence[str] | None = None,
    *,
    columns: int = 4,
) -> Figure:
    """Tint each region of each picture by its label. Background regions are left as they are.

    Ten labels or fewer share one legend. With more, each picture shows only the five labels that
    have most of its regions, in a legend of its own.

    Args:
        pictures: Upright arrays of pixels, or paths as in `Corpus.paths`.
        regions: For each picture, its labelled regions from `annotate_regions`. They need boxes.
        titles: A title for each picture.
        columns: The number of pictures in a row.

    Returns:
        The figure.
    """
    figure = gallery(pictures, titles, columns=columns)
    _one_each(pictures, regions, "lists of regions")
    if any(region.box is None for found in regions for region in found):
        raise InputError("these regions have no boxes to draw")
    regions = [found[: first_frame_length([region.box for region in found])] for found in regions]
    labels = Counter(region.label for found in regions for region in found if region.label)
    for axes, found in zip(figure.axes, regions, strict=True):
        uses = Counter(one.label for one in found if one.label)
        own = [label for label, _ in uses.most_common(5)]
        colours = dict(zip(own if len(labels) > 10 else labels, _PALETTE, strict=False))
        for box, label, _ in found:
            if box and label in colours:
                axes.add_patch(Rectangle(box[:2], *box[2:], facecolor=colours[label], alpha=0.5))
        key = [Patch(facecolor=colour, alpha=0.6) for colour in colours.values()], list(colours)
        if len(labels) > 10:
            axes.legend(*key, **_LEGEND_BELOW)
    if 0 < len(labels) <= 10:
        figure.legend(*key, loc="outside lower center", ncols=10, frameon=False)
    return literal(figure)


def masks(
    pictures: Sequence[Picture],
    masks: Sequence[Mask],
    titles: Sequence[str] | None = None,
    *,
    columns: int = 4,
) -> Figure:
    """Tint and outline each picture's five largest labels. The background is left as it is.

    Args:
        pictures: Upright arrays of pixels, or paths as in `Corpus.paths`.
        masks: For each picture, its mask from `annotate_masks`.
        titles: A title for each picture.
        columns: The number of pictures in a row.

    Returns:
        The figure.
    """
    figure = gallery(pictures, titles, columns=columns)
    _one_each(pictures, masks, "masks")
    for axes, (pixels, classes) in zip(figure.axes, masks, strict=True):
        step, extent = max(pixels.shape) // _PREVIEW + 1, (0, pixels.shape[1], len(pixels), 0)
        small = pixels[::step, ::step]
        areas = np.bincount(small.ravel())[2:]
        largest = [n + 2 for n in np.argsort(-areas)[:5] if areas[n]]
        tint, colours = np.zeros((*small.shape, 4)), _PALETTE[: len(largest)]
        for number, colour in zip(largest, colours, strict=True):
            inside = small == number
            tint[inside] = *colour[:3], 0.5
            tint[inside & ~binary_erosion(inside, border_value=1)] = colour
        axes.imshow(tint, extent=extent)
        if largest:
            swatches = [Patch(facecolor=one, alpha=0.6) for one in colours]
            axes.legend(swatches, [classes[n - 1] for n in largest], **_LEGEND_BELOW)
    return literal(figure)


def topic_patches(
    model: Estimator, corpus: Corpus, topics: Sequence[int] | None = None, *, n_patches: int = 8
) -> Figure:
    """Show each visual topic's top labels beside its most typical patch in several pictures.

    M3LDA's visual topics are its labels.

    Args:
        model: A fitted model.
        corpus: A corpus that was read from pictures. Up to 400 of them, evenly spaced, are
            searched.
        topics: The numbers of the topics to show. By default, the 12 most used.
        n_patches: How many patches to show for each topic, each from a different picture.

    Returns:
        The figure, with a row for each topic.
    """
    corpus = corpus[:: len(corpus) // (_SEARCHED + 1) + 1]
    if corpus.paths is None or corpus.boxes is None:
        raise InputError("topic_patches needs a corpus that was read from pictures")
    if not hasattr(model.params_, "visual_topics"):
        raise InputError("topic_patches needs a model with the parameter visual_topics")
    params, regions = jax.device_put((model.params_, pad(model.encode(corpus)).regions))
    spec, n_topics = spec_of(model), len(params.visual_topics)
    alpha: Any = getattr(params, "alpha", ())
    if spec.has_topic_for_each_label or np.shape(alpha) != (n_topics,):
        alpha = jnp.full(n_topics, 0.1)  # The model has no prior on these topics.
    phi = np.asarray(lda.fold_in(alpha, params.visual_topics, regions))
    logs = np.asarray(emission.log_likelihood(params.visual_topics, regions))
    boxes = np.split(corpus.boxes, corpus.offsets[1:-1])
    shown = [first_frame_length(own.tolist()) for own in boxes]
    visible = np.arange(phi.shape[1]) < np.array(shown)[:, None]
    fit = np.where(visible[..., None], logs + 3 * np.log(phi + 1e-30), -np.inf)
    use = np.einsum("dn,dnk->k", regions.weights, phi)
    topics = chosen_topics(topics, np.argsort(-use).tolist(), 12)
    n_patches, words = min(n_patches, len(corpus)), spec.labels_of_visual_topics(fitted_of(model))

    figure, each = panels(len(topics) * n_patches, n_patches, 0.7, 0.7)
    figure.set_figwidth(0.7 * n_patches + 2.5)
    for row, topic in enumerate(topics):
        own = each[row * n_patches : (row + 1) * n_patches]
        for axes, at in zip(own, np.argsort(-fit[..., topic].max(1)), strict=False):
            x, y, width, height = corpus.boxes[corpus.offsets[at] + fit[at, :, topic].argmax()]
            _show(axes, corpus.paths[at])
            axes.set(xlim=(x, x + width), ylim=(y + height, y))
        best = [j for j in metrics.best_labels(words[[topic]], 3)[0] if words[topic, j] > 0]
        text = f"{topic}: {', '.join(model.labels_[j] for j in best)}"
        own[0].text(-0.15, 0.5, text, transform=own[0].transAxes, ha="right", va="center", size=9)
    return literal(figure)


def topic_pictures(
    model: Estimator,
    corpus: Documents,
    topics: Sequence[int] | None = None,
    *,
    top: int = 6,
    given_labels: bool = False,
) -> Figure:
    """Show a sheet of the pictures that give each topic the greatest share.

    Args:
        model: A fitted model.
        corpus: Documents that were read from pictures.
        topics: The numbers of the topics to show. By default, the first 20.
        top: How many pictures to show for each.
        given_labels: As for the model's `transform`.

    Returns:
        The figure, with a row for each topic. Each picture's share of it is written above.
    """
    paths = {i: p for own in shards(corpus) for i, p in zip(own.ids, own.paths or (), strict=False)}
    if not paths:
        raise InputError("topic_pictures needs a corpus that was read from pictures")
    found = examples(model, corpus, top, given_labels=given_labels)
    names = topic_names(spec_of(model), fitted_of(model), len(found))
    topics, top = chosen_topics(topics, range(len(found)), 20), max(map(len, found))
    figure, each = panels(len(topics) * top, top, 1.3, 1.3)
    figure.set_figwidth(1.3 * top + 1.6)
    for row, topic in enumerate(topics):
        own = each[row * top : (row + 1) * top]
        for axes, hit in zip(own, found[topic], strict=True):
            _show(axes, paths[hit.id])
            axes.set_title(f"{hit.score:.2f}", fontsize=7, pad=2)
        text = "\n".join([f"topic {topic}", *filter(None, names[topic].split(", "))])
        own[0].text(-0.1, 0.5, text, transform=own[0].transAxes, ha="right", va="center", size=9)
    return literal(figure)


def _one_each(pictures: Sequence[Picture], others: Sequence[Any], name: str) -> None:
    if len(others) != len(pictures):
        raise InputError(f"the pictures number {len(pictures)}, but the {name} {len(others)}")


def preview(path: Path, longest: int = _PREVIEW) -> tuple[np.ndarray, int, int]:
    """A picture or a video's middle frame, scaled down, with its own width and height."""
    (stills,) = stills_of([Item("", path, [])])
    try:
        if isinstance(stills, str):
            raise InputError(stills)
        return read_preview(stills[0].opened(), longest)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _show(axes: Axes, picture: Picture) -> None:
    if isinstance(picture, np.ndarray):
        pixels, (height, width) = picture, picture.shape[:2]
    else:
        pixels, width, height = preview(Path(picture))
    axes.imshow(pixels, cmap="gray", extent=(0, width, height, 0))
    axes.set_axis_off()
