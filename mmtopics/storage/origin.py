"""What a file records of the class that a model came from."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from mmtopics.settings.declaring import declared
from mmtopics.settings.general import Settings


class Origin(NamedTuple):
    """An estimator's class. A user's subclass may omit some settings, and add others."""

    class_name: str
    # Whether it is one of the library's presets. A subclass of one is not.
    is_stock: bool
    # What its constructor takes, with the values given, and their defaults.
    arguments: Mapping[str, Any]
    defaults: Mapping[str, Any]

    def saved(self, settings: Settings) -> dict[str, Any]:
        """The settings that a file holds, by name."""
        known = declared(type(settings))
        every = {name: getattr(settings, name) for name in known} | dict(self.arguments)
        return {
            name: own for name, own in every.items() if not (name in known and known[name].unsaved)
        }
