"""Realistic mistakes, each a small edit to the source of one function."""

import inspect
import textwrap
from importlib import import_module
from typing import NamedTuple


class Bug(NamedTuple):
    kernel: str
    name: str
    # The group of checks to run, and the result that must fail.
    group: str
    caught_by: str
    function: str
    right: str
    wrong: str


def plant(monkeypatch, function, right, wrong):
    module_name, name = function.split(".")
    module = import_module(f"mmtopics.inference.{module_name}")
    source = textwrap.dedent(inspect.getsource(inspect.unwrap(getattr(module, name))))
    assert source.count(right) == 1
    defined = {}
    exec(source.replace(right, wrong), vars(module), defined)
    monkeypatch.setattr(module, name, defined[name])


# fmt: off
BUGS = [
    Bug("mmlda cavi", "log E[θ] for E[log θ]", "bound", "gradients",
        "lda.responsibilities", "dirichlet.expected_log(gamma)", "jnp.log(gamma)"),
    Bug("mmlda cavi", "labels left out of γ in the tuned form", "precision", "float32",
        "lda.step", "in modalities)", "in modalities[:1])"),
    Bug("mmlda cavi", "the prior's exponent β − 1", "bound", "bound",
        "dirichlet.log_prior", "prior * jnp.log", "(prior - 1) * jnp.log"),
    Bug("mmlda cavi", "the divergence's sign", "bound", "evidence",
        "mmlda_cavi.bound", "- dirichlet.divergence", "+ dirichlet.divergence"),
    Bug("mmlda cavi", "the wrong prior in the M-step", "svi", "svi bound",
        "mmlda_cavi.update_topics", "stats.label, state.priors.label", "stats.label, 0.01"),
    Bug("mmlda cavi", "a count that starts at 1", "padding", "padding",
        "mmlda_cavi.local_step", "word_counts(weights)", "word_counts(weights) + 1"),
    Bug("clda cavi", "the caption does not pull on φ", "bound", "gradients",
        "clda_cavi.update_phi", "+ pull", "+ 0 * pull"),
    Bug("clda cavi", "the best pick in place of their distribution", "bound", "gradients",
        "clda_cavi.update_picks", "jnp.exp(logits - logits.max(-1, keepdims=True))",
        "1.0 * (logits == logits.max(-1, keepdims=True))"),
    Bug("clda cavi", "no log N for the pick", "bound", "bound",
        "clda_cavi.bound", "n_regions * local.picks", "local.picks"),
    Bug("clda cavi", "repeated regions picked as one", "precision", "float32",
        "clda_cavi.update_picks", "(odds * present)", "(odds * (present > 0))"),
    Bug("trmmlda cavi", "eq. 15 as printed", "bound", "gradients",
        "trmmlda_cavi.update_x_variance", "half = jnp.exp(log_v) / 2", "half = jnp.exp(-log_v) / 2"),
    Bug("trmmlda cavi", "eq. 18 as printed", "bound", "gradients",
        "regression.squared_residuals",
        "(both * (dot(both, moments.zz) - 2 * moments.xz)).sum(1)",
        "params.intercept * (moments.documents * params.intercept - 2 * moments.xz.sum(1))"
        " - (params.regression * moments.xz).sum(1)"),
    Bug("trmmlda cavi", "eq. 8 sums over m = n too", "bound", "gradients",
        "trmmlda_cavi.phi_logits", "+ own", "+ 0 * own"),
    Bug("trmmlda cavi", "eq. 8 leaves out every copy of the word", "precision", "float32",
        "trmmlda_cavi.phi_logits", "dot(local.phi,", "dot(local.phi * batch.regions.weights[..., None],"),
    Bug("m3lda cavi", "tags left out of θ′", "bound", "gradients",
        "m3lda_cavi.update_mix", "lda.totals(q, items)", "lda.totals(q, items) * (q is local.slots[0])"),
    Bug("m3lda cavi", "α′ = η, not η / L", "bound", "bound",
        "label_slots.slot_prior", " / n_labels", ""),
    Bug("m3lda cavi", "a repeated word counted once", "bound", "gradients",
        "emission.slot_counts", "items.counts[..., None]", "(items.counts[..., None] > 0)"),
    Bug("mmlda gibbs", "labels left out of the counts", "conditionals", "conditionals",
        "mmlda_gibbs.regions", "= gibbs.tally", "= 0 * gibbs.tally"),
    Bug("mmlda gibbs", "a token not taken out before its draw", "invariance", "invariance",
        "lda_sweep._sweep", "-weight * (old >= 0)", "0 * weight"),
    Bug("clda gibbs", "a token not taken out before its draw", "invariance", "invariance",
        "gibbs.sweep", "conditional_at(position, others)", "conditional_at(position, counts)"),
    Bug("mmlda gibbs", "topics drawn with β + 1", "geweke", "geweke",
        "mmlda_gibbs.draw_topics", "state.priors.visual", "state.priors.visual + 1"),
    Bug("mmlda gibbs", "the two priors swapped", "nuts", "nuts",
        "mmlda_gibbs.draw_topics", "state.priors.visual), (stats.label, state.priors.label",
        "state.priors.label), (stats.label, state.priors.visual"),
    Bug("mmlda gibbs", "the new label topics are dropped", "geweke", "movement",
        "mmlda_gibbs.draw_topics", ", label_topics=label", ""),
    Bug("clda gibbs", "the caption ignores the other regions", "conditionals", "conditionals",
        "clda_gibbs.regions", "dot(by_word, others[..., None]) + by_word", "by_word"),
    Bug("clda gibbs", "padding can be picked", "conditionals", "conditionals",
        "clda_gibbs.picks", " * batch.regions.weights[:, None]", ""),
    Bug("clda gibbs", "y drawn from the earlier z", "invariance", "invariance",
        "clda_gibbs.local_step", "    local = local._replace(z=regions(state, local, batch).redraw(region_key))\n",
        "    earlier, local = local, local._replace(z=regions(state, local, batch).redraw(region_key))\n"
        "    picks = lambda state, _, batch: globals()['picks'](state, earlier, batch)\n"),
    Bug("trmmlda gibbs", "no ½ on the diagonal term", "conditionals", "conditionals",
        "trmmlda_gibbs.regions", "[None] / 2", "[None]"),
    Bug("trmmlda gibbs", "the variance as x's scale", "invariance", "invariance",
        "trmmlda_gibbs.draw_x", "** -0.5", "** -1.0"),
    Bug("trmmlda gibbs", "A drawn without its prior's precision", "geweke", "geweke",
        "regression.draw_coefficients", "priors.ridge + ", "0.1 + "),
    Bug("m3lda gibbs", "a repeated word counted once", "conditionals", "conditionals",
        "emission.slot_log_likelihood", "items.counts[..., None]", "(items.counts[..., None] > 0)"),
    Bug("m3lda gibbs", "α′ = η, not η / L", "invariance", "invariance",
        "label_slots.slot_prior", " / n_labels", ""),
    Bug("m3lda gibbs", "the regions' prior on the tags", "geweke", "geweke",
        "label_slots.with_priors", "priors.tag", "priors.visual"),
    Bug("clda cavi vectors", "no |μ|² in a region's likelihood", "bound", "bound",
        "emission._normal", "(means**2).sum(-1)", "0 * means.sum(-1)"),
    Bug("m3lda cavi vectors", "the mean without its prior", "bound", "gradients",
        "topics.estimate", "tally.regions + prior.strength", "tally.regions + 1e-3"),
    Bug("mmlda gibbs vectors", "a mean's variance as its scale", "geweke", "geweke",
        "topics.draw", "jnp.sqrt(tally.regions + prior.strength)", "(tally.regions + prior.strength)"),
]
# fmt: on
