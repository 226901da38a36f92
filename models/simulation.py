"""Running a model forwards to make a corpus, and scoring a corpus under it."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from numpyro import handlers
from numpyro.infer.util import log_density
from scipy import sparse

from mmtopics._utils.precision import with_own_constants
from mmtopics.corpus import Corpus
from mmtopics.corpus.extras import ExtraTables, checked_extras, kind_of
from mmtopics.errors import InputError, listing
from mmtopics.models.batch import Bags, Batch, Extras, Sizes, Vectors, Words, pad, pad_extras
from mmtopics.models.probing import Model, has_labels_site, takes_vectors
from mmtopics.models.responses import DrawResponses


class Simulation(NamedTuple):
    """A corpus that `simulate` drew, with the latent variables behind it.

    Attributes:
        corpus: The documents.
        sites: The value of every latent site, by name.
        batch: The same documents with their tokens in the order drawn, which is the order of the
            assignments in `sites`.
    """

    corpus: Corpus
    sites: dict[str, Any]
    batch: Batch


def as_sites(params: Any) -> dict[str, Any]:
    """A model's Params by site name. The items of a tuple are `name_0`, `name_1` and so on."""
    sites: dict[str, Any] = {}
    for name, value in params._asdict().items():
        if isinstance(value, tuple):
            sites |= {f"{name}_{index}": item for index, item in enumerate(value)}
        else:
            sites[name] = value
    return sites


def from_sites(like: Any, sites: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of Params `like` that `sites` holds: the reverse of `as_sites`."""
    fields: dict[str, Any] = {}
    for name, value in like._asdict().items():
        if isinstance(value, tuple):
            fields[name] = tuple(sites.get(f"{name}_{i}", old) for i, old in enumerate(value))
        elif name in sites:
            fields[name] = sites[name]
    return fields


def simulate(
    model: Model,
    sizes: Sizes,
    priors: Any,
    *,
    n_documents: int,
    regions: Any,
    labels: Any = 0,
    tags: Any = 0,
    words_per_region: int = 1,
    params: Any = None,
    seed: int = 0,
    extras: Mapping[str, Any] | None = None,
) -> Simulation:
    """Run a model forwards, to draw a corpus and its latent variables.

    Args:
        model: A NumPyro model, called as `model(batch, sizes, priors)`.
        sizes: The numbers of topics and of words.
        priors: The model's priors. If the visual topics are `Gaussian`, the regions are vectors.
        n_documents: How many documents to draw.
        regions: The number of regions in a document: one number, or one for each document.
        labels: The number of labels, likewise. If the model only conditions on its labels, they
            are drawn uniformly.
        tags: The number of tags of each modality, likewise.
        words_per_region: More than 1 makes each region a bag of words.
        params: The model's parameters, as its `Params`. None draws them from their priors.
        seed: The random seed.
        extras: Covariates by name, each with a row for each document. An extra that the model
            only observes, as in `obs=batch.extras["stars"]`, is drawn if it is not given.

    Returns:
        The corpus, the latent sites and the batch that was drawn.

    Examples:
        >>> from mmtopics.models import Sizes, mmlda, simulate
        >>> sizes = Sizes(n_topics=2, n_visual_words=9, n_labels=4)
        >>> drawn = simulate(mmlda.model, sizes, mmlda.Priors(), n_documents=3, regions=5, labels=2)
        >>> drawn.corpus
        <Corpus: 3 documents, 15 words from a vocabulary of 9, 4 labels>
        >>> drawn.sites["theta"].shape
        (3, 1, 2)
    """

    def blank(lengths: Any) -> Words:
        lengths = np.broadcast_to(lengths, n_documents)
        return Words(None, (np.arange(max(lengths.max(), 1)) < lengths[:, None]).astype(float))

    covariates = given_extras(extras)
    if wrong := [name for name, table in covariates.items() if len(table) != n_documents]:
        raise InputError(f"extras: {listing(wrong)} must have a row for each of {n_documents}")
    shape = Batch(
        blank(regions),
        blank(labels),
        tuple(blank(tags) for _ in sizes.n_tags),
        extras=pad_extras(covariates, n_documents),
        mask=np.ones(n_documents),
    )
    shape = blank_for(model, shape, sizes, priors, words_per_region, seed)
    given = {} if params is None else as_sites(params)
    sites, responses = _compiled(_draw, model, sizes, priors, shape, given, jax.random.key(seed))
    batch = take_observed(shape, sites, responses)
    return Simulation(as_corpus(batch, sizes), sites, batch)


def given_extras(extras: Mapping[str, Any] | None) -> ExtraTables:
    """The extras that have values. None in place of one asks for it to be drawn."""
    named = {} if extras is None else dict(extras)
    found = checked_extras({name: values for name, values in named.items() if values is not None})
    if others := [name for name, own in found.items() if kind_of(own) != "numbers"]:
        raise InputError(f"extras: give {listing(others)} as numbers, as the model sees them")
    return found


def blank_for(
    model: Model, shape: Batch, sizes: Sizes, priors: Any, words_per_region: int, seed: int
) -> Batch:
    """Give a batch of blank words the kind of regions that the model takes.

    If the model does not draw its labels, they are filled in at random.
    """
    weights = shape.regions.weights
    if takes_vectors(model, shape, sizes, priors):
        shape = shape._replace(regions=Vectors(None, weights))
    elif words_per_region > 1:
        counts = weights[..., None].repeat(words_per_region, axis=-1)
        shape = shape._replace(regions=Bags(None, counts, weights))
    if has_labels_site(model, shape, sizes, priors):
        return shape
    rng, weights = np.random.default_rng(seed), shape.labels.weights
    ids = rng.integers(max(sizes.n_labels, 1), size=weights.shape, dtype=np.int32)
    return shape._replace(labels=Words(ids, weights))


@partial(jax.jit, static_argnums=(0, 1, 2))
def _compiled(function: Any, model: Model, sizes: Sizes, *arrays: Any) -> Any:
    return with_own_constants(function, model, sizes, *arrays)


def _draw(model: Model, sizes: Sizes, priors: Any, shape: Batch, given: Any, key: Any) -> Any:
    drawing = DrawResponses(model)
    seeded = handlers.seed(handlers.substitute(drawing, given), key)
    trace = handlers.trace(seeded).get_trace(shape, sizes, priors)
    drawn = {n: s for n, s in trace.items() if s["type"] != "plate" and not s.get("is_observed")}
    sites = {name: site["value"] for name, site in drawn.items()}
    return sites, drawing.take_responses(sites)


def take_observed(shape: Batch, sites: dict[str, Any], responses: Mapping[str, Any]) -> Batch:
    """Move the drawn words out of `sites`, into a batch like `shape` that has the responses too."""
    wanted = ("regions", "labels") if shape.labels.ids is None else ("regions",)
    if missing := [name for name in wanted if name not in sites]:
        raise InputError(f"the model draws no site named {listing(missing)}")
    tags = (
        words._replace(ids=sites.pop(f"tags_{index}"))
        for index, words in enumerate(shape.tags)
        if f"tags_{index}" in sites
    )
    observed: dict[str, Any] = {shape.regions._fields[0]: sites.pop("regions")}
    return shape._replace(
        regions=shape.regions._replace(**observed),
        labels=shape.labels._replace(ids=sites.pop("labels", shape.labels.ids)),
        tags=tuple(tags),
        extras=Extras({**shape.extras, **responses}),
    )


def score(
    model: Model, data: Corpus | Batch, sizes: Sizes, priors: Any, sites: Mapping[str, Any]
) -> float:
    """Compute the joint log density of some documents and their latent variables.

    A summed model needs no assignments, so it scores a corpus whatever the order of its tokens.

    Args:
        model: A NumPyro model, called as `model(batch, sizes, priors)`.
        data: A corpus, or a batch whose tokens are in the order of the assignments in `sites`.
        sizes: The numbers of topics and of words.
        priors: The model's priors.
        sites: The value of every latent variable of the model, by name.

    Returns:
        log p(data, sites), in nats.
    """
    batch = pad(data) if isinstance(data, Corpus) else data
    return float(_compiled(_score, model, sizes, priors, batch, dict(sites)))


def _score(model: Model, sizes: Sizes, priors: Any, batch: Batch, sites: Any) -> Any:
    seeded = handlers.seed(model, jax.random.key(0))
    density, trace = log_density(seeded, (batch, sizes, priors), {}, sites)
    latent = (n for n, s in trace.items() if s["type"] == "sample" and not s["is_observed"])
    if missing := [name for name in latent if name not in sites]:
        raise InputError(f"no value was given for {listing(missing)}")
    return density


def as_corpus(batch: Batch, sizes: Sizes) -> Corpus:
    """The documents of a batch that was drawn, in which every token has its own entry."""

    def count(ids: Any, weights: Any, n_words: int) -> sparse.csr_array:
        rows, columns = np.nonzero(weights)
        entries = np.asarray(weights)[rows, columns], (rows, np.asarray(ids)[rows, columns])
        return sparse.csr_array(entries, shape=(len(weights), n_words))

    regions, kept = batch.regions, np.asarray(batch.regions.weights) > 0
    own = [row[mask] for row, mask in zip(np.asarray(regions[0]), kept, strict=True)]
    if isinstance(regions, Bags):
        counts = (row[mask] for row, mask in zip(np.asarray(regions.counts), kept, strict=True))
        own = [count(*bags, sizes.n_visual_words) for bags in zip(own, counts, strict=True)]
    tags = {
        "tags" if index == 0 else f"tags_{index}": count(*drawn, sizes.n_tags[index])
        for index, drawn in enumerate(batch.tags)
    }
    labels = count(*batch.labels, sizes.n_labels)
    extras = {name: np.asarray(values)[:, 0] for name, values in batch.extras.items()}
    if isinstance(regions, Vectors):
        return Corpus.from_regions(None, labels, tags, vectors=own, extras=extras)
    return Corpus.from_regions(own, labels, tags, n_words=sizes.n_visual_words, extras=extras)
