"""Matches a quantized or float16 model with its float32 source, and builds models from the layers of both."""
