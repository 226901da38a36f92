"""Prove a kernel against its NumPyro model, or fit a model by NumPyro's NUTS or SVI."""

from mmtopics.estimators.posterior import Posterior, fit_nuts, fit_svi
from mmtopics.inference.checks.report import Report, Result
from mmtopics.inference.checks.significance import FALSE_ALARM_RATE
from mmtopics.inference.checks.suite import verify

__all__ = ["FALSE_ALARM_RATE", "Posterior", "Report", "Result", "fit_nuts", "fit_svi", "verify"]
