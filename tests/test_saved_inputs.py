"""Recordings in any format, windows along any axis, and what Polygraphy saves."""

import base64
import io
import json

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from building import build
from parity_run.errors import UnusableError
from parity_run.graph.signature import Port, Signature
from parity_run.inputs.feed import Feed
from parity_run.plan import Selection, make_plan
from parity_run.suite import load_suites

SOUND = np.random.default_rng(0).integers(-9000, 9000, 40000).astype("f") / 2**15
AUDIO = Port("x", "float32", (1, "T"))
X = np.float32([[1, -2]])


def feed(folder, settings, *ports):
    (folder / "s.yaml").write_text(f"models:\n  - {{path: m.onnx, {settings}}}\n")
    (job,) = make_plan(load_suites([folder / "s.yaml"]), Selection()).jobs
    return Feed(job, Signature(ports, ()), job.points[0])


@pytest.mark.parametrize("form", ["WAV", "WAVEX", "RF64", "W64", "NIST", "FLAC", "AIFF", "AU"])
def test_a_recording_is_read_whole_or_not_at_all(tmp_path, form):
    path = tmp_path / ("a.wav" if form == "NIST" else f"a.{form.lower()}")
    soundfile.write(path, SOUND, 16000, format=form)
    settings, whole = f"inputs: [{{file: {path.name}}}]", path.read_bytes()
    assert np.array_equal(feed(tmp_path, settings, AUDIO).at(0)["x"], [SOUND])
    for kept in (len(whole) // 2, len(whole) - 9):
        path.write_bytes(whole[:kept])
        with pytest.raises(UnusableError, match=r"is truncated|lost sync"):
            feed(tmp_path, settings, AUDIO)


def test_a_compressed_recording_that_lacks_its_last_bytes_is_refused(tmp_path):
    soundfile.write(path := tmp_path / "a.ogg", SOUND, 16000)
    assert feed(tmp_path, "inputs: [{file: a.ogg}]", AUDIO).shapes == {"x": (1, SOUND.size)}
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(UnusableError, match="is truncated"):
        feed(tmp_path, "inputs: [{file: a.ogg}]", AUDIO)


@pytest.mark.parametrize("announced", [0x7FFFF000, 0xFFFFFFFF])
def test_a_wav_that_was_written_to_a_pipe_is_whole(tmp_path, announced):
    soundfile.write(path := tmp_path / "truncated.wav", SOUND, 16000)
    data, size = path.read_bytes(), announced.to_bytes(4, "little")
    path.write_bytes(data[:4] + size + data[8:40] + size + data[44:])
    assert np.array_equal(feed(tmp_path, "inputs: [{file: truncated.wav}]", AUDIO).at(0)["x"], [SOUND])


def test_a_recording_must_have_the_rate_that_the_model_is_told(tmp_path):
    soundfile.write(tmp_path / "a.flac", SOUND, 8000)
    ports = AUDIO, Port("sr", "int64", ())
    assert feed(tmp_path, "inputs: [{file: a.flac}, {fill: 8000}]", *ports).at(0)["sr"] == 8000
    with pytest.raises(UnusableError, match='sampled at 8000 Hz, and "sr" is 16000'):
        feed(tmp_path, "inputs: [{file: a.flac, window: 512}, {fill: 16000}]", *ports)


def test_a_file_of_another_kind_asks_for_preprocess(tmp_path):
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(99))
    with pytest.raises(UnusableError, match="write `preprocess`"):
        feed(tmp_path, "inputs: [{file: a.png}]", AUDIO)


@given(st.lists(st.integers(1, 5), min_size=1, max_size=3), st.integers(1, 4), st.data())
def test_windows_along_an_axis_join_to_the_file(tmp_path_factory, shape, window, data):
    folder, axis = tmp_path_factory.mktemp("axis"), data.draw(st.integers(-len(shape), len(shape) - 1))
    np.save(folder / "a.npy", values := np.arange(1, 1 + np.prod(shape), dtype="f").reshape(shape))
    port = Port("x", "float32", tuple("ABC"[: len(shape)]))
    made = feed(folder, f"inputs: [{{file: a.npy, window: {window}, axis: {axis}}}]", port)
    pieces = [made.at(step)["x"] for step in range(made.steps)]
    assert all(piece.flags.c_contiguous and piece.shape[axis] == window for piece in pieces)
    fed, padding = np.split(np.concatenate(pieces, axis), [shape[axis]], axis)
    assert np.array_equal(fed, values)
    assert not padding.any()


def saved(array):
    np.save(stream := io.BytesIO(), array)
    return {"array": base64.b64encode(stream.getvalue()).decode(), "polygraphy_class": "ndarray"}


def saved_outputs(*runners):
    lst = [["runner", [{"outputs": {"y": {"values": saved(y)}}} for y in ys]] for ys in runners]
    return json.dumps({"lst": lst, "polygraphy_class": "RunResults"})


def test_each_iteration_that_polygraphy_saved_is_run_and_checked(tmp_path, run):
    build(tmp_path / "m.onnx", "(float[1,2] x) => (float[1,2] y) { y = Neg(x) }")
    (tmp_path / "in.json").write_text(json.dumps([{"x": saved(X)}, {"x": saved(2 * X)}]))

    def golden(*runners):
        (tmp_path / "out.json").write_text(saved_outputs(*runners))
        return run("models: [{path: m.onnx, inputs: [{file: in.json}], golden: out.json}]")["golden[tract]"]

    assert golden([-X, -2 * X]).message.startswith("tract agrees with the golden file over 2 steps")
    assert (golden([-X, -X]).outcome, golden([-X, -X]).failed_step) == ("failed", 1)
    assert golden([-X]).outcome == "failed"
    assert "several runners" in golden([-X, -2 * X], [X, X]).message


def test_a_folder_of_polygraphys_iterations_is_a_set_of_samples(tmp_path):
    (tmp_path / "saved").mkdir()
    (tmp_path / "saved/0.json").write_text(json.dumps({"x": saved(X)}))
    made = feed(tmp_path, "samples: saved, inputs: [{file: '{sample}'}]", AUDIO)
    assert np.array_equal(made.at(0)["x"], X)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[]", "holds no inputs"),
        ("[[1, 2]]", "holds no inputs"),
        ('[{"x": [1, 2]}]', "not a saved array"),
        ('[{"x": {"tensor": "AA=="}}]', "pickled"),
        ('[{"x": {"array": "?"}}]', "cannot read"),
        ('[{"x": 1, "x": 2}]', "repeated"),
        (json.dumps([{"x": saved(X)}, {"z": saved(X)}]), 'no input "x"'),
        (json.dumps([{"x": saved(np.array([None]))}]), "never unpickled"),
        pytest.param("[" * 100000, "cannot read", id="deep"),
    ],
)
def test_other_json_is_refused(tmp_path, text, words):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(UnusableError, match=words):
        feed(tmp_path, "inputs: [{file: a.json}]", AUDIO)
