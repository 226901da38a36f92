"""Checking a kernel against its NumPyro model. Users reach this through `mmtopics.checks`."""
