"""Tracing a NumPyro model into its sites, and a program that computes their parts."""
