"""Classifiers of whole pictures, which supply M3LDA's label priors."""
