"""Features whose inner products are nearly a Gaussian kernel, and which no picture decides.

With a = exp(−γ |x|²), that kernel is a a′ (1 + t + t²/2 + …), where t = 2γ x·x′. The first two
terms are kept exactly. The rest come from waves in random directions (Rahimi and Recht 2007), made
by flipping signs and taking cosine transforms (Yu et al. 2016).
"""

import numpy as np
from jaxtyping import Float, Int8
from scipy import fft

Signs = Int8[np.ndarray, "blocks rounds width"]

MOST_WAVES = 16_384
# A shorter transform would not give nearly Normal directions.
_LEAST_WIDTH, _ROUNDS = 128, 3


def random_signs(n_dimensions: int, n_waves: int, seed: int) -> Signs:
    """The signs that make about so many waves, for vectors of this size."""
    width = fft.next_fast_len(max(n_dimensions, _LEAST_WIDTH), real=True)
    shape = max(n_waves // width, 1), _ROUNDS, width
    return np.random.default_rng(seed).choice(np.array([-1, 1], np.int8), shape)


def features(
    rows: Float[np.ndarray, "documents dimensions"], signs: Signs, gamma: float
) -> Float[np.ndarray, "documents features"]:
    """Each row's features: the constant term, the linear ones, and then the waves."""
    (n_blocks, _, width), n_dimensions = signs.shape, rows.shape[1]
    rows = rows * (2 * gamma) ** 0.5
    fading = np.exp(-np.square(rows).sum(1, keepdims=True) / 2)
    found = np.empty((len(rows), 1 + n_dimensions + n_blocks * width), rows.dtype)
    found[:, :1], found[:, 1 : 1 + n_dimensions] = fading, fading * rows
    for block, waves in zip(signs, np.hsplit(found[:, 1 + n_dimensions :], n_blocks), strict=True):
        phases = np.pad(rows * width**0.5, ((0, 0), (0, width - n_dimensions)))
        for flips in block:
            phases = fft.dct(phases * flips, norm="ortho", overwrite_x=True)
        waves[:] = np.cos(phases) - fading
        # In many dimensions, the odd terms add more noise than use.
        if n_dimensions < _LEAST_WIDTH:
            waves += np.sin(phases) - fading * phases
        waves /= (n_blocks * width) ** 0.5
    return found
