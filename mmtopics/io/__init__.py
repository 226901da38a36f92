"""Readers for the files that people keep their collections in."""
