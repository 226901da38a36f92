"""Telling one run from another, so that a checkpoint resumes only its own."""

import hashlib
import os
from pathlib import Path

from mmtopics.corpus.sharded import Documents, shards
from mmtopics.errors import InputError
from mmtopics.inference.drivers.checkpoint import Checkpoint
from mmtopics.specs.fitted import Fitted
from mmtopics.specs.kernel_spec import KernelSpec
from mmtopics.specs.spec import Spec
from mmtopics.storage import fingerprint
from mmtopics.storage.origin import Origin


class Resuming:
    """Where a run keeps its checkpoint, and whose run it is."""

    def __init__(self, path: str | os.PathLike[str], spec: Spec, origin: Origin) -> None:
        if spec.settings.random_state is None:
            raise InputError("a run can resume only with the same seed; set random_state")
        self._path, self._spec, self._origin = Path(path), spec, origin

    def opened(self, encoded: Documents, fitted: Fitted) -> Checkpoint:
        """A checkpoint that resumes only a run with the same data, settings and code."""
        spec, (name, is_stock, arguments, defaults) = self._spec, self._origin
        given = self._origin.saved(spec.settings)
        if callable(schedule := given.get("learning_rate")):
            given["learning_rate"] = [float(schedule(2**power - 1)) for power in range(20)]
        # Defaults are left out, so that a release with a new setting still resumes an older run.
        if is_stock and given.get("method") == "cavi" and defaults["method"] is None:
            del given["method"]  # It was the default of version 0.2.
        chosen = sorted((k, v) for k, v in given.items() if k in arguments and v != defaults[k])
        digests = "".join(shard._digest() for shard in shards(encoded))
        identity = f"{name}{chosen}{fitted.seed}{digests}"
        if not is_stock and isinstance(spec, KernelSpec):
            identity += fingerprint.code_digest(spec, fitted.encoding)
        saved = Checkpoint(self._path, hashlib.sha256(identity.encode()).hexdigest())
        saved._audience = fitted.audience
        return saved
