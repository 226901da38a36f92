"""From a NumPyro model to a variational `Kernel`. docs/derivations.md gives the method.

`sites` traces the model into a `program`, and `forms` finds how each latent variable enters it.
`treatments` then chooses an update for each site, or refuses the model. `likelihood` adds up the
`terms` of a document, `documents` is the E-step, and `parameters` is the M-step. `kernel` puts them
on the protocol, with `beliefs` and `labels` to predict.
"""
