"""Reads sound files, in any format that libsndfile knows. They are never resampled."""

import os
import re
from typing import Any

import numpy as np
import soundfile

from parity_run.errors import UnusableError
from parity_run.inputs.files import Target, check_size, reading, suffix_of
from parity_run.inputs.generators import converted
from parity_run.inputs.mp3 import decode_mp3
from parity_run.spec import Values
from parity_run.tensors import Array, native

_UNKNOWN_FORMAT = 1
# libsndfile reads what there is of a file that was cut short, and tells only its log.
_SHORT_DATA = re.compile(r"(?m)^ *(?:data|riff|SSND|Data Size| BODY) *: (\d+) \(should be (\d+)\)")
_CUT_OFF = re.compile(
    r"(?m)^(?:Ogg ?:|\*\*\*|Seems).*(?:end-of-stream|Junk after|truncated|value from 'ds64')"
)
_SPHERE_LENGTH = re.compile(rb"sample_count -i (\d+)")
_LOGGED_FRAME_COUNTS = {
    "AVR": r"Frames +: (\d+)",
    "MPC2K": r"Frames +: (\d+)",
    "MAT5": r"Cols : (\d+)",
    "WVE": r"Data length (\d+) should be",
}
_OPEN_LENGTH = 0x7FFF0000
"""A program that writes to a pipe cannot know the length, and announces about the most that fits."""


def read_recording(path: str, spec: Values, dtype: np.dtype[Any], target: Target) -> tuple[Array, int]:
    """The values, and their sample rate."""
    with reading(path), _opened(path) as sound:
        _check_is_whole(sound, path)
        check_size((sound.frames, sound.channels), 8)
        rate, channels, channel = sound.samplerate, sound.channels, spec.channel
        if spec.rate not in (None, rate):
            raise UnusableError(f"{path} is sampled at {rate} Hz, not {spec.rate}. Resample it")
        exact = dtype.kind == "f" or sound.subtype == "PCM_16"
        if not (exact or spec.cast):
            raise UnusableError(
                f"{path} is {sound.subtype}, and the input is {dtype}. To convert, add `cast: true`"
            )
        samples = _decode_samples(sound, path, "float64" if dtype == np.float64 else "float32")
    if dtype.kind != "f":
        samples = np.clip(samples * 2**15, -(2**15), 2**15 - 1)
    if isinstance(channel, str):  # `mean`
        samples = samples.mean(axis=1)
    elif channel is not None or channels == 1:
        if (channel or 0) >= channels:
            raise UnusableError(f"{path} has no channel {channel}: its {channels} are counted from 0")
        samples = samples[:, channel or 0]
    elif channels not in (target or ())[-2:]:
        raise UnusableError(
            f"{path} has {channels} channels. Choose one with `channel: 0`, or `channel: mean`"
        )
    elif target and target[-1] != channels:
        samples = samples.T
    return converted(native(samples), dtype), rate


def _opened(path: str) -> Any:
    try:
        return soundfile.SoundFile(path if os.name == "nt" else os.fsencode(path))
    except soundfile.LibsndfileError as error:
        if error.code == _UNKNOWN_FORMAT and suffix_of(path)[1:].upper() not in soundfile.available_formats():
            raise UnusableError(
                f"{path} is not a .npy, .npz, .pb, .json or sound file. To read it, write `preprocess`"
            ) from None
        raise UnusableError(f"cannot read {path}: {error.error_string}") from None


def _decode_samples(sound: Any, path: str, dtype: str) -> Array:
    if sound.format == "MP3":
        samples, stated_count = decode_mp3(sound, path, dtype)
    else:
        samples = sound.read(sound.frames, dtype, always_2d=True)
        # For MPEG audio in a WAV file, `frames` is an estimate. Its length in bytes is already checked.
        stated_count = 0 if sound.subtype.startswith("MPEG") else sound.frames
    if len(samples) < stated_count:
        raise _cut_short(
            path, f"the header states {stated_count:,} frames, but the file contains {len(samples):,}"
        )
    return samples


def _check_is_whole(sound: Any, path: str) -> None:
    log = sound.extra_info
    if short := _SHORT_DATA.search(log):
        announced, held = int(short[1]), int(short[2])
        if held < announced < _OPEN_LENGTH:
            raise _cut_short(
                path, f"the header states {announced:,} bytes of audio, but the file contains {held:,}"
            )
    elif _CUT_OFF.search(log):
        raise _cut_short(path, "its end is missing or damaged")
    elif (stated_count := _read_stated_frame_count(sound, path)) > sound.frames:
        raise _cut_short(
            path, f"the header states {stated_count:,} frames, but the file contains {sound.frames:,}"
        )


def _read_stated_frame_count(sound: Any, path: str) -> int:
    """Return the header's frame count where libsndfile derives its own from the file size, or else 0."""
    if sound.format == "NIST":  # named .wav in speech corpora. Its length is in no log
        with open(path, "rb") as stream:
            counts = _SPHERE_LENGTH.findall(stream.read(1024))
    else:
        pattern = _LOGGED_FRAME_COUNTS.get(sound.format)
        counts = re.findall(pattern, sound.extra_info) if pattern else []
    return int(counts[-1]) if counts else 0


def _cut_short(path: str, evidence: str) -> UnusableError:
    return UnusableError(f"{path} is truncated: {evidence}. Copy or download it again")
