"""A model's summed density as a NumPyro model, so that NumPyro's own tools can judge it."""

from functools import partial

import numpyro

from mmtopics.inference.reference.sites import is_choice
from mmtopics.inference.reference.summing import Sum


def summed(model):
    """The same model with only its continuous sites left."""
    return partial(_summed, model)


def _summed(model, *arguments):
    plan, values = Sum(model, arguments), {}
    # Each is declared outside the model's handlers, which would also scale and mask the Jacobian
    # that NumPyro adds. Its limits may depend on those before it, so the model runs again for each.
    for name, site in plan._at({}).items():
        if site["is_free"] and site["type"] == "param":
            values[name] = numpyro.param(name, site["value"], **site["kwargs"])
        elif site["is_free"] and not is_choice(site):
            flat = plan._at(values)[name]["fn"].mask(False)
            values[name] = numpyro.sample(name, flat, sample_shape=site["kwargs"]["sample_shape"])
    total = sum(term.sum() for term in plan.terms(values, {}).values())
    numpyro.factor(max(plan.reads, key=len) + " and all other sites", total)
