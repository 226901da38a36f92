"""The photo application: decoding, features, data sets, metadata, masks, M3LDAPlus and the archive.

The topic models know nothing of it. Only the command and the public names import it.
"""
