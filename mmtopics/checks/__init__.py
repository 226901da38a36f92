"""Prove a kernel against its NumPyro model, or draw from a model's posterior."""

from mmtopics.estimators.drawing import fit_gibbs, fit_nuts, fit_svi
from mmtopics.estimators.posterior import Posterior
from mmtopics.inference.checks.report import Report, Result
from mmtopics.inference.checks.significance import FALSE_ALARM_RATE
from mmtopics.inference.checks.suite import verify

__all__ = [
    "FALSE_ALARM_RATE",
    "Posterior",
    "Report",
    "Result",
    "fit_gibbs",
    "fit_nuts",
    "fit_svi",
    "verify",
]
