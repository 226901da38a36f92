"""Holding a kernel to its NumPyro model. `mmtopics.checks` is the public face of this package."""
