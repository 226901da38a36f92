"""From a name or a stored recipe to the extractor that it describes."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from mmtopics.corpus.recipes import extraction_in
from mmtopics.errors import InputError, listing
from mmtopics.photos.features.dinov2 import Dinov2
from mmtopics.photos.features.extractor import Extractor
from mmtopics.photos.features.own import OwnEmbedding
from mmtopics.photos.features.sift import OpponentSift, Sift

_KINDS: dict[str, type[Extractor]] = {kind.name: kind for kind in (Dinov2, OpponentSift, Sift)}


def extractor_for(features: str | Mapping[str, Any] | Extractor | None) -> Extractor:
    """Make the extractor for a name or recipe. A setting that is left out takes its default."""
    if isinstance(features, Extractor):
        return features
    settings = recipe_of(features)
    name = settings.pop("name", None)
    if str(name).endswith("+gist"):
        name, settings["gist"] = name.removesuffix("+gist"), True
    kind = _KINDS.get(str(name))
    if name == OwnEmbedding.name:
        raise InputError(
            f"the model was trained on your own embedding, {settings.get('embedding')!r}, and a "
            "model holds no code; in Python, give read_corpus that function as features="
        )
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


def recipe_of(
    features: str | Mapping[str, Any] | None, weights: str | None = None, patches: int | None = None
) -> dict[str, Any]:
    """The features as a dict, with other DINOv2 `weights` or another budget of `patches`."""
    recipe = extraction_in(features) if isinstance(features, Mapping | None) else {"name": features}
    if not recipe and features != {}:  # The model has seen no pictures.
        recipe = {"name": Sift.name}
    if weights is not None and recipe.get("name") != Dinov2.name:
        raise InputError(f"--weights is for dinov2 features, and these are {recipe.get('name')}")
    recipe |= {} if patches is None else {"max_patches": patches}
    return recipe if weights is None else recipe | {"weights": weights, "revision": None}
