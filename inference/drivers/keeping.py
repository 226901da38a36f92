"""Keeping a sampler's latest draws, in a space that does not grow with the vocabulary."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

# How much a fitted model's draws may add to its file, unless two draws a chain take more.
MOST_BYTES = 2**25


class Kept(NamedTuple):
    """Draws of the shared sites. Model files use these names."""

    # By site, chains × draws × its shape. A large site has only the `whole` draws.
    sites: Mapping[str, np.ndarray]
    # The numbers of the draws for which every site was kept.
    whole: Int[np.ndarray, " whole"]
    log_likelihood: Float[np.ndarray, "chains draws"]


class Keeper:
    """The last so many draws of each chain. The largest sites keep only every few of them.

    Args:
        like: Each site's shape and dtype.
        n_chains: The number of chains.
        n_draws: How many draws of each to keep.
        most_bytes: The space that they may take.
    """

    def __init__(
        self, like: Mapping[str, Any], n_chains: int, n_draws: int, most_bytes: int = MOST_BYTES
    ) -> None:
        sizes = {name: n_chains * own.size * own.dtype.itemsize for name, own in like.items()}
        room, self._large = float(most_bytes), set()
        for name in sorted(sizes, key=sizes.__getitem__):
            # Small sites may take a quarter of the space before all the rest are known to fit.
            is_whole = n_draws * sizes[name] <= room - most_bytes * 0.75
            if is_whole or n_draws * sum(sizes.values()) <= most_bytes:
                room -= n_draws * sizes[name]
            else:
                self._large.add(name)
        n_whole = int(
            np.clip(room // max(sum(map(sizes.__getitem__, self._large)), 1), 2, max(n_draws, 2))
        )
        self._n_draws, self._stride = n_draws, -(-n_draws // n_whole)
        # A checkpoint saves these.
        self.arrays = {
            "log likelihood": np.zeros((n_chains, n_draws)),
            **{
                name: np.zeros(
                    (n_chains, -(-n_draws // self._stride_of(name)), *own.shape), own.dtype
                )
                for name, own in like.items()
            },
        }

    def _stride_of(self, name: str) -> int:
        return self._stride if name in self._large else 1

    def add(self, chain: int, number: int, draw: Mapping[str, Any], log_likelihood: float) -> None:
        """Keep a chain's draw with this number, in place of its oldest.

        A site stays on its device unless it is kept, since a large one is slow to copy.
        """
        for name, own in {**draw, "log likelihood": log_likelihood}.items():
            slot, rest = divmod(number, self._stride_of(name))
            if not rest:
                self.arrays[name][chain, slot % self.arrays[name].shape[1]] = own

    def kept(self, first: int, end: int) -> Kept:
        """The draws with these numbers, as far as they are still held, and at least one whole."""
        first = min(max(first, end - self._n_draws), (end - 1) // self._stride * self._stride)
        numbers, found = np.arange(first, end), {}
        for name, own in self.arrays.items():
            stride = self._stride_of(name)
            found[name] = own[:, numbers[numbers % stride == 0] // stride % own.shape[1]]
        whole = np.flatnonzero(numbers % self._stride == 0)
        return Kept(found, whole, found.pop("log likelihood"))
