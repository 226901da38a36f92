"""What follows from a prediction: annotations, search and scores against the truth."""
