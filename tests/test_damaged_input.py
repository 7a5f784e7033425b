"""Damaged files and absurd settings give one of our own messages: no traceback, hang or huge allocation."""

import io
import tracemalloc
import zipfile

import numpy as np
import onnx
import pytest

from building import build
from parity_run.errors import UnusableError
from parity_run.graph.operators import count_operators
from parity_run.graph.signature import HeaderError, Port, Signature
from parity_run.inputs.feed import Feed
from parity_run.inputs.files import read_tensor_file
from parity_run.inputs.golden import GoldenFile
from parity_run.inputs.recordings import read_recording
from parity_run.inputs.sizes import Sizes
from parity_run.plan import Selection, make_plan
from parity_run.spec import Values
from parity_run.suite import SuiteError, load_suites


def npy(descr="'<f4'", shape="(1,)", end="}"):
    header = f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, {end}\n".encode()
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header + bytes(4)


def npz(member, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", compression) as archive:
        archive.writestr("x.npy", member)
    return content.getvalue()


def refused_in_little_memory(read, name):
    tracemalloc.start()
    try:
        with pytest.raises(UnusableError, match=name):
            read()
        return tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()


def read(path):
    return (
        read_recording(str(path), Values(), np.dtype("float32"), None)[0]
        if path.suffix == ".wav"
        else read_tensor_file(str(path), "x")
    )


def test_the_file_that_the_others_are_made_from_is_sound(tmp_path):
    (path := tmp_path / "f.npz").write_bytes(npz(npy(), zipfile.ZIP_LZMA))
    assert read(path).tolist() == [0]


DAMAGED_ARRAYS = {
    "unclosed header": npy(end=""),
    "garbled type": npy(descr="'>,8'"),
    "list as a key": npy(end="[]: 1}"),
    "negative size": npy(shape=f"(-{2**70},)"),
    "elements of no size": npy(descr="'<U0'", shape=f"({2**40},)"),
    "header of 4 GiB": b"\x93NUMPY\x02\x00\xff\xff\xff\xff{",
}


@pytest.mark.parametrize("damage", DAMAGED_ARRAYS)
def test_a_damaged_array(tmp_path, damage):
    (plain := tmp_path / "f.npy").write_bytes(DAMAGED_ARRAYS[damage])
    (archive := tmp_path / "f.npz").write_bytes(npz(DAMAGED_ARRAYS[damage]))
    assert refused_in_little_memory(lambda: read(plain), "f.npy")
    assert refused_in_little_memory(
        lambda: GoldenFile(str(archive), Signature((), ())).input("x", 0), "f.npz"
    )


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_damaged_compressed_member(tmp_path, compression):
    content = bytearray(npz(npy(), compression))
    content[44:60] = b"\xff" * 16
    (path := tmp_path / "f.npz").write_bytes(content)
    with pytest.raises(UnusableError, match="cannot read"):
        read(path)


@pytest.mark.parametrize("dims", [[2**30], [2**40, 2**40, 0]])
def test_a_tensor_that_claims_more_elements_than_it_holds(tmp_path, dims):
    tensor = onnx.TensorProto(dims=dims, data_type=onnx.TensorProto.INT4)
    (path := tmp_path / "f.pb").write_bytes(tensor.SerializeToString())
    assert refused_in_little_memory(lambda: read(path), "f.pb")


@pytest.mark.parametrize("node", [b'"\x04\xf5anh', b'"\x7fTanh', b"\x07\x04Tanh"])
def test_operators_of_a_damaged_node(tmp_path, node):
    path = build(tmp_path / "m.onnx")
    path.write_bytes(path.read_bytes().replace(b'"\x04Tanh', node))
    with pytest.raises(HeaderError, match="a node is damaged"):
        count_operators(str(path))


@pytest.fixture
def values(tmp_path):
    def make(spec, shape=None):
        (tmp_path / "s.yaml").write_text(f"models: [{{path: m.onnx, inputs: {{x: {{{spec}}}}}}}]")
        (job,) = make_plan(load_suites([tmp_path / "s.yaml"]), Selection()).jobs
        return Feed(job, Signature((Port("x", "float32", shape),), ()), job.points[0]).at(0)["x"]

    return make


@pytest.mark.parametrize(
    ("spec", "shape", "words"),
    [
        (f"value: {'9' * 400}", None, "does not fit"),
        (f"fill: -{'9' * 400}", (2,), "does not fit"),
        (f"value: {'[' * 40}1{']' * 40}", None, "40 axes"),
        (f"value: 1, shape: {[1] * 70}", None, "70 axes"),
        ("value: 1", (1,) * 70, "70 axes"),
        ("fill: 1", (1,) * 33, "33 axes"),
    ],
    ids=range(6),
)
def test_values_that_no_tensor_can_hold(values, spec, shape, words):
    with pytest.raises(UnusableError, match=words):
        values(spec, shape)


def test_a_first_step_that_reads_a_sample_needs_samples(values):
    with pytest.raises(SuiteError, match="needs `samples`"):
        values('first: {file: "{sample}"}')


def test_a_name_that_a_sum_reaches_in_many_ways_is_worked_out_once():
    chain = [(f"d{level}", f"d{level + 1}" + f"+d{level + 1}" * 9) for level in range(20)]
    sizes = Sizes([*chain, ("d20", "step")], "dims")
    assert (sizes.of("d0", 1), sizes.of("d0", 2)) == (10**20, 2 * 10**20)
