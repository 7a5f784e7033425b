"""Does the printed `nodes_to_exclude` cure a quantised classifier, and what does the ranking of layers cost?

It quantises MODEL statically, diagnoses it at 98% top-1 agreement, quantises it again with the list, and
checks that. It also times the ranking beside ONNX Runtime's `qdq_loss_debug`, each on one thread.
IMAGES is a folder of .npy files, each one whole input of the model.

    python benchmarks/quantised.py MODEL IMAGES [--format QDQ] [--per-channel] [--ranking-only]
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import qdq_loss_debug

from parity_run.diagnose.core.builder import DiagnosisBuilder
from parity_run.diagnose.core.causes import group_by_cause
from parity_run.diagnose.files.reduced_precision import RANKED_SAMPLES
from parity_run.diagnose.files.search import diagnose_files
from parity_run.graph.signature import read_signature
from parity_run.jobs import JobOptions
from parity_run.pipeline import NO_DIAGNOSIS, Pipeline
from parity_run.plan import Selection
from parity_run.results import Diagnosis
from parity_run.sessions.host import Host

CALIBRATION_IMAGES = 20
CASE = "parity[int8]"


class Images(quantization.CalibrationDataReader):
    def __init__(self, model: Path, paths: list[Path]) -> None:
        name = read_signature(str(model)).inputs[0].name
        self._feeds = ({name: np.load(path)} for path in paths)

    def get_next(self):
        return next(self._feeds, None)


def quantise(options: argparse.Namespace, target: Path, exclude: list[str]) -> None:
    quantization.quantize_static(
        options.model,
        target,
        Images(options.model, sorted(options.images.glob("*.npy"))[:CALIBRATION_IMAGES]),
        quant_format=quantization.QuantFormat[options.format],
        per_channel=options.per_channel,
        activation_type=quantization.QuantType.QUInt8,
        nodes_to_exclude=exclude,
    )


def parity(options: argparse.Namespace, quantised: Path, *words: str) -> dict:
    """The one case, as the JSON report has it."""
    entry = {
        "path": str(options.model),
        "samples": {"files": str(options.images / "*.npy"), "pass": 0.98},
        "inputs": {"*": {"file": "{sample}"}},
        "engines": {"ort": {}, "int8": {"use": "ort", "path": str(quantised), "tolerance": {"argmax": 1}}},
    }
    suite, report = quantised.with_suffix(".yaml"), quantised.with_suffix(".json")
    suite.write_text(json.dumps({"models": [entry]}))
    command = [sys.executable, "-m", "parity_run", *words, suite, "-k", CASE, "--json", report]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=False)
    (case,) = json.loads(report.read_text())["cases"]
    return case


def loss_debug(model: Path, quantised: Path, paths: list[Path]) -> None:
    """Activations and weights, as its documentation shows."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    activations = []
    for path in (quantised, model):
        augmented = quantised.with_name("augmented.onnx")
        qdq_loss_debug.modify_model_output_intermediate_tensors(path, augmented)
        activations.append(qdq_loss_debug.collect_activations(str(augmented), Images(model, paths), settings))
    qdq_loss_debug.compute_activation_error(qdq_loss_debug.create_activation_matching(*activations))
    qdq_loss_debug.compute_weight_error(qdq_loss_debug.create_weight_matching(str(model), str(quantised)))


class RankedError(Exception):
    """Ends a diagnosis once it has ranked the layers."""


def ranking(suite: Path) -> Callable[[], None]:
    """Runs the case, and returns what diagnoses it from the start of its engine up to the ranking."""
    with Pipeline() as pipeline:
        plan = pipeline.plan([suite], Selection(keywords=CASE))
        (cause,) = group_by_cause(plan.jobs, pipeline.run(plan, JobOptions(), NO_DIAGNOSIS).cases)

    def stop_when_ranked(diagnosis: Diagnosis) -> None:
        if diagnosis.layers:
            raise RankedError

    def rank() -> None:
        with tempfile.TemporaryDirectory() as scratch, suppress(RankedError):
            host = Host(scratch)
            try:
                diagnose_files(cause, host, True, DiagnosisBuilder(3600, stop_when_ranked))
            finally:
                host.tidy()
            sys.exit("no layers were ranked")

    return rank


def timed(title: str, work: Callable[[], object]):
    def cpu() -> float:
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    wall_before, cpu_before = time.perf_counter(), cpu()
    result = work()
    print(
        f"{title}: {cpu() - cpu_before:.1f} s of CPU, {time.perf_counter() - wall_before:.1f} s", flush=True
    )
    return result


def main(options: argparse.Namespace, folder: Path) -> int:
    quantised, cured = folder / "quantised.onnx", folder / "cured.onnx"
    images = sorted(options.images.glob("*.npy"))
    quantise(options, quantised, [])
    before = parity(options, quantised, "run", "--no-diagnose")
    print(before["message"].splitlines()[0])
    if before["outcome"] != "failed":
        return 1
    timed(f"ranking, on {RANKED_SAMPLES} images", ranking(quantised.with_suffix(".yaml")))
    if options.format == "QDQ":
        for paths in (images[:RANKED_SAMPLES], images):
            timed(
                f"qdq_loss_debug, on {len(paths)} images",
                partial(loss_debug, options.model, quantised, paths),
            )
    if options.ranking_only:
        return 0
    diagnosis = timed("run, ranking and search", partial(parity, options, quantised, "diagnose"))["diagnosis"]
    print(diagnosis["summary"], *diagnosis["evidence"], sep="\n")
    quantise(options, cured, diagnosis["nodes_to_exclude"])
    after = parity(options, cured, "run", "--no-diagnose")
    print("quantised again:", after["message"].splitlines()[0])
    return after["outcome"] != "passed"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=lambda text: Path(text).resolve())
    parser.add_argument("images", type=lambda text: Path(text).resolve())
    parser.add_argument("--format", choices=["QDQ", "QOperator"], default="QDQ")
    parser.add_argument("--per-channel", action="store_true")
    parser.add_argument("--ranking-only", action="store_true")
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(parser.parse_args(), Path(temporary)))
