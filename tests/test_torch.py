"""PyTorch as the reference. It is slow to import, so the tests share one export and one run."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.needs("pytorch")

NETS = Path(__file__).parent / "exports/nets.py"
FROZEN = {
    "length_script": "pool (FrozenMean)",
    "length_dynamo": "pool (FrozenMean)",
    "padding_script": "body.part (MaskerOfPadding)",
    "padding_dynamo": "body.part (MaskerOfPadding)",
    "branch_lost_script": "body.part (LongMasker)",
    "branch_kept_script": "body.part (ShortMasker)",
    "branch_kept_dynamo": "body.part (ShortMasker)",
    "layer_kept_script": "body.part (Optional)",
    "between_script": "body.part (Between)",
}
FILES = [*FROZEN, "cut_short_script", "sound_script", "sound_dynamo", "training_script", "training_dynamo"]


def python(folder, *words):
    return subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, text=True, timeout=600)


def entry(file, call, other=None, **keys):
    return {
        "path": f"{file}.onnx",
        "dims": {"B": 2, "T": 12},
        "inputs": {"mask": {"padding": "right"}},
        "checks": "parity",
        "reference": "torch",
        "engines": {"torch": {"call": f"nets.py:{call}"}, **(other or {"ort": {}})},
        **keys,
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    shutil.copy(NETS, folder)
    done = python(folder, "nets.py", *FILES)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module")
def cases(folder):
    wrong_engine = {"ort": {"use": "faulty", "fault": "wrong", "op": "Tanh"}}
    models = [entry(file, file.rpartition("_")[0].replace("training", "sound")) for file in FILES]
    models += [
        entry("length_script", "length", name="as_traced", dims={"B": 2, "T": 5}),
        entry("length_script", "length", name="as_candidate", reference="ort"),
        entry("sound_dynamo", "other_statistics", name="fused"),
        entry("sound_script", "training", name="left_training"),
        entry("sound_script", "sound", wrong_engine, name="wrong_engine"),
    ]
    (folder / "s.yaml").write_text(json.dumps({"models": models}))
    done = python(folder, "-m", "parity_run", "s.yaml", "-j1", "--budget", "500", "--json", "r.json")
    assert (folder / "r.json").exists(), done.stderr
    return {case["model"]: case for case in json.loads((folder / "r.json").read_text())["cases"]}


@pytest.mark.parametrize("model", ["sound_script", "sound_dynamo", "as_traced"])
def test_a_sound_export_passes(cases, model):
    assert cases[model]["outcome"] == "passed", cases[model]["message"]


@pytest.mark.parametrize(("model", "submodule"), [*FROZEN.items(), ("as_candidate", "pool (FrozenMean)")])
def test_what_tracing_froze_is_red_and_its_submodule_is_named(cases, model, submodule):
    diagnosis = cases[model]["diagnosis"]
    assert (cases[model]["outcome"], diagnosis["verdict"], diagnosis["blame"]) == ("failed", "files", None)
    assert diagnosis["summary"] == f"the export first differs from torch in {submodule}."


def test_the_nodes_and_the_users_line_are_named(cases):
    assert cases["length_script"]["diagnosis"]["nodes"] == ["/pool/ReduceSum", "/pool/Div"]
    (source,) = cases["branch_kept_dynamo"]["diagnosis"]["sources"]
    assert NETS.read_text().splitlines()[source["line"] - 1].strip() == "x = x * mask[..., None]"


def test_both_of_a_fused_pair_are_named(cases):
    diagnosis = cases["fused"]["diagnosis"]
    assert "in stem.0 (Conv1d) or stem.1 (BatchNorm1d), which the exporter fused" in diagnosis["summary"]
    assert len(diagnosis["nodes"]) == 1


def test_a_frozen_size_is_named_where_a_later_node_refuses_it(cases):
    assert "first differs from torch in body.part (Slicer)" in str(cases["cut_short_script"]["diagnosis"])


@pytest.mark.parametrize("model", ["training_script", "training_dynamo"])
def test_an_export_in_training_mode_is_red(cases, model):
    diagnosis = cases[model]["diagnosis"]
    assert (cases[model]["outcome"], diagnosis["verdict"]) == ("failed", "model")
    assert [source["module"] for source in diagnosis["sources"]] == ["drop"]


def test_a_module_in_training_mode_is_reported(cases):
    assert cases["left_training"]["outcome"] == "error"
    assert "in training mode, which changes drop (Dropout)" in cases["left_training"]["message"]


def test_a_wrong_engine_is_blamed_and_not_the_export(cases):
    diagnosis = cases["wrong_engine"]["diagnosis"]
    assert (diagnosis["verdict"], diagnosis["blame"]) == ("node", "ort")


def test_one_line_in_a_script_checks_its_own_module_and_leaves_it_as_it_was(folder):
    (folder / "script.py").write_text("""
import torch
from parity_run import ParityError, assert_parity

class Gate(torch.nn.Module):
    def forward(self, x):
        return x.clamp_(max=1) if x.max() > 2 else x

normed = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(4, 4))
net = torch.nn.Sequential(Gate(), normed)
x = torch.rand(2, 4)
torch.onnx.export(net, (x,), "net.onnx", dynamo=False)

def state():
    return [{name: repr(value) for name, value in vars(one).items()} for one in net.modules()]

before = state()
try:
    assert_parity("net.onnx", x, reference=net, engines={"ort": {}})
except ParityError as error:
    print(error)
print("untouched:", state() == before)
""")
    done = python(folder, "script.py")
    assert "first differs from torch in 0 (Gate)" in done.stdout, done.stdout + done.stderr
    assert "probe[ort]" in done.stdout
    assert "script.py:6" in done.stdout
    assert "training (no .eval())" in done.stdout
    assert "untouched: True" in done.stdout
