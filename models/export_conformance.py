"""Write ONNX's own node tests, from the installed onnx package, for suites/conformance/onnx.yaml.

Only tests made of plain tensors are written: none with a sequence, an optional, a string, or a type that
numpy lacks, such as bfloat16.

    python models/export_conformance.py [FOLDER]
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

PLAIN_TYPES = {
    onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name))
    for name in ["bool", "f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
}


def of_plain_tensors(case):
    graph = case.model.graph
    return all(value.type.tensor_type.elem_type in PLAIN_TYPES for value in [*graph.input, *graph.output])


def write(case, folder):
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    onnx.save(case.model, folder / "model.onnx")
    inputs, outputs = case.data_sets[0]
    graph = case.model.graph
    for kind, declared, values in [("input", graph.input, inputs), ("output", graph.output, outputs)]:
        for index, value in enumerate(values):
            if not isinstance(value, onnx.TensorProto):
                value = onnx.numpy_helper.from_array(np.asarray(value), declared[index].name)
            onnx.save_tensor(value, data / f"{kind}_{index}.pb")


def main():
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "downloads" / "conformance"
    if folder.exists():
        sys.exit(f"{folder} is already there. Delete it to export the tests again.")
    with warnings.catch_warnings(action="ignore"):  # the tests overflow and divide by zero on purpose
        cases = [case for case in collect_testcases() if of_plain_tensors(case)]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as draft:  # half an export would look like a whole
        for case in cases:
            write(case, Path(draft, "all", case.name))
        Path(draft, "all").rename(folder)
    print(f"Wrote {len(cases)} tests of onnx {onnx.__version__} to {folder}")


if __name__ == "__main__":
    main()
