"""The tuned float32 kernel beside its plain form in float64."""

from typing import Any

import jax
import numpy as np

from mmtopics.inference.checks.report import Result
from mmtopics.inference.checks.subject import Subject, cast
from mmtopics.inference.numerics.arrays import compiled
from mmtopics.models.batch import Batch, Words

_ROUNDS, _E_STEPS = 4, 300
# float32 rounds at 1e-7, and a fixed point that is approached slowly magnifies that.
_AGREEMENT, _ROUNDING = 1e-3, 1e-5


def merged(batch: Batch, labels_too: bool) -> Batch:
    """Equal tokens as one weighted entry, as the drivers give them to the kernel."""

    def merge(items: Any) -> Any:
        if not isinstance(items, Words):
            return items
        ids = np.asarray(items.ids)
        first = np.argmax(ids[:, :, None] == ids[:, None], axis=-1)
        weights = np.zeros_like(items.weights)
        np.add.at(weights, (np.arange(len(ids))[:, None], first), items.weights)
        return Words(ids, weights)

    labels = merge(batch.labels) if labels_too else batch.labels
    tags = tuple(map(merge, batch.tags))
    return batch._replace(regions=merge(batch.regions), labels=labels, tags=tags)


def _em(
    subject: Subject, batch: Batch, init_local: Any, e_step: Any, m_step: Any, starts: Any = None
) -> Any:
    """Rounds of EM with every E-step run to its end. A round begins with its fields of `starts`."""

    def one_round(carry: Any, start: Any) -> Any:
        state, local = carry
        local = local._replace(**{name: start[name] for name in local._fields if name in start})

        def step(local: Any, _: None) -> Any:
            local, stats, bounds = e_step(state, local, batch)
            return local, (stats, bounds)

        local, (stats, bounds) = jax.lax.scan(step, local, length=_E_STEPS)
        objective = bounds.sum(1) + subject.kernel.prior_term(state)
        state = m_step(state, jax.tree.map(lambda leaf: leaf[-1], stats))
        outcome = bounds[-1], subject.kernel.params(state)
        return (state, local), (objective, local._asdict(), outcome)

    def run(starts: Any) -> Any:
        state = subject.state(cast(subject.example[0]))
        first = state, init_local(subject.key(2), state, batch)
        return jax.lax.scan(one_round, first, starts, length=_ROUNDS)[1]

    return jax.device_get(compiled(run)(cast(starts or {})))


def check_precision(subject: Subject, batch: Batch) -> list[Result]:
    """Check on these documents that EM agrees between the two forms, and the bound never falls."""
    kernel, plain = subject.kernel, subject.plain

    def tuned_e(state: Any, local: Any, batch: Batch) -> Any:
        local, stats, info = kernel.local_step(subject.key(3), state, local, batch)
        return local, stats, info.objective

    def tuned_m(state: Any, stats: Any) -> Any:
        return kernel.global_step(subject.key(3), state, stats)

    def plain_e(state: Any, local: Any, batch: Batch) -> Any:
        for update in plain.updates:
            local = update.function(state, local, batch)
        return local, plain.statistics(state, local, batch), plain.bound(state, local, batch)

    def plain_m(state: Any, stats: Any) -> Any:
        for update in plain.global_updates:
            state = update.function(state, stats)
        return state

    with jax.enable_x64(False):
        as_driven = cast(merged(batch, plain.merges_labels))
        objective, ends, tuned = _em(subject, as_driven, kernel.init_local, tuned_e, tuned_m)
    with jax.enable_x64():
        # A document may have several optima, so the plain form starts where the tuned one ended.
        # It stays there only if that is a fixed point of its own.
        _, _, exact = _em(subject, cast(batch), plain.init_local, plain_e, plain_m, ends)

    errors = jax.tree.map(lambda a, b: np.abs(a - b).max(), tuned, exact)
    return [
        Result("float32", np.max(jax.tree.leaves(errors)), _AGREEMENT, "in bounds and parameters"),
        ascent(objective.ravel()),
    ]


def ascent(history: Any) -> Result:
    """Whether a bound never falls by more than rounding."""
    fall = np.maximum(-np.diff(history).min() / np.abs(history).max(), 0)
    return Result("ascent", fall, _ROUNDING, "largest relative fall of the bound")
