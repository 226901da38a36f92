"""What a kernel shows of itself so that the checks can hold it to its NumPyro model.

The checks pass batches in which every token has an entry of its own.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from jaxtyping import Array, Float

from mmtopics.models.batch import Batch

Support = Literal["real", "positive", "simplex"]


class Update(NamedTuple):
    """One coordinate update, and the fields that it sets to their optimum."""

    # (Global, Local, batch) -> Local in the E-step, (Global, Stats) -> Global in the M-step
    function: Callable[..., Any]
    fields: Mapping[str, Support]
    # A sweep over coupled tokens reaches their joint optimum only by repetition.
    repeats: int = 1


class Variational(NamedTuple):
    """The plain form of a variational kernel. Its Local may hold more than the tuned form's.

    Parameters are point estimates: modes in NumPyro's unconstrained coordinates.
    """

    # (key, Global, batch) -> Local
    init_local: Callable[..., Any]
    updates: Sequence[Update]
    global_updates: Sequence[Update]
    # (Global, Local, batch) -> each document's bound
    bound: Callable[[Any, Any, Batch], Float[Array, " documents"]]
    # (Global, Local, batch) -> Stats
    statistics: Callable[[Any, Any, Batch], Any]
    # (Local, batch): q as a NumPyro guide over the model's local sites
    guide: Callable[[Any, Batch], None]
    # (sites, Local, batch) -> what a further bound, such as tr-mmLDA's eq. 4, gives away there
    slack: Callable[[Mapping[str, Array], Any, Batch], Float[Array, " documents"]] | None = None
    # False if one entry for a repeated label gives another family than an entry for each copy.
    merges_labels: bool = True


class Conditional(NamedTuple):
    """The distribution of each token of a discrete site, given the rest."""

    site: str
    # (Global, Local, batch) -> documents × width × choices
    function: Callable[[Any, Any, Batch], Float[Array, "documents width choices"]]
    # The local sites that it sums or integrates out.
    integrated: tuple[str, ...] = ()


class Sampler(NamedTuple):
    # (Local, batch) -> the NumPyro sites that the state holds
    to_sites: Callable[[Any, Batch], dict[str, Array]]
    # (every local site, batch) -> Local
    from_sites: Callable[[Mapping[str, Array], Batch], Any]
    conditionals: Sequence[Conditional]
    # Global -> the latest draw of the parameters, where `Kernel.params` gives their average
    draw: Callable[[Any], Any] = lambda state: state.params
