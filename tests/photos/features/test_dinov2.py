import csv
import json
import shutil
from pathlib import Path

import huggingface_hub
import jax
import numpy as np
import pytest
from PIL import Image
from scipy.special import erf, softmax

from mmtopics import InputError, read_corpus
from mmtopics.cli import main
from mmtopics.photos.features import extraction, vit
from mmtopics.photos.features.dinov2 import Dinov2
from tests import checkpoints
from tests.checkpoints import HEADS, LAYERS, SIDE, WIDTH


@pytest.fixture(autouse=True)
def weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MMTOPICS_CACHE", str(tmp_path / "cache"))
    return checkpoints.write(tmp_path / "weights")


RECIPE = {"name": "dinov2", "weights": "weights", "min_patches": 1, "max_patches": 30}


def table(*sizes):
    """Pictures of noise, and the table that lists them."""
    rng = np.random.default_rng(0)
    for number, (width, height) in enumerate(sizes):
        Image.fromarray(rng.integers(0, 256, (height, width, 3), np.uint8)).save(f"{number}.png")
    with open("all.csv", "w") as file:  # noqa: PTH123
        file.write("file,labels\n" + "".join(f"{n}.png,a\n" for n in range(len(sizes))))
    return "all.csv"


def test_extracting_turns_on_the_cache_of_compiled_code(tmp_path):
    shared = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", None)
    try:
        read_corpus(table((42, 42)), features=RECIPE)
        assert jax.config.jax_compilation_cache_dir == str(tmp_path / "cache/compiled")
    finally:
        jax.config.update("jax_compilation_cache_dir", shared)


def plain_forward(stored, pixels):
    """The network as its paper describes it, in double precision, on the grid of training."""

    def linear(x, name):
        return x @ stored[f"{name}.weight"].reshape(-1, x.shape[1]).T + stored[f"{name}.bias"]

    def norm(x, name):
        unit = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)
        return unit * stored[f"{name}.weight"] + stored[f"{name}.bias"]

    image = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    patches = image.reshape(SIDE, 14, SIDE, 14, 3).transpose(0, 2, 4, 1, 3).reshape(SIDE**2, -1)
    x = linear(patches, "embeddings.patch_embeddings.projection")
    x = (
        np.vstack([stored["embeddings.cls_token"][0], x])
        + stored["embeddings.position_embeddings"][0]
    )
    for layer in (f"encoder.layer.{index}" for index in range(LAYERS)):
        parts = (
            np.hsplit(
                linear(norm(x, f"{layer}.norm1"), f"{layer}.attention.attention.{name}"), HEADS
            )
            for name in ("query", "key", "value")
        )
        heads = [
            softmax(q @ k.T / q.shape[1] ** 0.5, 1) @ v for q, k, v in zip(*parts, strict=True)
        ]
        attended = linear(np.hstack(heads), f"{layer}.attention.output.dense")
        x = x + attended * stored[f"{layer}.layer_scale1.lambda1"]
        hidden = linear(norm(x, f"{layer}.norm2"), f"{layer}.mlp.fc1")
        fed = linear(hidden * (1 + erf(hidden / 2**0.5)) / 2, f"{layer}.mlp.fc2")
        x = x + fed * stored[f"{layer}.layer_scale2.lambda1"]
    return norm(x, "layernorm")


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="an accelerator never rounds")
def test_only_a_processor_that_has_bfloat16_rounds_to_it(weights, monkeypatch):
    table((70, 70))

    def vectors(flags, allowed):
        monkeypatch.setattr("mmtopics.photos.features.dinov2.processor_flags", lambda: flags)
        monkeypatch.setenv("MMTOPICS_BFLOAT16", allowed)
        extractor = Dinov2("weights", min_patches=1, max_patches=30)
        return extractor.finish([extractor.prepare(Path("0.png"))])[0].vectors.astype(float)

    exact = vectors({"avx2"}, "")
    assert np.array_equal(vectors({"avx512_bf16"}, "0"), exact)
    assert 0 < np.linalg.norm(vectors({"avx512_bf16"}, "") - exact) < 0.03 * np.linalg.norm(exact)


def test_the_forward_pass_equals_its_plain_form(weights):
    corpus = read_corpus(table((70, 70)), features=RECIPE)
    with Image.open("0.png") as picture:
        expected = plain_forward(weights, np.asarray(picture))
    np.testing.assert_allclose(corpus.regions, expected[1:], atol=3e-3)
    last = corpus.picture_vectors[0, -WIDTH:]
    np.testing.assert_allclose(last, expected[0] / np.linalg.norm(expected[0]), atol=1e-3)


def test_positions_are_resampled_along_the_right_axes():
    rows, columns = np.indices((SIDE, SIDE)).reshape(2, -1)
    trained = np.vstack([[9, 9], np.column_stack([rows, columns])]).astype(np.float32)
    found = vit.positions_for(trained, SIDE, 1)
    np.testing.assert_allclose(found, [[9, 9], *([row, 2] for row in range(SIDE))], atol=1e-5)


def test_pictures_of_any_shape_are_tiled_and_do_not_affect_each_other(tmp_path):
    sizes = (70, 70), (3, 2), (2000, 40), (900, 1200), (30, 57)
    corpus = read_corpus(table(*sizes), features=RECIPE)
    assert isinstance(corpus.regions, np.memmap)
    assert corpus.regions.dtype == np.float16
    for row, (width, height) in enumerate(sizes):
        assert len(corpus[row].boxes) <= 30
        assert corpus[row].boxes[:, 2:].prod(1).sum() == width * height
    shutil.rmtree("cache")
    (tmp_path / "one.csv").write_text("file\n4.png\n")
    np.testing.assert_allclose(
        read_corpus("one.csv", features=RECIPE).regions, corpus[4].regions, atol=2e-3
    )


def test_an_interrupted_extraction_goes_on_from_its_last_block(monkeypatch):
    path, finish, blocks = table(*[(28, 28)] * 5), Dinov2.finish, []

    def counted(self, prepared):
        blocks.append(len(prepared))
        if len(blocks) == 2:
            raise KeyboardInterrupt
        return finish(self, prepared)

    monkeypatch.setattr(extraction, "_BLOCK", 2)
    monkeypatch.setattr(Dinov2, "finish", counted)
    with pytest.raises(KeyboardInterrupt):
        read_corpus(path, features=RECIPE)
    recipe = read_corpus(path, features=RECIPE).recipe
    assert blocks == [2, 2, 2, 1]
    shutil.rmtree("weights")
    assert len(read_corpus(path, features=recipe)) == 5


def test_other_weights_and_other_networks_are_refused(tmp_path):
    recipe = read_corpus(table((28, 28)), features=RECIPE).recipe
    checkpoints.write(tmp_path / "other", seed=1)
    checkpoints.write(tmp_path / "vit", model_type="vit")
    checkpoints.write(tmp_path / "deep", num_hidden_layers=9)
    for features, message in (
        (recipe | {"weights": "other"}, "other weights than the model was trained with"),
        (RECIPE | {"weights": "vit"}, "not a DINOv2 checkpoint"),
        (RECIPE | {"weights": "deep"}, "damaged"),
        (RECIPE | {"weights": "cache"}, "needs a config.json and a model.safetensors"),
    ):
        with pytest.raises(InputError, match=message):
            read_corpus(table((42, 28)), features=features)


def test_offline_without_weights_the_message_names_sift(monkeypatch, capsys):
    def offline(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *a, **k: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    assert main(["train", table((28, 28)), "--out", "m"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "--features sift" in line


@pytest.mark.slow
def test_the_default_command_learns_regions_from_thirty_pictures(tmp_path, capsys):
    colours, rng, lines = (
        {"red": (220, 30, 30), "green": (30, 200, 40), "blue": (30, 40, 220)},
        np.random.default_rng(0),
        [],
    )
    for number in range(30):
        halves = rng.choice(list(colours), 2)
        pixels = np.hstack([np.tile(colours[half], (56, 42, 1)) for half in halves])
        Image.fromarray((pixels + rng.normal(0, 3, pixels.shape)).astype(np.uint8)).save(
            f"{number}.png"
        )
        lines.append(f"{number}.png,{';'.join(halves)},{halves[0][0]}\n")
    (tmp_path / "all.csv").write_text("file,labels,tags\n" + "".join(lines))
    assert main(["train", "all.csv", "--out", "m", "--weights", "weights", "--patches", "24"]) == 0
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("prior alone", "label frequency", "high trust (3)"))

    # The model goes on working when its weights have moved and nothing is cached.
    (tmp_path / "weights").rename("moved")
    shutil.rmtree("cache")
    files = ["--out", "l.csv", "--regions", "r.csv", "--tag-labels", "t.csv"]
    assert main(["annotate", "m", "all.csv", "--weights", "moved", *files]) == 0
    regions, tags = (
        list(csv.DictReader((tmp_path / f"{n}.csv").read_text().splitlines())) for n in "rt"
    )
    assert len(regions) == 30 * 24
    for row in regions:
        with Image.open(row["id"]) as picture:
            pixel = picture.getpixel((int(row["x"]), int(row["y"])))
        assert np.allclose(pixel, colours[row["label"]], atol=20)
    assert [row["label"][0] for row in tags] == [line[-2] for line in lines]
    assert main(["reliability", "m", "--json"]) == 0
    assert [row["label"] for row in json.loads(capsys.readouterr().out)["labels"]] == sorted(
        colours
    )
