"""Our kernels beside other libraries, and beside the limits of the machine."""
