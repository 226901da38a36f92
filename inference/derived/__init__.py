"""A compiler from a NumPyro model to its training code. docs/derivations.md gives the method.

Each stage knows only those before it:

1. `reading` traces the model into a program, of which any site's part can be run by itself.
2. `analysis` proves how each site depends on the others, and refuses what no method could fit.
3. `families` say which distributions are conjugate to which, and how each is then updated.
4. `variational` and `sampling` are the back ends. Each trains the model, and predicts with it.

`kernel` puts them together.
"""
