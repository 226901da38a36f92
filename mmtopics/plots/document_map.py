"""A map on which documents with like topics lie together."""

from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib import colormaps, patheffects
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.offsetbox import AnnotationBbox, OffsetImage
from scipy.spatial import KDTree

from mmtopics.corpus import Corpus
from mmtopics.corpus.sharded import in_memory
from mmtopics.errors import InputError
from mmtopics.estimators.base import Estimator, as_documents, fitted_of, spec_of
from mmtopics.estimators.display import topic_tables
from mmtopics.plots.layout import literal, panels

Points = Float[np.ndarray, "documents 2"]

_MOST_DOCUMENTS, _MOST_NAMES = 3000, 20
_INCHES = 8


def topic_map(
    model: Estimator, corpus: Any, *, names: Any = None, n_thumbnails: int = 100, seed: int = 0
) -> Figure:
    """Map documents by their topic proportions, with t-SNE.

    Each point has the colour of its document's main topic, and the 20 commonest of those are named.
    A model that has a label mix is mapped by that. Only nearness means anything on such a map, and
    not the size of a gap.

    Args:
        model: A fitted model.
        corpus: The documents. Up to 3,000 of them, evenly spaced, are shown.
        names: Your own names for the topics, as a list or as a dict by number. Any other topic goes
            by its likeliest words.
        n_thumbnails: If the documents are pictures, the most of them to show. They never overlap.
        seed: The random seed of the layout.

    Returns:
        The figure.
    """
    from sklearn.manifold import TSNE

    documents = in_memory(as_documents(model, corpus))
    if len(documents := documents[:: len(documents) // (_MOST_DOCUMENTS + 1) + 1]) < 3:
        raise InputError("a map needs at least three documents")
    by_label = spec_of(model).has_topic_for_each_label
    shares = np.asarray(model.transform(documents, kind="label_mix" if by_label else "topics"))
    # A little noise parts equal documents, from which t-SNE could not start.
    roots = np.sqrt(np.pad(shares, ((0, 0), (0, 1))))
    roots += np.random.default_rng(seed).normal(0, 1e-3, roots.shape)
    layout = TSNE(perplexity=min(30, (len(shares) - 1) / 3), random_state=seed).fit_transform(roots)
    points, main = (layout - layout.min(0)) / np.ptp(layout, axis=0), shares.argmax(1)

    figure, (axes,) = panels(1, 1, _INCHES, _INCHES - 0.4)
    used = np.argsort(-np.bincount(main), kind="stable")
    colours = colormaps["tab20"](np.argsort(used)[main] % 10 * 2 + np.argsort(used)[main] // 10 % 2)
    axes.scatter(points[:, 0], points[:, 1], c=colours, s=9, linewidths=0)
    axes.set(xlim=(-0.07, 1.07), ylim=(-0.07, 1.07))
    axes.set_axis_off()
    if documents.paths is not None and n_thumbnails > 0:
        _thumbnails(axes, documents, points, n_thumbnails)
    usual = model.labels_ if by_label else _likeliest_words(model, shares.shape[1])
    given = names if hasattr(names, "keys") else dict(enumerate(() if names is None else names))
    placed: list[np.ndarray] = []
    for topic in (k for k in used[:_MOST_NAMES] if (main == k).any()):
        own = points[main == topic]
        place = own[KDTree(own).query_ball_point(own, 0.05, return_length=True).argmax()]
        while any((np.abs(place - other) < (0.2, 0.024)).all() for other in placed):
            place = place + np.array([0, 0.008])
        placed.append(place)
        outline = [patheffects.withStroke(linewidth=3, foreground="white")]
        text = str(given.get(topic, usual[topic]))
        axes.annotate(
            text, tuple(place), ha="center", va="center", size=9, path_effects=outline, zorder=9
        )
    return literal(figure)


def _likeliest_words(model: Estimator, n_topics: int) -> list[str]:
    """Each topic's three likeliest words, from the first modality that has these same topics."""
    has_own_text = "text_topics" in spec_of(model).kinds
    for name, table, _ in topic_tables(fitted_of(model)).values():
        if len(table) == n_topics and not (has_own_text and name == "labels"):
            topics = model.topics(3, modality=name)
            if name == "labels" or fitted_of(model).encoding.centres is None:
                return [", ".join(word for word, _ in own) for own in topics]
    return [f"topic {topic}" for topic in range(n_topics)]


def _thumbnails(axes: Axes, corpus: Corpus, points: Points, most: int) -> None:
    """On a grid, show in each cell the picture that lies nearest to its centre."""
    from mmtopics.photos.plots import preview

    assert corpus.paths is not None
    side = max(int(np.sqrt(most)), 1)
    centres = np.stack(np.meshgrid(*[(np.arange(side) + 0.5) / side] * 2), -1).reshape(-1, 2)
    distances, rows = KDTree(points).query(centres, p=np.inf)
    width = min(0.8 * 72 * _INCHES / 1.14 / side, 100)
    for centre, row in zip(*(own[distances < 0.5 / side] for own in (centres, rows)), strict=True):
        pixels = preview(corpus.paths[row], 160)[0]
        image = OffsetImage(pixels, zoom=width / max(pixels.shape[:2]))
        axes.add_artist(AnnotationBbox(image, centre, frameon=False))
