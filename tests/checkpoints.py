"""A tiny DINOv2 checkpoint with random weights, in Hugging Face's layout."""

import json

import numpy as np
import safetensors.numpy

WIDTH, LAYERS, HEADS, SIDE = 16, 4, 2, 5


def write(folder, seed=0, **config):
    shapes = {"embeddings.patch_embeddings.projection": (WIDTH, 3, 14, 14), "layernorm": (WIDTH,)}
    bare = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.position_embeddings": (1, 1 + SIDE**2, WIDTH),
    }
    for layer in (f"encoder.layer.{index}" for index in range(LAYERS)):
        square = "attention.query", "attention.key", "attention.value", "output.dense"
        shapes |= {f"{layer}.attention.{name}": (WIDTH, WIDTH) for name in square}
        shapes |= {f"{layer}.mlp.fc1": (4 * WIDTH, WIDTH), f"{layer}.mlp.fc2": (WIDTH, 4 * WIDTH)}
        shapes |= {f"{layer}.norm{n}": (WIDTH,) for n in (1, 2)}
        bare |= {f"{layer}.layer_scale{n}.lambda1": (WIDTH,) for n in (1, 2)}
    rng = np.random.default_rng(seed)
    arrays = {name: rng.normal(0, 0.3, shape) for name, shape in bare.items()}
    for name, shape in shapes.items():
        spread = np.prod(shape[1:]) ** -0.5
        arrays[f"{name}.weight"] = (
            rng.normal(0, spread, shape) if shape[1:] else rng.uniform(0.5, 1.5, shape)
        )
        arrays[f"{name}.bias"] = rng.normal(0, 0.1, shape[0])
    folder.mkdir()
    arrays = {name: array.astype(np.float32) for name, array in arrays.items()}
    safetensors.numpy.save_file(arrays, folder / "model.safetensors")
    usual = {"model_type": "dinov2", "patch_size": 14, "layer_norm_eps": 1e-6}
    usual |= {"num_hidden_layers": LAYERS, "num_attention_heads": HEADS}
    (folder / "config.json").write_text(json.dumps(usual | config))
    return arrays
