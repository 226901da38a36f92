"""What each model is, with its settings fixed: how it is trained, and how it predicts."""
