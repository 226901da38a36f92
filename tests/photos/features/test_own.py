"""`read_corpus(path, features=function)`."""

import numpy as np
import pytest
from PIL import Image

from mmtopics import MMLDA, Corpus, InputError, plots, read_corpus

COLOURS = {"red": (250, 0, 0), "green": (0, 250, 0), "blue": (0, 0, 250)}


@pytest.fixture
def table(tmp_path):
    """Pictures of 40 × 20 pixels, whose left and right halves each have a label's colour."""
    rows = ["file,labels"]
    for left, right in ((a, b) for a in COLOURS for b in COLOURS):
        picture = Image.new("RGB", (40, 20), COLOURS[left])
        picture.paste(COLOURS[right], (20, 0, 40, 20))
        picture.save(tmp_path / f"{left}-{right}.png")
        rows.append(f"{left}-{right}.png,{left};{right}")
    (tmp_path / "t.csv").write_text("\n".join(rows))
    return tmp_path / "t.csv"


def colours(pixels):
    return pixels[5::10, 5::10] * 1000.0


@pytest.mark.slow
def test_regions_get_boxes_labels_and_plots(table):
    corpus = read_corpus(table, features=colours)
    model = MMLDA(3, n_init=3).fit(corpus)
    (found,) = regions = model.annotate_regions(corpus[1])
    assert [(one.box, one.label) for one in found[1:3]] == [
        ((10, 0, 10, 10), "red"),
        ((20, 0, 10, 10), "green"),
    ]
    by_hand = Corpus.from_regions(
        vectors=[corpus[1].regions], paths=[str(corpus.paths[1])], codebook="colours"
    )
    assert model.annotate(by_hand) == model.annotate(corpus[1])
    assert len(plots.region_labels(by_hand.paths, regions).axes[0].patches) == 8
    assert plots.topic_map(model, corpus).axes[0].artists
    with pytest.raises(InputError, match="another codebook, 'other'"):
        model.annotate(read_corpus(table, features=colours, codebook="other"))
    with pytest.raises(InputError, match="your own embedding, 'colours'"):
        read_corpus(table, features=model.features_)


@pytest.mark.parametrize(("name", "n_calls"), [(None, 18), ("kept", 9)])
def test_only_a_named_function_is_cached(table, name, n_calls):
    calls = []
    first, second = (
        read_corpus(table, features=lambda p: calls.append(p) or p[0, 0], codebook=name)
        for _ in range(2)
    )
    np.testing.assert_array_equal(first.regions, second.regions)
    assert (len(calls), first.boxes[0].tolist()) == (n_calls, [0, 0, 40, 20])


def test_boxes_are_scaled_back_to_a_large_original(tmp_path):
    Image.new("RGB", (4096, 8)).save(tmp_path / "a.png")
    corpus = read_corpus(
        tmp_path / "a.png", features=lambda p: ([[1.0]], [[8, 1, p.shape[1] - 8, 2]])
    )
    assert corpus.boxes.tolist() == [[16, 2, 4080, 4]]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda p: "text", "no array of numbers"),
        (lambda p: np.zeros((1, 2, 2, 3)), r"the shape \(1, 2, 2, 3\)"),
        (lambda p: [np.nan], "NaN"),
        (lambda p: [np.ma.masked_equal([1, 2], 2)], "masked"),
        (lambda p: np.ones(1 + p[0, 0].argmax()), "give one size"),
        (lambda p: (np.ones((2, 3)), [[0, 0, 1, 1]]), "boxes of shape"),
    ],
)
def test_a_functions_fault_is_named_and_not_taken_for_the_pictures(table, function, message):
    with pytest.raises(InputError, match=f"png, the features function .*{message}"):
        read_corpus(table, features=function)
