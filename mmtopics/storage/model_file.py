"""A fitted model as arrays and a JSON header. docs/formats.md describes the file."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmtopics._utils import tensors
from mmtopics._utils.audience import EVERYONE, Audience
from mmtopics.classifiers.choice import SklearnClassifiers
from mmtopics.classifiers.kernel_machine import KernelMachine
from mmtopics.encoding.covariates import Covariates
from mmtopics.encoding.design import Design
from mmtopics.encoding.encoding import Encoding
from mmtopics.encoding.projection import Projection
from mmtopics.encoding.rescaling import Rescaling
from mmtopics.encoding.vocabulary import Vocabulary
from mmtopics.errors import InputError
from mmtopics.inference.drivers.keeping import Kept
from mmtopics.models.simulation import as_sites
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.own import OwnSpec, name_of
from mmtopics.specs.spec import Spec
from mmtopics.storage import fingerprint, stored_priors
from mmtopics.storage.origin import Origin

_KIND = "model"
# Version 2 added users' own models, the background and the rescaling of vectors.
# Version 3 added vectors that are not projected, a sampler's draws, and coded covariates.
_VERSION = 3

# Fields of `Fitted` and of `Encoding` whose names are keys of the header.
_FITTED_KEYS = (
    *("converged", "seed", "n_documents", "labels_per_document", "items_per_document"),
    *("smoothing", "notes", "hierarchy"),
)
_ENCODING_KEYS = "concentration", "codebook", "recipe", "picture_width"


def save(path: Path, spec: Spec, fitted: Fitted, origin: Origin) -> None:
    """Write a fitted model."""
    if isinstance(fitted.classifier, SklearnClassifiers):
        raise InputError(
            "a scikit-learn classifier cannot be saved without pickling it; use classifier='svm', "
            "or keep it yourself and give its output to Corpus.with_label_priors"
        )
    encoding = fitted.encoding
    vocabularies = {"labels": encoding.labels}
    vocabularies |= {"visual": encoding.visual} if encoding.visual else {}
    vocabularies |= {f"tags_{i}": words for i, words in enumerate(encoding.tags.values())}
    groups = {
        "params": as_sites(fitted.params),
        "totals": {key: words.totals for key, words in vocabularies.items()},
        "projection": encoding.projection._asdict() if encoding.projection else {},
        "rescaling": encoding.rescaling._asdict() if encoding.rescaling else {},
        "classifier": fitted.classifier._asdict() if fitted.classifier else {},
        "extras": fitted.arrays or {},
        "running": fitted.running or {},
    }
    if kept := fitted.draws:
        groups |= {
            "draws": kept.sites,
            "chains": {"whole": kept.whole, "log_likelihood": kept.log_likelihood},
        }
    header = {
        "model": spec.name,
        "settings": _settings(spec, origin),
        "names": {key: words.names for key, words in vocabularies.items()},
        "tags": list(encoding.tags),
        **{key: getattr(encoding, key) for key in _ENCODING_KEYS},
        **{key: getattr(fitted, key) for key in _FITTED_KEYS},
    }
    if encoding.embedding is not None:
        header["embedding"] = encoding.embedding
    if encoding.dimensions is not None:
        header["dimensions"] = encoding.dimensions
    if encoding.extras:
        categories, origins, design = vars(encoding.covariates).values()
        header |= {"document_extras": encoding.extras, "categories": categories, "origins": origins}
        if design:
            header["design"] = design.terms
            groups["design"] = {"means": design.means, "rotation": design.rotation}
    if not origin.is_stock:
        header["code"] = {"class": origin.class_name}
    if isinstance(spec, OwnSpec) and spec.name is None:
        kernel = None if spec.settings.kernel is None else name_of(spec.settings.kernel)
        header["code"] |= {"model": spec.title, "kernel": kernel}
        header["priors"] = stored_priors.to_json(spec.settings.priors)
        # A kernel may fail on the made-up documents. `load` then compares only the names.
        with suppress(Exception):
            groups["behaviour"] = fingerprint.behaviour(spec, fitted)
    arrays = {f"{group}.{key}": a for group, own in groups.items() for key, a in own.items()}
    arrays["history"] = fitted.history
    if encoding.centres is not None:
        arrays["centres"] = encoding.centres
    tensors.save(path, _KIND, _VERSION, arrays, header, fitted.audience)


def _settings(spec: Spec, origin: Origin) -> dict[str, Any]:
    """The settings as JSON values."""
    found = {}
    for name, value in origin.saved(spec.settings).items():
        if name == "learning_rate" and callable(value):
            continue
        try:
            found[name] = json.loads(json.dumps(value, default=lambda number: number.item()))
        except (AttributeError, TypeError, ValueError):
            raise InputError(
                f"the setting {name} is not a number or text, so it cannot be saved"
            ) from None
    return found


class ModelFile(NamedTuple):
    """A model's file as it was read. Its methods raise KeyError or TypeError if it is damaged."""

    arrays: Mapping[str, np.ndarray]
    header: Mapping[str, Any]
    audience: Audience = EVERYONE

    @classmethod
    def read(cls, path: Path) -> "ModelFile":
        """Read a file of this version or an earlier one."""
        return cls(*tensors.load(path, _KIND, _VERSION), Audience.of([path]))

    def group(self, name: str) -> dict[str, np.ndarray]:
        """The arrays whose keys begin with this name and a dot, by the rest of their keys."""
        pairs = ((key.partition("."), array) for key, array in self.arrays.items())
        return {rest: array for (first, _, rest), array in pairs if first == name}

    def settings(self) -> dict[str, Any]:
        """The arguments of its estimator's constructor."""
        found = dict(self.header["settings"])
        if self.header["model"] == "lda":  # Format 2 stored this setting, which had no effect.
            found.pop("label_smoothing", None)
        return found

    def encoding(self) -> Encoding:
        """What the model knows of its data."""

        def vocabulary(key: str) -> Vocabulary:
            names = self.header["names"][key]
            return Vocabulary(None if names is None else tuple(names), self.arrays[f"totals.{key}"])

        extras = self.header.get("document_extras", {})
        terms = self.header.get("design")
        design = Design.of_file(terms, self.group("design")) if terms else None
        categories, origins = (self.header.get(key, {}) for key in ("categories", "origins"))
        return Encoding(
            vocabulary("labels"),
            {name: vocabulary(f"tags_{i}") for i, name in enumerate(self.header["tags"])},
            vocabulary("visual") if "visual" in self.header["names"] else None,
            self.arrays.get("centres"),
            Projection(**self.group("projection")) if self.group("projection") else None,
            **{key: self.header[key] for key in _ENCODING_KEYS},
            extras={name: (kind, tuple(shape)) for name, (kind, shape) in extras.items()},
            embedding=self.header.get("embedding"),
            rescaling=Rescaling(**self.group("rescaling")) if self.group("rescaling") else None,
            dimensions=self.header.get("dimensions"),
            covariates=Covariates(categories, origins, design),
        )

    def fitted(self, params_type: Any) -> Fitted:
        """The whole state, with the parameters as a named tuple of this type."""
        sites = self.group("params")

        def field(name: str) -> Any:
            """A field that is a tuple is stored as `name_0`, `name_1` and so on, or not at all."""
            items = (sites.get(f"{name}_{index}") for index in range(len(sites)))
            return sites.get(name, tuple(item for item in items if item is not None))

        classifier = self.group("classifier")
        return Fitted(
            params_type._make(map(field, params_type._fields)),
            self.encoding(),
            self.arrays["history"],
            classifier=KernelMachine(**classifier) if classifier else None,
            arrays=self.group("extras"),
            running=self.group("running"),
            audience=self.audience,
            draws=Kept(self.group("draws"), **self.group("chains"))
            if self.group("chains")
            else None,
            **{key: self.header[key] for key in _FITTED_KEYS if key in self.header},
        )
