"""Checks of a sampler on longer documents: Geweke's test, and simulation-based calibration."""

from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Array

from mmtopics.inference.checks.chains import Chains
from mmtopics.inference.checks.report import Result
from mmtopics.inference.checks.significance import chi_square_z, largest_z
from mmtopics.inference.checks.subject import Sites, Subject
from mmtopics.inference.numerics.arrays import compiled
from mmtopics.models.batch import Batch

# The regions, labels and tags of each document.
_LENGTHS = (12, 4, 5), (9, 3, 1), (6, 1, 4)
_GEWEKE_BATCHES, _CALIBRATION_BATCHES = 32, 8
_BURN_IN, _THINNING, _N_DRAWS = 60, 20, 3


class LongChains:
    """Chains on documents of up to twelve regions, compiled once for both checks."""

    def __init__(self, subject: Subject) -> None:
        self._subject = replace(subject, lengths=_LENGTHS)
        self._chains = Chains(self._subject)

    def check_long(self) -> list[Result]:
        """Geweke's test on fixed data. With few words to choose from, documents repeat them."""
        self._subject.draw_now()
        found = self._chains.check_geweke(_GEWEKE_BATCHES, redraw=False)[0]
        return [found._replace(check="long documents")]

    def check_calibration(self) -> list[Result]:
        """The values behind simulated data must rank uniformly among the sampler's draws.

        That is simulation-based calibration (Talts et al. 2018). Each chain starts far from those
        values, so unlike Geweke's test it also needs the sampler to mix. It ranks log densities,
        which the topics' order cannot change.
        """
        subject, rng = self._subject, np.random.default_rng(self._subject.seed)
        subject.draw_now()

        def densities(sites: Sites, batch: Batch) -> dict[str, Array]:
            found = subject.log_densities(sites, batch)
            return {n: v for n, v in found.items() if n not in subject.local_sites(sites)}

        measure, ranks = compiled(jax.vmap(densities)), []
        for index in range(_CALIBRATION_BATCHES):
            truth, batch = subject.draw_replicates(subject.key(4000 + index))
            sites, found = subject.draw_replicates(subject.key(5000 + index))[0], []
            for draw in range(_N_DRAWS):
                key = subject.key(6000 + 10 * index + draw)
                n_sweeps = self._chains.slowness * (_THINNING if draw else _BURN_IN)
                sites, _ = self._chains.advance(key, sites, batch, n_sweeps, False)
                found.append(measure(sites, batch))
            ranks.append(jax.tree.map(lambda *own: _rank(rng, *own), measure(truth, batch), *found))
        cells, chances = np.arange(_N_DRAWS + 1), np.full(_N_DRAWS + 1, 1 / (_N_DRAWS + 1))
        seen = {f"the density of {name}": np.hstack([r[name] for r in ranks]) for name in ranks[0]}
        scores = {name: chi_square_z(own, cells, chances) for name, own in seen.items()}
        return [largest_z("calibration", scores)]


def _rank(rng: np.random.Generator, truth: Array, *draws: Array) -> np.ndarray:
    """How many of the draws lie below the truth. Ties are broken at random."""
    below, tied = np.sum(np.less(draws, truth), 0), np.sum(np.equal(draws, truth), 0)
    return np.asarray(below + rng.integers(tied + 1))
