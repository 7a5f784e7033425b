"""Find the submodule at which an exported ONNX file diverges from its source model."""
