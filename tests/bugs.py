"""Realistic mistakes, each a small edit to the source of one function.

A function is found by its name and the text to edit, so it may move to any file of `inference`.
"""

import inspect
import pkgutil
import textwrap
from importlib import import_module
from typing import NamedTuple

from mmtopics import inference


class Bug(NamedTuple):
    kernel: str
    name: str
    # The group of checks to run, and the result that must fail.
    group: str
    caught_by: str
    function: str
    right: str
    wrong: str


def locate(name, right):
    modules = pkgutil.walk_packages(inference.__path__, "mmtopics.inference.")
    spaces = [vars(import_module(module.name)) for module in modules]
    spaces += [vars(one) for space in spaces for one in space.values() if inspect.isclass(one)]
    named = (space.get(name) for space in spaces)
    functions = {inspect.unwrap(one) for one in named if inspect.isfunction(one)}
    found = [one for one in functions if inspect.getsource(one).count(right) == 1]
    assert len(found) == 1, (name, right, found)
    return found[0]


def plant(monkeypatch, name, right, wrong):
    """Replace the function's code itself, so that every module that imported it has the bug."""
    function, defined = locate(name, right), {}
    source = textwrap.dedent(inspect.getsource(function))
    exec(source.replace(right, wrong), function.__globals__, defined)
    monkeypatch.setattr(function, "__code__", defined[name].__code__)


# fmt: off
BUGS = [
    Bug("mmlda cavi", "log E[θ] for E[log θ]", "bound", "gradients",
        "responsibilities", "dirichlet.expected_log(gamma)", "jnp.log(gamma)"),
    Bug("mmlda cavi", "labels left out of γ in the tuned form", "precision", "float32",
        "step", "in modalities)", "in modalities[:1])"),
    Bug("mmlda cavi", "the prior's exponent β − 1", "bound", "bound",
        "log_prior", "prior * jnp.log", "(prior - 1) * jnp.log"),
    Bug("mmlda cavi", "the divergence's sign", "bound", "evidence",
        "bound", "batch.labels)\n        - dirichlet_divergence", "batch.labels)\n        + dirichlet_divergence"),
    Bug("mmlda cavi", "the wrong prior in the M-step", "svi", "svi bound",
        "update_topics", "stats.label, state.priors.label", "stats.label, 0.01"),
    Bug("mmlda cavi", "a count that starts at 1", "padding", "padding",
        "local_step", "word_counts(weights)", "word_counts(weights) + 1"),
    Bug("clda cavi", "the caption does not pull on φ", "bound", "gradients",
        "update_phi", "+ pull", "+ 0 * pull"),
    Bug("clda cavi", "the best pick in place of their distribution", "bound", "gradients",
        "update_picks", "jnp.exp(logits - logits.max(-1, keepdims=True))",
        "1.0 * (logits == logits.max(-1, keepdims=True))"),
    Bug("clda cavi", "no log N for the pick", "bound", "bound",
        "bound", "n_regions * local.picks", "local.picks"),
    Bug("clda cavi", "repeated regions picked as one", "precision", "float32",
        "local_step", "row_sums(picks * copies[:, None])", "row_sums(picks * (copies[:, None] > 0))"),
    Bug("trmmlda cavi", "eq. 15 as printed", "bound", "gradients",
        "update_x_variance", "half = jnp.exp(log_v) / 2", "half = jnp.exp(-log_v) / 2"),
    Bug("trmmlda cavi", "eq. 18 as printed", "bound", "gradients",
        "squared_residuals",
        "(both * (dot(both, moments.zz) - 2 * moments.xz)).sum(1)",
        "params.intercept * (moments.documents * params.intercept - 2 * moments.xz.sum(1))"
        " - (params.regression * moments.xz).sum(1)"),
    Bug("trmmlda cavi", "eq. 8 sums over m = n too", "bound", "gradients",
        "phi_logits", "+ own", "+ 0 * own"),
    Bug("trmmlda cavi", "eq. 8 leaves out every copy of the word", "precision", "float32",
        "phi_logits", "_times(local.phi,", "_times(local.phi * batch.regions.weights[..., None],"),
    Bug("m3lda cavi", "tags left out of θ′", "bound", "gradients",
        "update_mix", "lda.totals(q, items)", "lda.totals(q, items) * (q is local.slots[0])"),
    Bug("m3lda cavi", "α′ = η, not η / L", "bound", "bound",
        "slot_prior", " / n_labels", ""),
    Bug("m3lda cavi", "a repeated word counted once", "bound", "gradients",
        "slot_counts", "items.counts[..., None]", "(items.counts[..., None] > 0)"),
    Bug("mmlda gibbs", "labels left out of the counts", "conditionals", "conditionals",
        "regions", "= gibbs.count_assignments", "= 0 * gibbs.count_assignments"),
    Bug("mmlda gibbs", "a token not taken out before its draw", "invariance", "invariance",
        "sweep", "-weight * (old >= 0)", "0 * weight"),
    Bug("clda gibbs", "a token not taken out before its draw", "invariance", "invariance",
        "sweep", "odds_at(position, others)", "odds_at(position, counts)"),
    Bug("mmlda gibbs", "topics drawn with β + 1", "geweke", "geweke",
        "draw_topics", "state.priors.visual", "state.priors.visual + 1"),
    Bug("mmlda gibbs", "the two priors swapped", "nuts", "nuts",
        "draw_topics", "state.priors.visual), (stats.label, state.priors.label",
        "state.priors.label), (stats.label, state.priors.visual"),
    Bug("mmlda gibbs", "the new label topics are dropped", "geweke", "movement",
        "draw_topics", ", label_topics=label", ""),
    Bug("clda gibbs", "the caption ignores the other regions", "conditionals", "conditionals",
        "regions", "column_sums(own * others)[None] + own", "own"),
    Bug("clda gibbs", "padding can be picked", "conditionals", "conditionals",
        "picks", " * batch.regions.weights[:, None]", ""),
    Bug("clda gibbs", "y drawn from the earlier z", "invariance", "invariance",
        "local_step", "    region_key, pick_key = jax.random.split(key)\n",
        "    region_key, pick_key = jax.random.split(key)\n"
        "    picks = lambda state, _, batch, earlier=local: globals()['picks'](state, earlier, batch)\n"),
    Bug("trmmlda gibbs", "no ½ on the diagonal term", "conditionals", "conditionals",
        "regions", "[:, None] / 2", "[:, None]"),
    Bug("trmmlda gibbs", "the variance as x's scale", "invariance", "invariance",
        "draw_x", "** -0.5", "** -1.0"),
    Bug("trmmlda gibbs", "A drawn without its prior's precision", "geweke", "geweke",
        "draw_coefficients", "priors.ridge + ", "0.1 + "),
    Bug("m3lda gibbs", "a repeated word counted once", "conditionals", "conditionals",
        "slot_log_likelihood", "items.counts[..., None]", "(items.counts[..., None] > 0)"),
    Bug("m3lda gibbs", "α′ = η, not η / L", "invariance", "invariance",
        "slot_prior", " / n_labels", ""),
    Bug("m3lda gibbs", "the regions' prior on the tags", "geweke", "geweke",
        "with_priors", "priors.tag", "priors.visual"),
    Bug("m3lda collapsed", "eq. 2 without the document's counts", "geweke", "geweke",
        "region_conditional", "jnp.log(in_document)", "jnp.log(1.0 * (in_document > 0))"),
    Bug("m3lda collapsed", "eq. 3 without its denominator", "geweke", "geweke",
        "tag_conditional", " / totals", ""),
    Bug("m3lda collapsed", "a token not taken out before its draw", "long", "long documents",
        "_redraw_modality", "-present * (old >= 0)", "0 * present"),
    Bug("clda cavi vectors", "no |μ|² in a region's likelihood", "bound", "bound",
        "_normal", "(means**2).sum(-1)", "0 * means.sum(-1)"),
    Bug("m3lda cavi vectors", "the mean without its prior", "bound", "gradients",
        "estimate_topics", "counts.regions + prior.strength", "counts.regions + 1e-3"),
    Bug("mmlda gibbs vectors", "a mean's variance as its scale", "geweke", "geweke",
        "draw", "jnp.sqrt(counts.regions + prior.strength)", "(counts.regions + prior.strength)"),
]
# fmt: on
