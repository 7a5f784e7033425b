"""Polygraphy's Comparator with a small tract runner, in one process."""

import sys

import work
from polygraphy.backend.base import BaseRunner
from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
from polygraphy.common import TensorMetadata
from polygraphy.comparator import Comparator, CompareFunc
from polygraphy.logger import G_LOGGER


class TractRunner(BaseRunner):
    def __init__(self, model):
        super().__init__(name="tract")
        self.model = model

    def activate_impl(self):
        self.runnable = work.load_on_tract(self.model)

    def get_input_metadata_impl(self):
        return TensorMetadata.from_feed_dict(work.inputs_of(self.model["inputs"]))

    def infer_impl(self, feed_dict):
        self.inference_time = 0.0
        outputs = self.runnable.run(list(feed_dict.values()))
        return {name: value.to_numpy() for name, value in zip(self.model["outputs"], outputs, strict=True)}

    def deactivate_impl(self):
        del self.runnable


sys.modules["torch"] = None  # where it happens to be installed, Polygraphy would spend seconds to import it
G_LOGGER.module_severity = G_LOGGER.ERROR
for model in work.MODELS:
    runners = [OnnxrtRunner(SessionFromOnnx(model["path"])), TractRunner(model)]
    results = Comparator.run(runners, data_loader=[work.inputs_of(model["inputs"])])
    if not Comparator.compare_accuracy(results, compare_func=CompareFunc.simple(rtol=1e-2, atol=1e-3)):
        sys.exit(1)
