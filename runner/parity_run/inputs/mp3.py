"""Decodes MP3 files completely. libsndfile does not report whether their length is stated or estimated."""

import io
import os
import re
import struct
from typing import Any, BinaryIO, NamedTuple

import soundfile

from parity_run.inputs.files import check_size
from parity_run.tensors import Array

# A layer III frame header, its side information, and the name of a length header with its fields.
_LENGTH_HEADER = re.compile(
    rb"\xff([\xe2\xe3\xf2\xf3\xfa\xfb])..(?:.{9}|.{17}|.{32})(Xing|Info|VBRI)(.{14})", re.DOTALL
)
_SEARCH_BYTES = 1 << 16
_ID3_HEADER_BYTES, _MAX_ID3_BYTES = 10, 1 << 28
_MPEG1_FLAG, _MPEG1_FRAME_SAMPLES = 0x08, 1152
_XING_FRAMES_FLAG, _XING_BYTES_FLAG = 1, 2
# The highest bitrate is up to 20 times the lowest, so an estimate is too low by at most that factor.
_PADDING_FACTORS = (1, 3, 7, 23)


class LengthHeader(NamedTuple):
    """A Xing, Info or VBRI header."""

    is_used_by_decoder: bool
    sample_count: int
    """Per channel, with the encoder's delay and padding."""
    has_missing_bytes: bool
    """Whether the header states more bytes than follow it."""


def decode_mp3(sound: Any, path: str, dtype: str) -> tuple[Array, int]:
    """Return the samples of the open file `sound`, and the minimum number that a complete file has."""
    with open(path, "rb") as stream:
        header = _read_length_header(stream)
    samples = sound.read(sound.frames, dtype, always_2d=True)
    if header and header.is_used_by_decoder:
        stated_count = sound.frames
    else:
        stated_count = header.sample_count if header else 0
        if len(samples) == sound.frames:
            samples = _decode_beyond_estimate(path, dtype)
    # Some encoders count the frame that holds the header, which has no samples.
    is_off_by_one_frame = stated_count - len(samples) <= _MPEG1_FRAME_SAMPLES
    return samples, 0 if header and is_off_by_one_frame and not header.has_missing_bytes else stated_count


def _read_length_header(stream: BinaryIO) -> LengthHeader | None:
    audio_offset = _skip_id3_tags(stream)
    if not (match := _LENGTH_HEADER.search(stream.read(_SEARCH_BYTES))):
        return None
    version, name, fields = match.groups()
    if name == b"VBRI":
        byte_count, frame_count = struct.unpack_from(">II", fields, 6)
    else:
        flags, frame_count, byte_count = struct.unpack_from(">III", fields)
        frame_count *= bool(flags & _XING_FRAMES_FLAG)
        byte_count *= bool(flags & _XING_BYTES_FLAG)
    if not frame_count:  # An encoder that cannot seek leaves it at 0.
        return None
    frame_samples = _MPEG1_FRAME_SAMPLES if version[0] & _MPEG1_FLAG else _MPEG1_FRAME_SAMPLES // 2
    available_bytes = stream.seek(0, os.SEEK_END) - audio_offset - match.start()
    return LengthHeader(name != b"VBRI", frame_count * frame_samples, available_bytes < byte_count)


def _skip_id3_tags(stream: BinaryIO) -> int:
    """Move `stream` past its leading ID3v2 tags, and return that offset."""
    offset = 0
    while (tag := stream.read(_ID3_HEADER_BYTES)).startswith(b"ID3"):
        size = sum(byte << 7 * index for index, byte in enumerate(reversed(tag[6:])))
        offset = stream.seek(offset + _ID3_HEADER_BYTES + size)
    return stream.seek(offset)


def _decode_beyond_estimate(path: str, dtype: str) -> Array:
    """Decode a file of which libsndfile returned only as many samples as it had estimated.

    It divides the file's size by the first frame's, so an empty ID3 tag raises the estimate.
    """
    with open(path, "rb") as stream:
        _skip_id3_tags(stream)
        audio = stream.read()
        file_size = stream.tell()
    for factor in _PADDING_FACTORS:
        size = min(factor * file_size, _MAX_ID3_BYTES - 1)
        tag = b"ID3\3\0\0" + bytes(size >> shift & 0x7F for shift in (21, 14, 7, 0)) + bytes(size)
        with soundfile.SoundFile(io.BytesIO(tag + audio)) as padded:
            samples: Array = padded.read(padded.frames, dtype, always_2d=True)
            check_size(samples.shape, 8)
            if len(samples) < padded.frames:
                break
    return samples
