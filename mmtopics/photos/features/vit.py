"""The forward pass of DINOv2 (Oquab et al. 2024), over weights in Hugging Face's layout."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt8

# ImageNet's pixel statistics, with which the network was trained.
_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
# An accelerator multiplies at lower precision by default, so its vectors would differ from a CPU's.
_dot = partial(jnp.matmul, precision="highest")

Tokens = Float[Array, "pictures tokens width"]
Affine = tuple[Any, Any]


class Block(NamedTuple):
    """The weights of the transformer's layers. Each array has a leading axis of layers."""

    attention_norm: Affine
    query_key_value: Affine
    attention_out: Affine
    feed_norm: Affine
    feed_in: Affine
    feed_out: Affine


class Network(NamedTuple):
    """All the network's weights, as `arrange` lays them out for `forward`."""

    projection: Affine
    # The class token, then the position of each patch on the square grid of training.
    positions: Float[np.ndarray, "one_plus_patches width"]
    blocks: Block
    norm: Affine


def arrange(stored: Mapping[str, np.ndarray], n_layers: int) -> Network:
    """Lay a checkpoint's arrays out for `forward`.

    The pixel normalisation and each layer's scale are folded into the matrices beside them.
    """

    def affine(name: str, scale: Any = 1) -> Affine:
        return stored[f"{name}.weight"].T * scale, stored[f"{name}.bias"] * scale

    def block(layer: str) -> Block:
        parts = [affine(f"{layer}.attention.attention.{n}") for n in ("query", "key", "value")]
        gated = f"{layer}.mlp.fc1.weight" not in stored
        first, second = ("weights_in", "weights_out") if gated else ("fc1", "fc2")
        return Block(
            affine(f"{layer}.norm1"),
            (np.hstack([w for w, _ in parts]), np.hstack([b for _, b in parts])),
            affine(f"{layer}.attention.output.dense", stored[f"{layer}.layer_scale1.lambda1"]),
            affine(f"{layer}.norm2"),
            affine(f"{layer}.mlp.{first}"),
            affine(f"{layer}.mlp.{second}", stored[f"{layer}.layer_scale2.lambda1"]),
        )

    projection = "embeddings.patch_embeddings.projection"
    filters = stored[f"{projection}.weight"].transpose(2, 3, 1, 0) / _DEVIATION[:, None]
    bias = stored[f"{projection}.bias"] + np.einsum("yxcw,c->w", filters, 0.5 - _MEAN)
    positions = stored["embeddings.position_embeddings"][0].astype(np.float32)
    positions[0] += stored["embeddings.cls_token"][0, 0]
    blocks = [block(f"encoder.layer.{index}") for index in range(n_layers)]
    weights = Network(
        (filters.reshape(-1, len(bias)), bias),
        positions,
        jax.tree.map(lambda *layers: np.stack(layers), *blocks),
        affine("layernorm"),
    )
    arranged: Network = jax.tree.map(lambda array: np.asarray(array, np.float32), weights)
    return arranged


def positions_for(
    trained: Float[np.ndarray, "one_plus_patches width"], rows: int, columns: int
) -> Float[np.ndarray, "tokens width"]:
    """The position vectors, resampled to another grid. OpenCV's bicubic kernel is PyTorch's."""
    import cv2

    side = round((len(trained) - 1) ** 0.5)
    down, across = (
        cv2.resize(np.eye(side, dtype=np.float32), (side, n), interpolation=cv2.INTER_CUBIC)
        for n in (rows, columns)
    )
    grid = across @ (down @ trained[1:].reshape(side, -1)).reshape(rows, side, -1)
    return np.vstack([trained[:1], grid.reshape(rows * columns, -1)])


@partial(jax.jit, static_argnums=(1, 2, 3))
def forward(
    weights: Network,
    n_heads: int,
    epsilon: float,
    rounded: bool,
    patches: UInt8[Array, "pictures patches values"],
    positions: Tokens,
    present: Bool[Array, "pictures tokens"],
) -> tuple[Tokens, Float[Array, "layers pictures width"]]:
    """The last layer's tokens, class token first, and every layer's class token.

    Tokens that are not `present` affect no other. If `rounded`, the layers' matrices and what they
    multiply are rounded to bfloat16. Attention and every sum stay in float32.
    """

    def normalised(x: Tokens, norm: Affine) -> Tokens:
        centred = x - x.mean(-1, keepdims=True)
        unit = centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + epsilon)
        return jnp.asarray(unit * norm[0][None, None] + norm[1][None, None])

    linear = partial(_linear, dtype=jnp.bfloat16 if rounded else jnp.float32)

    def layer(x: Tokens, block: Block) -> tuple[Tokens, Array]:
        mixed = linear(normalised(x, block.attention_norm), block.query_key_value)
        x += linear(_attend(mixed, n_heads, present), block.attention_out)
        hidden = linear(normalised(x, block.feed_norm), block.feed_in)
        if hidden.shape[-1] == len(block.feed_out[0]):
            hidden = hidden * (1 + jax.lax.erf(hidden / 2**0.5)) / 2
        else:  # The largest model gates its hidden layer (SwiGLU).
            gate, value = jnp.split(hidden, 2, axis=-1)
            hidden = jax.nn.silu(gate) * value
        x += linear(hidden, block.feed_out)
        return x, x[:, 0]

    embedded = _linear(patches.astype(jnp.float32) / 255 - 0.5, weights.projection)
    x = jnp.pad(embedded, ((0, 0), (1, 0), (0, 0))) + positions
    x, by_layer = jax.lax.scan(layer, x, weights.blocks)
    return normalised(x, weights.norm), normalised(by_layer, weights.norm)


def _linear(x: Array, affine: Affine, dtype: Any = jnp.float32) -> Array:
    left, right = x.reshape(-1, x.shape[-1]).astype(dtype), affine[0].astype(dtype)
    flat = _dot(left, right, preferred_element_type=jnp.float32) + affine[1][None]
    return jnp.reshape(flat, (*x.shape[:-1], -1))


def _attend(mixed: Array, n_heads: int, present: Bool[Array, "pictures tokens"]) -> Tokens:
    query, key, value = mixed.reshape(*present.shape, 3, n_heads, -1).transpose(2, 0, 3, 1, 4)
    logits = jnp.where(present[:, None, None], _dot(query, key.mT) / key.shape[-1] ** 0.5, -1e30)
    odds = jnp.exp(logits - logits.max(-1, keepdims=True))
    heads = _dot(odds, value) / odds.sum(-1, keepdims=True)
    return heads.swapaxes(1, 2).reshape(*present.shape, -1)
