"""Running any kernel on a corpus: training, prediction, devices and checkpoints."""
