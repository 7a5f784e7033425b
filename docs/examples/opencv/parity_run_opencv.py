"""OpenCV's DNN module as a runtime of parity-run."""

from parity_run.engines import Runtime, Script, Session

_SCRIPT = """\
net = cv2.dnn.readNetFromONNX("model.onnx")
for name, array in inputs.items():
    net.setInput(cv2.Mat(array, wrap_channels=False), name)
outputs = net.forward(net.getUnconnectedOutLayersNames())"""


class OpenCv(Runtime):
    package = "opencv-python-headless"
    title = "OpenCV"

    def release(self):
        import cv2

        return f"opencv {cv2.__version__}"

    def open(self, request, stage):
        return OpenCvSession(request, stage)

    def own_errors(self):
        import cv2

        return (cv2.error,)

    def script(self, options, release):
        return Script("import cv2", _SCRIPT)


class OpenCvSession(Session):
    def __init__(self, request, stage):
        import cv2
        import numpy as np

        stage("load")
        self._net = cv2.dnn.readNetFromONNX(request.path)
        if self._net.empty():
            # It only warned of the operators that it lacks. This raises, and names them.
            self._net.setInput(np.zeros(1, "float32"))
        self._names = [port.name for port in request.outputs]

    def run(self, inputs):
        import cv2

        for name, array in inputs.items():
            # A bare array of three axes would be taken for an image with channels.
            self._net.setInput(cv2.Mat(array, wrap_channels=False), name)
        return list(self._net.forward(self._names))
