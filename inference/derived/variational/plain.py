"""Telling whether a model is plain mmLDA or LDA, however it was written."""

from math import prod
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array
from numpyro.infer.util import log_density

from mmtopics.corpus import Corpus
from mmtopics.inference.derived.analysis import structure
from mmtopics.inference.derived.analysis.analysed import LABELS, REGIONS, Analysed, is_data
from mmtopics.inference.derived.reading.program import KEEPING_ORDER
from mmtopics.inference.derived.reading.sites import Argument, Site
from mmtopics.inference.derived.variational.derivation import Derivation
from mmtopics.models.batch import Batch, Sizes, Words, pad

# In nats for each token. Float32's rounding is a tenth of this or less.
_TOLERANCE = 2e-5


class Modality(NamedTuple):
    """The sites of one modality: its topics, with their β, and any choice of its tokens."""

    topics: str
    beta: float
    choice: str | None


class Plain(NamedTuple):
    """The site of θ, its α, and the modalities by their fields of a batch."""

    theta: str
    alpha: float
    modalities: dict[str, Modality]


def as_plain(derivation: Derivation, sizes: Sizes) -> Plain | None:
    """The parts of a conjugate model that has mmLDA's sites, and its density too. Otherwise None.

    Conjugacy makes a token's probability a polynomial, so one random point tells it from any other.
    """
    plain = _by_its_sites(derivation, sizes)
    if not (plain and _takes_counts_as_they_are(derivation.on())):
        return None
    return plain if _has_plain_density(derivation, plain, sizes) else None


def _takes_counts_as_they_are(traced: Analysed) -> bool:
    """Whether the batch's weights reach the densities unchanged, or only times a constant.

    No few documents could show that, since a model may cap counts, or leave out long documents.
    """
    program = traced.program
    fields = (node for node, path in traced.fields.items() if str(path[-1]) == ".weights")
    counts = set[int]().union(*map(program.after, fields))
    changed = set[int]()
    for equation, inputs, outputs in program.steps:
        name, n_counts = equation.primitive.name, sum(node in counts for node in inputs)
        is_kept = n_counts == 1 and name in {"mul", *KEEPING_ORDER}
        if (n_counts and not is_kept) or not changed.isdisjoint(inputs):
            changed.update(outputs)
    for site in traced.with_role("choice", "observed"):
        for part in site.parts.keys() & {"positions", *structure.density_parts(site)}:
            ruled_out = changed if part in ("positions", "weights", "items") else counts
            if not ruled_out.isdisjoint(site.parts[part].nodes):
                return False
    return True


def _by_its_sites(derivation: Derivation, sizes: Sizes) -> Plain | None:
    traced = derivation.on()

    def symmetric(site: Site) -> float | None:
        """The one concentration of a Dirichlet whose prior reads nothing."""
        part = Argument("concentration")
        if site.distribution is not dist.Dirichlet or traced.form(site, part).reads:
            return None
        values = np.asarray(traced.start({}).part(site, part))
        return float(values.flat[0]) if np.ptp(values) == 0 else None

    thetas, observed = traced.with_role("local"), traced.with_role("observed")
    if len(thetas) != 1 or thetas[0].shape[-1:] != (sizes.n_topics,):
        return None
    if (alpha := symmetric(thetas[0])) is None or prod(thetas[0].shape[1:]) != sizes.n_topics:
        return None
    n_words, modalities = {REGIONS: sizes.n_visual_words, LABELS: sizes.n_labels}, {}
    for site in observed:
        reads = structure.density_form(traced, [site]).reads
        data, sites = [name for name in reads if is_data(name)], traced.latent(reads)
        tables = [own for own in sites if own.role == "parameter"]
        choices = [own.name for own in sites if own.role == "choice" and own.kind != "implied"]
        if len(data) != 1 or len(tables) != 1 or not all(traced.sites[n].plate for n in choices):
            return None
        is_topics = tables[0].shape == (sizes.n_topics, n_words.get(data[0]))
        if not is_topics or (beta := symmetric(tables[0])) is None or len(choices) > 1:
            return None
        field = data[0].removeprefix("batch.")
        modalities[field] = Modality(tables[0].name, beta, choices[0] if choices else None)
    known = {thetas[0].name, *(name for own in modalities.values() for name in (own[0], own[2]))}
    latent = traced.with_role("parameter", "local", "choice", "missing")
    n_tables = len({own.topics for own in modalities.values()})
    if any(site.name not in known and site.kind != "implied" for site in latent):
        return None
    reads_more = structure.inputs_read(traced, ()) - {REGIONS, LABELS, *traced.sites}
    is_plain = "regions" in modalities and n_tables == len(observed) and not reads_more
    return Plain(thetas[0].name, alpha, modalities) if is_plain else None


def _has_plain_density(derivation: Derivation, plain: Plain, sizes: Sizes) -> bool:
    """Compare the two densities at a random point, on documents that use every word."""
    rng = np.random.default_rng(0)
    counts = (
        np.stack([np.ones(n, int), 2 * (rng.random(n) < 0.1), np.arange(n) == 0])
        for n in (sizes.n_visual_words, sizes.n_labels)
    )
    batch = derivation.with_extras(pad(Corpus.from_counts(*counts)), ())
    shape = derivation.on().sites[plain.theta].shape

    def sparse_rows(*shape: int) -> np.ndarray:
        """Their entries differ widely, so that even a little smoothing in the model shows."""
        rows = np.exp(-15 * rng.random(shape, np.float32))
        return np.asarray(rows / rows.sum(-1, keepdims=True))

    point = {plain.theta: sparse_rows(3, *shape[1:])}
    for field, own in plain.modalities.items():
        n_words = sizes.n_visual_words if field == "regions" else sizes.n_labels
        point[own.topics] = sparse_rows(sizes.n_topics, n_words)
        if own.choice:
            point[own.choice] = rng.integers(sizes.n_topics, size=getattr(batch, field).ids.shape)

    def tokens_term(point: dict[str, Array], items: Words, own: Modality) -> Array:
        joint = point[own.topics].T[items.ids] * point[plain.theta].reshape(3, 1, -1)
        if own.choice:
            joint = jnp.take_along_axis(joint, point[own.choice][..., None], -1)
        return (items.weights * jnp.log(joint.sum(-1))).sum()

    def gap(point: dict[str, Array], batch: Batch) -> Array:
        # The priors are known already, and their terms are so large that they would hide the rest.
        priors = [plain.theta, *(own.topics for own in plain.modalities.values())]
        given = numpyro.handlers.substitute(derivation.model, point)
        tokens = numpyro.handlers.block(given, hide=priors)
        ours = (tokens_term(point, getattr(batch, f), own) for f, own in plain.modalities.items())
        return jnp.asarray(log_density(tokens, (batch,), {}, {})[0] - sum(ours))

    with jax.numpy_rank_promotion("allow"), numpyro.validation_enabled(False):
        found = float(jax.jit(gap)(point, batch))
    return bool(abs(found) < _TOLERANCE * np.sum(batch.regions.weights))
