"""Patch and whole-picture vectors from a DINOv2 checkpoint."""

import hashlib
import json
import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from jaxtyping import Float, UInt8

from mmtopics._utils.machine import processor_flags
from mmtopics.errors import InputError
from mmtopics.photos.features.extractor import Extractor, Regions, between
from mmtopics.photos.features.grid import Grid, cover_grid, cut, places_of
from mmtopics.photos.features.pictures import Picture, read_picture

PATCH = 14
# Pictures whose grids have nearly as many patches share a batch, and its compiled code.
_TOKEN_STEP = 32
_CONFIG, _ARRAYS = "config.json", "model.safetensors"


class _Located(NamedTuple):
    """A checkpoint on this machine."""

    # For the recipe: the absolute folder, or the name on Hugging Face and its commit, and the hash.
    origin: dict[str, Any]
    config: dict[str, Any]
    arrays: Path


class _PatchGrid(NamedTuple):
    """A picture that is cut into patches, ready for the network."""

    patches: UInt8[np.ndarray, "patches 588"]
    grid: Grid
    places: Float[np.ndarray, "patches 6"]


def _multiplies_in_bfloat16() -> bool:
    """Whether to round: only on a CPU with instructions for it, as elsewhere it is slower."""
    import jax

    if os.environ.get("MMTOPICS_BFLOAT16") == "0" or jax.default_backend() != "cpu":
        return False
    return "avx512_bf16" in processor_flags()


@dataclass(frozen=True)
class Dinov2(Extractor):
    """Describes each patch by its token in DINOv2's last layer.

    The picture's vector joins three parts, each scaled to length 1: the mean of those tokens, the
    class token at three quarters of the depth, and the class token of the last layer.
    """

    name: ClassVar[str] = "dinov2"
    version: ClassVar[int] = 1

    # A name on Hugging Face, or a folder.
    weights: str = "facebook/dinov2-small"
    # A stored recipe records both. Weights that do not match it are refused.
    revision: str | None = None
    sha256: str | None = None
    min_patches: int = between(121, 1, 4096)
    max_patches: int = between(256, 1, 4096)

    @cached_property
    def _located(self) -> _Located:
        """Find the checkpoint in a folder, or by its name on Hugging Face."""
        if (folder := Path(source := str(self.weights)).expanduser()).is_dir():
            source, revision = str(folder.resolve()), None
        else:
            folder = _download(source, self.revision)
            revision = folder.name
        try:
            config = json.loads((folder / _CONFIG).read_bytes())
            with (folder / _ARRAYS).open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
        except (FileNotFoundError, ValueError) as error:
            raise InputError(f"{source} needs a {_CONFIG} and a {_ARRAYS} ({error})") from error
        if (config.get("model_type"), config.get("patch_size")) != ("dinov2", PATCH):
            raise InputError(f"{self.weights} is not a DINOv2 checkpoint without registers")
        if self.sha256 not in (None, digest):
            raise InputError(f"{self.weights} holds other weights than the model was trained with")
        origin = {"weights": source, "revision": revision, "sha256": digest}
        return _Located(origin, config, folder / _ARRAYS)

    @property
    def recipe(self) -> dict[str, Any]:
        """The settings, with the source, revision and hash of the weights filled in."""
        if self.sha256 is not None:  # So cached pictures can be used without the weights.
            return super().recipe
        return super().recipe | self._located.origin

    @cached_property
    def _network(self) -> Any:
        """The position vectors, and the forward pass."""
        import jax
        import safetensors.numpy

        from mmtopics.photos.features import vit

        config, path = self._located.config, self._located.arrays
        try:
            weights = vit.arrange(safetensors.numpy.load_file(path), config["num_hidden_layers"])
            settings = config["num_attention_heads"], config["layer_norm_eps"]
        except (KeyError, TypeError, safetensors.SafetensorError) as error:
            raise InputError(f"{path} is damaged, or not DINOv2 in float32 ({error})") from error
        given = jax.device_put(weights), *settings, _multiplies_in_bfloat16()
        return weights.positions, partial(vit.forward, *given)

    def prepare(self, path: Picture) -> _PatchGrid:
        """Decode one picture and cut it into patches."""
        least = min(self.min_patches, self.max_patches)
        grid_for = partial(cover_grid, patch=PATCH, min_patches=least, max_patches=self.max_patches)
        pixels, grid = read_picture(path, PATCH, grid_for)
        patches = cut(pixels, PATCH)
        return _PatchGrid(patches, grid, places_of(patches, grid))

    def finish(self, prepared: Sequence[_PatchGrid]) -> list[Regions]:
        """Run the network on batches of pictures that have a similar number of patches."""
        import jax

        from mmtopics._utils.compiled_code import keep_compiled_code

        keep_compiled_code()
        _ = self._network  # Loaded once, before the threads start.
        alike = defaultdict(list)
        for index, one in enumerate(prepared):
            alike[_TOKEN_STEP * (len(one.patches) // _TOKEN_STEP + 1)].append(index)
        size = 8 if jax.default_backend() == "cpu" else 64
        jobs = [(n, at[i : i + size]) for n, at in alike.items() for i in range(0, len(at), size)]

        def run(job: tuple[int, list[int]]) -> dict[int, Regions]:
            found = self._describe([prepared[index] for index in job[1]], size, job[0])
            return dict(zip(job[1], found, strict=True))

        # Two batches run at once, so that one uses the cores during the other's serial steps.
        with ThreadPoolExecutor(2) as pool:
            results = {i: regions for found in pool.map(run, jobs) for i, regions in found.items()}
        return [results[index] for index in range(len(prepared))]

    def _describe(self, cuts: Sequence[_PatchGrid], n_rows: int, n_tokens: int) -> list[Regions]:
        from mmtopics.photos.features.vit import positions_for

        trained, forward = self._network
        patches = np.zeros((n_rows, n_tokens - 1, 3 * PATCH**2), np.uint8)
        positions = np.zeros((n_rows, n_tokens, trained.shape[1]), np.float32)
        present = np.zeros((n_rows, n_tokens), bool)
        by_grid = {g: positions_for(trained, *g) for g in {(g.rows, g.columns) for _, g, _ in cuts}}
        for row, (own, grid, _) in enumerate(cuts):
            patches[row, : len(own)] = own
            positions[row, : len(own) + 1] = by_grid[grid.rows, grid.columns]
            present[row, : len(own) + 1] = True
        tokens, by_layer = map(np.asarray, forward(patches, positions, present))
        found = []
        for row, (own, grid, places) in enumerate(cuts):
            vectors = tokens[row, 1 : len(own) + 1]
            parts = np.vstack([vectors.mean(0), by_layer[[len(by_layer) * 3 // 4 - 1, -1], row]])
            whole = np.ravel(parts / np.linalg.norm(parts, axis=1, keepdims=True))
            vectors, whole, places = (a.astype(np.float16) for a in (vectors, whole, places))
            found.append(Regions(vectors, grid.boxes(), whole, places))
        return found


def _download(name: str, revision: str | None) -> Path:
    """The folder of a Hugging Face checkpoint. Only files that are not yet cached are fetched."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # The hub's client would otherwise log a line for every retry.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        for file in (_CONFIG, _ARRAYS):
            kept = try_to_load_from_cache(name, file, revision=revision)
            path = kept if isinstance(kept, str) else hf_hub_download(name, file, revision=revision)
            revision = Path(path).parent.name
    except Exception as error:  # The hub's errors and its HTTP client's have no common base.
        raise InputError(
            f"the DINOv2 weights {name!r} are not a folder here, and could not be downloaded "
            f"({type(error).__name__}); go online once, give --weights FOLDER, or train with "
            "--features sift"
        ) from error
    return Path(path).parent
