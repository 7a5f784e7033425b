"""The bare loop's work on two cores: about the least that two processes can take for it.

Each does half of the models, with one thread, and with the allocator's settings of parity-run's workers.
"""

import os
import subprocess
import sys

TUNING = {
    "MALLOC_MMAP_THRESHOLD_": str(2**30),
    "MALLOC_TRIM_THRESHOLD_": str(2**29),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "OPENBLAS_NUM_THREADS": "1",
}


def run_half(half):
    import work  # isort: skip - turns telemetry off
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    middle = len(work.MODELS) // 2
    for model in work.MODELS[:middle] if half == "first" else work.MODELS[middle:]:
        session = onnxruntime.InferenceSession(model["path"], options)
        work.assert_parity(session, work.load_on_tract(model), work.inputs_of(model["inputs"]))


if len(sys.argv) > 1:
    run_half(sys.argv[1])
else:
    halves = [
        subprocess.Popen([sys.executable, __file__, half], env=os.environ | TUNING)
        for half in ("first", "second")
    ]
    codes = [half.wait() for half in halves]
    sys.exit(any(codes))
