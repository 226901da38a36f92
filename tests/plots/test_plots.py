import io

import numpy as np
import pytest
from matplotlib.patches import Rectangle
from PIL import Image

from mmtopics import M3LDA, MMLDA, Corpus, InputError, TrMMLDA, plots, read_corpus

# The first is not valid mathematics, so a plot that parsed it would fail to draw.
COLOURS = {"$\\red$": (220, 30, 30), "green": (30, 200, 40), "blue": (30, 40, 220)}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder, rng, lines = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0), []
    for number in range(24):
        halves = rng.choice(list(COLOURS), 2)
        pixels = np.hstack([np.tile(COLOURS[half], (40, 40, 1)) for half in halves])
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")
        lines.append(f"{number}.png,{';'.join(halves)}\n")
    (folder / "all.csv").write_text("file,labels\n" + "".join(lines))
    return read_corpus(folder / "all.csv")


@pytest.fixture(scope="module")
def model(corpus):
    return M3LDA(3, prediction="expect").fit(corpus)


def drawn(figure):
    figure.savefig(io.BytesIO(), dpi=30)
    return figure.axes


def test_charts_show_the_models_own_numbers(model, corpus):
    (axes,) = drawn(plots.convergence(model))
    np.testing.assert_array_equal(axes.lines[0].get_ydata(), model.history_)
    for axes, words in zip(drawn(plots.label_topics(model)), model.topics(), strict=True):
        names = [text.get_text() for text in axes.get_yticklabels()]
        assert list(zip(names, (bar.get_width() for bar in axes.patches), strict=True)) == words
    curves = model.retrieval_curves(corpus, *COLOURS)
    for axes, curve in zip(
        drawn(plots.precision_recall({"a": curves})), curves.values(), strict=True
    ):
        np.testing.assert_array_equal(
            axes.lines[0].get_xydata()[1:].T, (curve.recall, curve.precision)
        )


@pytest.mark.parametrize(
    "kind", [M3LDA, *(pytest.param(k, marks=pytest.mark.slow) for k in (MMLDA, TrMMLDA))]
)
def test_a_topics_patches_show_its_top_label(kind, corpus):
    each = drawn(plots.topic_patches(kind(3, n_init=3).fit(corpus), corpus, n_patches=2))
    assert len(each) == 6
    for axes in each[::2]:
        label = axes.texts[0].get_text().split()[1].rstrip(",")
        pixel = axes.images[0].get_array()[
            int(np.mean(axes.get_ylim())), int(np.mean(axes.get_xlim()))
        ]
        assert tuple(pixel) == COLOURS[label]


def test_regions_are_tinted_by_label(model, corpus):
    regions = model.annotate_regions(corpus[:5])
    each = drawn(plots.region_labels(corpus[:5].paths, regions, [*COLOURS, "", ""]))
    tints = set()
    for axes, found in zip(each, regions, strict=True):
        boxes = [patch for patch in axes.patches if isinstance(patch, Rectangle)]
        assert [tuple(box.get_bbox().bounds) for box in boxes] == [r.box for r in found]
        tints |= {(r.label, box.get_facecolor()) for r, box in zip(found, boxes, strict=True)}
    assert len(tints) == len({tint for _, tint in tints}) == 3


@pytest.mark.slow
def test_the_regression_matrix_is_centred_across_text_topics(corpus):
    shown = drawn(plots.regression_matrix(TrMMLDA(3, n_text_topics=4).fit(corpus)))[0].images[0]
    assert shown.get_array().shape == (4, 3)
    np.testing.assert_allclose(shown.get_array().sum(0), 0, atol=1e-4)


def test_what_cannot_be_plotted_is_named(model, corpus):
    with pytest.raises(InputError, match="pictures number 2, but the titles 1"):
        plots.gallery(corpus.paths[:2], ["one"])
    with pytest.raises(InputError, match="pictures number 2, but the lists of regions 3"):
        plots.region_labels(corpus.paths[:2], model.annotate_regions(corpus[:3]))
    with pytest.raises(InputError, match="`paths` only if read from pictures"):
        plots.gallery(Corpus.from_counts([[1]]).paths)
    with pytest.raises(InputError, match="M3LDA has no regression matrix"):
        plots.regression_matrix(model)
    with pytest.raises(InputError, match="numbered from 0 to 2"):
        plots.label_topics(model, [3])
    with pytest.raises(InputError, match="nothing to plot"):
        plots.gallery([])
