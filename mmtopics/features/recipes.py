"""From a name or a stored recipe to the extractor that it describes."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from mmtopics.errors import InputError, listing
from mmtopics.features.extractor import Extractor
from mmtopics.features.sift import Sift

_KINDS = {kind.name: kind for kind in (Sift,)}


def extractor_for(features: str | Mapping[str, Any]) -> Extractor:
    """A setting that the recipe leaves out takes its default."""
    settings = dict(features) if isinstance(features, Mapping) else {"name": features}
    name = settings.pop("name", None)
    kind = _KINDS.get(str(name))
    if kind is None:
        raise InputError(f"unknown features {name!r}; choose from {listing(list(_KINDS))}")
    if (version := settings.pop("version", kind.version)) != kind.version:
        raise InputError(
            f"the recipe needs version {version!r} of the {name} features, and this mmtopics has "
            f"version {kind.version}; train again, or install the release that made the model"
        )
    known = [field.name for field in fields(kind)]
    if unknown := sorted(settings.keys() - known):
        raise InputError(
            f"the {name} features have no setting {listing(unknown)}; they have {listing(known)}"
        )
    return kind(**settings)
