"""Reads, analyzes and edits ONNX models, without running an engine."""
