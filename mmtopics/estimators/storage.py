"""A fitted model as arrays and a JSON header. docs/formats.md describes the file."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from mmtopics import _tensors
from mmtopics.classifiers.choice import Foreign
from mmtopics.classifiers.kernel_machine import KernelMachine
from mmtopics.errors import InputError
from mmtopics.estimators.encoding import Encoding, Vocabulary
from mmtopics.features.projection import Projection
from mmtopics.models.simulation import as_sites

_KIND = "model"
_VERSION = 1


class Fitted(NamedTuple):
    params: Any
    encoding: Encoding
    history: Float[np.ndarray, " passes"]
    converged: bool
    seed: int
    n_documents: int
    labels_per_document: float
    # Regions and tags.
    items_per_document: float
    # Each β as training ended.
    smoothing: Mapping[str, float] | None = None
    classifier: KernelMachine | Foreign | None = None
    # What only one kind of estimator learns: arrays by name, and JSON values.
    extras: Mapping[str, np.ndarray] | None = None
    notes: Mapping[str, Any] | None = None
    # The blended Stats that `partial_fit` goes on from.
    running: Mapping[str, np.ndarray] | None = None
    # The nested keywords of the archive that `mmtopics train` read, each from its root down.
    hierarchy: Sequence[Sequence[str]] | None = None


_PLAIN = (
    *("converged", "seed", "n_documents", "labels_per_document", "items_per_document"),
    *("smoothing", "notes", "hierarchy"),
)
_PLAIN_ENCODING = "concentration", "codebook", "recipe", "picture_width"


def save(path: Path, name: str, settings: Mapping[str, Any], fitted: Fitted) -> None:
    if isinstance(fitted.classifier, Foreign):
        raise InputError(
            "a scikit-learn classifier cannot be saved without pickling it; use classifier='svm' "
            "or M3LDAPlus, or keep it yourself and give its output to Corpus.with_label_priors"
        )
    encoding = fitted.encoding
    vocabularies = {"labels": encoding.labels}
    vocabularies |= {"visual": encoding.visual} if encoding.visual else {}
    vocabularies |= {f"tags_{i}": words for i, words in enumerate(encoding.tags.values())}
    groups = {
        "params": as_sites(fitted.params),
        "totals": {key: words.totals for key, words in vocabularies.items()},
        "projection": encoding.projection._asdict() if encoding.projection else {},
        "classifier": fitted.classifier._asdict() if fitted.classifier else {},
        "extras": fitted.extras or {},
        "running": fitted.running or {},
    }
    arrays = {f"{group}.{key}": a for group, own in groups.items() for key, a in own.items()}
    arrays["history"] = fitted.history
    if encoding.centres is not None:
        arrays["centres"] = encoding.centres
    header = {
        "model": name,
        "settings": json.loads(json.dumps(settings, default=lambda number: number.item())),
        "names": {key: words.names for key, words in vocabularies.items()},
        "tags": list(encoding.tags),
        **{key: getattr(encoding, key) for key in _PLAIN_ENCODING},
        **{key: getattr(fitted, key) for key in _PLAIN},
    }
    _tensors.save(path, _KIND, _VERSION, arrays, header)


def load(path: Path, estimators: Mapping[str, Any]) -> Any:
    arrays, header = _tensors.load(path, _KIND, _VERSION)

    def group(name: str) -> dict[str, np.ndarray]:
        return {key.partition(".")[2]: a for key, a in arrays.items() if key.startswith(f"{name}.")}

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
            {name: vocabulary(f"tags_{i}") for i, name in enumerate(header["tags"])},
            vocabulary("visual") if "visual" in header["names"] else None,
            arrays.get("centres"),
            Projection(**group("projection")) if group("projection") else None,
            **{key: header[key] for key in _PLAIN_ENCODING},
        )
        model._fitted = Fitted(
            model._module.Params(*map(parameter, model._module.Params._fields)),
            encoding,
            arrays["history"],
            classifier=KernelMachine(**group("classifier")) if group("classifier") else None,
            extras=group("extras"),
            running=group("running"),
            **{key: header[key] for key in _PLAIN if key in header},
        )
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged or from a newer mmtopics ({error})") from error
    return model
