"""Fit a few topics, split them until there are enough, then round and average."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from mmtopics.inference.cvb0.counts import Counting, State
from mmtopics.inference.cvb0.passes import BLOCK, KEPT, Prior

# An entry holds at most so many numbers. Vector instructions want a multiple of `_LANES`.
WIDEST, _LANES = BLOCK * KEPT, 8
# The passes for topics that will be split, and for the last topics. With no split, it is their sum.
_COARSE_PASSES, _FINE_PASSES = 20, 25
# With this α, topics that will be split take whole documents, which gives better topics in the end.
_COARSE_ALPHA = 1e-12
# With no split, α and β fall to their values from at least these, over so many passes. Topics then
# settle on broad themes first.
_FIRST_ALPHA, _FIRST_BETA, _FALLING_PASSES = 1.0, 0.3, 35
# Passes that round are compared between means over so many. Split topics are less certain.
_WINDOW, _WINDOW_AFTER_SPLITS = 10, 24
# Every other one of the first so many moves the priors. They would creep on for hundreds of passes.
_LEARNING_PASSES = 32
# Every so many passes join the average, in which the counts before any rounding weigh as so many.
_THINNING, _FIRST_WEIGHT = 4, 3


class Level(NamedTuple):
    """A number of topics, and the blocks × places that hold them."""

    n_topics: int
    shape: tuple[int, int]


def levels(n_topics: int) -> list[Level]:
    """The levels in turn. Each topic of one is a block of the next."""
    if n_topics <= WIDEST:
        return [Level(n_topics, (1, n_topics + -n_topics % _LANES))]
    n_blocks = max(-(-n_topics // BLOCK), min(n_topics // 3, WIDEST))
    return [*levels(n_blocks), Level(n_topics, (n_blocks, BLOCK))]


def places(tokens: Float[np.ndarray, " blocks"], level: Level) -> Bool[np.ndarray, "blocks block"]:
    """Which places hold a topic: one in each block, and the rest in proportion to its tokens.

    A topic that took several themes is large, and needs more children than one that took one.
    """
    claims = tokens[:, None] / (np.arange(level.shape[1]) + 0.5)  # Sainte-Laguë's rule for seats.
    claims[:, 0] = np.inf
    is_topic = np.zeros(level.shape, bool)
    is_topic.flat[np.argsort(-claims, axis=None, kind="stable")[: level.n_topics]] = True
    return is_topic


class Schedule:
    """What happens before and after each pass.

    Attributes:
        n_plain: The number of passes before the first that rounds.
        window: The passes over which the objective is averaged, to see whether it has levelled off.
    """

    def __init__(
        self, counting: Counting, n_topics: int, alpha: float, betas: Sequence[float], learns: bool
    ) -> None:
        self._counting, self._learns, self._levels = counting, learns, levels(n_topics)
        # Rounded first, so that priors which were read from a traced model give the same fit.
        self._alpha, *self._betas = map(float, np.array([alpha, *betas], jnp.result_type(float)))
        n_splits = len(self._levels) - 1
        self.n_plain = _FINE_PASSES + _COARSE_PASSES * max(n_splits, 1)
        self.window = _WINDOW_AFTER_SPLITS if n_splits else _WINDOW

    def before(self, number: int, state: State | None) -> State:
        """The state that the pass with this number starts from. The first has no earlier one."""
        depth, within = divmod(number, _COARSE_PASSES)
        if state is None or (within == 0 and depth < len(self._levels)):
            state = self._begun(self._levels[depth], state)
        if len(self._levels) == 1 and number <= _FALLING_PASSES:
            state = state._replace(prior=self._raised(state.prior, 1 - number / _FALLING_PASSES))
        return self._counting.averaged(state, 1.0) if number == self.n_plain else state

    def after(self, number: int, state: State) -> State:
        """Add the pass with this number to the average, and move the priors, if they are due."""
        n_rounded = number + 1 - self.n_plain
        if n_rounded > 0 and n_rounded % _THINNING == 0:
            state = self._counting.averaged(state, 1 / (_FIRST_WEIGHT + n_rounded // _THINNING))
        if self._learns and 0 < n_rounded <= _LEARNING_PASSES and n_rounded % 2 == 0:
            state = self._counting.with_learned_prior(state, n_rounded // 2)
        return state

    def _begun(self, level: Level, coarser: State | None) -> State:
        tokens = coarser.topic_totals() if coarser else np.ones(1)
        alpha = self._alpha if level == self._levels[-1] else _COARSE_ALPHA
        return self._counting.begun(
            self._prior(places(tokens, level) * alpha, self._betas), coarser
        )

    def _raised(self, prior: Prior, share: float) -> Prior:
        """The user's priors, this share of the way up to the first α and β, on a log scale."""
        alpha = self._alpha * max(_FIRST_ALPHA / self._alpha, 1) ** share
        betas = [beta * max(_FIRST_BETA / beta, 1) ** share for beta in self._betas]
        return self._prior(np.asarray(prior.is_topic) * alpha, betas)

    def _prior(self, alpha: np.ndarray, betas: Sequence[float]) -> Prior:
        fields = alpha, betas, self._counting.tiled.vocabularies
        return Prior(*(np.asarray(own, jnp.result_type(float)) for own in fields))
