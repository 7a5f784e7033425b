"""Models as exporters and caches leave them."""

import contextlib
import hashlib

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from building import FAULTS, WEIGHTS, build
from parity_run.execute.job_files import files_of
from parity_run.graph.signature import HeaderError, read_signature
from parity_run.jobs import Job, Origin
from parity_run.spec import Model

ALL_WAYS = (
    "engines: {tract: {}, edited: {use: tract, prepare: [pin, drop_shape_hints, fold]}, onnx-reference: {}}"
)


def with_external_weights(path):
    model = onnx.load(build(path))
    onnx.save(model, path, save_as_external_data=True, location="m.onnx_data", size_threshold=0)
    return path, path.with_name("m.onnx_data")


def failures(cases):
    return {
        name: case.message
        for name, case in cases.items()
        if case.outcome != "passed" and not case.message.startswith("not probed")
    }


@pytest.mark.parametrize("cached", [False, True])
def test_external_weights_work_also_as_links_in_a_hub_cache(tmp_path, run, cached):
    files = with_external_weights(tmp_path / "snapshots" / "main" / "m.onnx")
    for number, file in enumerate(files if cached else ()):
        (tmp_path / "blobs").mkdir(exist_ok=True)
        file.rename(tmp_path / "blobs" / str(number))
        file.symlink_to(f"../../blobs/{number}")
    assert failures(run(f"models: [{{path: snapshots/main/m.onnx, {ALL_WAYS}}}]")) == {}
    assert failures(run(f"models: [{{path: snapshots/main/m.onnx, cut: h, {ALL_WAYS}}}]")) == {}


@pytest.mark.parametrize("place", ["constant", "branch"])
def test_external_weights_are_found_wherever_the_graph_holds_them(tmp_path, run, place):
    constant = "w = Constant<value=float[1] {0}>()"
    branch = f"() => (float[4,4] w) {{ {constant} }}"
    made = (
        constant if place == "constant" else f"v = If(c) <then_branch = a {branch}, else_branch = b {branch}>"
    )
    graph = f"(float[1,4] x) => (float[1,4] y) {{ {made} y = MatMul(x, {made[0]}) }}"
    model = onnx.load(path := build(tmp_path / "m.onnx", graph, **({"c": True} if place == "branch" else {})))
    first = model.graph.node[0]
    for node in [first] if place == "constant" else [body.g.node[0] for body in first.attribute]:
        node.attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(WEIGHTS, "w"))
    first.metadata_props.add(key="location", value="no file")
    onnx.save(
        model, path, save_as_external_data=True, location="w", size_threshold=64, convert_attribute=True
    )
    assert read_signature(str(path)).external_files == ("w",)
    assert failures(run("models: [{path: m.onnx, engines: {tract: {prepare: [pin, fold]}}}]")) == {}


@pytest.mark.parametrize("location", ["../private", "inner/../../private"])
def test_a_model_cannot_have_a_file_outside_its_folder_sent_to_a_cluster(tmp_path, location):
    path, _ = with_external_weights(tmp_path / "model" / "m.onnx")
    (tmp_path / "model" / "inner").mkdir()
    (tmp_path / "private").touch()
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    path.write_bytes(model.SerializeToString())
    assert read_signature(str(path)).external_files == (location,)
    assert files_of(Job("s", "m", Model(path=str(path)), (), (), Origin())) == [str(path)]


def test_weights_linked_to_somewhere_else_are_not_read(tmp_path, run):
    _, weights = with_external_weights(tmp_path / "model" / "m.onnx")
    weights.rename(tmp_path / "private")
    weights.symlink_to(tmp_path / "private")
    assert "lie outside its folder" in run("models: [{path: model/m.onnx}]")["parity[tract]"].message


def test_only_the_checksum_tells_that_weights_are_damaged(tmp_path, run):
    model, weights = with_external_weights(tmp_path / "m.onnx")
    sums = [hashlib.sha256(file.read_bytes()).hexdigest() for file in (model, weights)]
    source = (
        f"source: {{url: 'http://127.0.0.1/m.onnx', sha256: {sums[0]}, with: {{m.onnx_data: {sums[1]}}}}}"
    )
    assert failures(run(f"models: [{{path: m.onnx, {source}}}]")) == {}
    weights.write_bytes((WEIGHTS / 2).tobytes())
    assert failures(run("models: [{path: m.onnx}]")) == {}
    assert run(f"models: [{{path: m.onnx, {source}}}]")["parity[tract]"].outcome == "error"


def test_an_old_model_lists_its_weights_among_its_inputs(tmp_path, run):
    graph = "(float[4,4] w, float[1,4] x) => (float[1,4] y) { y = MatMul(x, w) }"
    model = onnx.load(build(tmp_path / "m.onnx", graph, opset=7, w=WEIGHTS))
    model.ir_version = 3
    onnx.save(model, tmp_path / "m.onnx")
    assert failures(run(f"models: [{{path: m.onnx, {ALL_WAYS}}}]")) == {}


@pytest.mark.parametrize("name", ["?", "-1", "", "DynamicDimension.0", "a + b"])
def test_odd_dimension_names(tmp_path, run, name):
    model = onnx.load(build(tmp_path / "m.onnx", "(float[A,4] x) => (float[?,4] y) { y = Neg(x) }"))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    onnx.save(model, tmp_path / "m.onnx")
    case = run("models: [{path: m.onnx, engines: {tract: {prepare: pin}}}]")["parity[tract]"]
    assert (case.outcome, case.outputs[0].shape) == ("passed", [1, 4])


def test_a_model_with_no_inputs(tmp_path, run):
    build(tmp_path / "m.onnx", "() => (float[4,4] y) { y = Neg(w) }", w=WEIGHTS)
    assert failures(run(f"models: [{{path: m.onnx, {ALL_WAYS}}}]")) == {}


def test_strings_work_where_the_engine_takes_them(tmp_path, run):
    build(tmp_path / "m.onnx", "(string[2] x) => (string[2] y) { y = Identity(x) }")
    np.savez(tmp_path / "g.npz", x=["é", "b"], y=["é", "b"])
    cases = run("models: [{path: m.onnx, golden: g.npz, engines: {tract: {}, onnx-reference: {}}}]")
    assert list(failures(cases)) == ["parity[tract]", "golden[tract]"]
    assert "tract's Python binding takes no string tensor" in cases["parity[tract]"].message


def test_a_sequence_output_is_named_and_can_be_ignored(tmp_path, run):
    build(
        tmp_path / "m.onnx",
        "(float[2] x) => (float[2] y, seq(float[2]) s) { y = Neg(x) s = SequenceConstruct(x) }",
    )
    suite = "models: [{path: m.onnx, engines: {onnx-reference: {}}, %s}]"
    assert 'output "s" is a sequence' in run(suite % "")["parity[onnx-reference]"].message
    assert failures(run(suite % "outputs: {s: {ignore: true}}")) == {}


@pytest.mark.parametrize("path", sorted(FAULTS.glob("*/model.onnx")), ids=lambda path: path.parent.name)
def test_the_signature_is_what_onnx_reads(path):
    graph, signature = onnx.load(path).graph, read_signature(str(path))
    for ours, theirs in zip(
        (*signature.inputs, *signature.outputs), (*graph.input, *graph.output), strict=True
    ):
        tensor = theirs.type.tensor_type
        assert (ours.name, ours.dtype) == (
            theirs.name,
            onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name,
        )
        assert list(ours.shape or ()) == [dim.dim_value or dim.dim_param or None for dim in tensor.shape.dim]


@settings(max_examples=300)
@given(st.integers(0, 200), st.integers(0, 4), st.binary(max_size=4))
def test_a_damaged_file_gives_a_signature_or_a_header_error(tmp_path, at, length, noise):
    content = build(tmp_path / "m.onnx").read_bytes()
    (tmp_path / "m.onnx").write_bytes(content[:at] + noise + content[at + length :])
    with contextlib.suppress(HeaderError):
        assert len(read_signature(str(tmp_path / "m.onnx")).outputs) <= 2
