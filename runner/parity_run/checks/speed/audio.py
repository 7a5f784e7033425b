"""How much audio one call takes in."""

from parity_run.errors import UnusableError
from parity_run.inputs.feed import Feed
from parity_run.spec import Input
from parity_run.tensors import Tensors


def seconds_of_audio(feed: Feed, inputs: Tensors) -> float:
    """Where several inputs have a rate, the shortest counts, which is the strictest."""
    lengths = [_samples(name, feed, inputs[name].shape) / rate for name, rate in feed.rates.items()]
    if not lengths:
        raise UnusableError(
            "`speed.realtime` needs the audio's length, and no input has a rate. "
            "Feed a recording or a `sine`, or add `rate: 16000` to the input"
        )
    if not min(lengths):
        raise UnusableError("`speed.realtime` needs the audio's length, and the audio is empty")
    return min(lengths)


def _samples(name: str, feed: Feed, shape: tuple[int, ...]) -> int:
    spec = feed.spec_of(name)
    if spec.window:  # what overlaps the last window is not new audio
        return spec.hop or spec.window
    return shape[_time_axis(name, spec, shape, feed.is_recording(name))] if shape else 1


def _time_axis(name: str, spec: Input, shape: tuple[int, ...], is_recording: bool) -> int:
    if spec.axis is not None:
        if not -len(shape) <= spec.axis < len(shape):
            raise UnusableError(f'"{name}" has the shape {list(shape)}, so it has no axis {spec.axis}')
        return spec.axis
    if is_recording:  # any other axis holds its channels
        return shape.index(max(shape))
    long = [axis for axis, size in enumerate(shape) if size != 1]
    if len(long) > 1 and not spec.sine:
        raise UnusableError(
            f'"{name}" has the shape {list(shape)}. For `speed.realtime`, say with `axis` which one is time'
        )
    return long[-1] if long else -1
