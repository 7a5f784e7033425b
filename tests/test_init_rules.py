"""The first proposed settings, before any engine runs them."""

import subprocess
import sys

import numpy as np
import pytest

from building import build
from parity_run.graph.analysis.input_usage import find_input_usages
from parity_run.graph.index import GraphIndex
from parity_run.graph.protos import read_model
from parity_run.graph.signature import Port, Signature, read_signature
from parity_run.scaffold.heuristics.proposals import iter_proposals
from parity_run.scaffold.writing.yaml_text import format_settings


def parse_ports(text):
    """Parse ports that are written as `x 1,T; ids:int64 B,?`."""
    for part in text.split(";"):
        head, _, dims = part.strip().partition(" ")
        name, _, dtype = head.partition(":")
        shape = [int(dim) if dim.isdigit() else None if dim == "?" else dim for dim in dims.split(",") if dim]
        yield Port(name, dtype or "float32", tuple(shape))


def propose_for_ports(inputs, outputs="y 1"):
    return next(iter_proposals(Signature(tuple(parse_ports(inputs)), tuple(parse_ports(outputs))), {}))


def propose_for_model(path):
    usages = find_input_usages(GraphIndex(read_model(str(path))))
    return next(iter_proposals(read_signature(str(path)), usages)).settings


@pytest.mark.parametrize(
    ("inputs", "dims"),
    [
        ("x N,3,H,W", {"H": 320, "W": 320}),
        ("x N,H,W,3", {"H": 320, "W": 320}),
        ("x N,C,T", {"C": 1, "T": 16000}),
        ("x N,T", {"T": 16000}),
        ("x N,T,80", {"T": 200}),
        ("x N,80,T", {"T": 200}),
        ("x seq,batch,8", {"seq": 64, "batch": 1}),
        ("a M,K; b K,N", {"K": 1024, "N": 1024}),
        ("x N", {"N": 64}),
        ("embedded B,L,8; ids:int64 B,L", {"L": 64}),
    ],
)
def test_sizes_are_realistic(inputs, dims):
    assert propose_for_ports(inputs).settings["dims"] == dims


def test_fixed_shapes_and_a_dynamic_batch_need_no_settings():
    assert propose_for_ports("a 2,3; b batch,4; c ?,4").settings == {}


def test_values_follow_names():
    inputs = "x B,T,80; x_lens:int64 B; mask:bool B,T; padding_mask:bool B,T; speed 1; sr:int64; im:uint8 1,4"
    assert propose_for_ports(inputs).settings["inputs"] == {
        "x_lens": {"fill": "T"},
        "mask": {"fill": 1},
        "padding_mask": {"fill": 0},
        "speed": {"fill": 1},
        "sr": {"fill": 16000},
        "im": {"integers": [0, 255]},
    }


def test_the_graph_gives_ranges_constants_and_widths(tmp_path):
    graph = """(int32[1,4] a, int64[1,4,1] b, int64 mode, float[1,C,8] c, float[1,F] d,
        int32[4] e) => (float y) {
        wide = Cast<to=7>(a)  e1 = Gather(large, wide)  e2 = Gather<axis=1>(small, wide)
        hot = Equal(b, classes)
        k = Constant<value = int64 {22050}>()  is = Equal(k, mode)
        scaled = Mul(c, c)  conv = Conv<group=2>(scaled, kernel)
        y = Gemm<transB=1>(d, dense)  q = Div(a, e)
    }"""
    weights = {"large": (500, 2), "small": (2, 90), "kernel": (4, 3, 1), "dense": (5, 7)}
    zeros = {name: np.zeros(shape, np.float32) for name, shape in weights.items()}
    assert propose_for_model(build(tmp_path / "m.onnx", graph, classes=np.arange(10), **zeros)) == {
        "dims": {"C": 6, "F": 7},
        "inputs": {
            "a": {"integers": [0, 89]},
            "b": {"integers": [0, 9]},
            "mode": {"fill": 22050},
            "e": {"integers": [1, 9]},
        },
    }


@pytest.mark.parametrize(
    ("inputs", "outputs", "carry"),
    [
        ("x 1,8; state 2,?,4", "y 1; stateN 2,?,4", {"stateN": "state"}),
        ("x 1,8; h0 1,4; c0 1,4", "y 1; cn 1,4; hn 1,4", {"hn": "h0", "cn": "c0"}),
        ("x 1,8; seen:int64 1", "y 1; new_seen:int64 1", {"new_seen": "seen"}),
        ("input_2 1,1,9; input_3 1,2,4,2", "act 1,1,9; stack 1,2,4,2", {"stack": "input_3"}),
        ("input 1,8", "output 1,8", None),
        ("left_in 1,8; right_in 1,8", "left_out 1,8; right_out 1,8", None),
        ("x 1,8; input_lengths:int64 1", "y 1; output_lengths:int64 1", None),
        ("x 1,8; state 1,4", "y 1; new_state 1,5", None),
        ("state 1,4", "new_state 1,4", None),
    ],
)
def test_state_is_paired_and_nothing_else(inputs, outputs, carry):
    assert propose_for_ports(inputs, outputs).settings.get("carry") == carry


def test_a_deep_cache_without_named_dimensions_stays_short():
    past, present = ("; ".join(f"{side}_{n} ?,4,?,8" for n in range(30)) for side in ("past", "present"))
    draft = propose_for_ports(f"ids:int64 ?,?; {past}", f"logits ?,?,9; {present}")
    assert draft.settings["carry"] == {"present_*": "past_*"}
    assert draft.settings["inputs"]["past_*"] == {"shape": [1, 4, "step", 8]}
    assert draft.settings["inputs"]["ids"]["shape"] == [1, 1]
    assert len(format_settings(draft)) < 8


def test_a_model_that_needs_no_guess_starts_no_process_and_imports_no_runtime(tmp_path):
    script = """if True:
        import pathlib, sys
        sys.addaudithook(lambda event, _: event == "subprocess.Popen" and print("started"))
        from parity_run.scaffold.dispatch import infer_inputs
        from parity_run.pipeline import Pipeline
        (draft,) = infer_inputs(Pipeline().pool, [pathlib.Path(sys.argv[1])])
        print(draft.settings, {"numpy", "onnxruntime", "tract"} & set(sys.modules))
    """
    done = subprocess.run(
        [sys.executable, "-c", script, build(tmp_path / "m.onnx")], capture_output=True, text=True
    )
    assert done.stdout == "{} set()\n", done.stderr


def test_usages_and_roles_can_be_read_without_the_suite_format():
    script = """if True:
        import sys
        import parity_run.graph.analysis.dimensions, parity_run.graph.analysis.input_usage
        import parity_run.graph.index, parity_run.scaffold.worker_task
        print({"pydantic", "pydantic_core", "yaml", "onnx"} & set(sys.modules))
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "set()\n", done.stderr
