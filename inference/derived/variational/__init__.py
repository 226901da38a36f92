"""The variational back end.

`treatments` chooses an update for each site, or refuses the model. `likelihood` adds up the `terms`
of a document, `documents` is the E-step, and `parameters` and `ascent` are the M-step. `steps` puts
them on the protocol, and `beliefs`, `predictions` and `labels` predict.
"""
