"""A fitted model as arrays and a JSON header. docs/formats.md describes the file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from mmtopics import _tensors
from mmtopics.errors import InputError
from mmtopics.estimators.encoding import Encoding, Vocabulary
from mmtopics.models.simulation import as_sites

_KIND = "model"
_VERSION = 1


class Fitted(NamedTuple):
    params: Any
    encoding: Encoding
    history: Float[np.ndarray, " passes"]
    converged: bool
    seed: int
    labels_per_document: float
    # Regions and tags.
    items_per_document: float


def save(path: Path, name: str, settings: Mapping[str, Any], fitted: Fitted) -> None:
    encoding = fitted.encoding
    vocabularies = {"labels": encoding.labels, "visual": encoding.visual}
    vocabularies |= {f"tags_{i}": words for i, words in enumerate(encoding.tags.values())}
    arrays = {f"params.{site}": value for site, value in as_sites(fitted.params).items()}
    arrays |= {f"totals.{key}": words.totals for key, words in vocabularies.items()}
    arrays["history"] = fitted.history
    if encoding.centres is not None:
        arrays["centres"] = encoding.centres
    header = {
        "model": name,
        "settings": {key: np.asarray(v).item() for key, v in settings.items() if key != "verbose"},
        "names": {key: words.names for key, words in vocabularies.items()},
        "tags": list(encoding.tags),
        "codebook": encoding.codebook,
        "recipe": encoding.recipe,
        "converged": fitted.converged,
        "seed": fitted.seed,
        "labels_per_document": fitted.labels_per_document,
        "items_per_document": fitted.items_per_document,
    }
    _tensors.save(path, _KIND, _VERSION, arrays, header)


def load(path: Path, estimators: Mapping[str, Any]) -> Any:
    arrays, header = _tensors.load(path, _KIND, _VERSION)

    def vocabulary(key: str) -> Vocabulary:
        names = header["names"][key]
        return Vocabulary(None if names is None else tuple(names), arrays[f"totals.{key}"])

    def parameter(field: str) -> Any:
        if field == "tag_topics":
            return tuple(arrays[f"params.{field}_{i}"] for i in range(len(header["tags"])))
        return arrays[f"params.{field}"]

    try:
        model = estimators[header["model"]](**header["settings"])
        encoding = Encoding(
            vocabulary("labels"),
            vocabulary("visual"),
            {name: vocabulary(f"tags_{i}") for i, name in enumerate(header["tags"])},
            arrays.get("centres"),
            header["codebook"],
            header["recipe"],
        )
        model._fitted = Fitted(
            model._module.Params(*map(parameter, model._module.Params._fields)),
            encoding,
            arrays["history"],
            header["converged"],
            header["seed"],
            header["labels_per_document"],
            header["items_per_document"],
        )
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged or from a newer mmtopics ({error})") from error
    return model
