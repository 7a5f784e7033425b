"""Decides whether rounding explains a difference between two engines.

The caller reruns one engine with perturbed values. Rounding explains the difference if the outputs change
by a comparable amount. `model` defines the amplitudes and the margin, and `perturbation` applies them.
`elementwise` evaluates the runs for the verdict of a probe, and `rms` for the search of a diagnosis.
"""
