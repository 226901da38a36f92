"""What a traced model's operations prove about it, whichever method is to fit it."""
