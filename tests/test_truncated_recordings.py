"""A recording is read completely, or is an error if it is shorter than its header states."""

import io
import struct

import numpy as np
import pytest
import soundfile

from building import build

SAMPLE_COUNT, SAMPLE_RATE = 48_000, 44_100
NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, (SAMPLE_COUNT, 2))
ID3V2 = b"ID3\3\0\0\0\5\0\0" + bytes(5 << 14)
ID3V1 = b"TAG" + bytes(125)
XING_OFFSET = 21  # in a mono MPEG-1 frame
FRAME_SAMPLES = 1152


def encode(samples=NOISE[:, 0], rate=SAMPLE_RATE, format="MP3", **options):
    soundfile.write(stream := io.BytesIO(), samples, rate, format=format, **options)
    return stream.getvalue()


def read_xing_counts(content):
    """Return the frame count and the byte count."""
    assert content[XING_OFFSET : XING_OFFSET + 4] in (b"Xing", b"Info")
    return struct.unpack_from(">II", content, XING_OFFSET + 8)


def remove_xing_frame(content):
    return content[content.index(b"\xff\xfb", 200) :]


def replace_xing_with_vbri(content):
    frame_count, byte_count = read_xing_counts(content)
    header = content[:4] + bytes(32) + b"VBRI" + struct.pack(">HHHII", 1, 0, 0, byte_count, frame_count)
    audio = remove_xing_frame(content)
    return header.ljust(len(content) - len(audio), b"\0") + audio


def count_xing_frame_too(content):
    frame_count, _ = read_xing_counts(content)
    return content[: XING_OFFSET + 8] + struct.pack(">I", frame_count + 1) + content[XING_OFFSET + 12 :]


@pytest.fixture
def stream_file(tmp_path, run):
    """Return the parity case of a recording that must have at least SAMPLE_COUNT samples."""
    build(tmp_path / "m.onnx", "(float[1,T] x) => (float[1,T] y) { y = Neg(x) }")

    def run_parity(content, suffix="mp3"):
        (tmp_path / f"a.{suffix}").write_bytes(content)
        spec = f"{{file: a.{suffix}, channel: 0, window: {SAMPLE_COUNT // 4}}}"
        return run(f"models: [{{path: m.onnx, checks: parity, steps: 4, inputs: [{spec}]}}]")["parity[tract]"]

    return run_parity


WITH_LENGTH_HEADER = {
    "vbr": lambda: encode(bitrate_mode="VARIABLE", compression_level=0.5),
    "cbr": lambda: encode(bitrate_mode="CONSTANT", compression_level=0.5),
    "abr": lambda: encode(bitrate_mode="AVERAGE", compression_level=0.5),
    "stereo": lambda: encode(NOISE),
    "mpeg2": lambda: encode(rate=16_000),
    "mpeg2.5_stereo": lambda: encode(NOISE, 8_000),
    "id3": lambda: ID3V2 + encode() + ID3V1,
    "vbri": lambda: replace_xing_with_vbri(encode()),
    "header_frame_counted": lambda: count_xing_frame_too(encode()),
}


@pytest.mark.parametrize("variant", WITH_LENGTH_HEADER)
def test_truncated_mp3_is_an_error(stream_file, variant):
    content = WITH_LENGTH_HEADER[variant]()
    assert stream_file(content).outcome == "passed"
    for truncated in (content[:-5000], content[:-1000], content[:-5000] + bytes(5000)):
        case = stream_file(truncated)
        assert (case.outcome, "a.mp3" in case.message) == ("error", True)
    assert "is truncated" in stream_file(content[:-5000]).message


def test_mp3_without_its_last_frame_is_an_error(stream_file):
    case = stream_file(encode(NOISE[: 40 * FRAME_SAMPLES, 0])[:-9])
    assert (case.outcome, "is truncated" in case.message) == ("error", True)


@pytest.mark.parametrize("tags", [(b"", b""), (ID3V2, ID3V1)], ids=["untagged", "id3"])
@pytest.mark.parametrize("mode", ["CONSTANT", "VARIABLE"])
@pytest.mark.parametrize("silence", [slice(0, 30_000), slice(5_000, None)], ids=["leading", "trailing"])
def test_mp3_without_a_length_header_is_read_completely(stream_file, mode, silence, tags):
    # The decoder estimates the length from the first frame, so silence makes it too long or too short.
    samples = NOISE[:, 0].copy()
    samples[silence] = 0
    audio = remove_xing_frame(encode(samples, bitrate_mode=mode, compression_level=0.5))
    assert stream_file(audio.join(tags)).outcome == "passed"


def test_mp3_inside_a_wav_file_is_checked_by_its_byte_count(stream_file):
    audio = remove_xing_frame(encode(NOISE[:, 0] * (np.arange(SAMPLE_COUNT) > 5000)))
    layout = struct.pack("<HHIIHHHHIHHH", 0x55, 1, SAMPLE_RATE, 8000, 1, 0, 12, 1, 0, FRAME_SAMPLES, 1, 0)
    chunks = b"WAVEfmt " + struct.pack("<I", len(layout)) + layout + b"data" + struct.pack("<I", len(audio))
    content = b"RIFF" + struct.pack("<I", len(chunks) + len(audio)) + chunks + audio
    assert stream_file(content, "wav").outcome == "passed"
    assert "is truncated" in stream_file(content[:-1000], "wav").message


@pytest.mark.parametrize("format", ["AVR", "CAF", "MAT4", "MAT5", "MPC2K", "SVX", "VOC", "WVE"])
def test_truncated_file_of_another_format_is_an_error(stream_file, format):
    content = encode(rate=8_000, format=format)
    assert stream_file(content, "snd").outcome == "passed"
    case = stream_file(content[:-1000], "snd")
    assert (case.outcome, "is truncated" in case.message) == ("error", True)
