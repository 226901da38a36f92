"""Our DINOv2 forward pass beside that of Hugging Face's `transformers`, on the same pixels.

Needs torch, torchvision and transformers. With MMTOPICS_BFLOAT16=0, ours is always in float32.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoImageProcessor, Dinov2Model

from benchmarks.peers import seconds_of
from mmtopics.photos.features.dinov2 import PATCH, Dinov2


def _speeds(extractor: Dinov2, theirs: Dinov2Model, cut: Any) -> None:
    """Pictures a second, on copies of one picture. PyTorch gets its best batch size."""
    n_pictures, rows, columns = 32, cut.grid.rows, cut.grid.columns
    print(f"pictures a second, of {rows * columns} patches")
    run = partial(extractor.finish, [cut] * n_pictures)
    print(f"  ours: {n_pictures / min(seconds_of(run) for _ in range(3)):.1f}")
    for dtype in (torch.float32, torch.bfloat16):
        model, rates = theirs.to(dtype), []
        for size in (1, 4, 16):
            pixels = torch.randn(size, 3, rows * PATCH, columns * PATCH, dtype=dtype)
            with torch.inference_mode():
                rates += [size / seconds_of(partial(model, pixels)) for _ in range(3)]
        print(f"  PyTorch, {dtype}: {max(rates):.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path, nargs="+")
    parser.add_argument("--weights", default=Dinov2.weights)
    options = parser.parse_args()
    extractor, theirs = Dinov2(options.weights), Dinov2Model.from_pretrained(options.weights)
    usual = AutoImageProcessor.from_pretrained(Dinov2.weights)
    cuts = [extractor.prepare(path) for path in options.pictures]

    print(f"{'grid':>8}{'largest value':>16}{'largest difference':>20}{'least cosine':>16}")
    for (patches, grid, _), ours in zip(cuts, extractor.finish(cuts), strict=True):
        pixels = patches.reshape(grid.rows, grid.columns, PATCH, PATCH, 3).swapaxes(1, 2)
        pixels = pixels.reshape(grid.rows * PATCH, grid.columns * PATCH, 3)
        inputs = usual(pixels, do_resize=False, do_center_crop=False, return_tensors="pt")
        with torch.no_grad():
            expected = theirs(**inputs).last_hidden_state[0, 1:].numpy().astype(float)
        found = ours.vectors.astype(float)
        lengths = np.linalg.norm(found, axis=1) * np.linalg.norm(expected, axis=1)
        cosines = (found * expected).sum(1) / lengths
        print(
            f"{f'{grid.columns}×{grid.rows}':>8}{np.abs(expected).max():16.1f}"
            f"{np.abs(found - expected).max():20.4f}{cosines.min():16.8f}"
        )
    _speeds(extractor, theirs, cuts[0])


if __name__ == "__main__":
    main()
