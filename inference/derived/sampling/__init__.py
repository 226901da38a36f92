"""The sampling back end: a list of steps, each of which leaves the posterior as it is.

`factoring` gives every token its choices, and `plan` gives every site its step. `density` computes
what the steps need. `documents` and `shared` are the halves of a sweep, which `sampler` joins.
"""
