"""Prove a kernel against its NumPyro model, or draw from a model's posterior."""

from mmtopics.checks.drawing import fit_gibbs, fit_nuts, fit_svi
from mmtopics.inference.checks.report import Report, Result
from mmtopics.inference.checks.significance import FALSE_ALARM_RATE
from mmtopics.inference.checks.suite import verify
from mmtopics.posterior.posterior import Posterior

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
