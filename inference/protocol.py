"""What a kernel shows of itself so that the checks can hold it to its NumPyro model.

The checks pass batches in which every token has an entry of its own.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Float, PRNGKeyArray

from mmtopics.models.batch import Batch, Sizes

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


class Info(NamedTuple):
    # Each document's share of the objective: its bound, or a sampler's log-probability.
    objective: Float[Array, " documents"]


class Prediction(NamedTuple):
    # p(next label word | document), and the same for each region alone.
    labels: Float[Array, "documents labels"]
    regions: Float[Array, "documents width labels"]
    tags: tuple[Float[Array, "documents _ labels"], ...] = ()


def no_term(*given: Any) -> Float[Array, ""]:
    return jnp.zeros(())


def replace_params(state: Any, values: Mapping[str, Any]) -> Any:
    """For a Global that keeps its current parameters in a field named `params`."""
    return state._replace(params=state.params._replace(**values))


class Kernel(NamedTuple):
    """Pure functions over trees of arrays. Global, Local and Stats are the kernel's own types.

    Give the fields after `prior_term` by name.

    Drivers compile once for each function, so define the functions at module level and bind
    settings with `jax.tree_util.Partial`, whose arguments are traced rather than compiled in.
    """

    # (key, sizes) -> Global
    init_global: Callable[[PRNGKeyArray, Sizes], Any]
    # (key, Global, batch) -> Local, with one row a document
    init_local: Callable[[PRNGKeyArray, Any, Batch], Any]
    # (key, Global, Local, batch) -> Local, Stats, Info. Stats add over documents.
    local_step: Callable[[PRNGKeyArray, Any, Any, Batch], tuple[Any, Any, Info]]
    # (key, Global, Stats) -> Global
    global_step: Callable[[PRNGKeyArray, Any, Any], Any]
    # Global -> the model's Params
    params: Callable[[Any], Any]
    # (one key a document, Params, batch) -> Prediction. It never reads the batch's labels.
    predict: Callable[[PRNGKeyArray, Any, Batch], Prediction]
    # Global -> the part of the objective that belongs to no document
    prior_term: Callable[[Any], Float[Array, ""]] = no_term
    # (Global, Stats) -> the part that is cheaper to find from a whole pass's Stats
    stats_term: Callable[[Any, Any], Float[Array, ""]] = no_term
    # (Global, parameters by site name) -> a Global that starts from them
    with_params: Callable[[Any, Mapping[str, Any]], Any] = replace_params
    # Like `predict`, but each region and tag takes one of the batch's labels.
    explain: Callable[[PRNGKeyArray, Any, Batch], Prediction] | None = None
    # (Global, Local, batch) -> documents × topics: the tokens that θ explains, to learn α from
    topic_counts: Callable[[Any, Any, Batch], Float[Array, "documents topics"]] | None = None
    # A sampler needs an entry for every token, and its objective is noisy.
    samples: bool = False
    samples_to_predict: bool = False
    # True if a token chooses among its document's labels, and not among all the topics.
    picks_labels: bool = False
    # Like `init_local`, but near the optimum, for a driver that keeps no Local between passes.
    settled_local: Callable[[PRNGKeyArray, Any, Batch], Any] | None = None
    # For the checks: one or the other.
    variational: Variational | None = None
    sampler: Sampler | None = None
    # True if one document's step depends on the others', so that all must be in one batch.
    couples_documents: bool = False


def traced(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function as an argument that `jit` accepts."""
    return function if isinstance(function, Partial) else Partial(function)


def as_arrays(settings: Any) -> Any:
    """Python numbers as strongly typed arrays, so that a state keeps its type from pass to pass."""
    return jax.tree.map(lambda value: jnp.array(value, dtype=jnp.result_type(float)), settings)
