"""What the kernels are compared with: their guides, and NumPyro's own NUTS and SVI."""
