"""The suite format: frozen dataclasses with their real defaults.

It is the one statement of the keys. pydantic validates with it, and the JSON Schema and the reference page
are made from it. A field is None only where "not written" means something of its own.
"""

from parity_run.spec.engine import Engine, Expect, Mismatch, Variable, When
from parity_run.spec.inputs import Input, Normal, Ramp, SampledSizes, Sine, Values
from parity_run.spec.model import Carry, Defaults, Golden, Model, Samples, SuiteFile
from parity_run.spec.outputs import Argmax, Cosine, Output, Rbo, Tolerance, Unordered
from parity_run.spec.source import Source
from parity_run.spec.speed import Speed

__all__ = [
    "Argmax",
    "Carry",
    "Cosine",
    "Defaults",
    "Engine",
    "Expect",
    "Golden",
    "Input",
    "Mismatch",
    "Model",
    "Normal",
    "Output",
    "Ramp",
    "Rbo",
    "SampledSizes",
    "Samples",
    "Sine",
    "Source",
    "Speed",
    "SuiteFile",
    "Tolerance",
    "Unordered",
    "Values",
    "Variable",
    "When",
]
