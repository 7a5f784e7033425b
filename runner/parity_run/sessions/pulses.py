"""Makes a run on the whole signal comparable with that of an engine that is pulsed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from parity_run.sessions.hosted import HostedSession
from parity_run.tensors import Tensors, zero_extended


def whole_run_like(
    pulsed: HostedSession, inputs: Tensors, alone: Tensors, run_whole: Callable[[Tensors], Tensors]
) -> Tensors:
    """The other engine's outputs on the signal that `pulsed` saw in its last run.

    A pulsed engine is never told where a stream ends: it sees zeros follow. So the other is given them too,
    and its outputs on the signal `alone` say only how many frames count.
    """
    extended = {
        name: zero_extended(inputs[name], axis, pulsed.streamed_length)
        for name, axis in pulsed.streamed_axes.items()
    }
    outputs = run_whole(inputs | extended)
    return {name: _cropped(outputs[name], like) for name, like in alone.items()}


def _cropped(output: Any, like: Any) -> Any:
    return output[(*map(slice, like.shape), ...)] if isinstance(like, np.ndarray) else like
