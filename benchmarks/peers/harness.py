"""A pytest harness with three independent tests a model. With SHARE_LOADS set, they share what is loaded."""

import os
from functools import lru_cache

import work  # isort: skip - turns telemetry off
import onnxruntime
import pytest

pytestmark = pytest.mark.parametrize("at", range(len(work.MODELS)), scope="module")
kept = lru_cache(maxsize=1 if os.environ.get("SHARE_LOADS") else 0)


@kept
def on_ort(at):
    return onnxruntime.InferenceSession(work.MODELS[at]["path"])


@kept
def on_tract(at):
    return work.load_on_tract(work.MODELS[at])


def test_status(at):
    print(on_ort(at).get_inputs(), on_tract(at).input_count())


def test_load(at):
    assert on_tract(at).output_count()


def test_parity(at):
    work.assert_parity(on_ort(at), on_tract(at), work.inputs_of(work.MODELS[at]["inputs"]))
