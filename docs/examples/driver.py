"""A whole driver, around ONNX Runtime. Try it: parity-run check-driver python docs/examples/driver.py"""

import json
import os
import sys
import tempfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnxruntime


class Driver:
    """Each op returns the line of its answer, and the bytes that follow."""

    def hello(self, request, contents):
        return {"protocol": 1, "name": "my-ort", "version": onnxruntime.__version__}, []

    def load(self, request, contents):
        self.session, self.outputs = None, request["outputs"]
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, file["name"]) for file in request["files"]]
            for path, content in zip(paths, contents, strict=True):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            self.session = onnxruntime.InferenceSession(paths[0], providers=["CPUExecutionProvider"])
        return {"details": {"device": "cpu"}}, []

    def run(self, request, contents):
        inputs = {
            one["name"]: np.frombuffer(content, one["dtype"]).reshape(one["shape"])
            for one, content in zip(request["inputs"], contents, strict=True)
        }
        arrays = self.session.run(self.outputs, inputs)
        outputs = [{"dtype": one.dtype.name, "shape": one.shape, "bytes": one.nbytes} for one in arrays]
        return {"outputs": outputs}, [one.tobytes() for one in arrays]

    def serve(self):
        requests, answers = sys.stdin.buffer, sys.stdout.buffer
        for line in requests:
            request = json.loads(line)
            announced = request.get({"load": "files", "run": "inputs"}.get(request["op"]), [])
            contents = [requests.read(one["bytes"]) for one in announced]
            try:
                op = {"hello": self.hello, "load": self.load, "run": self.run}[request["op"]]
                answer, contents = op(request, contents)
            except Exception as error:
                answer, contents = {"error": str(error)}, []
            answers.writelines([json.dumps(answer).encode(), b"\n", *contents])
            answers.flush()


if __name__ == "__main__":
    Driver().serve()
