"""Groups of draws as ArviZ holds them, under names that xarray accepts."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mmtopics.errors import InputError

_LEADING = "chain", "draw"


class Variable(NamedTuple):
    """An array, with names for its last axes if they have any."""

    name: str
    value: np.ndarray
    axes: tuple[str, ...] = ()


def require_arviz() -> None:
    """Raise InputError unless ArviZ is installed."""
    try:
        import arviz  # noqa: F401
    except ModuleNotFoundError:
        raise InputError("to_arviz needs ArviZ; pip install arviz") from None


def tree_of(groups: Mapping[str, Sequence[Variable]], ticks: Mapping[str, Sequence[Any]]) -> Any:
    """A DataTree or, before ArviZ 1.0, an InferenceData. `ticks` label the axes that they name."""
    import arviz
    import xarray

    def dataset(variables: Sequence[Variable], leading: tuple[str, ...]) -> Any:
        # xarray has one space of names for variables and axes. Earlier variables come first in it.
        names: list[str] = []
        given = {own.name for own in variables}
        for own in variables:
            taken = {*_LEADING, *names, *given - {own.name}}
            names.append(_unused(own.name.replace("/", "."), taken))
        arrays, coordinates = {}, {}
        for name, (_, value, axes) in zip(names, variables, strict=True):
            numbered = (f"{name}_dim_{axis}" for axis in range(value.ndim - len(leading)))
            axes = *leading, *(axes or numbered)
            arrays[name] = [_unused(axis, names) for axis in axes], value
            for axis, size in zip(axes, value.shape, strict=True):
                coordinates[_unused(axis, names)] = list(ticks.get(axis, range(size)))
        return xarray.Dataset(arrays, coordinates)

    tree = xarray.DataTree.from_dict(
        {
            group: dataset(variables, () if group.endswith("_data") else _LEADING)
            for group, variables in groups.items()
            if variables
        }
    )
    return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree


def _unused(name: str, taken: Collection[str]) -> str:
    return _unused(name + "_", taken) if name in taken else name
