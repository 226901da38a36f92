"""Finding a pretrained checkpoint, in a folder or on Hugging Face."""

import hashlib
import json
import logging
from pathlib import Path
from typing import Any, NamedTuple

from mmtopics.errors import InputError

_CONFIG, _ARRAYS = "config.json", "model.safetensors"


class Located(NamedTuple):
    """A checkpoint on this machine: its origin, settings, file of arrays and that file's hash."""

    # The absolute folder, or the name on Hugging Face with its commit.
    source: str
    revision: str | None
    config: dict[str, Any]
    arrays: Path
    sha256: str


def locate(source: str, revision: str | None) -> Located:
    """Find the checkpoint in a folder, or by its name on Hugging Face, downloading it if needed."""
    folder = Path(source).expanduser()
    if folder.is_dir():
        source, revision = str(folder.resolve()), None
    else:
        folder = _download(source, revision)
        revision = folder.name
    try:
        config = json.loads((folder / _CONFIG).read_bytes())
        with (folder / _ARRAYS).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except (FileNotFoundError, ValueError) as error:
        raise InputError(f"{source} needs a {_CONFIG} and a {_ARRAYS} ({error})") from error
    return Located(source, revision, config, folder / _ARRAYS, digest)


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
