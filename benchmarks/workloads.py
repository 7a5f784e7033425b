"""The benchmark's models. Each workload is a folder with a suite for us, and the same work for the peers."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import yaml

from parity_run.graph.signature import read_signature
from parity_run.inputs.feed import Feed
from parity_run.plan import Selection, make_plan
from parity_run.sources import fetch_sources
from parity_run.suite import load_suites

REAL = Path(__file__).with_name("real.yaml")
TWO_LAYERS = """<ir_version: 9, opset_import: ["": 18]>
two_layers (float[1,16] x) => (float[1,8] y) { a = Gemm(x, w1, b1) b = Relu(a) y = Gemm(b, w2, b2) }"""


def jobs_of(suite):
    return make_plan(load_suites([suite]), Selection()).jobs


def real(folder, models=8, copies=4):
    fetch_sources(jobs_of(REAL), offline=False, progress=True)
    entries = []
    for copy in range(copies):
        for entry in yaml.safe_load(REAL.read_text())["models"][:models]:
            source = REAL.parent / entry["path"]
            model = onnx.load(source)
            model.doc_string = f"copy {copy}"  # distinct files, so that no cache of any kind helps
            onnx.save(model, folder / (name := f"{source.stem}_{copy}.onnx"))
            entries.append({key: value for key, value in entry.items() if key != "source"} | {"path": name})
    describe(folder, entries)


def small(folder, count):
    chance, shapes = np.random.default_rng(0), {"w1": (16, 32), "b1": (32,), "w2": (32, 8), "b2": (8,)}
    for number in range(count):
        model = onnx.parser.parse_model(TWO_LAYERS)
        for name, shape in shapes.items():
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(np.float32(chance.normal(size=shape)), name)
            )
        onnx.save(model, folder / f"m{number}.onnx")
    describe(folder, [{"path": f"m{number}.onnx"} for number in range(count)])


def describe(folder, entries):
    """The peers read from files the very inputs that parity-run generates. Only `probed.yaml` does more."""
    one_input = {"defaults": {"checks": ["status", "load", "parity"]}}
    (folder / "suite.yaml").write_text(yaml.safe_dump({**one_input, "models": entries}))
    (folder / "probed.yaml").write_text(yaml.safe_dump({"models": entries}))
    models, files = [], {}
    for job in jobs_of(folder / "suite.yaml"):
        signature = read_signature(job.model.path)
        inputs = Feed(job, signature, job.points[0]).at(0)
        key = tuple((name, array.tobytes()) for name, array in inputs.items())
        if key not in files:
            files[key] = f"inputs{len(files)}.npz"
            np.savez(folder / files[key], **inputs)
        outputs, prepare = [port.name for port in signature.outputs], job.engines["tract"].prepare
        models.append({"path": job.model.path, "inputs": files[key], "outputs": outputs, "prepare": prepare})
    (folder / "models.json").write_text(json.dumps(models))
