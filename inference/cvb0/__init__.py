"""Collapsed passes for mmLDA (CVB0; Asuncion et al. 2009), whose cost hardly grows with K.

This is a heuristic: it ascends no bound, and samples no posterior. Each token is left out of the
counts that predict it, so a rare word cannot hold itself in its first topic, as it does under
variational EM. docs/derivations.md gives the method.
"""
