"""`init` warns if `pin` hides a size that an export froze."""

import yaml

from building import FAULTS, build

TRACED = FAULTS / "traced_batch_of_one" / "model.onnx"


def test_a_pin_that_hides_a_frozen_size_is_reported(cli, tmp_path):
    done = cli("init", TRACED)
    assert done.returncode == 0, done.stderr
    assert yaml.safe_load(done.stdout)["models"][0]["engines"] == {"tract": {"prepare": ["pin"]}}
    words = "`pin` hides that the file leaves batch open, and runs at batch=1"
    assert f"warning: {words}" in done.stderr
    assert f"# Warning: {words}" in done.stdout


def test_an_inherited_pin_is_reported_only_for_a_frozen_size(cli, tmp_path):
    build(tmp_path / "length.onnx", "(float[1,T,4] x) => (float[200,4] y) { y = Reshape(x, s) }", s=[200, 4])
    build(tmp_path / "open.onnx", "(float[1,?] x) => (float[1,?] y) { y = Sin(x) }")
    # Neither batch can change alone, and the length cannot be doubled.
    coupled = """(float[?,T,4] x, float[?,1,4] u) => (float[?,?,4] y) {
        both = Concat<axis=1>(x, u) s = Shape<start=1, end=2>(both) places = Slice(table, zero, s)
        y = Add(both, places) }"""
    build(tmp_path / "coupled.onnx", coupled, table=[[1.0] * 4] * 300, zero=[0])
    (suite := tmp_path / "s.yaml").write_text("defaults: {engines: {tract: {prepare: [pin]}}}\n")
    done = cli("init", "length.onnx", "open.onnx", "coupled.onnx", "-o", suite)
    assert done.returncode == 0, done.stderr
    (warning,) = (line for line in done.stderr.splitlines() if "warning" in line)
    assert warning.startswith("length.onnx: warning: `pin` hides that the file leaves T open")
    assert suite.read_text().count("# Warning") == 1
