"""Each model with its settings fixed: how it reads a corpus, what trains it, and how it predicts.

A `Spec` is immutable, and holds nothing that was learned. That is in `Fitted`. All the code below
the estimators takes those two.
"""
