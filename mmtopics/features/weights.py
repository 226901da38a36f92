"""Finding a pretrained checkpoint, in a folder or on Hugging Face."""

import hashlib
import json
import logging
from pathlib import Path
from typing import Any, NamedTuple

from mmtopics.errors import InputError

_CONFIG, _ARRAYS = "config.json", "model.safetensors"


class Located(NamedTuple):
    # The absolute folder, or the name on Hugging Face with its commit.
    source: str
    revision: str | None
    config: dict[str, Any]
    arrays: Path
    sha256: str


def locate(source: str, revision: str | None) -> Located:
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
    """The hub is asked only for what is not yet on this machine."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # Its retries are logged line by line.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        for file in (_CONFIG, _ARRAYS):
            kept = try_to_load_from_cache(name, file, revision=revision)
            path = kept if isinstance(kept, str) else hf_hub_download(name, file, revision=revision)
            revision = Path(path).parent.name
    except Exception as error:  # Its failures share no base class with its HTTP client's.
        raise InputError(
            f"the DINOv2 weights {name!r} are not a folder here, and could not be downloaded "
            f"({type(error).__name__}); go online once, give --weights FOLDER, or train with "
            "--features sift"
        ) from error
    return Path(path).parent
