"""What every kind of feature provides."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, ClassVar, NamedTuple

import numpy as np
from jaxtyping import Float, Float16, Int

from mmtopics.errors import InputError
from mmtopics.photos.features.pictures import Picture


class Regions(NamedTuple):
    """One picture's features. Boxes are x, y, width and height in the upright original's pixels."""

    # One vector a region, or several.
    vectors: Float[np.ndarray, "regions *bag dimensions"]
    boxes: Int[np.ndarray, "regions 4"]
    picture_vector: Float[np.ndarray, " picture_dimensions"] | None = None
    # As in `Corpus.places`.
    places: Float16[np.ndarray, "regions 6"] | None = None


def between(default: float, least: float, most: float) -> Any:
    """Declare a numeric setting and its allowed range. It must be whole if its default is."""
    return field(default=default, metadata={"range": (least, most)})


@dataclass(frozen=True)
class Extractor:
    """The base class of feature extractors. The fields of a subclass are its settings."""

    name: ClassVar[str]
    # Increase this with any change to the vectors: caches and saved models depend on it.
    version: ClassVar[int]

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, whole = getattr(self, setting.name), isinstance(setting.default, int)
            if "range" not in setting.metadata:
                continue
            least, most = setting.metadata["range"]
            if not isinstance(value, int if whole else (int, float)) or not least <= value <= most:
                raise InputError(
                    f"the {self.name} setting {setting.name} is {value!r}; "
                    f"give a {'whole ' if whole else ''}number from {least} to {most}"
                )

    @property
    def recipe(self) -> dict[str, Any]:
        """The JSON values that determine the vectors: `name`, `version` and every setting."""
        return {"name": self.name, "version": self.version, **asdict(self)}

    @property
    def is_cached(self) -> bool:
        """Whether the recipe alone determines the vectors, so that they may be kept."""
        return True

    def prepare(self, path: Picture) -> Any:
        """Do the work that needs only one picture, or raise InputError with the reason.

        Several threads call this at the same time.
        """
        raise NotImplementedError

    def finish(self, prepared: Sequence[Any]) -> list[Regions]:
        """Turn the results of `prepare` into regions, for many pictures together."""
        return list(prepared)
