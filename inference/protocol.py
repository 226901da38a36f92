"""The interface between an inference algorithm, the drivers that run it, and the checks.

A `Kernel` is the algorithm. It returns an `Info` from training and a `Prediction` from prediction.
So that `verify` can compare it with its NumPyro model, it also holds a `Variational`, made of
`Update`s, or a `Sampler`, made of `Conditional`s. The checks call those with batches in which every
token has an entry of its own.
"""

from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Float, PRNGKeyArray

from mmtopics.models.batch import Batch, Sizes

Support = Literal["real", "positive", "simplex"]


class Info(NamedTuple):
    """What a local step reports besides its Local and Stats.

    Attributes:
        objective: Each document's share of the objective: its bound, or for a sampler its
            log-probability.
    """

    objective: Float[Array, " documents"]


class Prediction(NamedTuple):
    """The label probabilities that a kernel predicts for a batch.

    Attributes:
        labels: p(next label word | document), as documents × labels.
        regions: The same for each region alone, as documents × positions × labels. One more
            column, at the end, is the probability that the region is background.
        tags: The same for each tag, with one array for each modality. It may be empty.
    """

    labels: Float[Array, "documents labels"]
    regions: Float[Array, "documents width _"]
    tags: tuple[Float[Array, "documents _ _"], ...] = ()


def no_term(*given: Any) -> Float[Array, ""]:
    """Zero: the default for a term that a kernel's objective does not have."""
    return jnp.zeros(())


def replace_params(state: Any, values: Mapping[str, Any]) -> Any:
    """The default `with_params`, for a Global that has its parameters in a field `params`."""
    return state._replace(params=state.params._replace(**values))


class Kernel(NamedTuple):
    """An inference algorithm for one model, as pure functions over trees of arrays.

    A kernel chooses three types of its own. Its Global holds what all the documents share, such as
    the topics. Its Local holds each document's latent variables, with one row for each document.
    Its Stats are sufficient statistics, which add over documents. In each pass, a driver calls
    `local_step` on every batch, adds up the Stats, and calls `global_step`.

    The first six fields are the algorithm, and all that a kernel needs. `variational` and `sampler`
    are forms that only the checks read. The rest are optional steps, or hints for the drivers.

    Drivers compile once for each function, so define the functions at module level and bind
    settings with `jax.tree_util.Partial`, whose arguments are traced rather than compiled in. Give
    the fields after `prior_term` by name.

    Attributes:
        init_global: `(key, sizes) -> Global`.
        init_local: `(key, Global, batch) -> Local`.
        local_step: `(key, Global, Local, batch) -> Local, Stats, Info`: an E-step, or a Gibbs sweep
            over the documents.
        global_step: `(key, Global, Stats) -> Global`: an M-step, or a draw of the parameters.
        params: `Global ->` the model's Params.
        predict: `(keys, Params, batch) -> Prediction`, with one key for each document. It never
            reads the batch's labels.
        prior_term: `Global ->` the part of the objective that belongs to no document.
        stats_term: `(Global, Stats) ->` the part of the objective that is cheaper to compute from
            the Stats of a whole pass.
        with_params: `(Global, parameters by site name) ->` a Global that starts from them.
        explain: Like `predict`, but each region and tag takes one of its document's own labels.
        topic_counts: `(Global, Local, batch) ->` how many tokens θ gave to each topic, as documents
            × topics. It is needed only to learn α.
        samples: True for a sampler. It then gets an entry for every token, and its objective is
            treated as noisy.
        samples_to_predict: True if `predict` samples, and so needs an entry for every token.
        picks_labels: True if a token chooses among its document's labels, and not among all the
            topics. The drivers use it to size their chunks.
        settled_local: Like `init_local`, but near the optimum. `fit_stochastic` prefers it, because
            it keeps no Local between passes.
        variational: What `verify` checks of a variational kernel.
        sampler: What `verify` checks of a sampler. Give either this or `variational`.
        couples_documents: True if one document's step depends on the other documents' steps. The
            whole corpus is then one batch.
        n_choices: How many numbers a step holds for each token, if that is more than the topics.
            The drivers use it to size their chunks.
        pending_gain: For a kernel that takes gradient steps: `Global ->` what they may still gain,
            in nats for each document. Training goes on until that is small too.
        ascent: For a derived kernel: the part of its M-step that reads the documents again.
        sums_by_products: True if a step on single words adds up products of θ and the topics, and
            never stores each token's odds of each topic. It may then get larger chunks.
    """

    init_global: Callable[[PRNGKeyArray, Sizes], Any]
    init_local: Callable[[PRNGKeyArray, Any, Batch], Any]
    local_step: Callable[[PRNGKeyArray, Any, Any, Batch], tuple[Any, Any, Info]]
    global_step: Callable[[PRNGKeyArray, Any, Any], Any]
    params: Callable[[Any], Any]
    predict: Callable[[PRNGKeyArray, Any, Batch], Prediction]
    prior_term: Callable[[Any], Float[Array, ""]] = no_term
    stats_term: Callable[[Any, Any], Float[Array, ""]] = no_term
    with_params: Callable[[Any, Mapping[str, Any]], Any] = replace_params
    explain: Callable[[PRNGKeyArray, Any, Batch], Prediction] | None = None
    topic_counts: Callable[[Any, Any, Batch], Float[Array, "documents topics"]] | None = None
    samples: bool = False
    samples_to_predict: bool = False
    picks_labels: bool = False
    settled_local: Callable[[PRNGKeyArray, Any, Batch], Any] | None = None
    variational: "Variational | None" = None
    sampler: "Sampler | None" = None
    couples_documents: bool = False
    n_choices: int = 0
    pending_gain: Callable[[Any], Float[Array, ""]] | None = None
    ascent: "Ascent | None" = None
    sums_by_products: bool = False


class Sample(NamedTuple):
    """The documents that an `Ascent` may read: the whole corpus, or one minibatch.

    Attributes:
        total: `(function, given) ->` the sum of `function(given, Local, batch)` over the sample,
            scaled up to the whole corpus. The function is compiled.
        n_documents: The length of the whole corpus.
        share: The sample's share of those documents.
        rate: How far to go towards the sample's own optimum, from 0 to 1.
        is_noisy: Whether the next step will see other documents.
    """

    total: Callable[[Callable[..., Any], Any], Any]
    n_documents: int
    share: float
    rate: float
    is_noisy: bool


class Ascent(NamedTuple):
    """Gradient steps, which must try a move on the documents before they take it.

    Both functions run on the host. What they remember is in the Global's field `optimiser`, which
    is saved so that a stream can go on.

    Attributes:
        begin: `(key, Global, Sample) -> Global`, once, with the Locals from `init_local`.
        step: `(Global, Stats, Sample) -> Global`, after each `global_step`.
    """

    begin: Callable[[PRNGKeyArray, Any, Sample], Any]
    step: Callable[[Any, Any, Sample], Any]


class Update(NamedTuple):
    """One coordinate update of a variational kernel.

    Attributes:
        function: `(Global, Local, batch) -> Local` in the E-step, and `(Global, Stats) -> Global`
            in the M-step.
        fields: The fields that it sets to their optimum, each with its support: "real", "positive"
            or "simplex".
        repeats: How often the checks apply it before they expect that optimum. A sweep over tokens
            that depend on each other needs many repeats.
    """

    function: Callable[..., Any]
    fields: Mapping[str, Support]
    repeats: int = 1


class Variational(NamedTuple):
    """A variational kernel in its plain form, one update at a time, for `verify` to check.

    The kernel's own steps may be a faster form of the same updates, whose Local holds less.
    Parameters are point estimates: modes in NumPyro's unconstrained coordinates.

    Attributes:
        init_local: `(key, Global, batch) -> Local`, for the plain form.
        updates: The updates of the E-step, in order.
        global_updates: The updates of the M-step, in order.
        bound: `(Global, Local, batch) ->` each document's evidence lower bound.
        statistics: `(Global, Local, batch) -> Stats`.
        guide: `(Local, batch)`: q as a NumPyro guide over the model's local sites.
        slack: For a kernel that lowers the bound further to make it tractable, as tr-mmLDA's eq. 4
            does: `(sites, Local, batch) ->` how much each document loses at those values of the
            sites.
        merges_labels: Whether the copies of a repeated label may share one weighted entry. It is
            False if that would change the variational family.
    """

    init_local: Callable[..., Any]
    updates: Sequence[Update]
    global_updates: Sequence[Update]
    bound: Callable[[Any, Any, Batch], Float[Array, " documents"]]
    statistics: Callable[[Any, Any, Batch], Any]
    guide: Callable[[Any, Batch], None]
    slack: Callable[[Mapping[str, Array], Any, Batch], Float[Array, " documents"]] | None = None
    merges_labels: bool = True


class Conditional(NamedTuple):
    """The distribution of each token of a discrete site, given the rest.

    Attributes:
        site: The site's name in the NumPyro model.
        function: `(Global, Local, batch) ->` the probabilities, as documents × positions × choices.
        integrated: The local sites that the conditional sums or integrates out.
    """

    site: str
    function: Callable[[Any, Any, Batch], Float[Array, "documents width choices"]]
    integrated: tuple[str, ...] = ()


class Sampler(NamedTuple):
    """How a sampler's state maps to the sites of its NumPyro model, for `verify` to check.

    Attributes:
        to_sites: `(Local, batch) ->` the values of the sites that the Local holds, by name.
        from_sites: `(every local site, batch) -> Local`.
        conditionals: One for each discrete site that the sampler holds.
        draw: `Global ->` the latest draw of the parameters. `Kernel.params` gives their average.
    """

    to_sites: Callable[[Any, Batch], dict[str, Array]]
    from_sites: Callable[[Mapping[str, Array], Batch], Any]
    conditionals: Sequence[Conditional]
    draw: Callable[[Any], Any] = lambda state: state.params


class Stage(IntEnum):
    """How far a chain of a derived sampler has come, which says what its sweeps may change."""

    # Only the documents' own sites move, so that they come to suit the start.
    SETTLING = 0
    # Hyperparameters still wait. Until topics drift apart, they would learn that all are alike.
    SEPARATING = 1
    # Everything moves, and the steps go on tuning themselves.
    WARMING = 2
    DRAWING = 3


def traced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function so that it can be an argument of a jitted function."""
    return function if isinstance(function, Partial) else Partial(function)


def as_arrays(settings: Any) -> Any:
    """Python numbers as strongly typed arrays, so that a state keeps its type from pass to pass."""
    return jax.tree.map(lambda value: jnp.array(value, dtype=jnp.result_type(float)), settings)
