"""Diagnose a case whose engine has its own model file, which may be at fault instead of an engine.

`search` decides which is at fault. `reduced_precision` handles a quantized or float16 file, and `rewritten`
any other.
"""
