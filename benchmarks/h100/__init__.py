"""Compiling every hot program for an NVIDIA H100, on a machine that has none."""
