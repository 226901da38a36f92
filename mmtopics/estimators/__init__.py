"""`TopicModel` and its presets: a NumPyro model and a kernel behind scikit-learn's interface."""
