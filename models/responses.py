"""Drawing a model's responses: the extras that it observes, such as a rating.

A model says `obs=batch.extras["stars"]`, and that name is not known before the model runs. So the
model is given extras that return a marker for any missing name. A site that is observed at a marker
is then drawn instead.
"""

from dataclasses import dataclass
from typing import Any

from numpyro import handlers

from mmtopics.errors import InputError, listing
from mmtopics.models.batch import Batch, Extras


@dataclass(frozen=True)
class _Marker:
    name: str


class _MarkingExtras(Extras):
    """The given extras, and a marker for any other name. It notes which were asked for."""

    def __init__(self, given: Any) -> None:
        super().__init__(given)
        self.asked: list[str] = []

    def __missing__(self, name: str) -> Any:
        self.asked.append(name)
        return _Marker(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name]


class DrawResponses(handlers.Messenger):  # type: ignore[misc]
    """A handler under which a model draws each response that its batch lacks."""

    def __call__(self, batch: Batch, *arguments: Any) -> Any:
        """Run the model."""
        self._site_of: dict[str, str] = {}
        extras = _MarkingExtras(batch.extras)
        try:
            return super().__call__(batch._replace(extras=extras), *arguments)
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            covariates = sorted({*extras.asked} - self._site_of.keys())
            if not covariates or isinstance(error, InputError):
                raise
            name = covariates[0]
            raise InputError(
                f"the model computes with the extra {listing(covariates)}, which is missing; give "
                f"extras={{{name!r}: values}}, or --extra-column {name} to train, "
                f"or --covariate {name}=1,2,3 to check"
            ) from error

    def process_message(self, message: dict[str, Any]) -> None:
        """Turn a site that is observed at a marker into one that is drawn."""
        if message["type"] == "sample" and isinstance(message["value"], _Marker):
            self._site_of[message["value"].name] = message["name"]
            message.update(value=None, is_observed=False)

    @property
    def response_sites(self) -> list[str]:
        """The sites that the last run drew in place of observing them."""
        return list(self._site_of.values())

    def take_responses(self, sites: dict[str, Any]) -> dict[str, Any]:
        """Move the responses out of the values of the last run's sites, and name them as extras."""
        return {extra: sites.pop(site) for extra, site in self._site_of.items()}
